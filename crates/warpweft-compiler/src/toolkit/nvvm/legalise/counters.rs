//! Keeps libNVVM from seeing that a loop compares a counter with the value that it started from.
//!
//! That is how `start + i` is checked for overflow. libNVVM takes such a loop to end after one turn.

use super::hidden_zero;
use crate::analysis::graph::closure;
use crate::llvm::{Builder, Module, Opcode, Predicate, Value};

pub(super) fn hide_starts(module: &Module) {
    let orders = |it: &Value| {
        it.predicate().is_some_and(|it| it != Predicate::EQUAL && it != Predicate::UNEQUAL)
            && it.operand(0).ty().int_bits().is_some()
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

/// Whether `counter` may be a sum of a loop's variable and all that `start` is a sum of.
fn counts_from(counter: Value, start: Value) -> bool {
    let is_sum = |it: Value| it.is(Opcode::ADD) || it.is(Opcode::SUB);
    let of_start = closure(&[start], |it| if is_sum(it) { it.operands() } else { Vec::new() });
    let mut terms = of_start.iter().filter(|&&it| !is_sum(it) && !it.is_constant()).peekable();
    let is_made = |it: Value| is_sum(it) || it.is(Opcode::PHI);
    let of_counter = closure(&[counter], |it| if is_made(it) { it.operands() } else { Vec::new() });
    terms.peek().is_some()
        && terms.all(|term| of_counter.contains(term))
        && of_counter.iter().any(|it| it.is(Opcode::PHI) && !of_start.contains(it))
}
