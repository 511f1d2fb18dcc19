//! Lets the last few iterations of a short loop overlap, where the loop changes no memory.
//!
//! Such an iteration can be run twice and gives the same result. So each turn runs several copies of
//! the body with no exit between them: once the loop would have ended, the copies that are left repeat
//! its last iteration. Threads whose counts differ then stay together, too.

use super::copies::opens_scope;
use super::unroll::{is_plain_global, sources};
use crate::analysis::checks::Check;
use crate::analysis::induction::Induction;
use crate::llvm::{Builder, Copies, Opcode, Value};

/// Whether the loop's latch is its only way out, apart from checks, and it can be repeated.
pub(super) fn is_possible(Induction { of, latch, .. }: &Induction) -> bool {
    let stays = |&block: &_| {
        let next = Check::ending(block).map_or(block.successors(), |check| vec![check.next]);
        block == *latch || next.into_iter().all(|it| of.contains(it))
    };
    let is_repeatable = |it: Value| match it.callee() {
        Some(callee) if callee.is_assembly() => {
            !callee.has_side_effects() && !it.is_marked("convergent")
        }
        Some(callee) => callee.is_function() && callee.is_marked("speculatable") || opens_scope(it),
        None => {
            !it.is(Opcode::STORE)
                && it.ordering().is_none()
                && !(it.is(Opcode::LOAD) && it.is_volatile())
        }
    };
    let ends = latch.terminator().as_branch().is_some() && Check::ending(*latch).is_none();
    ends && of.blocks.iter().all(stays) && of.instructions().all(is_repeatable)
}

/// Whether the number of iterations comes from memory, as with the rows of a sparse matrix. Those are
/// mostly short, and differ between threads.
pub(super) fn is_ragged(start: Value, bound: Value) -> bool {
    let is_loaded = |it: &Value| it.is(Opcode::LOAD) && is_plain_global(*it);
    [start, bound].into_iter().any(|end| sources(end).iter().any(is_loaded))
}

/// Replaces the loop by one that runs `count` copies of its body in each turn.
pub(super) fn rewrite(induction: &Induction, count: u64) -> Option<()> {
    let Induction { of, preheader, latch, .. } = *induction;
    let (condition, [if_true, _]) = latch.terminator().as_branch()?;
    let (phis, starts, nexts) = induction.carried()?;
    let (goes_on, truth) = (if_true == of.header, |it: bool| condition.ty().constant(it.into()));

    // The next tidying removes the loop that is branched past.
    let (header, jump) = (of.header.insert_before(), preheader.terminator());
    Builder::before(jump).branch(truth(true), header, of.header);
    jump.erase();
    let carried: Vec<_> = phis.iter().map(|phi| Builder::at_end(header).phi(phi.ty())).collect();
    carried.iter().zip(starts).for_each(|(phi, start)| phi.add_incoming(start, preheader));

    let (mut values, mut last) = (carried.clone(), None::<(Value, _)>);
    for copy in 1..=count {
        let mut body = Copies::default();
        phis.iter().zip(&values).for_each(|(&phi, &value)| body.substitute(phi, value));
        body.copy(&of.blocks, of.header);
        match last {
            None => Builder::at_end(header).jump(body.block(of.header)),
            Some((branch, own_header)) => branch.retarget(own_header, body.block(of.header)),
        }
        let branch = body.block(latch).terminator();
        let (builder, condition) = (Builder::before(branch), body.of(condition));
        for (value, next) in values.iter_mut().zip(nexts.iter().map(|&next| body.of(next))) {
            *value = match (copy == count, goes_on) {
                (true, _) => next,
                (false, true) => builder.select(condition, next, *value),
                (false, false) => builder.select(condition, *value, next),
            };
        }
        if copy < count {
            branch.set_condition(truth(goes_on));
        }
        last = Some((branch, body.block(of.header)));
    }
    let (branch, own_header) = last?;
    branch.retarget(own_header, header);
    branch.set_loop_property("llvm.loop.unroll.disable", None);
    carried.iter().zip(values).for_each(|(phi, value)| phi.add_incoming(value, branch.block()));
    Some(())
}
