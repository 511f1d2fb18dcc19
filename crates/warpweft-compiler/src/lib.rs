//! Warpweft's device pipeline: from rustc's bitcode to code for NVIDIA GPUs.
//!
//! [`compile`] runs it. `docs/architecture.md` describes the stages, each of which is a module here.

mod analysis;
mod check;
mod collect;
mod driver;
mod emit;
mod error;
#[doc(hidden)]
pub mod explain;
mod faults;
mod finish;
mod flow;
mod formats;
mod host;
#[doc(hidden)]
pub mod inspect;
mod llvm;
#[doc(hidden)]
pub mod log;
mod lower;
mod merge;
mod model;
mod optimise;
mod path;
mod rewrite;
#[doc(hidden)]
pub mod sys;
mod target;
#[cfg(test)]
mod testing;
mod toolkit;

use std::path::{Path, PathBuf};

#[doc(hidden)]
pub use driver::worker;
pub use driver::{compile, input_hash};
pub use error::{Diagnostic, Error, Frame};
pub use formats::{Artifact, Input, Kind, MAX_INPUT_SIZE};
#[doc(hidden)]
pub use formats::{fatbin, fuzz};
pub use model::{Compiled, Job, Pipeline, Purpose, Route, Unit};

/// Loads the LLVM of the toolchain at `sysroot`, and returns its file and version.
pub fn find_llvm(sysroot: &Path) -> Result<(PathBuf, String), Error> {
    llvm::load(sysroot).map_err(Error::Llvm)
}

/// Sets LLVM up for CUDA C++, for the rest of the process. Call it once, before any job.
///
/// - Addresses in shared memory take one register, as they do under nvcc, and not two.
/// - An instruction stays where it is. Moved down to its use, a `select` keeps three values live in
///   place of one, which nearly doubles the registers of an unrolled merge.
#[doc(hidden)]
pub fn tune_for_cxx(sysroot: &Path) -> Result<(), Error> {
    find_llvm(sysroot)?;
    llvm::set_options(&["warpweft", "-nvptx-short-ptr", "-disable-machine-sink"]);
    Ok(())
}
