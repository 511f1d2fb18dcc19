//! The check stage: finds all that cannot run on a GPU, before LLVM's back end meets it.
//!
//! It follows the optimiser, so code that a kernel only seemed to reach is no error.

mod captures;
mod limits;
mod statics;
mod trace;
mod unsupported;

use warpweft_image::Arch;

pub(crate) use self::limits::free_shared_memory;
use self::trace::Problem;
pub(crate) use self::trace::source_of;
use crate::collect::SharedStatic;
use crate::finish::Needs;
use crate::graph::Graph;
use crate::plan::Plan;
use crate::target::Program;
use crate::{Diagnostic, Error};

pub(crate) fn check(plan: &Plan, program: &Program, shared: &[SharedStatic]) -> Result<(), Error> {
    let (module, graph) = (&program.module, Graph::new(&program.module));
    let mut found = Vec::from_iter(limits::constants(plan));
    for (kernel, entry) in plan.entries(program) {
        // A kernel's second entry would only repeat the first one's problems.
        if found.iter().any(|diagnostic| diagnostic.kernel == Some(kernel.key)) {
            continue;
        }
        let reach = graph.reach(&[entry]);
        let mut problems = unsupported::find(&reach);
        problems.extend(captures::find(module, kernel, entry, &reach));
        found.extend(trace::diagnose(&graph, kernel, entry, &problems));
        found.extend(limits::shared_memory(module, kernel, &reach));
    }
    found.extend(
        plan.variables
            .iter()
            .filter_map(|variable| unsupported::in_initialiser(module, &graph, variable)),
    );
    found.extend(statics::find(plan, program, &graph, shared));
    verdict(found)?;
    statics::discard(program, shared)
}

/// Checks that each kernel has its instructions on at least one of the architectures.
pub(crate) fn architectures(plan: &Plan, programs: &[(Program, Needs)]) -> Result<(), Error> {
    let Some((newest, _)) = programs.last() else { return Ok(()) };
    let (arch, graph) = (newest.target.arch(), Graph::new(&newest.module));
    let mut found = Vec::new();
    for (kernel, entry) in plan.entries(newest) {
        if kernel.covered_axes.is_none() && programs.iter().all(|(_, needs)| needs.lacks(kernel)) {
            let problem = |call| {
                let ptx = newest.ptx_of(call)?;
                let needed = ptx.arch.filter(|&needed| !arch.includes(needed))?;
                Some((
                    call,
                    Problem { fallback: Some(ptx.source.clone()), ..too_old(needed, arch) },
                ))
            };
            let problems =
                crate::graph::instructions(&graph.reach(&[entry])).filter_map(problem).collect();
            found.extend(trace::diagnose(&graph, kernel, entry, &problems));
        }
    }
    verdict(found)
}

fn too_old(needed: Arch, arch: Arch) -> Problem {
    Problem::new(
        format!("this needs {needed}, and the code is being compiled for {arch}"),
        format!("add `--arch {needed}`, or branch on the target so that {arch} takes another path"),
    )
}

fn verdict(found: Vec<Diagnostic>) -> Result<(), Error> {
    if found.is_empty() { Ok(()) } else { Err(Error::Rejected(found)) }
}
