//! Finding clang, the CUDA toolkit and the Rust toolchain.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use warpweft_compiler::log;
use warpweft_nvidia::toolkit::Toolkit;

use crate::error::{Error, Result};
use crate::session::Session;
use crate::{sys, worker};

/// The first clang whose headers suit CUDA 13.
const OLDEST_CLANG: u32 = 21;
/// The LLVM version of the oldest Rust that Warpweft supports. Every supported toolchain can read this
/// clang's bitcode.
const BEST_CLANG: u32 = 22;

/// The tools that the JIT uses.
#[derive(Debug)]
pub(crate) struct Tools {
    pub clang: PathBuf,
    pub toolkit: Toolkit,
    pub include_dir: PathBuf,
    /// The toolkit's version, such as `13.0`.
    pub cuda: String,
    pub rust: Rust,
    pub versions: BTreeMap<String, String>,
}

/// The Rust toolchain, whose LLVM and lld are used.
#[derive(Clone, Debug)]
pub(crate) struct Rust {
    pub rustc: PathBuf,
    pub sysroot: PathBuf,
    pub lld: PathBuf,
    version: String,
    llvm: String,
}

pub(crate) fn toolkit() -> Result<Toolkit> {
    Toolkit::find().map_err(|error| Error::Tool(error.to_string()))?.ok_or_else(|| {
        Error::Tool(
            "no CUDA toolkit was found; run `cargo warpweft setup`, or set CUDA_HOME".into(),
        )
    })
}

/// Finds clang, without running it.
pub(crate) fn clang_path(chosen: Option<&Path>) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let find = |name: &Path| match name.components().count() {
        1 => env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file()),
        _ => name.is_file().then(|| name.into()),
    };
    let variable =
        env::var_os("WARPWEFT_CLANG").filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(name) = chosen.or(variable.as_deref()) {
        let missing =
            || format!("there is no clang at `{}`, where it was said to be", name.display());
        return find(name).ok_or_else(|| Error::Tool(missing()));
    }
    let numbered = (BEST_CLANG..BEST_CLANG + 10).chain(OLDEST_CLANG..BEST_CLANG);
    let mut names = numbered.map(|major| format!("clang-{major}")).chain(["clang".into()]);
    names
        .find_map(|name| find(name.as_ref()))
        .ok_or_else(|| Error::Tool(format!("no clang was found on PATH; {}", advice())))
}

fn advice() -> String {
    format!(
        "install clang {BEST_CLANG} (Debian's package is clang-{BEST_CLANG}), or set WARPWEFT_CLANG to its path"
    )
}

/// Finds clang, checks that its version is suitable, and returns its path and version.
pub fn find_clang() -> Result<(PathBuf, String)> {
    let session = Session::new(&env::temp_dir(), crate::session::TIMEOUT)?;
    let clang = clang_path(None)?;
    let version = clang_version(&session, &clang, &Rust::find(&session)?)?;
    Ok((clang, version))
}

fn clang_version(session: &Session, clang: &Path, rust: &Rust) -> Result<String> {
    let output = ask(session, "clang", Command::new(clang).arg("--version"))?;
    let version =
        output.split_once("clang version ").and_then(|parts| parts.1.split_whitespace().next());
    let major = |version: &str| version.split('.').next()?.parse::<u32>().ok();
    let problem = match (version, version.and_then(major)) {
        (Some(version), Some(found)) if found < OLDEST_CLANG => {
            format!("is version {version}, which is too old")
        }
        (Some(version), found) if found > major(&rust.llvm) => {
            format!("is version {version}, whose bitcode Rust's LLVM {} cannot read", rust.llvm)
        }
        (Some(version), Some(_)) => return Ok(version.into()),
        _ => "is not clang".into(),
    };
    Err(Error::Tool(format!("`{}` {problem}; {}", clang.display(), advice())))
}

/// Runs a program that must succeed, and returns its output.
fn ask(session: &Session, tool: &'static str, command: &mut Command) -> Result<String> {
    match session.run(tool, command) {
        Ok(outcome) if outcome.succeeded => Ok(outcome.log),
        Ok(outcome) => Err(Error::Tool(format!("{tool} does not work: {}", outcome.log))),
        Err(error @ Error::Io { .. }) => {
            Err(Error::Tool(format!("this needs {tool}, and {error}")))
        }
        Err(error) => Err(error),
    }
}

impl Rust {
    /// Finds the toolchain once per process, since running rustc takes longer than a cache hit.
    pub fn find(session: &Session) -> Result<Rust> {
        static FOUND: Mutex<Option<Rust>> = Mutex::new(None);
        let found = || FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rust) = found().clone().filter(|rust| rust.rustc.is_file()) {
            return Ok(rust);
        }
        Rust::ask(session).inspect(|rust| *found() = Some(rust.clone()))
    }

    fn ask(session: &Session) -> Result<Rust> {
        let program = env::var_os("RUSTC").unwrap_or("rustc".into());
        let output = ask(session, "rustc", Command::new(&program).arg("--print=sysroot"))?;
        let sysroot = PathBuf::from(output.lines().last().unwrap_or_default());
        // Call rustc directly, because rustup's proxy takes longer than some build steps.
        let rustc =
            Some(sysroot.join("bin/rustc")).filter(|file| file.is_file()).unwrap_or(program.into());
        let output = ask(session, "rustc", Command::new(&rustc).arg("-vV"))?;
        let field = |name| {
            output.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().to_owned()
        };
        let lld = sysroot.join("lib/rustlib").join(field("host: ")).join("bin/rust-lld");
        let lld = if lld.is_file() {
            lld
        } else {
            log!("the toolchain lacks `{}`, so `ld.lld` is used", lld.display());
            "ld.lld".into()
        };
        Ok(Rust { rustc, sysroot, lld, version: field("rustc "), llvm: field("LLVM version: ") })
    }
}

/// The key of the device pipeline in the result of [`versions`].
pub(crate) const PIPELINE: &str = "pipeline";

/// The versions of the tools that can be replaced without any recorded file changing.
pub(crate) fn versions(rust: &Rust) -> BTreeMap<String, String> {
    let release = env!("CARGO_PKG_VERSION");
    let pipeline = match worker::chosen().and_then(|file| sys::stamp(&file)) {
        Some((size, seconds, nanoseconds)) => {
            format!("a helper of {size} bytes from {seconds}.{nanoseconds:09}")
        }
        None => format!("{release} {}", env!("WARPWEFT_PIPELINE_HASH")),
    };
    let versions = [
        ("llvm", rust.llvm.clone()),
        ("rust", rust.version.clone()),
        ("warpweft-cxx", format!("{release} {}", env!("WARPWEFT_CXX_HASH"))),
        (PIPELINE, pipeline),
    ];
    versions.map(|(name, version)| (name.to_owned(), version)).into()
}

impl Tools {
    pub fn find(session: &Session, clang: Option<&Path>) -> Result<Tools> {
        let (clang, toolkit) = (clang_path(clang)?, toolkit()?);
        let headers =
            toolkit.version().map(|version| version.to_string()).zip(toolkit.include_dir());
        let (cuda, include_dir) = headers.ok_or_else(|| {
            let root = toolkit.root().display();
            Error::Tool(format!(
                "the CUDA toolkit in `{root}` has no headers; run `cargo warpweft setup`"
            ))
        })?;
        let rust = Rust::find(session)?;
        let mut versions = versions(&rust);
        versions.insert("clang".into(), clang_version(session, &clang, &rust)?);
        versions.insert("cuda".into(), cuda.clone());
        Ok(Tools { clang, toolkit, include_dir, cuda, rust, versions })
    }

    /// The programs and libraries whose change could change a result.
    pub fn files(&self) -> Vec<PathBuf> {
        let nvidia = ["nvJitLink", "nvvm", "nvfatbin"].map(|name| self.toolkit.library(name));
        let others = [self.clang.clone(), self.rust.rustc.clone(), self.rust.lld.clone()];
        let all = nvidia
            .into_iter()
            .flatten()
            .chain(self.toolkit.libdevice())
            .chain(self.toolkit.program("ptxas"))
            .chain(others);
        all.filter(|file| file.is_file()).collect()
    }

    /// Whether a file came with the toolkit, clang or the system, and is not the user's.
    pub fn provides(&self, file: &Path) -> bool {
        const SYSTEM: [&str; 6] =
            ["/usr/include", "/usr/lib", "/usr/lib64", "/usr/bin", "/lib", "/lib64"];
        self.toolkit.include_dirs().iter().any(|dir| file.starts_with(dir))
            || file
                .file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with("libcudart.so"))
            || SYSTEM.iter().any(|dir| file.starts_with(dir))
            || file.to_string_lossy().contains("/lib/clang/")
    }
}
