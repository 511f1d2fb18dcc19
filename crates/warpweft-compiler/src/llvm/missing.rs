//! Turns a call of a function that the loaded LLVM lacks into an error.
//!
//! Each release of LLVM adds functions to the C API and removes others. So a missing one fails only the jobs
//! that call it. Nearly every wrapper could meet one, and they unwind instead of each returning a `Result`.

use std::panic::{self, AssertUnwindSafe};
use std::thread;

/// The payload of the unwinding.
struct Missing(&'static str);

/// Returns the function. If LLVM lacks it, unwinds to [`catch_missing`], and prints nothing.
#[inline]
pub(super) fn require<F>(function: Option<F>, name: &'static str) -> F {
    function.unwrap_or_else(|| unwind(name))
}

#[cold]
fn unwind(name: &'static str) -> ! {
    // A second unwinding, from a destructor, would abort without a word.
    assert!(!thread::panicking(), "LLVM lacks `{name}`");
    panic::resume_unwind(Box::new(Missing(name)))
}

/// Runs a job, which fails with an `error` if it calls a function that LLVM lacks.
pub(crate) fn catch_missing<T, E>(
    error: fn(String) -> E,
    job: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    panic::catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|cause| match cause.downcast_ref() {
        Some(Missing(name)) => Err(error(format!(
            "it lacks `{name}`, which this code needs; update Warpweft, or use another release of Rust"
        ))),
        None => panic::resume_unwind(cause),
    })
}

#[cfg(test)]
mod tests {
    use libloading::Library;

    use super::*;
    use crate::llvm::sys::Api;

    #[test]
    fn a_missing_function_fails_only_the_job_that_calls_it() {
        // SAFETY: the C library is already loaded, so no initialiser runs.
        let without_llvm = unsafe { Library::new("libc.so.6") }.unwrap();
        let api = Api::new(Box::leak(Box::new(without_llvm)));
        let job = || Ok(require(api.LLVMBuildFreeze, "LLVMBuildFreeze"));
        let message = catch_missing(String::from, job).unwrap_err();
        assert!(message.contains("it lacks `LLVMBuildFreeze`"), "{message}");
        assert_eq!(
            catch_missing(String::from, || Ok(require(Some(7), "LLVMGetVersion"))).unwrap(),
            7
        );
    }
}
