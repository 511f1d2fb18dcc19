//! The finish stage: the rewrites that would hinder the optimiser, or that need to know what is left
//! after it. Each has a file.

mod atomics;
mod bindings;
mod casts;
mod dependences;
mod derived;
mod divergent_branches;
mod facts;
mod halves;
mod heap;
mod invariant_divisors;
mod named_barriers;
pub(crate) mod narrow_extremes;
mod panic_sites;
mod polls;
mod ptx_spaces;
mod recursion;
mod registers;
mod rounding;
mod setmaxnreg;
mod signs;
mod stack;
mod thread_locals;
mod waiting_loops;

pub(crate) use self::facts::describe;
use crate::host::support;
use crate::llvm::{AddressSpace, Linkage, Module, Value};
use crate::model::{DeviceModule, Plan};
use crate::rewrite::{assume_general_entry, implicit, strides};
use crate::target::Target;
use crate::{Error, Job, Purpose};

const STAGE: &str = "finish";

/// A placeholder function that yields the address of the launch's report.
const REPORT: &str = "warpweft.implicit.report";

pub(crate) fn finish(job: &Job, plan: &Plan, device: &DeviceModule) -> Result<(), Error> {
    let module = &device.module;
    if job.purpose != Purpose::Export {
        named_barriers::rewrite(plan, device)?;
        polls::insert(plan, device)?;
        stack::insert_checks(plan, device)?;
    }
    // Only the default pipeline has already folded the queries about the fast entry.
    assume_general_entry(module);
    registers::limit(job, plan, device);
    panic_sites::rewrite(module);
    heap::rewrite(plan, device)?;
    polls::define_failures(plan, device);
    thread_locals::rewrite(module);
    pass_reports(plan, device);
    stack::pass_limits(plan, device)?;
    heap::pass_heaps(plan, device)?;
    derived::pass(plan, device)?;
    bindings::mark(plan, device);
    let retained = module.retained();
    for function in module.definitions().filter(|function| !retained.contains(function)) {
        function.set_linkage(Linkage::INTERNAL);
    }
    device.run(STAGE, "globaldce")?;
    narrow_extremes::widen(module);
    atomics::rewrite(device)?;
    if device.target != Target::Replay {
        signs::rewrite(module);
        casts::rewrite(module);
        rounding::rewrite(module);
        invariant_divisors::rewrite(module);
        narrow_extremes::use_absolute_differences(module);
    }
    device.run(STAGE, "always-inline,globaldce")?;
    recursion::rewrite(module);
    crate::faults::llvm::avoid(device, &job.pipeline)?;
    halves::rewrite(device);
    ptx_spaces::rewrite(device);
    setmaxnreg::rewrite(plan, device);
    module.definitions().for_each(|function| strides::unify(module, function));
    Ok(())
}

/// The function with this path under `warpweft::support`, which the lower stage has kept.
fn support(module: &Module, path: &str) -> Result<Value, Error> {
    support::find(module, path)
        .ok_or_else(|| Error::internal(STAGE, format!("`support::{path}` is missing")))
}

/// Gives the kernels that can panic or print a parameter for their report, and passes it down.
fn pass_reports(plan: &Plan, device: &DeviceModule) {
    let (module, pointer) =
        (&device.module, device.module.context().pointer_in(AddressSpace::GLOBAL));
    let reporting: Vec<_> =
        plan.entries(device).filter(|(kernel, _)| kernel.spec.reports).collect();
    let entries: Vec<_> =
        reporting.into_iter().map(|(_, entry)| module.append_param(entry, pointer)).collect();
    implicit::pass_down(module, REPORT, |entry| match entry.params().last() {
        Some(&report) if entries.contains(&entry) => report,
        _ => pointer.zero(),
    });
}
