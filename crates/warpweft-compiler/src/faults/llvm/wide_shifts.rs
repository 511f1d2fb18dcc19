//! Builds a signed shift of more than 64 bits, by a run-time amount, from an unsigned one.
//!
//! LLVM and libNVVM shift the high word by the whole amount, and count on PTX to fill it with the sign. Where only
//! its lowest bit is used, they then make that shift unsigned, which gives 0 from an amount of 64.

use super::Code;
use crate::Error;
use crate::llvm::{Builder, Opcode, Value};

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    let is_at_risk = |shift: Value| {
        shift.opcode().and_then(Opcode::name) == Some("ashr")
            && shift.ty().int_bits() > Some(64)
            && !shift.operand(1).is_constant()
    };
    for shift in code.find(is_at_risk) {
        let (builder, ty) = (Builder::before(shift), shift.ty());
        let (value, last) = (builder.freeze(shift.operand(0)), ty.int_bits().unwrap_or(1) - 1);
        let signs = builder.negate(builder.binary(Opcode::LSHR, value, ty.constant(last.into())));
        let flipped = |value| builder.binary(Opcode::XOR, value, signs);
        shift.replace(flipped(builder.binary(Opcode::LSHR, flipped(value), shift.operand(1))));
    }
    Ok(())
}
