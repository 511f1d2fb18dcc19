//! Merges the two tests that end a loop over an inclusive range.
//!
//! `a..=b` continues while `i < b` and the new `i` is at most `b`. Once its step is [folded](super::decided),
//! one comparison says the same.

use crate::analysis::induction::{Induction, comparison};
use crate::llvm::{Block, Builder, Predicate, Value};

/// A condition, and the value that it has when the loop continues.
pub(super) type Part = (Value, bool);

pub(super) fn rewrite(induction: &Induction) -> usize {
    let simplify = |(block, mut parts): (Block, Vec<Part>)| {
        join_limits(induction, block, &mut parts).map(|()| set_test(induction, block, parts))
    };
    Vec::from_iter(induction.exits()).into_iter().filter_map(simplify).count()
}

/// Makes a loop continue from a block only if all these conditions hold. They short-circuit in order.
pub(super) fn set_test(induction: &Induction, block: Block, parts: Vec<Part>) {
    let (branch, builder) = (block.terminator(), Builder::before(block.terminator()));
    let as_is = |value, wanted| if wanted { value } else { builder.not(value) };
    let parts = parts.into_iter().map(|(part, wanted)| as_is(part, wanted));
    let all = parts.reduce(|all, part| builder.and_then(all, part)).expect("a test has a part");
    let (_, [if_true, _]) = branch.as_branch().expect("an exit is a branch");
    branch.set_condition(as_is(all, induction.loop_.contains(if_true)));
}

/// Merges `i < b` and `i + n <= b` into `i < b.saturating_sub(n - 1)`, and likewise when counting down.
fn join_limits(induction: &Induction, block: Block, parts: &mut Vec<Part>) -> Option<()> {
    let pairs = (0..parts.len()).flat_map(|guard| (0..parts.len()).map(move |far| (guard, far)));
    let sides = pairs.flat_map(|(guard, far)| [(guard, far, 0), (guard, far, 1)]);
    let (guard, far, test) = sides.into_iter().find_map(|(guard, far, side)| {
        parts[guard].0.predicate()?;
        let (order, from, end) = with_on_left(parts[guard].0.operand(side), parts[guard])?;
        let (predicate, left, sum) = with_on_left(end, parts[far])?;
        let (towards, operation, is_exact) = match order.unsigned() {
            _ if (predicate, left) != (order.inverse(), end) || !sum.is_sum() => return None,
            (Predicate::BELOW, false) => (1, "usub", sum.has_no_unsigned_wrap()),
            (Predicate::BELOW, true) => (1, "ssub", sum.has_no_signed_wrap()),
            (Predicate::ABOVE, false) => (-1, "uadd", false),
            (Predicate::ABOVE, true) => (-1, "sadd", sum.has_no_signed_wrap()),
            _ => return None,
        };
        let step = induction.added(sum, from)?.as_int()?.checked_mul(towards)?;
        (step == 1 || step > 1 && is_exact && induction.loop_.is_invariant(end)).then_some(())?;
        let (ty, before) = (end.ty(), Builder::before(induction.preheader.terminator()));
        let function = || {
            induction.module.declare(&format!("llvm.{operation}.sat.{ty}"), ty.function(&[ty; 2]))
        };
        let last = if step == 1 {
            end
        } else {
            before.call(function(), &[end, ty.constant(step as u64 - 1)])
        };
        Some((guard, far, Builder::before(block.terminator()).compare(order, from, last)))
    })?;
    // A part between the two may be poison where the earlier one fails.
    parts[guard.min(far)] = (test, true);
    parts.remove(guard.max(far));
    Some(())
}

/// The comparison that holds when a condition has the given value, swapped if need be to have `left` on its
/// left.
pub(super) fn with_on_left(
    left: Value,
    (condition, wanted): Part,
) -> Option<(Predicate, Value, Value)> {
    let (predicate, first, second) = comparison(condition, wanted)?;
    Some(if second == left {
        (predicate.swapped(), second, first)
    } else {
        (predicate, first, second)
    })
}
