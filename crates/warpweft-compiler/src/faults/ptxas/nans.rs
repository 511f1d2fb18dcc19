//! ptxas forgets NaNs, and the sign of zero, when it reasons about the range of a float.
//!
//! - It turns `x.min(1.0).max(0.0)` into a saturation, or takes the maximum first, which gives 0 for a NaN in
//!   place of 1. So a minimum with a constant is hidden from a maximum.
//! - It turns `x.max(-0.0).min(1.0)` into a saturation too, which loses the zero's sign. So such a maximum is
//!   hidden too.
//! - It assumes that an absolute value or a square is at least any negative number, even if it is a NaN. In
//!   PTX, the form that [`comparisons`](super::comparisons) gives a test avoids that.

use super::function::{Block, Function, width};
use super::ir;
use crate::faults::lanes::lane_type;
use crate::formats::ptx::{Edits, Statement};
use crate::llvm::{Module, Opcode, Value};

const MINUS_ZERO: [&str; 2] = ["0f80000000", "0d8000000000000000"];

pub(super) fn in_ptx(function: &Function) -> Edits {
    let is_float =
        |statement: &Statement, name| statement.name() == name && statement.ty().starts_with('f');
    function.replace(|first| {
        let has = |test: &dyn Fn(&str) -> bool| first.sources().iter().any(|source| test(source));
        let is_minus_zero =
            |source: &str| MINUS_ZERO.iter().any(|zero| function.may_be(zero, source));
        first.ty().starts_with('f').then_some(())?;
        let second = match first.name() {
            "min" if has(&|source| function.may_be_constant(source)) => "max",
            "max" if has(&is_minus_zero) => "min",
            _ => return None,
        };
        let result = first.result()?;
        let bits = width(result)?;
        let copies =
            function.downstream([result], |next| next.is_copy() || is_float(next, first.name()));
        let mut readers = copies.into_iter().flat_map(|copy| function.readers(copy));
        readers.any(|reader| is_float(reader, second)).then(|| Block::hiding_result(first, bits))
    })
}

/// Whether a comparison of floats may be with a constant, which ptxas would try to decide from their ranges.
pub(super) fn may_test_sign(function: &Function, comparison: &Statement) -> bool {
    comparison.sources().iter().any(|source| function.may_be_constant(source))
}

pub(super) fn in_ir(_: &Module, function: Value) {
    for instruction in function.instructions() {
        let is_comparison = instruction.opcode().and_then(Opcode::name) == Some("fcmp");
        let is_minus_zero = |limit: f64| limit == 0.0 && limit.is_sign_negative();
        if ir::calls(instruction, &["maxnum", "maximumnum"])
            && instruction.operand(1).as_float().is_some_and(is_minus_zero)
        {
            ir::hide_result(instruction);
        } else if is_comparison || ir::calls(instruction, &["minnum", "minimumnum"]) {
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
