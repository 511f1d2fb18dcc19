//! Recognises checks, which are branches to a panic, and the instructions that are safe to duplicate.

use std::collections::HashSet;

use super::loops;
use crate::llvm::{Block, Opcode, Value};

/// The metadata that marks a check in a fallback path, which is not worth optimising.
pub(crate) const RARE: &str = "warpweft.rare";

/// The loop properties that mark the copy of a loop which keeps its checks. A `VERSIONED` copy runs if a test
/// before the loop finds that a check may fail. A `DEFERRED` copy runs once one has failed.
pub(crate) const VERSIONED: &str = "warpweft.versioned";
pub(crate) const DEFERRED: &str = "warpweft.deferred";

/// A conditional branch with one successor that always panics.
#[derive(Clone)]
pub(crate) struct Check {
    pub(crate) branch: Value,
    pub(crate) condition: Value,
    /// The value of the condition when the check passes.
    pub(crate) passes: bool,
    /// The successor when the check passes.
    pub(crate) next: Block,
    /// The blocks that can run if the check fails.
    pub(crate) failure: Vec<Block>,
}

impl Check {
    /// Returns the block's terminator as a check, if it is a check.
    pub(crate) fn ending(block: Block) -> Option<Check> {
        let branch = block.terminator();
        let (condition, targets) = branch.as_branch()?;
        let (passes, next, failure) = match targets.map(dead_end) {
            [None, Some(failure)] => (true, targets[0], failure),
            [Some(failure), None] => (false, targets[1], failure),
            _ => return None,
        };
        Some(Check { branch, condition, passes, next, failure })
    }

    /// Makes the check always pass. The next `simplifycfg` removes the branch.
    pub(crate) fn remove(&self) {
        self.branch.set_condition(self.condition.ty().constant(self.passes.into()));
    }
}

/// Returns the blocks that are reachable from `start`, itself included, if they are few, never loop and never return.
fn dead_end(start: Block) -> Option<Vec<Block>> {
    const MAX_COUNT: usize = 12;
    let (mut blocks, mut pending) = (Vec::new(), vec![(start, 0)]);
    while let Some((block, depth)) = pending.pop() {
        if depth == MAX_COUNT || blocks.len() == MAX_COUNT || block.terminator().is(Opcode::RET) {
            return None;
        }
        if !blocks.contains(&block) {
            blocks.push(block);
        }
        pending.extend(block.successors().into_iter().map(|next| (next, depth + 1)));
    }
    Some(blocks)
}

/// Whether an instruction involves other threads.
pub(crate) fn is_convergent(instruction: Value) -> bool {
    instruction.callee().is_some_and(|callee| match callee.is_function() {
        true => callee.is_marked("convergent"),
        false => instruction.is_marked("convergent"),
    })
}

/// Whether threads may run different copies of an instruction. That is safe for Warpweft's barriers, votes
/// and shuffles, which are not the `.aligned` forms. It is not for those of linked C++, or for other inline
/// PTX and convergent calls.
pub(crate) fn may_diverge(instruction: Value) -> bool {
    const TOLERANT: [&str; 3] =
        ["llvm.nvvm.barrier.cta.sync.all", "llvm.nvvm.shfl.sync.", "llvm.nvvm.nanosleep"];
    let is_tolerant = |name: String| TOLERANT.iter().any(|start| name.starts_with(start));
    let is_vote = |callee: Value| callee.is_assembly() && is_vote(&callee.assembly_text());
    !is_convergent(instruction)
        || instruction.callee().is_some_and(is_vote)
        || instruction.callee_name().is_some_and(is_tolerant)
}

/// Whether PTX is a single vote-like instruction, whose lanes get consistent results even if some are
/// missing.
pub(crate) fn is_vote(text: &str) -> bool {
    ["vote.sync.", "redux.sync.", "match.any.sync.", "match.all.sync."]
        .iter()
        .any(|start| text.starts_with(start))
        && text.matches(';').count() <= 1
}

/// Splits a condition at each `&&`. Returns each conjunct, with the value that it must have for the condition
/// to equal `wanted`.
pub(crate) fn conjuncts(condition: Value, wanted: bool) -> Vec<(Value, bool)> {
    let is =
        |value: Value, truth: bool| value.as_int().is_some_and(|number| (number != 0) == truth);
    let operands = if condition.is_instruction() { condition.operands() } else { Vec::new() };
    let both = |first, second| [conjuncts(first, wanted), conjuncts(second, wanted)].concat();
    match (condition.opcode(), &operands[..], wanted) {
        (Some(Opcode::AND), &[first, second], true)
        | (Some(Opcode::OR), &[first, second], false) => both(first, second),
        (Some(Opcode::SELECT), &[first, second, otherwise], true) if is(otherwise, false) => {
            both(first, second)
        }
        (Some(Opcode::SELECT), &[first, then, second], false) if is(then, true) => {
            both(first, second)
        }
        (Some(Opcode::XOR), &[inner, flip], _) if is(flip, true) => conjuncts(inner, !wanted),
        _ => vec![(condition, wanted)],
    }
}

/// The blocks from which every path ends in a panic.
pub(crate) fn panicking_blocks(function: Value) -> HashSet<Block> {
    let mut panicking = HashSet::new();
    for block in loops::reverse_postorder(function).into_iter().rev() {
        let returns = block.terminator().is(Opcode::RET);
        if !returns && block.successors().iter().all(|next| panicking.contains(next)) {
            panicking.insert(block);
        }
    }
    panicking
}
