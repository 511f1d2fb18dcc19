//! The finish stage: the rewrites that would hinder the optimiser, or that need to know what is left
//! after it. Each has a file.

mod atomics;
mod casts;
mod dependences;
mod facts;
mod halves;
pub(crate) mod heap;
mod implicit;
mod named_barriers;
pub(crate) mod narrow_extremes;
mod needs;
mod panic_sites;
mod parting_branches;
mod polls;
mod ptx_spaces;
mod recursion;
mod registers;
mod setmaxnreg;
mod signs;
mod stack;
mod thread_locals;
mod waiting_loops;

pub(crate) use self::facts::{describe, may_spin};
pub(crate) use self::needs::Needs;
use crate::llvm::{AddressSpace, Linkage, Module, Value};
use crate::plan::Plan;
use crate::target::{Program, Target};
use crate::{Error, Job, Purpose, lower};

const STAGE: &str = "finish";

/// The functions under `warpweft::support` that this stage adds calls of.
pub(crate) const SUPPORT_NEEDED: [&str; 4] =
    [stack::CHECK, stack::LIMIT, polls::POLL, polls::CHECK];

/// Stands for the launch's report in any function.
const REPORT: &str = "warpweft.implicit.report";

pub(crate) fn finish(job: &Job, plan: &Plan, program: &Program) -> Result<(), Error> {
    let module = &program.module;
    if job.purpose != Purpose::Export {
        named_barriers::rewrite(plan, program)?;
        polls::insert(plan, program)?;
        stack::insert_checks(plan, program)?;
    }
    // Only the default passes specialise entries.
    crate::optimise::assume_general_entry(module);
    registers::limit(job, plan, program);
    panic_sites::rewrite(module);
    heap::rewrite(plan, program)?;
    polls::define_failures(module);
    thread_locals::rewrite(module);
    pass_reports(plan, program);
    stack::pass_limits(plan, program)?;
    heap::pass_heaps(plan, program)?;
    let retained = module.retained();
    for function in module.definitions().filter(|function| !retained.contains(function)) {
        function.set_linkage(Linkage::INTERNAL);
    }
    program.run(STAGE, "globaldce")?;
    narrow_extremes::widen(module);
    atomics::rewrite(program)?;
    if program.target != Target::Replay {
        signs::rewrite(module);
        casts::rewrite(module);
        narrow_extremes::measure_distances(module);
    }
    program.run(STAGE, "always-inline,globaldce")?;
    recursion::rewrite(module);
    crate::faults::llvm::avoid(program, &job.pipeline)?;
    halves::rewrite(program);
    ptx_spaces::rewrite(program);
    setmaxnreg::rewrite(plan, program);
    module.definitions().for_each(|function| crate::optimise::strides::unify(module, function));
    Ok(())
}

/// The function with this path under `warpweft::support`, which the lower stage has kept.
fn support(module: &Module, path: &str) -> Result<Value, Error> {
    lower::support(module, path)
        .ok_or_else(|| Error::internal(STAGE, format!("`support::{path}` is missing")))
}

/// Gives the kernels that can panic or print a parameter for their report, and passes it down.
fn pass_reports(plan: &Plan, program: &Program) {
    let (module, pointer) =
        (&program.module, program.module.context().pointer_in(AddressSpace::GLOBAL));
    let reporting: Vec<_> =
        plan.entries(program).filter(|(kernel, _)| kernel.spec.reports).collect();
    let entries: Vec<_> =
        reporting.into_iter().map(|(_, entry)| module.append_param(entry, pointer)).collect();
    implicit::pass_down(module, REPORT, |entry| match entry.params().last() {
        Some(&report) if entries.contains(&entry) => report,
        _ => pointer.zero(),
    });
}
