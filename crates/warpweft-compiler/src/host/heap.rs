//! The functions of the two allocators in `support::heap`, which must survive until the finish stage chooses one.

use warpweft_image::paths;

use crate::host::support;
use crate::llvm::{Linkage, Module, Value};
use crate::{Job, Purpose, path};

/// The functions of a global allocator. Each is in both `heap` and `heap::driver`.
pub(crate) const ALLOCATOR: [&str; 4] = ["allocate", "allocate_zeroed", "reallocate", "deallocate"];

/// The functions of C's allocator that the driver has.
pub(crate) const DRIVER_C_ALLOCATOR: [&str; 2] = ["malloc", "free"];

/// The functions of C's allocator that only `support::c_heap` has. It has the driver's two as well.
pub(crate) const OWN_C_ALLOCATOR: [&str; 5] =
    ["calloc", "realloc", "posix_memalign", "aligned_alloc", "memalign"];

/// The other functions of `heap` that the finish stage adds calls of.
const HOOKS: [&str; 6] =
    ["enter", "leave", "before_store", "after_copy", "after_partial_store", "expose"];

/// The paths under `warpweft::support` that a program needs once it reaches an allocator's function.
pub(crate) fn support_needed() -> impl Iterator<Item = String> {
    let own = ALLOCATOR.into_iter().chain(HOOKS).map(|name| format!("heap::{name}"));
    own.chain(ALLOCATOR.map(|name| format!("heap::driver::{name}")))
}

/// Protects the allocators' functions from the optimiser, if the job may need them, and returns them.
pub(crate) fn keep_support(job: &Job, module: &Module) -> Vec<Value> {
    if !has_runtime(job) {
        return Vec::new();
    }
    // The finish stage may replace these bodies, and LLVM infers nothing from the body of a weak function.
    for function in driver_functions(module) {
        function.set_linkage(Linkage::WEAK);
        function.never_inline();
    }
    support_needed().filter_map(|path| support::find(module, &path)).collect()
}

/// Whether a function is a part of either allocator.
pub(crate) fn is_allocator(function: Value) -> bool {
    path::symbol_is_within(&function.name(), &[paths::HEAP])
}

pub(crate) fn has_runtime(job: &Job) -> bool {
    job.purpose != Purpose::Export && !job.operators
}

/// The path under `warpweft::support` of the stand-in for a function of C's allocator, if `symbol` is one.
pub(crate) fn c_stand_in(symbol: &str) -> Option<String> {
    let is_known = DRIVER_C_ALLOCATOR.contains(&symbol) || OWN_C_ALLOCATOR.contains(&symbol);
    is_known.then(|| format!("c_heap::{symbol}"))
}

/// Whether a job may replace C's allocator. Foreign code expects the driver's blocks from `malloc`.
pub(crate) fn may_replace_c_allocator(job: &Job) -> bool {
    has_runtime(job) && job.inputs.is_empty()
}

pub(crate) fn driver_functions(module: &Module) -> Vec<Value> {
    let find = |name| support::find(module, &format!("heap::driver::{name}"));
    ALLOCATOR.into_iter().filter_map(find).collect()
}
