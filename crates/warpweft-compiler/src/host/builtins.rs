//! Names the function of `compiler_builtins` for each operation that the back end lacks or gets wrong.
//! The host calls the same functions.
//!
//! The back end computes `%` on floats as `x - trunc(x / y) * y`, which is inexact. It has no
//! conversions between floats and 128-bit integers, and no `powi`.

use crate::llvm::{Opcode, Type, Value};

/// The builtin that must replace an instruction, if any.
pub(crate) fn needed_by(instruction: Value) -> Option<String> {
    let mode = |ty: Type| ty.float_bits().map(|bits| if bits == 32 { "sf" } else { "df" });
    let is_wide = |ty: Type| ty.int_bits().is_some_and(|bits| bits > 64);
    let (from, to) = (|| instruction.operand(0).ty(), instruction.ty());
    let to_int = |sign| Some(format!("__fix{sign}{}ti", mode(from()).filter(|_| is_wide(to))?));
    let to_float = |sign| Some(format!("__float{sign}ti{}", mode(to).filter(|_| is_wide(from()))?));
    match instruction.opcode()? {
        Opcode::FREM => Some(if to.float_bits()? == 32 { "fmodf" } else { "fmod" }.into()),
        Opcode::SI_TO_FP => to_float(""),
        Opcode::UI_TO_FP => to_float("un"),
        Opcode::FP_TO_SI => to_int(""),
        Opcode::FP_TO_UI => to_int("uns"),
        // These builtins saturate, and give zero for a NaN.
        Opcode::CALL => {
            match instruction.callee_name()?.strip_prefix("llvm.")?.split('.').next()? {
                "fptosi" => to_int(""),
                "fptoui" => to_int("uns"),
                "powi" => Some(format!("__powi{}2", mode(to)?)),
                _ => None,
            }
        }
        _ => None,
    }
}
