//! Removes from a loop the state that only marks its first iteration.
//!
//! `step_by` remembers whether it has given an element yet, and `skip` how many it has still to skip. So each
//! has a phi that is one value in the first iteration and another in the rest, and their loops have no plain
//! counter. This rotates such a loop past the code that reads that state: one copy of the code goes before
//! the loop, and the other ends it, where the state is a constant. Peeling would do too, but would copy the
//! whole body.

use std::collections::HashSet;

use super::copies::{demote_live_outs, remove_alias_scopes};
use super::speculate::is_pure;
use super::{Passes, THREAD};
use crate::Error;
use crate::analysis::checks::is_convergent;
use crate::analysis::graph::closure;
use crate::analysis::induction::Induction;
use crate::analysis::loops::Loop;
use crate::llvm::{Copies, Opcode, Value};

/// The most instructions that are copied.
const MAX_SIZE: usize = 120;
/// The most rounds of the pass. It repeats because one rotation can uncover the state of the next adaptor.
const ROUNDS: usize = 3;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    for _ in 0..ROUNDS {
        let loops = passes.loops()?;
        // Rotating a loop changes only the blocks of the loops around it.
        let mut rotated = Vec::new();
        for loop_ in loops.iter().rev() {
            let is_stale = rotated.iter().any(|&header| loop_.contains(header));
            if !is_stale
                && Induction::new(passes.module(), loop_)
                    .and_then(|induction| rotate(&induction, &loops))
                    .is_some()
            {
                rotated.push(loop_.header);
            }
        }
        if rotated.is_empty() {
            break;
        }
        passes.run(&format!("mem2reg,{THREAD}"))?;
    }
    Ok(())
}

fn rotate(induction: &Induction, loops: &[Loop]) -> Option<()> {
    let Induction { loop_, preheader, latch, .. } = *induction;
    let (phis, starts, nexts) = induction.carried()?;
    let is_state =
        |&(phi, next): &(&Value, &Value)| phi.ty().int_bits().is_some() && next.as_int().is_some();
    let states = Vec::from_iter(phis.iter().zip(&nexts).filter(is_state).map(|(&phi, _)| phi));
    let readers = Vec::from_iter(
        states.iter().flat_map(|state| state.users()).filter(|user| loop_.contains(user.block())),
    );
    (!readers.is_empty()).then_some(())?;

    // The loop is cut after the state's readers, and after the sums that combine them with the loop's
    // counters.
    let is_arithmetic = |user: &Value| {
        loop_.contains(user.block())
            && (is_pure(*user) || user.is(Opcode::PHI) && user.block() != loop_.header)
    };
    let dependent = HashSet::<_>::from_iter(closure(&states, |value| {
        Vec::from_iter(value.users().into_iter().filter(is_arithmetic))
    }));
    let feeds_counter = HashSet::<_>::from_iter(closure(&nexts, |value| {
        if dependent.contains(&value) && !phis.contains(&value) {
            value.operands()
        } else {
            Vec::new()
        }
    }));
    let is_meeting = |value: &Value| {
        let is_varying =
            |operand: &&Value| operand.is_instruction() && !loop_.is_invariant(**operand);
        feeds_counter.contains(value)
            && !phis.contains(value)
            && value.operands().iter().filter(is_varying).count() > 1
    };
    let early = Vec::from_iter(
        loop_
            .instructions()
            .filter(|step| readers.contains(step) || dependent.contains(step) && is_meeting(step)),
    );
    let last = *early.last()?;
    let after = loop_.blocks.iter().copied().skip_while(|&block| block != last.block());
    let is_nested = |block| {
        loops.iter().any(|inner| {
            inner.header != loop_.header && loop_.contains(inner.header) && inner.contains(block)
        })
    };
    let is_past =
        |&block: &_| !is_nested(block) && (block != last.block() || last.next().is_some());
    let middle = after.filter(is_past).find(|&block| loop_.dominates(block, latch))?;
    let from = if middle == last.block() { last.next()? } else { middle.instructions()[0] };
    let cut = from.past_phis();

    let mut blocks = Vec::from_iter(
        loop_.blocks.iter().copied().filter(|&block| !loop_.dominates(middle, block)),
    );
    let copied = blocks.iter().flat_map(|block| block.instructions());
    let copied = Vec::from_iter(
        copied.chain(middle.instructions().into_iter().take_while(|&step| step != cut)),
    );
    let is_in_cycle = middle != loop_.header
        && middle.predecessors().into_iter().any(|from| loop_.dominates(middle, from));
    (!is_in_cycle && copied.len() <= MAX_SIZE && !copied.into_iter().any(is_convergent))
        .then_some(())?;

    remove_alias_scopes(loop_);
    middle.split_at(cut);
    let front = middle.predecessors()[0];
    blocks.push(front);
    let header = blocks[0];
    demote_live_outs(&blocks);
    let mut first = Copies::default();
    first.copy(&blocks, header);
    for (phi, start) in phis.into_iter().zip(starts) {
        first.of(phi).add_incoming(start, preheader);
        phi.replace_incoming(preheader, None);
    }
    preheader.terminator().retarget(header, first.block(header));
    latch.terminator().move_metadata("llvm.loop", front.terminator());
    Some(())
}
