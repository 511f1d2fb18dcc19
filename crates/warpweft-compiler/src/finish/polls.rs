//! Has each loop that may wait for another thread look for a panic now and then.
//!
//! A thread that panics only ends, which leaves the device usable. Barriers and shuffles stop waiting
//! for it, but a loop may go on for ever: it spins on a flag that the thread would have set, or its
//! bound is a value that the thread would have written. Such a loop counts its turns, and every few
//! hundred or thousand it calls `support::waits`, which ends the thread if the launch has failed.
//!
//! [`waiting_loops`] decides which loops these are. The others, such as a walk over a grid or over a
//! matrix's tiles, are left as they were.

use std::collections::HashSet;

use warpweft_image::report::Failures;

use super::waiting_loops::{self, Kind};
use super::{STAGE, stack};
use crate::graph::Graph;
use crate::llvm::{AddressSpace, Builder, Module, Value};
use crate::plan::Plan;
use crate::target::Program;
use crate::{Error, path};

pub(super) const POLL: &str = "waits::poll";

/// Stands for the address of the module's [`Failures`].
const FAILURES: &str = "warpweft.implicit.failures";

pub(super) fn insert(plan: &Plan, program: &Program) -> Result<(), Error> {
    let (module, graph) = (&program.module, Graph::new(&program.module));
    // A kernel that cannot panic has nothing to look for, and one that traps has no survivors.
    let kernels: Vec<_> = plan
        .entries(program)
        .filter(|(kernel, _)| kernel.spec.reports && !kernel.spec.traps && !kernel.is_operator)
        .collect();
    let (mut watched, mut communicating) = (HashSet::new(), HashSet::new());
    for (kernel, entry) in &kernels {
        let usable = graph.usable(*entry);
        communicating.extend(usable.iter().copied().filter(|_| kernel.spec.waits));
        watched.extend(usable);
    }

    let (word, mut changed) = (module.context().int(32), Vec::new());
    for function in module.definitions().filter(|function| watched.contains(function)) {
        if ends_by_itself(function) {
            continue;
        }
        let kernel = kernels.iter().find(|(_, entry)| *entry == function).map(|(kernel, _)| *kernel);
        let loops = waiting_loops::find(function, kernel, communicating.contains(&function));
        if loops.is_empty() {
            continue;
        }
        // The function's loops share one count, so that nested ones add up.
        let (poll, start) = (stack::support(module, POLL)?, Builder::at_start(function));
        let count = start.alloca(4, 4);
        start.store(word.zero(), count);
        for (header, kind) in loops {
            let builder = Builder::before(header.instructions()[header.phis().len()]);
            let arguments = [builder.load(word, count), word.constant(weight(kind))];
            builder.store(builder.call(poll, &arguments), count);
        }
        poll.always_inline();
        changed.push(function);
    }
    let keep_count_in_register = |function| program.machine.run_on(function, "sroa<preserve-cfg>");
    changed.into_iter().try_for_each(keep_count_in_register).map_err(|why| Error::internal(STAGE, why))?;
    program.run(STAGE, "always-inline")
}

/// What a turn adds to the count. A poll costs about as much as one turn of a spin.
fn weight(kind: Kind) -> u64 {
    match kind {
        Kind::Spins => u64::from(Failures::POLL_PERIOD) / 256,
        Kind::Computes => 1,
    }
}

/// Whether a function's loops need no poll, whatever it is given. The support library does its own
/// polling, where it is safe to stop. What `core` and `alloc` keep out of line waits for nothing.
fn ends_by_itself(function: Value) -> bool {
    let path = path::path(&function.name());
    path::is_within(&path, &["warpweft::support"])
        || function.is_marked("noinline") && path::is_within(&path, &["core", "alloc"])
}

/// Defines the table in which threads that end early are counted, if any code uses it.
pub(super) fn define_failures(module: &Module) {
    let calls = module.calls_of(FAILURES);
    if !calls.is_empty() {
        let zeros = module.context().bytes(size_of::<Failures>() as u64).zero();
        let table = module.define("", zeros, AddressSpace::GLOBAL, align_of::<Failures>() as u64);
        calls.into_iter().for_each(|call| call.replace(table));
    }
}
