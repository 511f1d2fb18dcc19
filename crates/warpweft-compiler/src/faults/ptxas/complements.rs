//! ptxas drops one of two complements in a row from a test of masked bits. No optimiser leaves two in a row
//! that it can see, so this arises only where one is in inline PTX, or behind another workaround.

use super::function::{Block, Function};
use super::ir;
use crate::formats::ptx::{Edits, Statement};
use crate::llvm::{Module, Opcode, Value};

pub(super) fn in_ptx(function: &Function) -> Edits {
    function.replace(|statement| {
        let bits = statement.opcode.strip_prefix("not.b")?.parse().ok()?;
        let copies = function.downstream(statement.result(), Statement::is_copy);
        let mut readers = copies.into_iter().flat_map(|copy| function.readers(copy));
        readers
            .any(|reader| reader.opcode == statement.opcode)
            .then(|| Block::hiding_result(statement, bits))
    })
}

/// Hides each complement from any inline PTX that computes its operand or reads its result.
pub(super) fn in_ir(_: &Module, function: Value) {
    let is_ptx = |value: Value| value.callee().is_some_and(Value::is_assembly);
    let is_complement =
        |value: &Value| value.is(Opcode::XOR) && value.operand(1) == value.ty().all_ones();
    for complement in function.instructions().into_iter().filter(is_complement) {
        if is_ptx(complement.operand(0)) {
            ir::hide_operand(complement, 0);
        }
        if complement.users().into_iter().any(is_ptx) {
            ir::hide_result(complement);
        }
    }
}
