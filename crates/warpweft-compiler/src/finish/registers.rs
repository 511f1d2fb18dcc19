//! Limits the registers of a kernel that formats its panics or allocates, so that it can run the largest
//! block.
//!
//! Formatting takes many registers, and a kernel is given as many as any function that it calls. A
//! launch that a release build accepts would then be refused in a dev build. The allocator can likewise
//! take a small kernel past the limit, where ptxas shares out registers among all its functions at once.

use warpweft_image::ptx;

use crate::Job;
use crate::model::{DeviceModule, Plan};

/// A multiprocessor's registers, divided among 1024 threads.
const MAX_REGISTERS: &str = "64";

/// A kernel of up to this many instructions seldom needs more registers than that by itself.
const SMALL: usize = 500;

pub(super) fn limit(job: &Job, plan: &Plan, device: &DeviceModule) {
    // Code that is linked later was compiled without the limit, and the linker would refuse the call.
    let may_link = |symbol| device.merged.callers.contains(symbol);
    // In PTX that the runtime links, one kernel's limit would apply to all kernels.
    let general = plan.kernels.iter().filter(|kernel| kernel.fast_axes.is_none());
    let loads_whole = !ptx::is_slow_to_load(general.map(|kernel| &kernel.spec));
    let has_heap = plan.kernels.iter().any(|kernel| kernel.spec.takes_heap);
    for (kernel, entry) in plan.entries(device) {
        let spec = &kernel.spec;
        // The code that ends a thread is shared, so it frees the thread's blocks in every kernel that can panic.
        let may_free =
            spec.takes_heap || has_heap && spec.reports && entry.instructions().len() <= SMALL;
        let is_at_risk = job.format_panics && spec.reports || loads_whole && may_free;
        if is_at_risk && spec.max_threads.is_none() && !may_link(&spec.symbol) {
            entry.mark_with("nvvm.maxnreg", MAX_REGISTERS);
        }
    }
}
