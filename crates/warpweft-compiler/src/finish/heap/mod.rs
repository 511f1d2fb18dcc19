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

use super::{implicit, support};
use crate::graph::{self, Graph};
use crate::llvm::{Builder, Linkage, Module, Opcode, Value};
use crate::plan::Plan;
use crate::target::{Program, Target};
use crate::{Error, Job, Purpose, lower, path};

/// The functions of a global allocator. Each is in both `heap` and `heap::driver`.
const ALLOCATOR: [&str; 4] = ["allocate", "allocate_zeroed", "reallocate", "deallocate"];

/// The other functions of `heap` that this stage adds calls of.
const HOOKS: [&str; 6] =
    ["enter", "leave", "before_store", "after_copy", "after_partial_store", "expose"];

/// The calls that end a thread. The replay device's heap outlives a trap.
const ENDS: [&str; 2] = ["llvm.nvvm.exit", "llvm.trap"];

/// Stands for the address of the thread's state in any function.
const OWNER: &str = "warpweft.implicit.heap_owner";

/// The paths under `warpweft::support` that a program needs once it reaches an allocator's function.
pub(crate) fn support_needed() -> impl Iterator<Item = String> {
    let own = ALLOCATOR.into_iter().chain(HOOKS).map(|name| format!("heap::{name}"));
    own.chain(ALLOCATOR.map(|name| format!("heap::driver::{name}")))
}

/// Keeps those functions through the optimiser, if the job may need them, and gives them.
pub(crate) fn keep_support(job: &Job, module: &Module) -> Vec<Value> {
    if !has_runtime(job) {
        return Vec::new();
    }
    // LLVM draws no conclusions from a weak function's body, which here is not the one that will run.
    for function in driver_functions(module) {
        function.set_linkage(Linkage::WEAK);
        function.never_inline();
    }
    support_needed().filter_map(|path| lower::support(module, &path)).collect()
}

/// Whether a function is a part of either allocator.
pub(crate) fn is_allocator(function: Value) -> bool {
    let name = function.name();
    name.contains("heap") && path::is_within(&path::path(&name), &["warpweft::support::heap"])
}

fn has_runtime(job: &Job) -> bool {
    job.purpose != Purpose::Export && !job.operators
}

fn driver_functions(module: &Module) -> Vec<Value> {
    let find = |name| lower::support(module, &format!("heap::driver::{name}"));
    ALLOCATOR.into_iter().filter_map(find).collect()
}

/// Says which kernels take a heap, once it is known which allocate.
pub(super) fn describe(job: &Job, plan: &mut Plan, programs: &[Program]) {
    if !has_runtime(job) || !plan.kernels.iter().any(|kernel| kernel.spec.allocates) {
        return;
    }
    let (mut is_wanted, mut is_impossible, mut users) = (false, false, HashSet::new());
    for program in programs {
        let (graph, driver) = (Graph::new(&program.module), driver_functions(&program.module));
        let allocates = |reach: Vec<Value>| reach.iter().any(|global| driver.contains(global));
        let entries: Vec<_> = plan.entries(program).map(|(_, entry)| entry).collect();
        let retained = program.module.retained();
        let apart_from_printing = |global: Value| match path::is_within(
            &path::path(&global.name()),
            &["warpweft::support::print"],
        ) {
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

/// Adds the calls of the allocator, which [`pass_heaps`] then gives their state.
pub(super) fn rewrite(plan: &Plan, program: &Program) -> Result<(), Error> {
    let module = &program.module;
    let entries = plan.entries(program).filter(|(kernel, _)| kernel.spec.takes_heap);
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
        // What LLVM has found out about a function's accesses leaves out the thread's state.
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
pub(super) fn pass_heaps(plan: &Plan, program: &Program) -> Result<(), Error> {
    let (module, pointer) = (&program.module, program.module.context().pointer());
    let users: Vec<_> =
        plan.entries(program).filter(|(kernel, _)| kernel.spec.takes_heap).collect();
    let mut owners = HashMap::new();
    for (_, entry) in users {
        let (entry, enter) = (module.append_param(entry, pointer), support(module, "heap::enter")?);
        let heap = *entry.params().last().expect("one was just added");
        let builder = Builder::at_start(entry);
        let owner = builder.alloca(OWNER_SIZE, 8);
        let stack_top = match program.target {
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
