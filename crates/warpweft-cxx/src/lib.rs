//! CUDA C++ at run time.
//!
//! - [`Nvrtc`] compiles kernels, which are then found by their source names.
//! - [`Jit`] compiles host and device code together through clang, with [`Operator`]s inlined, into a
//!   [`Library`] that Rust calls. Its results are kept in a [`Cache`].
//! - [`algorithms`] are CUB's, with Rust closures.
//!
//! `docs/cuda-cxx.md` is the manual.

pub mod algorithms;
mod cache;
mod error;
mod host_object;
mod jit;
mod nvrtc;
mod session;
mod source;
mod sys;
mod tools;
mod worker;

pub use cache::Cache;
pub use error::{Diagnostic, Error, Result};
pub use jit::{Jit, Library, Linker, Loaded, Object, Operator, OptLevel, Symbol};
pub use nvrtc::{DeviceCode, Module, Nvrtc};
pub use source::Source;
pub use warpweft_compiler::Kind;
pub use warpweft_image::Arch;

/// The extra parts that the `cargo-warpweft` command uses. They have no stability guarantee.
#[doc(hidden)]
pub mod internal {
    pub use crate::host_object::{fatbins as fatbins_in_object, read_for_fuzzing};
    pub use crate::source::header_names;
    pub use crate::tools::find_clang;
}
