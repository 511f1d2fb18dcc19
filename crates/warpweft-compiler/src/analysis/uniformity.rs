//! Estimates whether values are the same in all the threads of a warp. Only costs depend on the answer.

use std::collections::{HashMap, HashSet};

use super::checks::{Check, is_convergent};
use super::graph::closure;
use super::loops::{Dominators, Loop};
use crate::llvm::{Block, Opcode, Value};

/// Whether none of the values has a data or control dependence on a value that differs between threads.
pub(crate) fn seem_uniform(loops: &[Loop], dominators: &Dominators, values: &[Value]) -> bool {
    let mut seen = HashSet::new();
    let sources = |value: Value| {
        let deciders = match value.is(Opcode::PHI).then(|| value.block()) {
            None => Vec::new(),
            Some(block) => match loops.iter().find(|loop_| loop_.header == block) {
                // Threads that leave a loop in different iterations keep different values.
                Some(loop_) if seen.insert(block) => exits(loop_),
                Some(_) => Vec::new(),
                None => choosers(value, dominators),
            },
        };
        let operands = if value.is_instruction() { value.operands() } else { Vec::new() };
        Vec::from_iter(operands.into_iter().chain(deciders.iter().map(|block| block.terminator())))
    };
    !closure(values, sources).into_iter().any(differs)
}

fn differs(value: Value) -> bool {
    match value.callee_name() {
        Some(name) => {
            !name.starts_with("llvm.")
                || name.contains(".tid.")
                || name.contains("lane")
                || is_convergent(value)
        }
        None => value.is_call() || value.is(Opcode::ALLOCA) || value.is(Opcode::ATOMIC_RMW),
    }
}

/// The blocks that can leave a loop other than by a panic.
fn exits(loop_: &Loop) -> Vec<Block> {
    let is_exit = |&block: &Block| loop_.leaves_from(block) && Check::ending(block).is_none();
    loop_.blocks.iter().copied().filter(is_exit).collect()
}

/// Returns the blocks whose branches decide which incoming value a phi takes.
fn choosers(phi: Value, dominators: &Dominators) -> Vec<Block> {
    let (join, incoming) = (phi.block(), phi.incoming());
    let top = dominators.immediate(join);
    let above = |block: Block| if Some(block) == top { Vec::new() } else { block.predecessors() };
    let region = HashSet::<_>::from_iter(closure(&join.predecessors(), above));

    // A block's outcome is the one value that it leads to, or else the nearest branch that chooses.
    let (mut outcomes, mut found) = (HashMap::new(), Vec::new());
    let (mut pending, mut seen) = (Vec::from_iter(top.map(|top| (top, false))), HashSet::new());
    while let Some((block, is_finished)) = pending.pop() {
        let successors = block.successors().into_iter();
        if is_finished {
            let outcome = |next| match next == join {
                true => incoming.iter().find(|edge| edge.1 == block).map(|edge| edge.0),
                false => outcomes.get(&next).copied(),
            };
            let all = Vec::from_iter(successors.filter_map(outcome));
            if all.iter().any(|&outcome| outcome != all[0]) {
                outcomes.insert(block, block.terminator());
                found.push(block);
            } else {
                outcomes.extend(all.first().map(|&only| (block, only)));
            }
        } else if seen.insert(block) {
            pending.push((block, true));
            let inner = successors.filter(|next| *next != join && region.contains(next));
            pending.extend(inner.map(|next| (next, false)));
        }
    }
    found
}
