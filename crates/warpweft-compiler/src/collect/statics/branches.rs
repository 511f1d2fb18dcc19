//! Control dependence: which branches decide whether code runs. A path that can only panic is ignored.

use std::collections::HashSet;

use crate::llvm::{Block, Opcode, Value};

/// The blocks that can be reached from `start` without entering one of `barriers`.
fn reach(start: Block, barriers: &[Block]) -> HashSet<Block> {
    let (mut seen, mut pending) = (HashSet::new(), vec![start]);
    while let Some(next) = pending.pop() {
        if !barriers.contains(&next) && seen.insert(next) {
            pending.extend(next.successors());
        }
    }
    seen
}

fn has_return(blocks: &HashSet<Block>) -> bool {
    blocks.iter().any(|block| block.terminator().is(Opcode::RET))
}

fn entry(block: Block) -> Block {
    block.function().blocks()[0]
}

/// Whether a block runs only while a panic unwinds.
pub(super) fn is_cleanup(block: Block) -> bool {
    block != entry(block) && !entry(block).descendants().contains(&block)
}

/// The branches that `block` is control dependent on: one successor leads to it, and another continues
/// without it.
pub(super) fn deciding(block: Block) -> Vec<Value> {
    let decides = |&from: &Block| {
        let ways = from.successors();
        if ways.len() < 2 || from == block {
            return false;
        }
        let (there, past): (Vec<_>, Vec<_>) = (ways.into_iter().map(|way| reach(way, &[from])))
            .partition(|reached| reached.contains(&block));
        let loops = |reached: &HashSet<Block>| {
            reached.is_empty() || reached.iter().any(|next| next.successors().contains(&from))
        };
        !there.is_empty() && past.iter().any(|reached| has_return(reached) || loops(reached))
    };
    block.function().blocks().into_iter().filter(decides).map(Block::terminator).collect()
}

/// The conditions that choose among the values of a `phi`.
pub(super) fn choosing(phi: Value) -> Vec<Value> {
    let (block, mut found) = (phi.block(), Vec::new());
    let ways_in = block.function().blocks().into_iter();
    for from in ways_in.filter(|from| from.successors().contains(&block)) {
        found.extend(deciding(from));
        found.extend((from.successors().len() > 1).then(|| from.terminator()));
    }
    let around = deciding(block);
    found
        .into_iter()
        .filter(|branch| !around.contains(branch))
        .map(|branch| branch.operand(0))
        .collect()
}

/// The terms of a condition that is built with `&` and `|`.
pub(super) fn terms(condition: Value) -> Vec<Value> {
    let is_joint = condition.is(Opcode::AND) || condition.is(Opcode::OR);
    if is_joint && condition.ty().int_bits() == Some(1) {
        return condition.operands().into_iter().flat_map(terms).collect();
    }
    vec![condition]
}

/// Whether `first` has always run by the time that `then` does, or is the same instruction.
pub(super) fn dominates(first: Value, then: Value) -> bool {
    always_precede(&[first], then)
}

/// Whether at least one of `firsts` has always run by the time that `then` does.
pub(super) fn always_precede(firsts: &[Value], then: Value) -> bool {
    let is_before = |&first: &Value| first.onwards().any(|instruction| instruction == then);
    let block = then.block();
    let barriers: Vec<_> =
        firsts.iter().map(|first| first.block()).filter(|&other| other != block).collect();
    firsts.iter().any(is_before) || !reach(entry(block), &barriers).contains(&block)
}

/// Whether a function cannot return without running one of these instructions of its own.
pub(super) fn always_runs(function: Value, instructions: &[Value]) -> bool {
    let barriers: Vec<_> = instructions.iter().map(|instruction| instruction.block()).collect();
    !has_return(&reach(function.blocks()[0], &barriers))
}
