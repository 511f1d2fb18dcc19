//! Finding NVIDIA's tools, which the toolkit that `setup` installs does not have.

use std::env;
use std::path::{self, PathBuf};

use anyhow::Result;
use warpweft_nvidia::toolkit::{Origin, Toolkit};

use super::Tool;
use crate::sys;

const SYSTEM_FOLDERS: [&str; 2] = ["/usr/local/cuda/bin", "/opt/cuda/bin"];

impl Tool {
    /// Searches the toolkit, then `PATH`, and then the system's toolkit folders unless `CUDA_HOME` is
    /// set.
    pub fn find(&self) -> Result<Option<PathBuf>> {
        let toolkit = Toolkit::find()?;
        let is_named = toolkit.as_ref().is_some_and(|toolkit| toolkit.origin() == Origin::CudaHome);
        let system = SYSTEM_FOLDERS.into_iter().filter(|_| !is_named).map(PathBuf::from);
        let own = toolkit.and_then(|toolkit| toolkit.program(self.program));
        Ok(own.or_else(|| on_path(self.program)).or_else(|| first(system, self.program)))
    }

    pub fn how_to_get(&self) -> String {
        format!(
            "install NVIDIA's whole CUDA toolkit, or conda-forge's `{}`, and put it on PATH",
            self.package
        )
    }
}

pub(super) fn on_path(program: &str) -> Option<PathBuf> {
    first(env::split_paths(&env::var_os("PATH")?), program)
}

/// Finds `program` in the first folder that has it. The result is absolute, because cargo runs each
/// test in its package's folder.
fn first(folders: impl Iterator<Item = PathBuf>, program: &str) -> Option<PathBuf> {
    path::absolute(
        folders.map(|folder| folder.join(program)).find(|file| sys::is_executable(file))?,
    )
    .ok()
}
