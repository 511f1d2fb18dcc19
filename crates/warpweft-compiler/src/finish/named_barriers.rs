//! Replaces the named barriers of a kernel that can panic by ones in shared memory.
//!
//! The hardware's barrier for a given number of warps goes on waiting for a warp that has ended, and
//! nothing can wake the others. The replacement waits in a loop, which then gets a poll. A kernel that
//! cannot panic, or whose panic traps, keeps the hardware's.

use super::STAGE;
use crate::Error;
use crate::analysis::graph::{self, Graph};
use crate::analysis::shared_memory::free_shared_memory;
use crate::llvm::{Builder, Value};
use crate::model::{DeviceModule, Plan};

/// The shared memory that the replacement takes.
const SHARED_BYTES: u64 = 64;

/// The function in `named_barriers.ll` that replaces an instruction, if that uses a named barrier.
fn replacement(instruction: Value) -> Option<&'static str> {
    match instruction.callee().filter(|callee| callee.is_assembly())?.assembly_text().as_str() {
        "barrier.sync ${0}, ${1};" => Some("warpweft.named_barriers.sync"),
        "barrier.arrive ${0}, ${1};" => Some("warpweft.named_barriers.arrive"),
        _ => None,
    }
}

fn uses_in(usable: &[Value]) -> Vec<Value> {
    graph::instructions(usable).filter(|&call| replacement(call).is_some()).collect()
}

/// Whether a kernel has named barriers, but too little free shared memory for their replacement.
pub(super) fn lack_room(device: &DeviceModule, usable: &[Value]) -> bool {
    free_shared_memory(&device.module, usable) < SHARED_BYTES && !uses_in(usable).is_empty()
}

pub(super) fn rewrite(plan: &Plan, device: &DeviceModule) -> Result<(), Error> {
    let module = &device.module;
    if uses_in(&module.definitions().collect::<Vec<_>>()).is_empty() {
        return Ok(());
    }
    let graph = Graph::new(module);
    let users: Vec<_> = plan
        .entries(device)
        .map(|(kernel, entry)| (kernel, entry, uses_in(&graph.usable(entry))))
        .collect();
    let needed = users.iter().filter(|(kernel, ..)| kernel.spec.reports && !kernel.spec.traps);
    let needed: Vec<_> = needed.flat_map(|(.., calls)| calls.clone()).collect();
    // Kernels can share a function, and all the barriers of one kernel must be of the same kind.
    let calls = graph::closure(&needed, |call| {
        let sharing = users.iter().filter(|(.., calls)| calls.contains(&call));
        sharing.flat_map(|(.., calls)| calls.clone()).collect()
    });
    if calls.is_empty() {
        return Ok(());
    }

    module
        .link_text(include_str!("named_barriers.ll"))
        .map_err(|why| Error::internal(STAGE, why))?;
    let function = |name| module.get(name).expect("it has just been linked");
    for (_, entry, _) in
        users.iter().filter(|(.., own)| own.iter().any(|call| calls.contains(call)))
    {
        Builder::at_start(*entry).call(function("warpweft.named_barriers.reset"), &[]);
    }
    for (call, name) in calls.into_iter().filter_map(|call| Some((call, replacement(call)?))) {
        Builder::before(call).call(function(name), &call.arguments());
        call.erase();
    }
    Ok(())
}
