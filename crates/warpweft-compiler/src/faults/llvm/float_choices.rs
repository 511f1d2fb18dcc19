//! Keeps a select between two floats from becoming a minimum or a maximum that picks the other zero.
//!
//! LLVM 22 and libNVVM turn `if x < y { x } else { y }` into `min` wherever they know that NaNs allow it. But
//! `min` takes -0 for less than 0, and the comparison does not. So this hides a compared value, unless the
//! other is a constant other than zero.

use super::Code;
use crate::Error;
use crate::faults::lanes::lane_type;
use crate::llvm::{Opcode, Value};

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    for comparison in code.find(may_choose_a_zero) {
        code.hide_operand(comparison, usize::from(comparison.operand(0).is_constant()));
    }
    Ok(())
}

fn may_choose_a_zero(comparison: Value) -> bool {
    if comparison.opcode().and_then(Opcode::name) != Some("fcmp")
        || lane_type(comparison.operand(0).ty()).float_bits().is_none()
    {
        return false;
    }
    let compared = comparison.operands();
    let is_choice = |select: Value| {
        let is_compared = |arm: Value| {
            arm.is_constant() || compared.iter().any(|&value| origin(value) == origin(arm))
        };
        let arms = || select.operands().split_off(1);
        select.is(Opcode::SELECT)
            && arms().into_iter().all(is_compared)
            && !arms().into_iter().all(Value::is_constant)
            && !is_rectifier(comparison, select)
    };
    !compared.iter().any(|value| value.as_float().is_some_and(|number| number != 0.0))
        && comparison.users().into_iter().any(is_choice)
}

/// Strips float conversions and negations from a value. A back end looks through those operations.
fn origin(value: Value) -> Value {
    match value.opcode().and_then(Opcode::name) {
        Some("fpext" | "fptrunc" | "fneg") => origin(value.operand(0)),
        _ => value,
    }
}

/// Whether a select is `if x > 0.0 { x } else { 0.0 }`, which gives 0 for -0 as `max` does.
fn is_rectifier(comparison: Value, select: Value) -> bool {
    comparison.predicate_name() == "ogt"
        && comparison.operand(1).is_zero()
        && select.operand(1) == comparison.operand(0)
        && select.operand(2).is_zero()
}
