//! Keeps libNVVM from seeing through a chain of products and quotients, such as `x = x * c >> 16` over
//! and over. Each link triples the time that it takes, so 16 would stall a build for minutes.

use super::hidden_zero;
use crate::analysis::graph::closure;
use crate::llvm::{Builder, Module, Opcode, Value};

/// The operations that libNVVM's scalar evolution looks through.
const TRANSPARENT: [Opcode; 12] = [
    Opcode::ADD,
    Opcode::SUB,
    Opcode::MUL,
    Opcode::SHL,
    Opcode::LSHR,
    Opcode::UDIV,
    Opcode::AND,
    Opcode::OR,
    Opcode::ZEXT,
    Opcode::SEXT,
    Opcode::TRUNC,
    Opcode::PHI,
];

pub(super) fn hide_chains(module: &Module) {
    let is_chained = |&quotient: &Value| {
        is_scaling(quotient) && sources(quotient, &TRANSPARENT).into_iter().any(is_scaling)
    };
    for quotient in module.instructions().filter(is_chained).collect::<Vec<_>>() {
        let (builder, dividend) = (Builder::before(quotient), quotient.operand(0));
        let zero = hidden_zero(module, &builder, "mov.b32 $0, 0;", dividend.ty());
        quotient.set_operand(0, builder.binary(Opcode::XOR, dividend, zero));
    }
}

/// Whether a value divides a product, or a sum that contains one, by a constant.
fn is_scaling(value: Value) -> bool {
    const SUMS: [Opcode; 4] = [Opcode::ADD, Opcode::SUB, Opcode::ZEXT, Opcode::TRUNC];
    (value.is(Opcode::LSHR) || value.is(Opcode::UDIV))
        && value.ty().int_bits().is_some()
        && value.operand(1).is_constant()
        && sources(value, &SUMS).into_iter().any(|value| value.is(Opcode::MUL))
}

/// The values that a quotient's dividend is computed from, following only these operations.
fn sources(quotient: Value, through: &[Opcode]) -> Vec<Value> {
    let is_transparent =
        |value: Value| value.opcode().is_some_and(|opcode| through.contains(&opcode));
    closure(&[quotient.operand(0)], |value| {
        if is_transparent(value) { value.operands() } else { Vec::new() }
    })
}
