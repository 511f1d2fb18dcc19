//! Keeps a shift into the sign bit apart from the extension that follows it.
//!
//! LLVM 22 turns `sext (shl nsw x, 31)` into a widening product with 2^31, which it then writes as a
//! negative 32-bit number (llvm-project#200924). The same goes for 16 bits. The optimiser would infer
//! `nsw` again if that were dropped, so this hides the shift's result.

use super::Code;
use crate::Error;
use crate::faults::lanes::lane_bits;
use crate::llvm::{Opcode, Value};

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    // A signed result, argument or index is extended too, so every user of an `nsw` shift counts.
    for shift in code.find(shifts_into_sign) {
        let is_extended = shift.users().iter().any(|user| user.is(Opcode::SEXT));
        if is_extended || shift.has_no_signed_wrap() {
            code.hide_result(shift);
        }
    }
    if !code.is_optimised {
        let extensions =
            code.find(|sext| sext.is(Opcode::SEXT) && has_wide_product(sext.operand(0)));
        extensions.into_iter().for_each(|sext| code.hide_operand(sext, 0));
    }
    Ok(())
}

/// Whether PTX has a `mul.wide` for this value's type.
fn has_wide_product(value: Value) -> bool {
    matches!(lane_bits(value.ty()), 16 | 32)
}

fn shifts_into_sign(shift: Value) -> bool {
    if !shift.is(Opcode::SHL) || !has_wide_product(shift) {
        return false;
    }
    let (amount, top) = (shift.operand(1), i64::from(lane_bits(shift.ty())) - 1);
    let lanes = (0..amount.ty().len()).filter_map(|lane| amount.constant_element(lane));
    lanes.chain([amount]).any(|amount| amount.as_int() == Some(top))
}
