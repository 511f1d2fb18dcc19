//! ptxas drops a branch on the same comparison of the same 32-bit registers as an earlier one, though one
//! compares them as signed, unsigned or float and the other does not.
//!
//! It overlooks a comparison that is joined with a constant truth, which costs nothing. So each signed and
//! each float comparison is joined with one.

use super::ir;
use super::statements::{Block, Edits, Function, Statement};
use crate::llvm::{Module, Value};

pub(super) fn in_ptx(function: &Function) -> Edits {
    function.replace(|statement| {
        let (test, ty) = statement.opcode.strip_prefix("setp.")?.split_once('.')?;
        let (is_order, is_equality) =
            (["lt", "le", "gt", "ge"].contains(&test), ["eq", "ne"].contains(&test));
        (ty == "s32" && is_order || ty == "f32" && (is_order || is_equality))
            .then(|| joined_with_truth(statement, test, ty))
    })
}

/// The comparison `statement`, in a form whose meaning ptxas does not look into.
pub(super) fn joined_with_truth(statement: &Statement, test: &str, ty: &str) -> Block {
    let operands = [&statement.operands[..], &["1"]].concat();
    Block::default().then(&format!("setp.{test}.and.{ty}"), &operands)
}

/// Hides an operand of each signed comparison that an unsigned one has too. A float shares a register
/// with an integer only through a cast, which [`float_bits`](super::float_bits) hides.
pub(super) fn in_ir(_: &Module, function: Value) {
    let is_order = |test: Value, signed: bool| {
        test.predicate().is_some_and(|predicate| predicate.unsigned().1 == signed)
            && !matches!(test.predicate_name(), "eq" | "ne")
    };
    for test in function.instructions().into_iter().filter(|&test| is_order(test, true)) {
        let is_shared = |&index: &usize| {
            let operand = test.operand(index);
            !operand.is_constant()
                && operand.users().into_iter().any(|other| is_order(other, false))
        };
        (0..2).find(is_shared).into_iter().for_each(|index| ir::hide_operand(test, index));
    }
}
