//! Lets the last few iterations of a short loop overlap, where the loop changes no memory.
//!
//! Such an iteration can be run twice and gives the same result. So the new loop runs several copies of the
//! body with no exit between them: once the loop would have ended, the copies that are left repeat its last
//! iteration. Threads whose counts differ then stay together, too.

use super::copies::opens_scope;
use super::unroll::{is_plain_global, sources};
use crate::analysis::checks::Check;
use crate::analysis::induction::Induction;
use crate::llvm::{Builder, Copies, Opcode, Value};

/// Whether the loop's latch is its only way out, apart from checks, and it can be repeated.
pub(super) fn is_possible(Induction { loop_, latch, .. }: &Induction) -> bool {
    let stays = |&block: &_| {
        let next = Check::ending(block).map_or(block.successors(), |check| vec![check.next]);
        block == *latch || next.into_iter().all(|next| loop_.contains(next))
    };
    let is_repeatable = |instruction: Value| match instruction.callee() {
        Some(callee) if callee.is_assembly() => {
            !callee.has_side_effects() && !instruction.is_marked("convergent")
        }
        Some(callee) => {
            callee.is_function() && callee.is_marked("speculatable") || opens_scope(instruction)
        }
        None => {
            !instruction.is(Opcode::STORE)
                && instruction.ordering().is_none()
                && !(instruction.is(Opcode::LOAD) && instruction.is_volatile())
        }
    };
    let ends = latch.terminator().as_branch().is_some() && Check::ending(*latch).is_none();
    ends && loop_.blocks.iter().all(stays) && loop_.instructions().all(is_repeatable)
}

/// Whether the trip count comes from memory, as with the rows of a sparse matrix. Such loops are mostly
/// short, and differ between threads.
pub(super) fn has_loaded_trip_count(start: Value, bound: Value) -> bool {
    let is_loaded = |source: &Value| source.is(Opcode::LOAD) && is_plain_global(*source);
    [start, bound].into_iter().any(|end| sources(end).iter().any(is_loaded))
}

/// Replaces the loop with one that runs `count` copies of its body in each iteration.
pub(super) fn rewrite(induction: &Induction, count: u64) -> Option<()> {
    let Induction { loop_, preheader, latch, .. } = *induction;
    let (condition, [if_true, _]) = latch.terminator().as_branch()?;
    let (phis, starts, nexts) = induction.carried()?;
    let (continues, truth) =
        (if_true == loop_.header, |value: bool| condition.ty().constant(value.into()));

    // The next `simplifycfg` removes the original loop, which is now unreachable.
    let (header, jump) = (loop_.header.insert_before(), preheader.terminator());
    Builder::before(jump).branch(truth(true), header, loop_.header);
    jump.erase();
    let carried: Vec<_> = phis.iter().map(|phi| Builder::at_end(header).phi(phi.ty())).collect();
    carried.iter().zip(starts).for_each(|(phi, start)| phi.add_incoming(start, preheader));

    let (mut values, mut last) = (carried.clone(), None::<(Value, _)>);
    for copy in 1..=count {
        let mut body = Copies::default();
        phis.iter().zip(&values).for_each(|(&phi, &value)| body.substitute(phi, value));
        body.copy(&loop_.blocks, loop_.header);
        match last {
            None => Builder::at_end(header).jump(body.block(loop_.header)),
            Some((branch, own_header)) => branch.retarget(own_header, body.block(loop_.header)),
        }
        let branch = body.block(latch).terminator();
        let (builder, condition) = (Builder::before(branch), body.of(condition));
        for (value, next) in values.iter_mut().zip(nexts.iter().map(|&next| body.of(next))) {
            *value = match (copy == count, continues) {
                (true, _) => next,
                (false, true) => builder.select(condition, next, *value),
                (false, false) => builder.select(condition, *value, next),
            };
        }
        if copy < count {
            branch.set_condition(truth(continues));
        }
        last = Some((branch, body.block(loop_.header)));
    }
    let (branch, own_header) = last?;
    branch.retarget(own_header, header);
    branch.set_loop_property("llvm.loop.unroll.disable", None);
    carried.iter().zip(values).for_each(|(phi, value)| phi.add_incoming(value, branch.block()));
    Some(())
}
