//! All that the compiler knows about x86 hosts. The stand-ins are in `warpweft::support::x86`.
//!
//! A device looks like an x86-64 processor with no extensions: `cpuid` gives zeros, so crates that
//! choose their SIMD at run time take their SSE2 or portable path.

use super::assembly;
use crate::llvm::Value;

/// What every x86-64 processor has.
const BASELINE: [&str; 7] = ["cmov", "cx8", "fxsr", "mmx", "sse", "sse2", "x87"];

/// Whether a global is a function with a `#[target_feature]` that a device does not claim to have.
pub(crate) fn needs_extensions(global: Value) -> bool {
    let marking = |key| global.is_function().then(|| global.marked_with(key)).flatten();
    let is_extension =
        |feature: &str| feature.strip_prefix('+').is_some_and(|name| !BASELINE.contains(&name));
    marking("target-cpu").is_some_and(|cpu| cpu.starts_with("x86-64"))
        && marking("target-features").is_some_and(|features| features.split(',').any(is_extension))
}

/// The name of the stand-in for one of LLVM's x86 intrinsics.
pub(crate) fn intrinsic(symbol: &str) -> Option<String> {
    Some(symbol.strip_prefix("llvm.x86.")?.replace('.', "_"))
}

/// The path of the stand-in for a call of inline assembly, if it is assembly that crates commonly
/// use. The stand-in has the inputs and outputs in the order of the constraints.
pub(crate) fn assembly_stand_in(call: Value) -> Option<String> {
    let assembly = call.callee().filter(|callee| callee.is_assembly())?;
    let shape = assembly::instructions(&assembly.assembly_text()).join("; ");
    let constraints = assembly.assembly_constraints();
    let operands: Vec<_> =
        constraints.split(',').filter(|constraint| !constraint.starts_with('~')).collect();
    let (_, _, name) = ASSEMBLY.iter().find(|(text, wanted, _)| {
        *text == without_modifiers(&shape)
            && wanted.split(',').eq(operands.iter().map(|it| it.replace('&', "")))
    })?;
    Some(format!("x86::{name}"))
}

/// Text, constraints and stand-in. Both must match, since operands may come in any order.
const ASSEMBLY: &[(&str, &str, &str)] = &[
    ("mov $0, rbx; cpuid; xchg $0, rbx", "=r,={ax},={cx},={dx},1,2", "cpuid"),
    ("sqrtss $0, $0", "=x,0", "sqrtss"),
    ("sqrtsd $0, $0", "=x,0", "sqrtsd"),
];

/// Writes `${0:q}` as `$0`.
fn without_modifiers(text: &str) -> String {
    let mut pieces = text.split("${");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for (operand, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
        plain.extend(["$", operand.split(':').next().unwrap_or(operand), rest]);
    }
    plain
}
