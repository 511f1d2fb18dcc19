//! Gives one exit to an inner loop that can also leave the loop around it.
//!
//! A search inside another loop does that, as in `while let Some(..) = ...find(..)`. ptxas rejoins a warp only where all
//! the ways out of a loop meet. Here that is after the outer loop, so lanes that leave the search at different times
//! would each run the rest of the outer loop alone.

use std::cell::OnceCell;

use super::Passes;
use super::copies::demote_live_outs;
use crate::Error;
use crate::analysis::addresses::roots;
use crate::analysis::checks::panicking_blocks;
use crate::analysis::induction::Induction;
use crate::analysis::loops::{self, Loop};
use crate::llvm::{Block, Builder, Module, Opcode, Predicate, Value};

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    // A new exit changes the loops around it, so inner loops go first, one at a time.
    let loops = loops::find(passes.function);
    for _ in 0..if next_exits(passes, &loops).is_some() { loops.len() } else { 0 } {
        let Some(exits) = next_exits(passes, &passes.loops()?) else { break };
        join(passes, &exits);
        passes.run("mem2reg")?;
    }
    Ok(())
}

/// Returns the exit blocks of the next loop to rewrite, inner loops first. That is a loop whose exits lead to different
/// nesting depths, and which is not inside a loop that [may wait](may_wait). Exits that only panic do not count.
fn next_exits(passes: &Passes, loops: &[Loop]) -> Option<Vec<Block>> {
    let panicking = panicking_blocks(passes.function);
    // These answers hold only until the function changes, so they are not kept between calls.
    let waits = vec![OnceCell::new(); loops.len()];
    let is_in_waiting_loop = |inner: &Loop| {
        loops.iter().zip(&waits).any(|(outer, waits)| {
            outer.header != inner.header
                && outer.contains(inner.header)
                && *waits.get_or_init(|| may_wait(passes.module(), outer))
        })
    };
    loops.iter().rev().filter(|inner| !is_in_waiting_loop(inner)).find_map(|inner| {
        let mut exits = Vec::new();
        for next in inner.blocks.iter().flat_map(|block| block.successors()) {
            if !inner.contains(next) && !panicking.contains(&next) && !exits.contains(&next) {
                exits.push(next);
            }
        }
        let depth = |exit: Block| {
            loops
                .iter()
                .filter(|outer| outer.contains(exit) && outer.contains(inner.header))
                .count()
        };
        exits.iter().any(|&exit| depth(exit) != depth(exits[0])).then_some(exits)
    })
}

/// Whether a loop has no exit test on a counter, and may read another thread's writes. The finish stage
/// decides from such a loop's exit conditions whether it needs a poll, so those conditions must not gain
/// dependences.
fn may_wait(module: &Module, loop_: &Loop) -> bool {
    let is_private =
        |load: Value| roots(load.operand(0)).iter().all(|root| root.is(Opcode::ALLOCA));
    let may_change = |step: Value| match step.callee() {
        Some(callee) => !callee.is_function() || !callee.is_intrinsic(),
        None if step.is(Opcode::LOAD) => !step.has_metadata("invariant.load") && !is_private(step),
        None => step.ordering().is_some(),
    };
    Induction::new(module, loop_).and_then(|induction| induction.test()).is_none()
        && loop_.instructions().any(|step| step.is_used() && may_change(step))
}

/// Routes a loop's exits through one new block, which then branches to the original target of the exit that was taken.
fn join(passes: &Passes, exits: &[Block]) {
    let (hub, number) = (exits[0].insert_before(), passes.module().context().int(32));
    let mut builder = Builder::at_end(hub);
    let taken = builder.phi(number);
    let mut fronts = Vec::new();
    for (index, &exit) in exits.iter().enumerate() {
        let (front, index) =
            (exit.split_before(exit.instructions()[0].past_phis()), number.constant(index as u64));
        Builder::at_end(front).jump(hub);
        taken.add_incoming(index, front);
        fronts.push(front);
        if fronts.len() == exits.len() {
            builder.jump(exit);
        } else {
            let others = exit.insert_before();
            builder.branch(builder.compare(Predicate::EQUAL, taken, index), exit, others);
            builder = Builder::at_end(others);
        }
    }
    demote_live_outs(&fronts);
}
