//! Gives the loop over an inclusive range a plain counter.
//!
//! `a..=b` adds one to `i` only if `i < b`, so that it cannot overflow, and goes on while `i < b` and the new `i`
//! is at most `b`. But the new `i` matters only if the loop goes on, so any choice that the loop's own test
//! decides can be made at once. One of the two comparisons then follows from the other.

use crate::analysis::checks::conjuncts;
use crate::analysis::induction::{Induction, comparison};
use crate::llvm::{Block, Builder, Opcode, Predicate, Value};

/// A condition, and the value that it has where the loop goes on.
type Part = (Value, bool);

pub(super) fn rewrite(induction: &Induction) -> usize {
    let simplify = |(block, mut parts): (Block, Vec<Part>)| {
        let sums = Vec::from_iter(induction.of.instructions());
        let decided = sums.into_iter().filter_map(|sum| decide(induction, block, &mut parts, sum));
        if decided.count() + usize::from(join_limits(induction, block, &mut parts).is_some()) == 0 {
            return None;
        }
        let (branch, builder) = (block.terminator(), Builder::before(block.terminator()));
        let as_is = |value, wanted| if wanted { value } else { builder.not(value) };
        let parts = parts.into_iter().map(|(part, wanted)| as_is(part, wanted));
        let all = parts.reduce(|all, part| builder.and_then(all, part))?;
        branch.set_condition(as_is(all, induction.of.contains(branch.as_branch()?.1[0])));
        Some(())
    };
    Vec::from_iter(induction.exits()).into_iter().filter_map(simplify).count()
}

/// Makes a step that is taken on one of the `parts` of a block's test unconditional, if only that test and what
/// comes after it see the result.
fn decide(induction: &Induction, block: Block, parts: &mut [Part], sum: Value) -> Option<()> {
    let (guard, from, step) = conditional_step(induction, sum)?;
    let guard = match conjuncts(guard.0, guard.1)[..] {
        [guard] => with_on_left(from, guard).filter(|guard| guard.1 == from)?,
        _ => return None,
    };
    let of = induction.of;
    let next = block.successors().into_iter().find(|&next| of.contains(next))?;
    // A loop that has not been rotated tests the guard in its next turn, through a flag.
    let is_carried = |phi: Value| phi.is(Opcode::PHI) && phi.block() == of.header;
    let (at, seen) = parts.iter().enumerate().find_map(|(at, &(part, truth))| {
        let carried = is_carried(part).then(|| part.incoming_from(induction.latch)).flatten();
        let [tested] = conjuncts(carried.unwrap_or(part), truth)[..] else { return None };
        (with_on_left(from, tested) == Some(guard)).then_some(())?;
        match (carried, &sum.users()[..]) {
            (None, _) => Some((at, sum)),
            (Some(_), &[phi]) if is_carried(phi) => Some((at, phi)),
            _ => None,
        }
    })?;
    let is_after = |place: Block| next.predecessors() == [block] && of.dominates(next, place);
    let is_guarded = |user: Value| match user.is(Opcode::PHI) {
        true => user.incoming().into_iter().all(|(value, from)| {
            value != seen || is_after(from) || from == block && user.block() == next
        }),
        false => is_after(user.block()) || is_only_tested(user, block, parts),
    };
    seen.users().into_iter().all(is_guarded).then_some(())?;

    // The guard goes first, since the sum may overflow where it fails.
    parts[..=at].rotate_right(1);
    let (builder, step) = (Builder::before(sum), from.ty().constant(step as u64));
    let plain = if sum.is(Opcode::ADD) {
        builder.copy(sum, &[from, step])
    } else {
        builder.add(from, step)
    };
    sum.replace_uses(plain);
    Some(())
}

/// The condition, the operand and the step of a value that is one more or less than that operand where the
/// condition holds.
fn conditional_step(induction: &Induction, sum: Value) -> Option<(Part, Value, i64)> {
    sum.ty().int_bits().filter(|_| !sum.users().is_empty())?;
    if sum.is(Opcode::SELECT) {
        return (1..=2).find_map(|arm| {
            let from = Some(sum.operand(arm)).filter(|arm| arm.is_sum())?.operand(0);
            let step = induction.added(sum.operand(arm), from)?.as_int()?;
            (step.unsigned_abs() == 1).then(|| ((sum.operand(0), arm == 1), from, step))
        });
    }
    (0..2).filter(|_| sum.is(Opcode::ADD)).find_map(|side| {
        let step = sum.operand(side);
        let sign =
            [(Opcode::ZEXT, 1), (Opcode::SEXT, -1)].into_iter().find(|way| step.is(way.0))?;
        Some(((step.operand(0), true), sum.operand(1 - side), sign.1))
    })
}

/// Whether a value is one of the `parts` of a block's test, and is used for nothing else.
fn is_only_tested(value: Value, block: Block, parts: &[Part]) -> bool {
    let is_logic = |user: Value| {
        [Opcode::AND, Opcode::OR, Opcode::XOR, Opcode::SELECT]
            .into_iter()
            .any(|logic| user.is(logic))
            && user.ty().int_bits() == Some(1)
    };
    let uses = crate::graph::closure(&value.users(), Value::users);
    parts.iter().any(|part| part.0 == value)
        && uses.into_iter().all(|user| user == block.terminator() || is_logic(user))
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
    parts[guard] = (test, true);
    parts.remove(far);
    Some(())
}

/// The comparison that holds where a condition has some value, turned so that `left` is on its left.
fn with_on_left(left: Value, (condition, wanted): Part) -> Option<(Predicate, Value, Value)> {
    let (predicate, first, second) = comparison(condition, wanted)?;
    Some(if second == left {
        (predicate.swapped(), second, first)
    } else {
        (predicate, first, second)
    })
}
