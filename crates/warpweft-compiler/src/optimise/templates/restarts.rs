//! Chooses the paths on which a coarsened thread gives up running its lanes in step, and starts again in the fallback.
//!
//! They are the paths to a panic, and the short sides of the tests of its position that a kernel starts with, such as the
//! one that ends a walk and those for the border of an image. Without them, most kernels have no branch that varies.

use std::collections::HashSet;

use super::coarsen::Refusal;
use super::regions::Divergence;
use crate::analysis::graph::closure;
use crate::llvm::{Block, Opcode, Place, Value};
use crate::optimise::unroll::{is_plain_global, sources};

/// The side of a test is rare if the other has at least this many times its accesses to memory.
const RATIO: usize = 2;

/// Sends each rare path from `start` to the fallback. Returns the blocks that now branch there.
pub(super) fn divert_rare_paths(
    start: Block,
    position: Value,
    panicking: &HashSet<Block>,
    fallback: Block,
) -> Vec<Block> {
    let mut exits = Vec::new();
    let mut divert = |from: Block, to: Block| {
        to.phis().into_iter().for_each(|phi| phi.replace_incoming(from, None));
        from.terminator().retarget(to, fallback);
        exits.push(from);
    };
    let onwards = |block: Block| {
        let mut next = block.successors();
        next.retain(|next| *next != fallback && !panicking.contains(next));
        next
    };
    for from in closure(&[start], onwards) {
        from.successors()
            .into_iter()
            .filter(|to| panicking.contains(to))
            .for_each(|to| divert(from, to));
    }

    let mut block = start;
    while !block.instructions().into_iter().any(stores) {
        let mut next = onwards(block);
        if let Some((condition, _)) = block.terminator().as_branch()
            && let [first, second] = next[..]
            && sources(condition).contains(&position)
            && !sources(condition).into_iter().any(is_plain_global)
            && let Some(rare) = rare_side([first, second].map(|side| closure(&[side], onwards)))
        {
            divert(block, next.remove(rare));
        }
        let live = closure(&[start], onwards);
        match next[..] {
            [only]
                if only
                    .predecessors()
                    .iter()
                    .all(|from| *from == block || !live.contains(from)) =>
            {
                block = only
            }
            _ => break,
        }
    }
    exits
}

/// Given the blocks that follow each side of a branch, finds the side that has far less of its own to do.
fn rare_side(sides: [Vec<Block>; 2]) -> Option<usize> {
    let accesses = [0, 1].map(|side| {
        let own = sides[side].iter().filter(|block| !sides[1 - side].contains(block));
        own.flat_map(|block| block.instructions()).filter(|&each| is_plain_global(each)).count()
    });
    (0..2).find(|&side| accesses[1 - side] >= (RATIO * accesses[side]).max(1))
}

/// Fails if a lane could leave for the fallback after it, or an earlier lane, has stored something.
pub(super) fn require_no_earlier_store(
    blocks: &[Block],
    exits: &[Block],
    divergence: &Divergence,
) -> Result<(), Refusal> {
    let storing =
        blocks.iter().copied().filter(|block| block.instructions().into_iter().any(stores));
    let with_its_region = |block: Block| {
        let region = divergence.regions.iter().find(|region| region.blocks.contains(&block));
        region.map_or(block, |region| region.blocks[0])
    };
    let later = closure(&Vec::from_iter(storing.map(with_its_region)), Block::successors);
    match exits.iter().any(|exit| later.contains(exit)) {
        true => Err("it can panic after it has stored something"),
        false => Ok(()),
    }
}

fn stores(instruction: Value) -> bool {
    let is_harmless = |callee: Value| {
        let name = callee.name();
        callee.is_marked("speculatable")
            || ["llvm.assume", "llvm.experimental.noalias"]
                .iter()
                .any(|start| name.starts_with(start))
            || callee.attribute_value(Place::Function, "memory") == Some(0)
    };
    instruction.is(Opcode::STORE)
        || instruction.callee().is_some_and(|callee| callee.is_function() && !is_harmless(callee))
}
