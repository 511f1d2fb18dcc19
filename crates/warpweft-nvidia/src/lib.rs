//! Finds NVIDIA's libraries and loads them at run time.
//!
//! Nothing here is linked at build time, so a program builds and starts without CUDA. Each library
//! has the same three layers: a table of raw functions, which are looked up one at a time on first
//! use; the same functions returning `Result`; and types that own its handles.
//!
//! This crate is a part of Warpweft's implementation, and its interface changes with any release.

// Every other crate of Warpweft's that runs on the host needs this one, so its error is the only one that a build shows.
#[cfg(not(all(
    target_pointer_width = "64",
    target_endian = "little",
    any(
        all(
            any(target_os = "linux", target_os = "macos"),
            any(target_arch = "x86_64", target_arch = "aarch64")
        ),
        all(windows, target_arch = "x86_64", target_env = "msvc"),
    ),
)))]
compile_error!(
    "Warpweft supports only Linux and macOS on x86-64 or aarch64, and `x86_64-pc-windows-msvc`"
);

pub mod driver;
pub mod nccl;
mod sys;
pub mod toolkit;
pub mod tools;

pub use sys::fork;
pub use sys::library::LoadError;
