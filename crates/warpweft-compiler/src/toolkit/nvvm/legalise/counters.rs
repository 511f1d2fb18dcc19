//! Keeps libNVVM from seeing that a loop compares a counter with the value that it started from.
//!
//! That is how `start + i` is checked for overflow. libNVVM takes such a loop to end after one iteration.

use super::hidden_zero;
use crate::analysis::graph::closure;
use crate::llvm::{Builder, Module, Opcode, Predicate, Value};

pub(super) fn hide_starts(module: &Module) {
    let orders = |test: &Value| {
        test.predicate().is_some_and(|predicate| {
            predicate != Predicate::EQUAL && predicate != Predicate::UNEQUAL
        }) && test.operand(0).ty().int_bits().is_some()
    };
    let side = |test: Value| {
        let is_start = |&side: &usize| counts_from(test.operand(1 - side), test.operand(side));
        Some((test, (0..2).find(is_start)?))
    };
    let found: Vec<_> = module.instructions().filter(orders).filter_map(side).collect();
    for (test, side) in found {
        let (builder, start) = (Builder::before(test), test.operand(side));
        let zero = hidden_zero(module, &builder, "mov.b32 $0, 0;", start.ty());
        test.set_operand(side, builder.binary(Opcode::XOR, start, zero));
    }
}

/// Whether `counter` may be a loop's induction variable plus every term of `start`.
fn counts_from(counter: Value, start: Value) -> bool {
    let is_sum = |value: Value| value.is(Opcode::ADD) || value.is(Opcode::SUB);
    let of_start =
        closure(&[start], |value| if is_sum(value) { value.operands() } else { Vec::new() });
    let mut terms =
        of_start.iter().filter(|&&value| !is_sum(value) && !value.is_constant()).peekable();
    let is_made = |value: Value| is_sum(value) || value.is(Opcode::PHI);
    let of_counter =
        closure(&[counter], |value| if is_made(value) { value.operands() } else { Vec::new() });
    terms.peek().is_some()
        && terms.all(|term| of_counter.contains(term))
        && of_counter.iter().any(|value| value.is(Opcode::PHI) && !of_start.contains(value))
}
