//! Keeps the guard of a shift whose amount comes from more than 32 bits.
//!
//! PTX's shifts give zero for an amount beyond the width, so LLVM 22 drops the guard from
//! `if n < 64 { x << n } else { 0 }`. But they see only the low 32 bits of `n` (llvm-project#201165).
//! The guard has many forms, which later passes turn into that one, so this hides the amount instead.
//! The back end then cannot tell that it is what the guard tested.

use super::Code;
use crate::Error;
use crate::analysis::graph;
use crate::faults::lanes::{each_lane, lane_bits};
use crate::llvm::{Builder, Opcode, Value};

/// The width of the amount in PTX's shifts.
const AMOUNT_BITS: u32 = 32;

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    let is_at_risk = |shift: Value| {
        (shift.is(Opcode::SHL) || shift.is(Opcode::LSHR))
            && !shift.operand(1).is_constant()
            && (!code.is_optimised || may_be_wide(shift.operand(1)))
    };
    let word = code.module.context().int(AMOUNT_BITS);
    for shift in code.find(is_at_risk) {
        let builder = Builder::before(shift);
        let hide = |[amount]: [Value; 1]| {
            builder.resize(code.opaque(&builder, builder.resize(amount, word)), amount.ty())
        };
        shift.set_operand(1, each_lane(&builder, shift.ty(), [shift.operand(1)], hide));
    }
    Ok(())
}

/// Whether an amount may be the low bits of a number that needs more than [`AMOUNT_BITS`]. A mask does
/// not rule that out, since the optimiser removes one that a guard makes redundant.
fn may_be_wide(amount: Value) -> bool {
    let sources = |value: Value| match value.opcode() {
        Some(Opcode::SELECT) => value.operands().split_off(1),
        Some(Opcode::AND | Opcode::ZEXT) => value.operands(),
        Some(opcode) if opcode.keeps_bits() => value.operands(),
        _ => Vec::new(),
    };
    graph::closure(&[amount], sources).into_iter().any(|value| {
        lane_bits(value.ty()) > AMOUNT_BITS && !value.is_constant() && sources(value).is_empty()
    })
}
