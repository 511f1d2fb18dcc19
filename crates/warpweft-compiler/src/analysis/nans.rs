//! Finds whether a program could observe the bits of a NaN.

use crate::llvm::{Opcode, Value};

const ARITHMETIC: [&str; 12] = [
    "fadd",
    "fsub",
    "fmul",
    "fdiv",
    "fcmp",
    "fpext",
    "fptrunc",
    "fptosi",
    "fptoui",
    "llvm.canonicalize",
    "llvm.fma",
    "llvm.sqrt",
];

/// An instruction's opcode, or its intrinsic without the types.
pub(crate) fn operation(instruction: Value) -> String {
    match instruction.callee_name() {
        Some(name) => name.rsplit_once('.').map_or(name.clone(), |(base, _)| base.into()),
        None => instruction.opcode().and_then(Opcode::name).unwrap_or_default().into(),
    }
}

/// Whether the program could tell one NaN from another in this value.
pub(crate) fn shows_bits(value: Value) -> bool {
    value.users().into_iter().any(|user| match operation(user).as_str() {
        "fneg" | "llvm.fabs" => shows_bits(user),
        name => !ARITHMETIC.contains(&name) && !name.starts_with("llvm.nvvm."),
    })
}
