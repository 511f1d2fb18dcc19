//! What the tests and the bundle do for `warpweft-cxx`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use warpweft_nvidia::toolkit::Toolkit;

use crate::project::{self, Project};

/// The tests that need a GPU, or without one only compile.
pub const DEVICE_TESTS: [&str; 5] = ["test", "--package", "warpweft-cxx", "--test", "device"];

/// Installs clang with the system's package manager, unless `doctor` finds one.
pub fn install_clang(project: &Project, cli: &Path) -> Result<()> {
    let said = project.command(cli).arg("doctor").output()?.stdout;
    if String::from_utf8_lossy(&said).contains("ok clang") {
        return Ok(());
    }
    let is_root = project.command("id").arg("-u").output()?.stdout == b"0\n";
    let apt = |words: &[&str]| {
        let mut command = project.command(if is_root { "env" } else { "sudo" });
        project::run(command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"]).args(words))
    };
    let installed = apt(&["update"])
        .and_then(|()| apt(&["install", "-y", "--no-install-recommends", "clang-22"]));
    installed.context("cannot install clang; install clang 22 yourself, or set WARPWEFT_CLANG")
}

/// The architectures to compile for where there is no GPU.
pub fn archs() -> Vec<String> {
    let list = env::var("WARPWEFT_WARM").ok().filter(|list| !list.is_empty());
    list.as_deref().unwrap_or("sm_90").split(',').map(String::from).collect()
}

/// A cache whose precompiled headers and passes stay from run to run, and whose results do not.
pub struct Cache(pub PathBuf);

impl Cache {
    pub fn new(project: &Project) -> Result<Cache> {
        let cache = Cache(project.target_dir.join("cxx-cache"));
        if cache.artifacts().exists() {
            std::fs::remove_dir_all(cache.artifacts())?;
        }
        Ok(cache)
    }

    pub fn artifacts(&self) -> PathBuf {
        self.0.join("cxx/artifacts")
    }

    /// Runs a program on the CPU, so that it fills the cache for `arch`.
    pub fn warm(&self, command: &mut Command, arch: &str) -> Result<()> {
        let toolkit = Toolkit::find()?.context("no CUDA toolkit was found")?;
        command.env("CUDA_HOME", toolkit.root()).env("WARPWEFT_CACHE_DIR", &self.0);
        project::run(command.env("WARPWEFT_DEVICE", "cpu").env("WARPWEFT_WARM", arch))
    }
}
