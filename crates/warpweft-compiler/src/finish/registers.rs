//! Keeps a kernel that formats its panics fit for the largest block.
//!
//! Formatting takes many registers, and a kernel is given as many as any function that it calls. A
//! launch that a release build accepts would then be refused in a dev build.

use crate::plan::Plan;
use crate::target::Program;

/// A multiprocessor's registers, shared among 1024 threads.
const FOR_THE_LARGEST_BLOCK: &str = "64";

pub(super) fn limit(plan: &Plan, program: &Program) {
    // Code that is linked later was compiled without the limit, and the linker would refuse the call.
    let may_link = |symbol| program.merged.callers.contains(symbol);
    for (kernel, entry) in plan.entries(program) {
        let spec = &kernel.spec;
        if spec.reports && spec.max_threads.is_none() && !may_link(&spec.symbol) {
            entry.mark_with("nvvm.maxnreg", FOR_THE_LARGEST_BLOCK);
        }
    }
}
