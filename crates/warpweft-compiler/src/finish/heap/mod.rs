//! Moves a program from the driver's allocator to Warpweft's own, which is `warpweft::support::heap`.
//!
//! Each kernel that allocates takes the heap's address as a last parameter, keeps its thread's state in
//! its frame, and frees the thread's private blocks wherever the thread ends. [`barriers`] and
//! [`exposures`] tell the allocator which blocks other threads can reach.
//!
//! Some programs keep the driver's allocator: exports and operators, which no runtime gives a heap; those
//! where foreign code calls Rust that allocates; and those that allocate only to print a long line,
//! which is not worth a heap.

mod barriers;
mod exposures;

use std::collections::{HashMap, HashSet};

use warpweft_image::heap::OWNER_SIZE;
use warpweft_image::paths;

use super::support;
use crate::analysis::graph::{self, Graph};
use crate::host::heap::{ALLOCATOR, driver_functions, has_runtime, is_allocator};
use crate::llvm::{Builder, Opcode, Value};
use crate::model::{DeviceModule, Plan};
use crate::rewrite::implicit;
use crate::target::Target;
use crate::{Error, Job, path};

/// The calls that end a thread. The replay device's heap outlives a trap.
const ENDS: [&str; 2] = ["llvm.nvvm.exit", "llvm.trap"];

/// A placeholder function that yields the address of the thread's allocator state.
const OWNER: &str = "warpweft.implicit.heap_owner";

/// Records which kernels take a heap, once it is known which allocate.
pub(super) fn describe(job: &Job, plan: &mut Plan, modules: &[DeviceModule]) {
    if !has_runtime(job) || !plan.kernels.iter().any(|kernel| kernel.spec.allocates) {
        return;
    }
    let (mut is_wanted, mut is_impossible, mut users) = (false, false, HashSet::new());
    for device in modules {
        let (graph, driver) = (Graph::new(&device.module), driver_functions(&device.module));
        let allocates = |reach: Vec<Value>| reach.iter().any(|global| driver.contains(global));
        let entries: Vec<_> = plan.entries(device).map(|(_, entry)| entry).collect();
        let retained = device.module.retained();
        let apart_from_printing =
            |global: Value| match path::symbol_is_within(&global.name(), &[paths::PRINT]) {
                true => Vec::new(),
                false => graph.references(global).to_vec(),
            };
        is_wanted |= allocates(graph::closure(&retained, apart_from_printing));
        is_impossible |= retained
            .iter()
            .filter(|root| root.is_function() && !entries.contains(root))
            .any(|&root| allocates(graph.usable(root)));
        let entries = entries.into_iter().filter(|&entry| allocates(graph.usable(entry)));
        users.extend(entries.map(Value::name));
    }
    for spec in plan.kernels.iter_mut().map(|kernel| &mut kernel.spec) {
        spec.takes_heap = is_wanted && !is_impossible && users.contains(&spec.symbol);
    }
}

/// Adds the calls of the allocator. [`pass_heaps`] later passes them the thread's state.
pub(super) fn rewrite(plan: &Plan, device: &DeviceModule) -> Result<(), Error> {
    let module = &device.module;
    let entries = plan.entries(device).filter(|(kernel, _)| kernel.spec.takes_heap);
    let entries: Vec<_> = entries.map(|(_, entry)| entry).collect();
    if entries.is_empty() {
        return Ok(());
    }

    let graph = Graph::new(module);
    // For each function, whether its threads can reach a static that could be given a pointer.
    let mut reaches_static = HashMap::new();
    for &entry in &entries {
        let usable = graph.usable(entry);
        let has_static = usable.iter().any(|&global| barriers::can_hold_pointer(module, global));
        for global in usable {
            *reaches_static.entry(global).or_default() |= has_static;
        }
    }
    let (hooks, leave) = (barriers::Hooks::find(module)?, support(module, "heap::leave")?);
    for function in module.definitions().filter(|&function| !is_allocator(function)) {
        let Some(&has_static) = reaches_static.get(&function) else { continue };
        let instructions = function.instructions();
        exposures::insert(module, &instructions, hooks.expose);
        barriers::insert(module, &instructions, &hooks, has_static);
        // The memory effects that LLVM has inferred do not include the allocator's state.
        function.unmark("memory");
        for instruction in instructions {
            if instruction.callee().is_some_and(|callee| !callee.is_assembly()) {
                instruction.unmark("memory");
            }
            let ends_thread = instruction.callee_name().is_some_and(|name| ENDS.contains(&&*name))
                || instruction.is(Opcode::RET) && entries.contains(&function);
            if ends_thread {
                Builder::before(instruction).call(leave, &[]);
            }
        }
    }
    for name in ALLOCATOR {
        let own = support(module, &format!("heap::{name}"))?;
        support(module, &format!("heap::driver::{name}"))?.replace_uses(own);
    }
    Ok(())
}

/// Gives the kernels that need it a parameter for the heap, and passes each thread's state down.
pub(super) fn pass_heaps(plan: &Plan, device: &DeviceModule) -> Result<(), Error> {
    let (module, pointer) = (&device.module, device.module.context().pointer());
    let users: Vec<_> = plan.entries(device).filter(|(kernel, _)| kernel.spec.takes_heap).collect();
    let mut owners = HashMap::new();
    for (_, entry) in users {
        let (entry, enter) = (module.append_param(entry, pointer), support(module, "heap::enter")?);
        let heap = *entry.params().last().expect("one was just added");
        let builder = Builder::at_start(entry);
        let owner = builder.alloca(OWNER_SIZE, 8);
        let stack_top = match device.target {
            Target::Gpu(_) => pointer.zero(),
            Target::Replay => {
                let name = "llvm.addressofreturnaddress.p0";
                builder.call(module.declare(name, pointer.function(&[])), &[])
            }
        };
        builder.call(enter, &[owner, heap, stack_top]);
        enter.always_inline();
        owners.insert(entry, owner);
    }
    if !owners.is_empty() {
        implicit::pass_down(module, OWNER, |entry| *owners.get(&entry).unwrap_or(&pointer.zero()));
    }
    Ok(())
}
