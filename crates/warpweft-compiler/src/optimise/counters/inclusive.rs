//! Makes one test of the two that end the loop over an inclusive range.
//!
//! `a..=b` goes on while `i < b` and the new `i` is at most `b`. Once its step is [decided](super::decided), one
//! comparison says the same.

use crate::analysis::induction::{Induction, comparison};
use crate::llvm::{Block, Builder, Predicate, Value};

/// A condition, and the value that it has where the loop goes on.
pub(super) type Part = (Value, bool);

pub(super) fn rewrite(induction: &Induction) -> usize {
    let simplify = |(block, mut parts): (Block, Vec<Part>)| {
        join_limits(induction, block, &mut parts).map(|()| set_test(induction, block, parts))
    };
    Vec::from_iter(induction.exits()).into_iter().filter_map(simplify).count()
}

/// Has a loop go on from a block just where all these hold. Each is tested only if those before it hold.
pub(super) fn set_test(induction: &Induction, block: Block, parts: Vec<Part>) {
    let (branch, builder) = (block.terminator(), Builder::before(block.terminator()));
    let as_is = |value, wanted| if wanted { value } else { builder.not(value) };
    let parts = parts.into_iter().map(|(part, wanted)| as_is(part, wanted));
    let all = parts.reduce(|all, part| builder.and_then(all, part)).expect("a test has a part");
    let (_, [if_true, _]) = branch.as_branch().expect("an exit is a branch");
    branch.set_condition(as_is(all, induction.of.contains(if_true)));
}

/// Makes one test of `i < b` and `i + n <= b`, and likewise counting down. That is `i < b - (n - 1)`, where the
/// difference saturates.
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
        (step == 1 || step > 1 && is_exact && induction.of.is_invariant(end)).then_some(())?;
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

/// The comparison that holds where a condition has some value, turned so that `left` is on its left.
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
