//! The outer build, which is running the build script. The kernel crate's build must match it.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::hint::black_box;
use std::panic;
use std::path::{Path, PathBuf};

use warpweft_compiler::log::OrLog;
use warpweft_image::Manifest;
use warpweft_plan::{Invocation, PackageId, Plan, Profile, Side, Source, Unit};

use crate::cargo::{CargoArgs, Package, Workspace};
use crate::error::{Error, Result};
use crate::session::{Inherited, Session};

pub(super) struct OuterBuild {
    pub package_dir: PathBuf,
    pub out_dir: PathBuf,
    pub target: String,
    pub cargo: Option<Invocation>,
    /// Cargo's unit graph. If it is not available, the settings are estimated from the script's
    /// environment and the manifests.
    pub plan: Option<Plan>,
}

/// The features and profile with which a package must be built.
pub(super) struct Requirement {
    pub package: PackageId,
    pub side: Side,
    pub default_features: bool,
    pub features: BTreeSet<String>,
    pub profile: Profile,
}

fn variable(name: &str) -> Result<String> {
    env::var(name).map_err(|_| Error::Setting {
        origin: name.into(),
        problem: "it is not set; `Builder` works only in a build script".into(),
    })
}

impl OuterBuild {
    /// Returns `None` if the outer build already saves bitcode, because `cargo warpweft` or another
    /// `Builder` is running it.
    pub fn from_env() -> Result<Option<Self>> {
        let out_dir = PathBuf::from(variable("OUT_DIR")?);
        if Session::inherit().is_ok_and(|session| out_dir.starts_with(session.build_dir)) {
            return Ok(None);
        }
        const ESTIMATED: &str = "the outer build's features and profiles are estimated";
        let cargo = Invocation::running(&out_dir).or_log(ESTIMATED);
        Ok(Some(OuterBuild {
            out_dir,
            package_dir: variable("CARGO_MANIFEST_DIR")?.into(),
            target: variable("TARGET")?,
            plan: cargo.as_ref().and_then(|cargo| cargo.plan().or_log(ESTIMATED)),
            cargo,
        }))
    }

    /// The lock file of the workspace that cargo is building. Without a unit graph, this searches the
    /// ancestors of the target folder, and then those of the package.
    pub fn lock_file(&self) -> Option<PathBuf> {
        let root = self.plan.as_ref().and_then(Plan::root).and_then(|root| match &root.source {
            Source::Path(dir) => {
                Workspace::of(&dir.join("Cargo.toml")).or_log("the lock file is guessed")
            }
            _ => None,
        });
        let names_package = |file: &PathBuf| {
            let line = format!("name = \"{}\"", env::var("CARGO_PKG_NAME").unwrap_or_default());
            std::fs::read_to_string(file).is_ok_and(|text| text.lines().any(|own| own == line))
        };
        let dirs = root.iter().map(|workspace| workspace.root.as_path());
        let dirs = dirs.chain(self.out_dir.ancestors()).chain(self.package_dir.ancestors());
        dirs.map(|dir| dir.join("Cargo.lock")).find(names_package)
    }

    fn unit_of(&self, kernels: &Package) -> Option<(&Plan, &Unit)> {
        let plan = self.plan.as_ref()?;
        Some((plan, plan.library(&kernels.name, &kernels.version)?))
    }

    /// Returns the outer build's features and profile for the kernel crate, which comes first, and for each
    /// of its dependencies.
    pub fn requirements(&self, kernels: &Package) -> Result<Vec<Requirement>> {
        let Some((plan, library)) = self.unit_of(kernels) else {
            return Ok(vec![self.estimate(kernels)?]);
        };
        let units = [(library, Side::Program)].into_iter().chain(plan.dependencies(library));
        let requirement = |(unit, side): (&Unit, Side)| Requirement {
            package: unit.package.clone(),
            side,
            default_features: false,
            features: unit.features.clone(),
            profile: unit.profile.clone(),
        };
        Ok(units.map(requirement).collect())
    }

    /// Estimates how the outer build compiles the kernel crate, from the variables that cargo gives
    /// every build script.
    fn estimate(&self, kernels: &Package) -> Result<Requirement> {
        let dir = kernels.manifest_path.with_file_name("");
        let (default_features, features) = self.features_of(&dir)?;
        let profile = Profile {
            name: variable("PROFILE")?.replace("debug", "dev"),
            opt_level: variable("OPT_LEVEL")?,
            debuginfo: u8::from(variable("DEBUG")? == "true").into(),
            debug_assertions: env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some(),
            overflow_checks: script_checks_overflow(),
            panic: "unwind".into(),
        };
        let (name, version) = (kernels.name.clone(), kernels.version.clone());
        let package = PackageId { name, version, source: Source::Path(dir) };
        Ok(Requirement { package, side: Side::Program, default_features, features, profile })
    }

    /// Returns whether this package enables the default features of the package in `dir`, and the other
    /// features that it enables.
    fn features_of(&self, dir: &Path) -> Result<(bool, BTreeSet<String>)> {
        let own = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
        let own: BTreeSet<_> = own.split_terminator(',').map(String::from).collect();
        let is_kernels = |path: &Path| path.canonicalize().is_ok_and(|path| path == dir);
        if is_kernels(&self.package_dir) {
            return Ok((false, own));
        }
        let manifest = self.package_dir.join("Cargo.toml");
        let workspace = Workspace::of(&manifest)?;
        let package = workspace.package(&manifest);
        let dependencies: Vec<_> = (package.iter().flat_map(|package| &package.dependencies))
            .filter(|entry| entry.kind.is_none() && entry.path.as_deref().is_some_and(is_kernels))
            .collect();
        let implied = (package.iter().flat_map(|package| &package.features))
            .filter(|(feature, _)| own.contains(*feature))
            .flat_map(|(_, implied)| implied)
            .filter_map(|implied| implied.split_once('/'));
        let forwarded = implied.filter_map(|(name, feature)| {
            let name = name.trim_end_matches('?');
            let mut names =
                dependencies.iter().map(|entry| entry.rename.as_ref().unwrap_or(&entry.name));
            names.any(|known| known == name).then(|| feature.to_owned())
        });
        let declared = dependencies.iter().flat_map(|dependency| dependency.features.clone());
        let default =
            dependencies.is_empty() || dependencies.iter().any(|entry| entry.uses_default_features);
        Ok((default, declared.chain(forwarded).collect()))
    }

    /// Whether `cargo build` and `cargo test`, which share this script's output, give the kernel crate
    /// or its dependencies different features.
    pub fn features_vary(&self, kernels: &Package) -> bool {
        let features = |selection: &[&str]| {
            let words = ["build"].iter().chain(selection).map(OsString::from);
            let options = self.options(&["config", "manifest-path"], &["--offline", "--frozen"]);
            let plan = self.cargo.as_ref()?.with_args(words.chain(options).collect()).plan();
            let plan = plan.or_log("tests are assumed to have the same features as programs")?;
            let library = plan.library(&kernels.name, &kernels.version)?;
            Some((library.features.clone(), plan.dependency_settings(library)))
        };
        let both = || Some((features(&[])?, features(&["--workspace", "--all-targets"])?));
        self.plan.is_some() && both().is_some_and(|(least, most)| least != most)
    }

    /// Whether an instance of another crate's generic kernel may use code from a package whose features
    /// can change without this script running again. A launch would not notice that, because it
    /// compares only the dependencies of the crate that defines the kernel.
    pub fn escapes_comparison(&self, kernels: &Package, compiled: &Manifest) -> bool {
        let Some((plan, library)) = self.unit_of(kernels) else { return false };
        let package_of = |line: &String| line.split(':').next().map(String::from);
        let mut packages: BTreeSet<_> =
            plan.dependency_settings(library).iter().filter_map(package_of).collect();
        // Cargo keeps a separate script output for each feature set of the script's own package.
        let is_own = variable("CARGO_PKG_NAME").is_ok_and(|name| name == kernels.name);
        packages.extend((!is_own && !kernels.features.is_empty()).then(|| kernels.name.clone()));
        let instances = compiled.kernels.iter().chain(&compiled.operators);
        instances.filter(|kernel| kernel.path.contains('<')).any(|kernel| {
            !packages.is_subset(&kernel.build_settings.iter().filter_map(package_of).collect())
        })
    }

    /// The options from `valued` and `flags` that the outer cargo was given.
    fn options(&self, valued: &[&str], flags: &[&str]) -> Vec<OsString> {
        let args = self.args();
        let valued = valued.iter().flat_map(|name| {
            args.values(name).into_iter().flat_map(move |value| [format!("--{name}").into(), value])
        });
        valued.chain(flags.iter().filter(|flag| args.has(flag)).map(OsString::from)).collect()
    }

    /// The values of cargo's `--config` options.
    pub fn config(&self) -> Vec<OsString> {
        self.args().values("config")
    }

    fn args(&self) -> CargoArgs {
        CargoArgs::new(self.cargo.iter().flat_map(Invocation::args).cloned().collect())
    }

    /// The arguments that choose this build's target and configuration.
    pub fn cargo_args(&self, kernels: &Package) -> Result<Vec<OsString>> {
        let is_explicit = match self.unit_of(kernels) {
            Some((_, library)) => library.platform.is_some(),
            None => self.target != variable("HOST")?,
        };
        let mut args = self.options(&[], &["--offline"]);
        args.extend(is_explicit.then(|| format!("--target={}", self.target).into()));
        for value in self.config() {
            // A value that names a file is relative to cargo's folder.
            let file = self.cargo.as_ref().map(|cargo| cargo.dir.join(&value));
            args.extend([
                "--config".into(),
                file.filter(|file| file.is_file()).map_or(value, Into::into),
            ]);
        }
        Ok(args)
    }
}

/// The profile that everything in the build inherits from, which is `dev` or `release`.
pub(super) fn base_profile() -> Result<&'static str> {
    Ok(if variable("PROFILE")? == "release" { "release" } else { "dev" })
}

/// Detects `overflow-checks` by overflowing. Cargo has no variable for it, but compiles the script with
/// the profile's setting.
fn script_checks_overflow() -> bool {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let has_panicked = panic::catch_unwind(|| black_box(u8::MAX) + 1).is_err();
    panic::set_hook(hook);
    has_panicked
}
