//! Gives the loop over an inclusive range a plain counter.
//!
//! `a..=b` adds one to `i` only if `i < b`, so that it cannot overflow, and goes on while `i < b` and the new `i`
//! is at most `b`. But what a phi gets from the latch matters only if the loop goes on, so any choice that the
//! latch's own test decides can be made at once.

use crate::analysis::checks::conjuncts;
use crate::analysis::induction::{Induction, comparison};
use crate::llvm::{Builder, Opcode, Predicate, Value};

pub(super) fn rewrite(induction: &Induction) -> usize {
    induction.of.header.phis().into_iter().filter_map(|phi| count_plainly(induction, phi)).count()
}

fn count_plainly(induction: &Induction, phi: Value) -> Option<()> {
    phi.ty().int_bits()?;
    let (next, branch) = (phi.incoming_from(induction.latch)?, induction.latch.terminator());
    let (condition, [if_true, _]) = branch.as_branch()?;
    let goes_on = if_true == induction.of.header;
    let mut parts = conjuncts(condition, goes_on);
    let unit =
        |sum: Value| induction.added(sum, phi)?.as_int().filter(|step| step.unsigned_abs() == 1);
    let (guard, sum, step) = match induction.added(next, phi) {
        Some(step) if step.is(Opcode::ZEXT) => ((step.operand(0), true), next, 1),
        Some(step) if step.is(Opcode::SEXT) => ((step.operand(0), true), next, -1),
        None if next.is(Opcode::SELECT) => (1..=2).find_map(|arm| {
            Some(((next.operand(0), arm == 1), next.operand(arm), unit(next.operand(arm))?))
        })?,
        _ => return None,
    };
    let (guard, end) = match conjuncts(guard.0, guard.1)[..] {
        [guard] => {
            with_on_left(phi, guard).filter(|guard| guard.1 == phi).map(|guard| (guard, guard.2))?
        }
        _ => return None,
    };
    let at = parts.iter().position(|&part| with_on_left(phi, part) == Some(guard))?;
    // The guard goes first, since the sum may overflow where it fails.
    parts[..=at].rotate_right(1);
    let towards = if step == 1 { Predicate::BELOW } else { Predicate::ABOVE };
    if guard.0.unsigned().0 == towards {
        let at_most = guard.0.swapped().inverse();
        parts.retain(|&part| with_on_left(next, part) != Some((at_most, next, end)));
    }

    let (builder, step) = (Builder::before(branch), phi.ty().constant(step as u64));
    let plain =
        if sum.is(Opcode::ADD) { builder.copy(sum, &[phi, step]) } else { builder.add(phi, step) };
    let with_plain = |part: Value| match part.is(Opcode::ICMP) {
        true => builder.copy(
            part,
            &Vec::from_iter(
                part.operands()
                    .into_iter()
                    .map(|operand| if operand == next { plain } else { operand }),
            ),
        ),
        false => part,
    };
    let as_is = |value, wanted| if wanted { value } else { builder.not(value) };
    let rest = parts.into_iter().map(|(part, wanted)| as_is(with_plain(part), wanted));
    branch.set_condition(as_is(rest.reduce(|all, part| builder.and_then(all, part))?, goes_on));
    induction.set_next(phi, plain);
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
