//! Compiling kernels from a build script, for packages whose users run plain cargo.

mod closures;
mod inputs;
mod outer;
mod stub;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use warpweft_compiler::Route;
use warpweft_image::{Arch, Maths};

use crate::backend::{Goal, Request};
use crate::cargo::{Cargo, CargoArgs, Workspace};
use crate::error::{Context, Error, Result};
use crate::message::Style;
use crate::settings::{Overrides, Settings};
use crate::{embed, files};
use inputs::Inputs;
use outer::OuterBuild;
pub use stub::quoted;

/// Compiles a crate's kernels from `build.rs`, and links them into the package that is being built.
///
/// The package's users then need only `cargo build`. The package depends on the kernel crate as on
/// any other, and launches its kernels as usual.
///
/// ```no_run
/// fn main() -> Result<(), warpweft_build::Error> {
///     warpweft_build::Builder::new("kernels").build()
/// }
/// ```
///
/// It compiles every non-generic kernel, and the instances of generic ones that the kernel crate's
/// own functions launch. Launching any other on a GPU is an error. Under `cargo warpweft`, which
/// compiles every launch of the whole program, it does nothing.
///
/// Settings come from the kernel crate's `Cargo.toml`, then from these methods, and last from the
/// `WARPWEFT_*` variables.
#[derive(Clone, Debug)]
#[must_use = "nothing is compiled until `build` is called"]
pub struct Builder {
    dir: PathBuf,
    features: BTreeSet<String>,
    arch: Vec<Arch>,
    maths: Option<Maths>,
    full_panic_messages: Option<bool>,
    route: Option<Route>,
    link: Vec<PathBuf>,
    backend: Option<PathBuf>,
    target_dir: Option<PathBuf>,
}

impl Builder {
    /// Creates a builder for the library in `dir`, which is relative to the package that is being
    /// built. `"."` is that package itself.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Builder {
            dir: dir.into(),
            features: BTreeSet::new(),
            arch: Vec::new(),
            maths: None,
            full_panic_messages: None,
            route: None,
            link: Vec::new(),
            backend: None,
            target_dir: None,
        }
    }

    /// Adds an architecture to compile for. The default is the oldest that the code allows.
    pub fn arch(mut self, arch: Arch) -> Self {
        self.arch.push(arch);
        self
    }

    /// Chooses where transcendental functions come from. By default they are the portable ones, except that
    /// a kernel whose `fp` is not `exact` takes libdevice's if the machine has a CUDA toolkit.
    pub fn maths(mut self, maths: Maths) -> Self {
        self.maths = Some(maths);
        self
    }

    /// Chooses whether a kernel's panic formats its arguments. By default it does in dev builds.
    pub fn full_panic_messages(mut self, full: bool) -> Self {
        self.full_panic_messages = Some(full);
        self
    }

    /// Chooses how machine code is made. `nvvm-lto` needs a CUDA toolkit.
    pub fn route(mut self, route: Route) -> Self {
        self.route = Some(route);
        self
    }

    /// Adds a file of other device code to link with the kernels.
    pub fn link(mut self, file: impl Into<PathBuf>) -> Self {
        self.link.push(file.into());
        self
    }

    /// Turns on features of the kernel crate, in addition to those that the host's build turns on.
    pub fn features(mut self, features: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.features.extend(features.into_iter().map(Into::into));
        self
    }

    /// Compiles with another `cargo-warpweft` executable of the same release, such as an optimised
    /// one, and not with the copy of the compiler that is in the build script.
    pub fn with_backend(mut self, executable: impl Into<PathBuf>) -> Self {
        self.backend = Some(executable.into());
        self
    }

    /// Builds the kernel crate under `dir` rather than `OUT_DIR`, so that several build scripts, or
    /// sets of features, share its dependencies.
    pub fn target_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.target_dir = Some(dir.into());
        self
    }

    /// Compiles the kernels, and tells cargo to link them and when to do this again.
    pub fn build(self) -> Result<()> {
        let Some(outer) = OuterBuild::from_env()? else {
            inputs::watch_file(Path::new("Cargo.toml"));
            return Ok(());
        };
        let dir = outer.package_dir.join(&self.dir);
        let dir = dir.canonicalize().cannot("find the kernel crate in", &dir)?;
        let manifest = dir.join("Cargo.toml");
        let workspace = Workspace::of(&manifest)?;
        let Some(package) = workspace.package(&manifest) else {
            return Err(Error::Unsupported(format!("`{}` has no [package]", manifest.display())));
        };
        let settings = self.settings(workspace.settings(Some(&manifest))?)?;
        let backend = self.backend.as_ref().map(|path| outer.package_dir.join(path));

        let mut requirements = outer.requirements(package)?;
        requirements[0].features.extend(self.features);
        let lock_file = outer.lock_file();
        let stub = stub::write(&outer.out_dir, lock_file.as_deref(), &requirements)?;
        let target_dir =
            self.target_dir.map_or(outer.out_dir.clone(), |dir| outer.package_dir.join(dir));
        let target_dir = vec!["--target-dir".into(), target_dir.into()];
        let args = [outer.cargo_args(package)?, stub.args, target_dir].concat();
        let mut cargo = Cargo::new(CargoArgs::new(args))?;
        if let Some(executable) = &backend {
            cargo.backend.executable = executable.clone();
        }
        let built = cargo.build_within(outer.cargo.as_ref())?;
        let last = built.artifacts.iter().find(|artifact| artifact.manifest_path == stub.manifest);
        let root = last.map(|artifact| cargo.requested_sidecar(artifact)).transpose()?.flatten();
        let root = root.ok_or_else(|| Error::Compile(format!("`{}`", package.name)))?;

        let request = Request::new(root, settings, Goal::Library, &cargo.target_dir);
        let mut reply = cargo.backend.compile(&request)?;
        for message in &reply.messages {
            let text = message.render(&dir, Style::default());
            if reply.failed() {
                eprint!("{text}");
            } else {
                text.trim_end().lines().for_each(|line| println!("cargo::warning={line}"));
            }
        }
        if reply.failed() {
            return Err(Error::Compile(format!("the kernels of `{}`", package.name)));
        }
        if let Some(image) = &mut reply.image {
            let warnings = closures::drop_ambiguous(&mut image.manifest, &built.artifacts);
            warnings.iter().for_each(|warning| println!("cargo::warning={warning}"));
        }
        let objects = embed::host_objects(&reply, Some(&outer.target))?;
        if objects.is_empty() {
            return Err(Error::Unsupported(format!("`{}` has no kernels", package.name)));
        }

        let library = format!("warpweft_{}", package.name.replace('-', "_"));
        let archive = outer.out_dir.join(format!("lib{library}.a"));
        files::write_atomically([(archive, embed::archive::of(&objects))])?;
        println!("cargo::rustc-link-search=native={}", outer.out_dir.display());
        // No symbol refers to the image, so the linker must be told to include the whole archive.
        println!("cargo::rustc-link-lib=static:+whole-archive={library}");

        let mut inputs = Inputs::default();
        inputs.add_outer_build(&outer, &requirements[0].profile);
        inputs.add_inner_build(&built, &stub.manifest)?;
        inputs.files.extend([workspace.root.join("Cargo.toml")].into_iter().chain(backend));
        inputs.files.extend(lock_file.iter().map(|lock| lock.with_file_name("Cargo.toml")));
        inputs.files.extend(lock_file.into_iter().chain(request.settings.libdevice));
        inputs.files.extend(request.settings.link);
        inputs.has_unwatchable |= outer.features_vary(package)
            || reply.image.is_some_and(|image| outer.escapes_comparison(package, &image.manifest));
        inputs.watch(&outer.out_dir);
        Ok(())
    }

    fn settings(&self, mut settings: Settings) -> Result<Settings> {
        if !self.arch.is_empty() {
            settings.arch = BTreeSet::from_iter(self.arch.clone()).into_iter().collect();
        }
        settings.route = self.route.or(settings.route);
        settings.link.extend(self.link.clone());
        settings.maths = self.maths.or(settings.maths);
        settings.format_panics = self.full_panic_messages.or(settings.format_panics);
        settings.resolve(&Overrides::from_env())
    }
}
