//! Gives the loop over an inclusive range a plain counter.
//!
//! `a..=b` adds one to `i` only if `i < b`, so that it cannot overflow, and goes on while `i < b` and the new `i` is at
//! most `b`. No analysis of loops sees a counter in that. But whenever the loop goes on, the step was one.

use super::Passes;
use super::checks::conjuncts;
use super::induction::{Induction, comparison};
use crate::Error;
use crate::llvm::{Builder, Opcode, Predicate, Value};

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let (loops, module) = (passes.loops()?, &passes.program.module);
    let inductions = Vec::from_iter(loops.iter().filter_map(|of| Induction::new(module, of)));
    let phis = inductions.iter().flat_map(|induction| {
        induction.of.header.phis().into_iter().map(move |phi| (induction, phi))
    });
    passes.tidy(phis.filter_map(|(induction, phi)| count_plainly(induction, phi)).count())
}

fn count_plainly(induction: &Induction, phi: Value) -> Option<()> {
    phi.ty().int_bits()?;
    let (next, branch) = (phi.incoming_from(induction.latch)?, induction.latch.terminator());
    let (condition, [if_true, _]) = branch.as_branch()?;
    let goes_on = if_true == induction.of.header;
    let mut parts = conjuncts(condition, goes_on);
    let is_step =
        |sum: Value| induction.added(sum, phi).is_some_and(|step| step.as_int() == Some(1));
    let (guard, sum) = match induction.added(next, phi) {
        Some(step) if step.is(Opcode::ZEXT) => ((step.operand(0), true), next),
        None if next.is(Opcode::SELECT) => {
            let arm = (1..=2).find(|&arm| is_step(next.operand(arm)))?;
            ((next.operand(0), arm == 1), next.operand(arm))
        }
        _ => return None,
    };
    let guard @ (predicate, _, end) = with_on_left(phi, guard)?;
    let at = parts.iter().position(|&part| with_on_left(phi, part) == Some(guard))?;
    // The guard goes first, since the sum may overflow where it fails.
    parts[..=at].rotate_right(1);
    if guard.1 == phi && predicate.unsigned().0 == Predicate::BELOW {
        let at_most = predicate.swapped().inverse();
        parts.retain(|&part| with_on_left(next, part) != Some((at_most, next, end)));
    }

    let builder = Builder::before(branch);
    let plain = match sum.is(Opcode::ADD) {
        true => builder.copy(sum, &[phi, phi.ty().constant(1)]),
        false => builder.add(phi, phi.ty().constant(1)),
    };
    let with_plain = |part: Value| match part.is(Opcode::ICMP) && part.operand(0) == next {
        true => builder.copy(part, &[plain, part.operand(1)]),
        false => part,
    };
    let as_is = |value, wanted| if wanted { value } else { builder.not(value) };
    let rest = parts.into_iter().map(|(part, wanted)| as_is(with_plain(part), wanted));
    branch.set_condition(as_is(rest.reduce(|all, part| builder.and_then(all, part))?, goes_on));
    let from_latch = phi.incoming().iter().position(|&(_, from)| from == induction.latch)?;
    phi.set_operand(from_latch, plain);
    Some(())
}

/// The comparison that holds where a condition has some value, turned so that `left` is on its left.
fn with_on_left(
    left: Value,
    (condition, wanted): (Value, bool),
) -> Option<(Predicate, Value, Value)> {
    let (predicate, first, second) = comparison(condition, wanted)?;
    Some(if second == left {
        (predicate.swapped(), second, first)
    } else {
        (predicate, first, second)
    })
}
