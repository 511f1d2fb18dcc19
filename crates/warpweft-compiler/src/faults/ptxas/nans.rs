//! ptxas forgets NaNs when it reasons about the range of a float.
//!
//! - It makes `x.min(1.0).max(0.0)` a saturation, or takes the maximum first, which gives 0 for a NaN where that gives 1. So a minimum
//!   with a constant is hidden from a maximum.
//! - It takes an absolute value or a square to be at least any negative number. In PTX, the form that
//!   [`comparisons`](super::comparisons) gives every such test avoids that.

use super::ir;
use super::statements::{Block, Edits, Function, Statement, width};
use crate::faults::lanes::lane_type;
use crate::llvm::{Module, Opcode, Value};

pub(super) fn in_ptx(function: &Function) -> Edits {
    let is_float =
        |statement: &Statement, name| statement.name() == name && statement.ty().starts_with('f');
    function.replace(|minimum| {
        let result = minimum.result().filter(|_| is_float(minimum, "min"))?;
        let bits = width(result)?;
        minimum.sources().iter().any(|source| function.may_be_constant(source)).then_some(())?;
        let copies = function.downstream([result], |next| next.is_copy() || is_float(next, "min"));
        let mut readers = copies.into_iter().flat_map(|copy| function.readers(copy));
        readers.any(|reader| is_float(reader, "max")).then(|| Block::hiding_result(minimum, bits))
    })
}

pub(super) fn in_ir(_: &Module, function: Value) {
    for instruction in function.instructions() {
        let is_comparison = instruction.opcode().and_then(Opcode::name) == Some("fcmp");
        if is_comparison || ir::calls(instruction, &["minnum", "minimumnum"]) {
            let (value, limit) = (instruction.operand(0), instruction.operand(1));
            let bits = lane_type(value.ty()).float_bits();
            match is_comparison {
                _ if bits.is_none() || !limit.is_constant() => {}
                true if bits != Some(32) || value.is(Opcode::LOAD) => {}
                true => ir::hide_operand(instruction, 0),
                false => ir::hide_result(instruction),
            }
        }
    }
}
