//! Finding NCCL: installed by `cargo warpweft setup`, as a wheel, by conda or on the system.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::sys::NCCL_LIBRARY;
use crate::toolkit::{self, Toolkit, children, variable};

/// The variable that names the library's file, and turns the search off.
pub(super) const CHOICE: &str = "WARPWEFT_NCCL";

/// Returns the library's path in a folder into which its wheel was installed.
pub fn in_packages(packages: &Path) -> PathBuf {
    packages.join("nvidia/nccl/lib").join(NCCL_LIBRARY)
}

/// Returns the folder in `cache` into which `setup` installs the wheel.
pub fn setup_dir(cache: &Path) -> PathBuf {
    cache.join("nccl")
}

/// The names and paths to give the loader, in order. The later ones are costly, so they are worked out lazily.
pub(super) fn candidates() -> impl Iterator<Item = PathBuf> {
    let cache = toolkit::cache_dir().map(|cache| in_packages(&setup_dir(&cache)));
    let environments = ["CONDA_PREFIX", "VIRTUAL_ENV"].into_iter().filter_map(variable);
    let chosen = cache.into_iter().chain(environments.flat_map(|dir| in_prefix(dir.as_ref())));
    let toolkit = std::iter::once_with(|| Toolkit::find().ok()??.library("nccl")).flatten();
    let wheels = std::iter::once_with(python_path).flatten().map(|dir| in_packages(&dir));
    let exists = |file: &PathBuf| file.is_file();
    chosen.filter(exists).chain([NCCL_LIBRARY.into()]).chain(toolkit).chain(wheels.filter(exists))
}

/// The places of the library in a conda or Python environment.
fn in_prefix(prefix: &Path) -> Vec<PathBuf> {
    let pythons = children(&prefix.join("lib"), "python").into_iter();
    let wheels = pythons.map(|python| in_packages(&python.join("site-packages")));
    wheels.chain([prefix.join("lib").join(NCCL_LIBRARY)]).collect()
}

/// The folders from which the `python3` on `PATH` imports packages.
fn python_path() -> Vec<PathBuf> {
    let mut python = Command::new("python3");
    python.args(["-c", "import os, sys; print(os.pathsep.join(sys.path))"]);
    let Ok(output) = python.current_dir("/").stdin(Stdio::null()).output() else {
        return Vec::new();
    };
    let dirs = String::from_utf8_lossy(&output.stdout);
    env::split_paths(dirs.trim()).filter(|dir| dir.is_absolute()).collect()
}
