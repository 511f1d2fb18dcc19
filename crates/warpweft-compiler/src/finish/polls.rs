//! Makes each loop that may wait for another thread poll for a failed launch.
//!
//! A thread that panics only ends, which leaves the device usable. Barriers and shuffles stop waiting for it,
//! but a loop may go on for ever: it spins on a flag that the thread would have set, or its bound is a value
//! that the thread would have written. Such a loop counts its iterations, and every few hundred or thousand
//! it calls `support::waits`, which ends the thread if the launch has failed. A loop whose bound is known
//! before it starts checks only once, on entry.
//!
//! [`waiting_loops`] decides which loops these are. The others, such as a walk over a grid or over a matrix's
//! tiles, are left as they were. [`divergent_branches`] finds the few branches that need a check every time.

use std::collections::HashSet;

use warpweft_image::paths;
use warpweft_image::report::Failures;

use super::dependences::Dependences;
use super::waiting_loops::{self, Kind};
use super::{STAGE, divergent_branches, support};
use crate::analysis::graph::{self, Graph};
use crate::analysis::spins::may_spin;
use crate::host::support::{WAIT_CHECK, WAIT_POLL};
use crate::llvm::{AddressSpace, Block, Builder, Linkage, Module, Value};
use crate::model::{DeviceModule, Plan};
use crate::target::Target;
use crate::{Error, path};

/// A placeholder function that yields the address of the module's [`Failures`].
const FAILURES: &str = "warpweft.implicit.failures";

pub(super) fn insert(plan: &Plan, device: &DeviceModule) -> Result<(), Error> {
    let (module, graph) = (&device.module, Graph::new(&device.module));
    // A kernel without a report has nothing to poll, and one that traps has no surviving threads.
    let kernels: Vec<_> = plan
        .entries(device)
        .filter(|(kernel, _)| kernel.spec.reports && !kernel.spec.traps && !kernel.is_operator)
        .collect();
    let (mut watched, mut communicating) = (HashSet::new(), HashSet::new());
    // In these functions a thread that stopped on entry to a loop could still hold a lock.
    let mut locking = HashSet::new();
    for (kernel, entry) in &kernels {
        let usable = graph.usable(*entry);
        communicating.extend(usable.iter().copied().filter(|_| kernel.spec.waits));
        locking.extend(usable.iter().copied().filter(|_| kernel.spec.locks));
        watched.extend(usable);
    }

    let waits = |instruction: &Value| divergent_branches::group(device, *instruction).is_some();
    let waiting: Vec<_> = module.instructions().filter(waits).map(Value::function).collect();
    let callers = |function: Value| function.calls().into_iter().map(Value::function).collect();
    let waiting: HashSet<_> = graph::closure(&waiting, callers).into_iter().collect();

    let mut changed = Vec::new();
    let is_watched = |function: &Value| watched.contains(function) && !needs_no_poll(*function);
    for function in module.definitions().filter(is_watched) {
        let kernel =
            kernels.iter().find(|(_, entry)| *entry == function).map(|(kernel, _)| *kernel);
        let dependences = Dependences::new(function, kernel);
        let mut checks = match waiting.contains(&function) {
            true => divergent_branches::find(device, function, &dependences, &waiting),
            false => Vec::new(),
        };
        let mut loops =
            waiting_loops::find(&dependences, communicating.contains(&function), &checks);
        for (header, _) in
            loops.extract_if(.., |(_, kind)| *kind == Kind::Counts && !locking.contains(&function))
        {
            let natural = dependences.loops.iter().find(|natural| natural.header == header);
            let is_outside =
                |block: &Block| natural.is_some_and(|natural| !natural.contains(*block));
            let entries =
                header.predecessors().into_iter().filter(is_outside).map(Block::terminator);
            checks.extend(Vec::from_iter(entries.filter(|entry| !checks.contains(entry))));
        }
        for place in checks {
            Builder::before(place).call(inlined(module, WAIT_CHECK)?, &[]);
        }
        if !loops.is_empty() {
            count_iterations(module, function, loops)?;
            changed.push(function);
        }
    }
    let keep_count_in_register = |function| device.machine.run_on(function, "sroa<preserve-cfg>");
    changed
        .into_iter()
        .try_for_each(keep_count_in_register)
        .map_err(|why| Error::internal(STAGE, why))?;
    device.run(STAGE, "always-inline")
}

/// Adds the polls to a function's loops. They share one counter, so that nested loops add up.
fn count_iterations(
    module: &Module,
    function: Value,
    loops: Vec<(Block, Kind)>,
) -> Result<(), Error> {
    let (word, start) = (module.context().int(32), Builder::at_start(function));
    let count = start.alloca(4, 4);
    start.store(word.zero(), count);
    for (header, kind) in loops {
        let builder = Builder::before(header.instructions()[header.phis().len()]);
        let arguments = [builder.load(word, count), word.constant(weight(kind))];
        builder.store(builder.call(inlined(module, WAIT_POLL)?, &arguments), count);
    }
    Ok(())
}

/// A function of the support library, whose calls are to be inlined.
fn inlined(module: &Module, path: &str) -> Result<Value, Error> {
    support(module, path).inspect(|function| function.always_inline())
}

/// Whether any of these functions has a loop that spins on an atomic read.
pub(super) fn spins(globals: &[Value]) -> bool {
    let functions =
        globals.iter().filter(|global| global.is_function() && !global.is_declaration());
    let mut functions = functions.copied().filter(|&function| !needs_no_poll(function));
    functions.any(|function| {
        function.instructions().into_iter().any(may_spin)
            && waiting_loops::find(&Dependences::new(function, None), true, &[])
                .iter()
                .any(|&(_, kind)| kind == Kind::Spins)
    })
}

/// Returns the amount that one iteration adds to the poll counter. A poll costs about as much as one
/// iteration of a spin loop.
fn weight(kind: Kind) -> u64 {
    match kind {
        Kind::Spins => u64::from(Failures::POLL_PERIOD) / 256,
        Kind::Computes | Kind::Counts => 1,
    }
}

/// Whether a function's loops never need a poll. The support library does its own polling, where it is safe
/// to stop. The functions that `core` and `alloc` keep out of line never wait.
fn needs_no_poll(function: Value) -> bool {
    let path = path::path(&function.name());
    path::is_within(&path, &[paths::SUPPORT])
        || function.is_marked("noinline") && path::is_within(&path, &["core", "alloc"])
}

/// Defines the table in which threads that end early are counted, if any code uses it.
///
/// A launch may wait for a thread of another module, so all of a program's units need the same table. On a GPU
/// the runtime gives each module its address. That is in constant memory, as the address of any variable is.
pub(super) fn define_failures(plan: &Plan, device: &DeviceModule) {
    let (module, context) = (&device.module, device.module.context());
    let calls = module.calls_of(FAILURES);
    if calls.is_empty() {
        return;
    }
    let is_indirect = plan.is_unit && device.target != Target::Replay;
    let (ty, space) = match is_indirect {
        true => (context.pointer_in(AddressSpace::GLOBAL), AddressSpace::CONSTANT),
        false => (context.bytes(size_of::<Failures>() as u64), AddressSpace::GLOBAL),
    };
    let variable = module.define("", ty.zero(), space, align_of::<Failures>() as u64);
    if plan.is_unit {
        variable.set_name(Failures::SYMBOL);
        variable.set_linkage(Linkage::EXTERNAL);
        variable.set_externally_initialised(true);
    }
    for call in calls {
        call.replace(if is_indirect { Builder::before(call).load(ty, variable) } else { variable });
    }
}
