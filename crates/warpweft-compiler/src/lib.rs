//! Warpweft's device pipeline: from rustc's bitcode to code for NVIDIA GPUs.

mod error;
mod job;

pub use error::{Diagnostic, Error, Frame};
pub use job::{Compiled, Job, Purpose, Unit};

/// Compiles the job's kernels. `None` means that the program has no kernels or variables.
pub fn compile(job: &Job) -> Result<Option<Compiled>, Error> {
    match job.units.first() {
        None => Ok(None),
        Some(unit) if !unit.path.exists() => Err(Error::input(&unit.path, "it does not exist")),
        Some(_) => Err(Error::internal("collect", "the pipeline has no stages")),
    }
}

/// Loads the LLVM of the toolchain at `sysroot`, and returns its file and version.
pub fn find_llvm(sysroot: &std::path::Path) -> Result<(std::path::PathBuf, String), Error> {
    Err(Error::Llvm(format!("none is loaded from {}", sysroot.display())))
}
