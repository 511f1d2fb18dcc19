//! Finds where execution is certain to arrive, so that an access can move there or from there.

use super::graph::closure;
use crate::llvm::{Block, Value};

/// Whether execution is certain to go on after an instruction.
pub(crate) fn returns(step: Value) -> bool {
    step.callee().is_none_or(|callee| {
        step.is_marked("willreturn") || callee.is_function() && callee.is_marked("willreturn")
    })
}

/// The blocks on the paths from `fork` to `join`, and `fork` itself, if they are few and every path is certain to arrive.
pub(crate) fn between_fork_and_join(fork: Block, join: Block) -> Option<Vec<Block>> {
    const MAX_BLOCKS: usize = 16;
    let earlier = |block: Block| if block == fork { Vec::new() } else { block.predecessors() };
    let between = closure(&join.predecessors(), earlier);
    let is_inside = |next: &Block| *next == join || *next != fork && between.contains(next);
    let is_passed = |block: &Block| {
        let next = block.successors();
        !next.is_empty()
            && next.iter().all(is_inside)
            && (*block == fork || block.instructions().into_iter().all(returns))
    };
    let is_in_cycle = |&block: &Block| {
        let onwards = |own: Block| if own == join { Vec::new() } else { own.successors() };
        closure(&block.successors(), onwards).contains(&block)
    };
    let is_fit = (2..=MAX_BLOCKS).contains(&between.len()) && !between.contains(&join);
    (is_fit && between.iter().all(is_passed) && !between.iter().any(is_in_cycle)).then_some(between)
}
