//! The interface to the operating system, and the places where it keeps CUDA.

pub mod fork;
pub(crate) mod library;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::env;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// The name by which the loader finds NCCL.
pub(crate) const NCCL_LIBRARY: &str = "libnccl.so.2";

/// The folders in which system packages install a toolkit.
pub(crate) const SYSTEM_TOOLKITS: [&str; 2] = ["/usr/local/cuda", "/opt/cuda"];

/// The folders of a toolkit that may hold its libraries.
pub(crate) fn library_dirs() -> [String; 5] {
    let debian = format!("lib/{}-linux-gnu", env::consts::ARCH);
    ["lib64".into(), "lib".into(), "nvvm/lib64".into(), conda_target() + "/lib", debian]
}

/// The folder in which conda's toolkit keeps the files for this platform.
pub(crate) fn conda_target() -> String {
    let arch = if env::consts::ARCH == "aarch64" { "sbsa" } else { env::consts::ARCH };
    format!("targets/{arch}-linux")
}
