//! Links objects into a shared library, with the Rust toolchain's lld.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use warpweft_compiler::log::OrLog;
use warpweft_nvidia::toolkit::Toolkit;

use super::clang::prerequisites;
use super::instances;
use super::{Library, Object};
use crate::Cache;
use crate::cache::Key;
use crate::error::{Error, Result, ensure};
use crate::session::{self, Session};
use crate::source::joined;
use crate::sys;
use crate::tools::{self, Rust};

/// Where a library looks for CUDA's runtime, after `LD_LIBRARY_PATH` and the toolkit that linked it.
const RUN_PATHS: [&str; 3] = ["$ORIGIN", "/usr/local/cuda/lib64", "/opt/cuda/lib64"];

/// Links objects into a shared library, with CUDA's runtime and the C++ library. It needs a Rust
/// toolchain, and no clang.
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is linked until `link` is called"]
pub struct Linker {
    objects: Vec<Object>,
    dirs: Vec<PathBuf>,
    libraries: Vec<String>,
    flags: Vec<String>,
}

pub(super) struct Linked {
    pub bytes: Vec<u8>,
    pub log: String,
    /// The libraries that were read.
    pub files: Vec<PathBuf>,
}

impl Linker {
    /// A linker with no inputs.
    pub fn new() -> Linker {
        Linker::default()
    }

    /// Adds an object.
    pub fn object(mut self, object: Object) -> Linker {
        self.objects.push(object);
        self
    }

    /// Adds a folder of libraries, both for the link and for when the result is loaded.
    pub fn library_dir(mut self, dir: impl Into<PathBuf>) -> Linker {
        self.dirs.push(dir.into());
        self
    }

    /// Adds a library as `-l` names it: `cublas`, or `:libcublas.so.13`.
    pub fn library(mut self, name: impl Into<String>) -> Linker {
        self.libraries.push(name.into());
        self
    }

    /// Adds one of lld's own options.
    pub fn flag(mut self, flag: impl Into<String>) -> Linker {
        self.flags.push(flag.into());
        self
    }

    /// Links the library. An undefined symbol is an error.
    pub fn link(&self) -> Result<Library> {
        ensure!(!self.objects.is_empty(), "there is nothing to link");
        let session = Session::new(&env::temp_dir(), session::TIMEOUT)?;
        let rust = Rust::find(&session)?;
        let toolkit = tools::toolkit().or_log("CUDA's runtime is not linked");
        let linked =
            self.run(&session, &rust, toolkit.as_ref(), &support(&session, &rust)?, None)?;
        Ok(Library::new(linked.bytes, linked.log, Cache::default()))
    }

    /// The folders that are searched for libraries, before the system's.
    pub(super) fn dirs(&self) -> Vec<PathBuf> {
        let flagged = self.values("-L", "--library-path").map(PathBuf::from);
        self.dirs.iter().cloned().chain(flagged).collect()
    }

    /// The file names of the libraries that lld searches for.
    pub(super) fn searched_names(&self) -> BTreeSet<String> {
        let libraries =
            self.libraries.iter().map(String::as_str).chain(self.values("-l", "--library"));
        let files = |name: &str| match name.strip_prefix(':') {
            Some(file) => vec![file.into()],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        };
        libraries.flat_map(files).collect()
    }

    /// The values of one of lld's options among the flags.
    fn values(&self, short: &str, long: &str) -> impl Iterator<Item = &str> {
        self.flags.iter().enumerate().filter_map(move |(at, flag)| {
            if flag == short || flag == long {
                return self.flags.get(at + 1).map(String::as_str);
            }
            flag.strip_prefix(short).or_else(|| flag.strip_prefix(long)?.strip_prefix('='))
        })
    }

    pub(super) fn hash(&self, key: Key) -> Key {
        let key = key.with_words(&self.dirs).with_words(&self.libraries).with_words(&self.flags);
        self.objects.iter().fold(key, |key, object| key.with(object.bytes()))
    }

    pub(super) fn run(
        &self,
        session: &Session,
        rust: &Rust,
        toolkit: Option<&Toolkit>,
        support: &[u8],
        first: Option<&Object>,
    ) -> Result<Linked> {
        let objects: Vec<_> = first.into_iter().chain(&self.objects).collect();
        let separate = instances::separate(objects.iter().map(|object| object.bytes()));
        let files: Vec<_> =
            separate.map(|bytes| session.write("input.o", bytes)).collect::<Result<_>>()?;
        let (output, rule) = (session.path("library.so"), session.path("rule"));
        let cudart = toolkit.and_then(|toolkit| toolkit.library("cudart"));
        let absolute = |dir: &PathBuf| std::path::absolute(dir).unwrap_or_else(|_| dir.clone());
        let own_dirs: Vec<_> = self
            .dirs
            .iter()
            .cloned()
            .chain(cudart.iter().filter_map(|file| Some(file.parent()?.into())))
            .collect();

        let mut command = Command::new(&rust.lld);
        command.args([
            "-flavor",
            "gnu",
            "-shared",
            "--eh-frame-hdr",
            "--gc-sections",
            "--as-needed",
        ]);
        // Two libraries may instantiate the same template with different operators, so each must bind
        // to its own.
        command.args(["-Bsymbolic", "-z", "defs", "-z", "noexecstack", "--build-id"]);
        command.arg(joined(
            "--version-script=",
            &session.write("symbols", "{ local: atexit; __dso_handle; };")?,
        ));
        command.arg(joined("--dependency-file=", &rule)).arg("-o").arg(&output);
        command.args(&files).arg(session.write("support.o", support)?);
        // Keep relative folders relative, so that a cache entry is checked against the current
        // project's libraries.
        command
            .args(own_dirs.iter().chain(&sys::system_library_dirs()).map(|dir| joined("-L", dir)));
        for dir in own_dirs.iter().map(absolute).chain(RUN_PATHS.map(PathBuf::from)) {
            command.arg(OsString::from_iter(["--rpath=".as_ref(), dir.as_os_str()]));
        }
        command.args(self.libraries.iter().map(|name| format!("--library={name}"))).args(&cudart);
        command.args(sys::SYSTEM_LIBRARIES.map(|name| format!("-l:{name}")));
        let outcome = session.run("lld", command.args(&self.flags))?;

        let named = |log: String, (file, object): (&PathBuf, &&Object)| {
            log.replace(&*file.to_string_lossy(), &object.name)
        };
        let log = files.iter().zip(&objects).fold(outcome.log, named);
        if !outcome.succeeded {
            let help = match () {
                _ if log.contains("__cudaRegisterLinkedBinary") => {
                    "\ncompile the object without `-rdc=true`"
                }
                _ if cudart.is_none() => {
                    "\nCUDA's runtime was not found; run `cargo warpweft setup`, or set CUDA_HOME"
                }
                _ => "",
            };
            return Err(Error::Link(format!("cannot link a shared library:\n{log}{help}")));
        }
        let mut files = prerequisites(&session::read(&rule)?);
        files.retain(|file| !file.starts_with(session.dir()));
        Ok(Linked { bytes: session::read(&output)?, log, files })
    }
}

/// Compiles `support.rs.in`, which is linked into every library.
pub(super) fn support(session: &Session, rust: &Rust) -> Result<Vec<u8>> {
    let (source, object) =
        (session.write("support.rs", include_str!("support.rs.in"))?, session.path("made"));
    let mut command = Command::new(&rust.rustc);
    command.args([
        "--edition=2024",
        "--crate-type=lib",
        "--crate-name=support",
        "--emit=obj",
        "-O",
        "-Cpanic=abort",
    ]);
    match session.run("rustc", command.arg(source).arg("-o").arg(&object))? {
        outcome if outcome.succeeded => session::read(&object),
        outcome => Err(Error::Tool(format!("rustc does not work: {}", outcome.log))),
    }
}
