//! ptxas takes the 64-bit sum of `x << k` and `x >> (64 - k)` for a rotation even where the second shift is
//! signed. So a signed shift is hidden if its operand is also shifted left.

use super::function::{Block, Function};
use super::ir;
use crate::faults::lanes::lane_bits;
use crate::formats::ptx::{Edits, Statement};
use crate::llvm::{Module, Opcode, Value};

pub(super) fn in_ptx(function: &Function) -> Edits {
    function.replace(|shift| {
        let ("shr.s64", &[_, from, amount]) = (shift.opcode, &shift.operands[..]) else {
            return None;
        };
        let shifts_left = |other: &Statement| match other.opcode {
            "shl.b64" => true,
            _ => other.opcode.starts_with("mul.lo") && function.may_be_constant(other.operands[2]),
        };
        (function.may_be_constant(amount) && function.readers(from).any(shifts_left))
            .then(|| Block::hiding_result(shift, 64))
    })
}

pub(super) fn in_ir(_: &Module, function: Value) {
    let is_at_risk = |shift: &Value| {
        shift.opcode().and_then(Opcode::name) == Some("ashr")
            && lane_bits(shift.ty()) == 64
            && !shift.operand(0).is_constant()
            && shift.operand(0).users().into_iter().any(|other| other.is(Opcode::SHL))
    };
    Vec::from_iter(function.instructions().into_iter().filter(is_at_risk))
        .into_iter()
        .for_each(ir::hide_result);
}
