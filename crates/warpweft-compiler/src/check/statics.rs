//! Refuses the untagged statics that the host writes and kernels read, or the reverse.
//!
//! The collect stage finds them, and the lower stage hides their contents from the optimiser. So a kernel
//! still mentions one here if and only if it uses it, outside code that only the CPU device runs.

use super::trace::{self, Problem, Problems};
use crate::analysis::graph::Graph;
use crate::llvm::{Linkage, Value};
use crate::model::{DeviceModule, Plan, SharedStatic};
use crate::{Diagnostic, Error};

/// An error for each static that a kernel uses, with the calls from the first such kernel.
pub(super) fn find(
    plan: &Plan,
    device: &DeviceModule,
    graph: &Graph,
    statics: &[SharedStatic],
) -> Vec<Diagnostic> {
    let error = |SharedStatic { global, diagnostic }: &SharedStatic| {
        let uses = Problems::from([(device.module.get(global)?, Problem::new(String::new(), ""))]);
        let mut entries = plan.entries(device);
        let Diagnostic { source, chain, kernel, .. } = entries.find_map(|(kernel, entry)| {
            trace::diagnose(graph, kernel, entry, &uses).into_iter().next()
        })?;
        Some(Diagnostic {
            source: diagnostic.source.clone().or(source),
            chain,
            kernel,
            ..diagnostic.clone()
        })
    };
    statics.iter().filter_map(error).collect()
}

/// Removes the statics, once it is known that no kernel uses them.
pub(super) fn discard(device: &DeviceModule, statics: &[SharedStatic]) -> Result<(), Error> {
    let module = &device.module;
    let unused: Vec<_> = statics.iter().filter_map(|shared| module.get(&shared.global)).collect();
    if unused.is_empty() {
        return Ok(());
    }
    let mut retained = module.retained();
    retained.retain(|global| !unused.contains(global));
    module.get("llvm.used").into_iter().for_each(Value::erase);
    module.retain(&retained);
    unused.into_iter().for_each(|global| global.set_linkage(Linkage::INTERNAL));
    device.run("check", "globaldce")
}
