//! Makes the loop over `(a..b).step_by(s)` test its index.
//!
//! The standard library divides to find the trip count, and counts that down. A division is slow on a GPU,
//! and hides that the index stays below `b`. There is another iteration exactly if `i + s < b`, which is `i <
//! b.saturating_sub(s)` without the overflow.

use crate::analysis::checks::conjuncts;
use crate::analysis::induction::{Induction, comparison};
use crate::analysis::loops;
use crate::analysis::values::{intrinsic, width};
use crate::llvm::{Block, Builder, Module, Opcode, Predicate, Value};

const DIV_CEIL: &str = "warpweft.div_ceil.";

pub(super) fn rewrite(induction: &Induction) -> usize {
    usize::from(test_index(induction).is_some())
}

fn test_index(induction: &Induction) -> Option<()> {
    let test = induction.test().filter(|test| test.block == induction.latch)?;
    let (counter, step) = (test.counter, test.counter.step.as_int()?);
    // Find the trip count, from a test that continues unless this is the last iteration.
    let count = match (step, test.offset.as_int()?, test.predicate, test.bound.as_int()) {
        (1, 1, Predicate::BELOW | Predicate::UNEQUAL, None) if counter.start.is_zero() => {
            test.bound
        }
        (-1, -1, Predicate::UNEQUAL, Some(0))
        | (-1, 0, Predicate::UNEQUAL | Predicate::ABOVE, Some(1)) => counter.start,
        _ => return None,
    };
    count.callee_name().filter(|name| name.starts_with(DIV_CEIL))?;
    let (distance, stride) = (count.operand(0), count.operand(1));
    let (start, end) = match intrinsic(distance).as_deref() {
        Some("usub.sat") => (distance.operand(1), distance.operand(0)),
        _ if distance.is(Opcode::SUB) && distance.has_no_unsigned_wrap() => {
            (distance.operand(1), distance.operand(0))
        }
        _ => (distance.ty().zero(), distance),
    };
    // A count of zero would wrap, unless an earlier test skips the loop in that case.
    let rules_out_zero = |(predicate, left, right): (Predicate, Value, Value)| match predicate {
        Predicate::UNEQUAL => left == count && right.is_zero(),
        _ => (predicate, left, right) == (Predicate::BELOW, start, end),
    };
    let can_wrap = test.predicate == Predicate::UNEQUAL;
    (!can_wrap || tests_before(induction.preheader).into_iter().any(rules_out_zero))
        .then_some(())?;
    let (ty, before) = (end.ty(), Builder::before(induction.preheader.terminator()));
    let header = induction.loop_.header;
    let counters = header.phis().into_iter().filter_map(|phi| induction.counter(phi));
    let index = counters
        .filter(|own| own.start == start && own.step == stride)
        .map(|own| own.phi)
        .next()
        .unwrap_or_else(|| {
            let index = Builder::before(header.instructions()[0]).phi(ty);
            index.add_incoming(start, induction.preheader);
            index.add_incoming(
                Builder::before(induction.latch.terminator()).add(index, stride),
                induction.latch,
            );
            index
        });
    let subtract = induction.module.declare(&format!("llvm.usub.sat.{ty}"), ty.function(&[ty; 2]));
    let last = before.call(subtract, &[end, stride]);
    let (condition, continues) = test.condition;
    let predicate = if continues { Predicate::BELOW } else { Predicate::AT_LEAST };
    condition.replace(Builder::before(condition).compare(predicate, index, last));

    // The count is zero exactly if the range is empty.
    for guard in count
        .users()
        .into_iter()
        .filter(|guard| guard.is(Opcode::ICMP) && guard.operand(1).is_zero())
    {
        let predicate = match guard.predicate()? {
            Predicate::EQUAL => Predicate::AT_LEAST,
            Predicate::UNEQUAL => Predicate::BELOW,
            _ => continue,
        };
        guard.replace(Builder::before(guard).compare(predicate, start, end));
    }
    Some(())
}

/// The comparisons that hold on every path to a block.
fn tests_before(block: Block) -> Vec<(Predicate, Value, Value)> {
    let dominators = loops::dominators(block.function());
    let tested = |block: Block| {
        let [from] = block.predecessors()[..] else { return None };
        let (condition, [then, _]) = from.terminator().as_branch()?;
        Some(conjuncts(condition, then == block))
    };
    let above = dominators.chain(block);
    above.filter_map(tested).flatten().filter_map(|(part, truth)| comparison(part, truth)).collect()
}

/// Replaces each `div_ceil` with an opaque call, before LLVM can turn it into one of many other forms.
pub(in crate::optimise) fn hide_divisions(module: &Module) {
    for choice in Vec::from_iter(module.instructions().filter(|choice| choice.is(Opcode::SELECT))) {
        let Some(operands) = as_rounded_up(choice) else { continue };
        let ty = choice.ty();
        let function = module.declare(&format!("{DIV_CEIL}{ty}"), ty.function(&[ty; 2]));
        ["nounwind", "willreturn", "nosync", "memory"]
            .into_iter()
            .for_each(|mark| function.mark(mark));
        choice.replace(Builder::before(choice).call(function, &operands));
    }
}

/// Expands the calls that [`hide_divisions`] made.
pub(in crate::optimise) fn show_divisions(module: &Module) {
    for function in
        module.functions().into_iter().filter(|function| function.name().starts_with(DIV_CEIL))
    {
        for call in function.calls() {
            let (builder, [dividend, divisor]) =
                (Builder::before(call), [0, 1].map(|index| call.operand(index)));
            let [quotient, remainder] = [Opcode::UDIV, Opcode::UREM]
                .map(|opcode| builder.binary(opcode, dividend, divisor));
            let has_rest = builder.compare(Predicate::UNEQUAL, remainder, call.ty().zero());
            call.replace(builder.add(quotient, builder.resize(has_rest, call.ty())));
        }
        function.erase();
    }
}

/// The dividend and the divisor, if a select is `if a % b > 0 { a / b + 1 } else { a / b }`.
fn as_rounded_up(choice: Value) -> Option<[Value; 2]> {
    let [test, more, quotient] = [0, 1, 2].map(|index| choice.operand(index));
    let tests_rest = matches!(test.predicate()?, Predicate::ABOVE | Predicate::UNEQUAL)
        && test.operand(1).is_zero();
    let is_next =
        more.is(Opcode::ADD) && more.operand(0) == quotient && more.operand(1).as_int() == Some(1);
    let is_division = quotient.is(Opcode::UDIV)
        && test.operand(0).is(Opcode::UREM)
        && test.operand(0).operands() == quotient.operands();
    (tests_rest && is_next && is_division && width(choice).is_some())
        .then(|| [0, 1].map(|index| quotient.operand(index)))
}
