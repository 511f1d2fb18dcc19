//! Keeps the back end from joining the loads whose bytes make up one number.
//!
//! Where the first byte is a later lane of a vector load, the joined load starts at the vector's first lane. The
//! back end makes vector loads of its own, so every loaded piece that is shifted into place is hidden.

use super::Code;
use crate::Error;
use crate::llvm::{Opcode, Value};

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    let is_loaded = |piece: Value| {
        matches!(piece.opcode().and_then(Opcode::name), Some("load" | "extractelement"))
    };
    let is_placed = |shift: Value| {
        shift.is(Opcode::SHL)
            && shift.ty().int_bits() <= Some(64)
            && shift.operand(1).as_int().is_some_and(|bits| bits % 8 == 0)
            && shift.operand(0).is(Opcode::ZEXT)
            && is_loaded(shift.operand(0).operand(0))
            && shift.users().into_iter().any(|user| user.is_sum() || user.is(Opcode::OR))
    };
    code.find(is_placed).into_iter().for_each(|shift| code.hide_operand(shift, 0));
    Ok(())
}
