//! Helpers for the workarounds in exported IR, which hide values behind inline PTX.

use super::function::Block;
use crate::faults::lanes::{each_lane, inline_ptx, lane_type};
use crate::llvm::{Builder, Value};

/// A copy of a number, or of a vector of them, that neither LLVM nor ptxas can follow.
pub(super) fn hidden(builder: &Builder, value: Value) -> Value {
    if value.is_constant() || !matches!(lane_type(value.ty()).bits(), Some(2..=64)) {
        return value;
    }
    let ptx = |bits| {
        let mut block = Block::default();
        block.push_hidden_copy(bits, "$0", "$1");
        block.text("")
    };
    each_lane(builder, value.ty(), [value], |[lane]| inline_ptx(builder, lane, ptx))
}

/// Makes every user of an instruction, which must not be a phi, see a hidden copy.
pub(super) fn hide_result(instruction: Value) {
    let builder = Builder::before(instruction);
    instruction.replace(hidden(&builder, builder.copy(instruction, &[])));
}

pub(super) fn hide_operand(instruction: Value, index: usize) {
    instruction
        .set_operand(index, hidden(&Builder::before(instruction), instruction.operand(index)));
}

/// Whether this calls an intrinsic with one of these names, which lack `llvm.` and the types.
pub(super) fn calls(instruction: Value, names: &[&str]) -> bool {
    let callee = instruction.callee_name();
    let name = callee.as_deref().and_then(|name| name.strip_prefix("llvm.")?.split('.').next());
    name.is_some_and(|name| names.contains(&name))
}
