//! The Rust toolchain that compiled a crate.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::process;

/// A rustc, with the options that choose its standard library.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rustc {
    pub(crate) program: PathBuf,
    pub(crate) target: Option<String>,
    pub(crate) sysroot: Option<PathBuf>,
}

/// The paths and triples that a [`Rustc`] reports.
#[derive(Debug)]
pub struct Toolchain {
    /// The folder that holds its libraries.
    pub sysroot: PathBuf,
    /// The triple that it runs on.
    pub host: String,
    /// The triple that it compiles for.
    pub target: String,
}

impl Rustc {
    /// The rustc in `RUSTC`, or else the one on `PATH`.
    pub fn from_env() -> Self {
        let program = env::var_os("RUSTC").map_or("rustc".into(), PathBuf::from);
        Rustc { program, target: None, sysroot: None }
    }

    /// The output of `rustc --version`.
    pub fn version(&self) -> Result<String> {
        Ok(process::stdout(Command::new(&self.program).arg("--version"))?.trim().into())
    }

    /// Runs rustc to get its sysroot and host triple.
    pub fn toolchain(&self) -> Result<Toolchain> {
        let mut command = Command::new(&self.program);
        let printed = process::stdout(command.args(["--print=sysroot", "--print=host-tuple"]))?;
        let (sysroot, host) = printed.trim_end().rsplit_once('\n').unwrap_or_default();
        Ok(Toolchain {
            sysroot: self.sysroot.clone().unwrap_or_else(|| sysroot.into()),
            host: host.into(),
            target: self.target.clone().unwrap_or_else(|| host.into()),
        })
    }
}

impl Toolchain {
    /// The path of the toolchain's `rust-lld`.
    pub fn lld(&self) -> PathBuf {
        self.sysroot.join("lib/rustlib").join(&self.host).join("bin/rust-lld")
    }
}
