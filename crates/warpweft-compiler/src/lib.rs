//! Warpweft's device pipeline: from rustc's bitcode to code for NVIDIA GPUs.
//!
//! [`compile`] runs it. `docs/architecture.md` describes the stages, each of which is a module here.

mod check;
mod collect;
mod contract;
mod emit;
mod error;
mod finish;
mod graph;
mod job;
mod llvm;
mod lower;
mod optimise;
mod path;
mod pipeline;
mod plan;
mod target;

use std::path::{Path, PathBuf};

pub use error::{Diagnostic, Error, Frame};
pub use job::{Compiled, Job, Purpose, Unit};
pub use pipeline::compile;

/// Loads the LLVM of the toolchain at `sysroot`, and returns its file and version.
pub fn find_llvm(sysroot: &Path) -> Result<(PathBuf, String), Error> {
    llvm::load(sysroot).map_err(Error::Llvm)
}
