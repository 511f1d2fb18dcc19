//! Turns running out of stack into a panic that says so.
//!
//! The driver sizes the stack of a kernel whose calls it can follow. Recursion and calls through
//! pointers defeat that, and an overflow is then a stray access. So a function on each possible cycle
//! first compares its frame's address with a limit, which the kernel works out from the size that the
//! launch gives it. The runtime makes the real stack larger by a reserve, which holds whatever can be
//! pushed between two checks.

use std::collections::{HashMap, HashSet};

use warpweft_image::paths;

use super::support;
use crate::analysis::graph::{self, Graph};
use crate::host::support::{STACK_CHECK, STACK_LIMIT};
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::model::{DeviceModule, Plan};
use crate::rewrite::implicit;
use crate::{Error, path};

/// A module's calls and frames.
pub(super) struct Stacks<'a> {
    graph: &'a Graph,
    /// The functions that get a stack check.
    checked: HashSet<Value>,
    /// The checked functions that can be on the stack many times, other than to format text.
    pub(super) recursive: HashSet<Value>,
    frames: HashMap<Value, u64>,
    /// The most bytes that each function pushes before the next check, including its own frame.
    depths: HashMap<Value, u64>,
}

impl<'a> Stacks<'a> {
    pub(super) fn new(module: &Module, graph: &'a Graph) -> Stacks<'a> {
        let functions: Vec<_> = module.definitions().collect();
        let mut checked: HashSet<_> = graph::cycle_heads(&functions, callees).into_iter().collect();
        let mut recursive = checked.clone();
        let returning = |function| {
            callees(function).into_iter().filter(|callee| !callee.is_marked("noreturn")).collect()
        };
        recursive.extend(graph.address_taken.iter().filter(|&&function| {
            let below = graph::closure(&[function], returning);
            below.iter().any(|below| graph.call_indirectly.contains(below))
        }));
        recursive.retain(|function| !path::is_formatting(&path::path(&function.name())));
        let calls_on = |callee: &&Value| {
            graph.call_indirectly.contains(callee) || !callees(**callee).is_empty()
        };
        checked.extend(graph.address_taken.iter().filter(calls_on));
        // Reporting an overflow must not check again.
        checked.retain(|function| !path::symbol_is_within(&function.name(), &[paths::STACK]));
        let frames =
            functions.iter().map(|&function| (function, frame(module, function))).collect();
        let mut stacks = Stacks { graph, checked, recursive, frames, depths: HashMap::new() };
        functions.into_iter().for_each(|function| _ = stacks.depth(function));
        stacks
    }

    fn depth(&mut self, function: Value) -> u64 {
        if let Some(&depth) = self.depths.get(&function) {
            return depth;
        }
        self.depths.insert(function, 0);
        let unchecked: Vec<_> =
            callees(function).into_iter().filter(|callee| !self.checked.contains(callee)).collect();
        let depth = self.frames[&function]
            + unchecked.into_iter().map(|callee| self.depth(callee)).max().unwrap_or(0);
        self.depths.insert(function, depth);
        depth
    }

    /// The stack bytes of the deepest call chain below a kernel's entry, going round each cycle once. An
    /// indirect call is assumed to reach the deepest of its possible callees.
    pub(super) fn longest_chain(&self, entry: Value, usable: &[Value]) -> u64 {
        let mut known = HashMap::new();
        let direct = self.chain(entry, &mut known) - self.frames[&entry];
        let pointed_at = self.graph.address_taken.iter().filter(|taken| usable.contains(taken));
        direct + pointed_at.map(|&function| self.chain(function, &mut known)).max().unwrap_or(0)
    }

    fn chain(&self, function: Value, known: &mut HashMap<Value, u64>) -> u64 {
        if let Some(&bytes) = known.get(&function) {
            return bytes;
        }
        known.insert(function, 0);
        let below = callees(function).into_iter().map(|callee| self.chain(callee, known)).max();
        let bytes = self.frames[&function] + below.unwrap_or(0);
        known.insert(function, bytes);
        bytes
    }

    /// The reserve that a kernel needs, or `None` if the driver can size its stack.
    pub(super) fn reserve(&self, entry: Value, usable: &[Value]) -> Option<u64> {
        /// Room for the check itself, the reporter and the allocator.
        const LAST_CALLS: u64 = 1024;
        let is_unbounded = |global: &Value| {
            self.checked.contains(global) || self.graph.call_indirectly.contains(global)
        };
        let most = |sizes: &HashMap<Value, u64>| {
            usable
                .iter()
                .filter(|&&global| global != entry)
                .filter_map(|global| sizes.get(global))
                .max()
                .copied()
                .unwrap_or(0)
        };
        let reserve = self.depths[&entry] + most(&self.depths) + most(&self.frames) + LAST_CALLS;
        usable.iter().any(is_unbounded).then_some(reserve.next_multiple_of(256))
    }
}

fn callees(function: Value) -> Vec<Value> {
    let callees = function.instructions().into_iter().filter_map(Value::callee);
    callees.filter(|callee| callee.is_function() && !callee.is_declaration()).collect()
}

/// A generous estimate of a function's frame size. Only ptxas knows how many registers it will save or spill.
fn frame(module: &Module, function: Value) -> u64 {
    let instructions = function.instructions();
    let slots = instructions.iter().filter(|instruction| instruction.is(Opcode::ALLOCA));
    let slots: u64 =
        slots.map(|slot| module.size_of(slot.allocated_type()) + slot.alignment()).sum();
    slots + 64 + (2 * instructions.len() as u64).min(2048)
}

pub(super) fn insert_checks(plan: &Plan, device: &DeviceModule) -> Result<(), Error> {
    let module = &device.module;
    if plan.kernels.iter().any(|kernel| kernel.spec.stack_reserve.is_some()) {
        let (graph, check) = (Graph::new(module), support(module, STACK_CHECK)?);
        let checked = Stacks::new(module, &graph).checked;
        for function in module.definitions().filter(|function| checked.contains(function)) {
            Builder::at_start(function).call(check, &[]);
        }
    }
    Ok(())
}

/// Gives the kernels that need it a parameter for the stack's size, and passes the limit down.
pub(super) fn pass_limits(plan: &Plan, device: &DeviceModule) -> Result<(), Error> {
    let (module, word) = (&device.module, device.module.context().int(64));
    let unbounded: Vec<_> =
        plan.entries(device).filter(|(kernel, _)| kernel.spec.stack_reserve.is_some()).collect();
    let mut limits = HashMap::new();
    for (_, entry) in unbounded {
        let entry = module.append_param(entry, word);
        let size = entry.params().split_off(entry.params().len() - 1);
        limits.insert(entry, Builder::at_start(entry).call(support(module, STACK_LIMIT)?, &size));
    }
    implicit::pass_down(module, "warpweft.implicit.stack_limit", |entry| {
        *limits.get(&entry).unwrap_or(&word.zero())
    });
    Ok(())
}
