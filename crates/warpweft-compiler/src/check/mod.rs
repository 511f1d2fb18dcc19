//! The check stage: finds everything that cannot run on a GPU, before LLVM's back end sees it.
//!
//! It runs after the optimiser, so dead code is not an error.

mod advice;
mod captures;
mod limits;
mod statics;
mod trace;
mod unsupported;

use warpweft_image::{Arch, ArchSet};

pub(crate) use self::limits::has_spare_constant_memory;
use self::trace::Problem;
use crate::analysis::graph::Graph;
use crate::analysis::needs::Needs;
use crate::model::{DeviceModule, Plan, SharedStatic};
use crate::{Diagnostic, Error};

pub(crate) fn check(
    plan: &Plan,
    device: &DeviceModule,
    shared: &[SharedStatic],
) -> Result<(), Error> {
    let (module, graph) = (&device.module, Graph::new(&device.module));
    let mut found = Vec::from_iter(limits::constants(plan));
    for (kernel, entry) in plan.entries(device) {
        // A kernel's fast entry would only repeat the general entry's problems.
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
    found.extend(statics::find(plan, device, &graph, shared));
    verdict(found)?;
    statics::discard(device, shared)
}

/// Checks that at least one architecture supports all the instructions of each kernel.
pub(crate) fn architectures(plan: &Plan, modules: &[(DeviceModule, Needs)]) -> Result<(), Error> {
    let Some((newest, _)) = modules.last() else { return Ok(()) };
    let (arch, graph) = (newest.target.arch(), Graph::new(&newest.module));
    let mut found = Vec::new();
    for (kernel, entry) in plan.entries(newest) {
        if kernel.fast_axes.is_none() && modules.iter().all(|(_, needs)| needs.lacks(kernel)) {
            let problem = |call| {
                let ptx = newest.ptx_of(call)?;
                let needed = ptx.arch.filter(|needed| !needed.contains(arch))?;
                Some((
                    call,
                    Problem { fallback: Some(ptx.source.clone()), ..too_old(needed, arch) },
                ))
            };
            let problems = crate::analysis::graph::instructions(&graph.reach(&[entry]))
                .filter_map(problem)
                .collect();
            found.extend(trace::diagnose(&graph, kernel, entry, &problems));
        }
    }
    verdict(found)
}

fn too_old(needed: ArchSet, arch: Arch) -> Problem {
    let same_gpu = needed.iter().find(|other| other.number() == arch.number());
    let flag = same_gpu.map_or_else(|| String::from(needed), String::from);
    Problem::new(
        format!("this needs {needed}, and the code is being compiled for {arch}"),
        format!("add `--arch {flag}`, or branch on the target so that {arch} takes another path"),
    )
}

fn verdict(found: Vec<Diagnostic>) -> Result<(), Error> {
    if found.is_empty() { Ok(()) } else { Err(Error::Rejected(found)) }
}
