//! Runs one of LLVM's intrinsics for a host's processor as a call of its stand-in for each element of the result.
//!
//! A stand-in takes the element's index, and each operand as a slice of bytes on the stack. So one
//! function of portable Rust serves the 128-, 256- and 512-bit forms, whatever the host's vector ABI.

use crate::host::support;
use crate::llvm::{Builder, Value};

/// The paths under `support` of the modules that hold the stand-ins.
pub(super) const X86: &str = "x86::intrinsics::";
pub(super) const ARM: &str = "aarch64::";

/// The parts of an x86 name that only say which extension has the instruction, and for which width.
const IGNORED: [&str; 14] = [
    "sse", "sse2", "sse3", "ssse3", "sse41", "sse42", "avx", "avx2", "avx512", "aesni", "bmi",
    "128", "256", "512",
];

/// The module and the name of the stand-in for a symbol, if that is an intrinsic of a host's processor.
pub(crate) fn stand_in(symbol: &str) -> Option<(&'static str, String)> {
    if let Some(name) = symbol.strip_prefix("llvm.x86.") {
        return Some((
            X86,
            name.split('.').filter(|part| !IGNORED.contains(part)).map(element_type).collect(),
        ));
    }
    let name = symbol.strip_prefix("llvm.aarch64.")?;
    let mut parts = name.strip_prefix("neon.").unwrap_or(name).split('.');
    let ends = parts.next().into_iter().chain(parts.next_back().map(element_type));
    Some((ARM, Vec::from_iter(ends).join("_")))
}

/// The `i32` of a vector type such as `v16i32`. Any other part of a name stays as it is.
fn element_type(part: &str) -> &str {
    let vector = part.strip_prefix('v').filter(|rest| rest.starts_with(char::is_numeric));
    vector.map_or(part, |rest| rest.trim_start_matches(char::is_numeric))
}

/// Builds the replacement for `call`, unless the stand-in's result does not fit the call's type.
pub(crate) fn build(call: Value, stand_in: Value) -> Option<Value> {
    let (builder, ty) = (Builder::before(call), call.ty());
    let word = ty.context().int(64);
    // After the index, the stand-in has a pointer and a length for each operand.
    let operands = call.arguments().into_iter().chain(std::iter::repeat(word.zero()));
    let operands = operands.take(stand_in.value_type().params().len() / 2);
    let slices =
        operands.map(|operand| spill(&builder, call, operand)).collect::<Option<Vec<_>>>()?;

    stand_in.always_inline();
    let element = |index, ty| {
        let arguments = [&[word.constant(index)], slices.as_flattened()].concat();
        support::call(&builder, stand_in, &arguments, ty)
    };
    if !ty.is_vector() {
        return element(0, ty);
    }
    let elements = (0..ty.len()).map(|index| element(index, ty.element(0)));
    Some(builder.aggregate(ty, &elements.collect::<Option<Vec<_>>>()?))
}

/// Puts an operand on the stack, and returns its address and size. An integer, or a mask with a bit
/// for each element, is extended to 64 bits.
fn spill(builder: &Builder, call: Value, operand: Value) -> Option<[Value; 2]> {
    let (ty, context) = (operand.ty(), operand.ty().context());
    let word = context.int(64);
    let operand = match ty.is_vector() && ty.element(0).int_bits() == Some(1) {
        true => builder.resize(builder.convert(operand, context.int(ty.bits()?))?, word),
        false if ty.int_bits().is_some() => builder.resize(operand, word),
        false => operand,
    };
    let size = if ty.is_pointer() { 8 } else { u64::from(operand.ty().bits()? / 8) };
    let slot = Builder::at_start(call.function()).alloca(size, size);
    builder.store(operand, slot);
    Some([slot, word.constant(size)])
}

#[cfg(test)]
mod tests {
    fn stand_in_name(symbol: &str) -> Option<String> {
        super::stand_in(symbol).map(|(_, name)| name)
    }

    #[test]
    fn every_width_of_an_instruction_has_one_stand_in() {
        for symbol in ["sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"] {
            assert_eq!(stand_in_name(&format!("llvm.x86.{symbol}")).unwrap(), "pmaddwd");
        }
        assert_eq!(stand_in_name("llvm.x86.avx512.mask.expand.v8f32").unwrap(), "maskexpandf32");
        for (symbol, name) in [
            ("neon.uaddlp.v8i16.v16i8", "uaddlp_i8"),
            ("neon.sqadd.i32", "sqadd_i32"),
            ("isb", "isb"),
        ] {
            assert_eq!(stand_in_name(&format!("llvm.aarch64.{symbol}")).unwrap(), name);
        }
        assert_eq!(stand_in_name("llvm.fma.f32"), None);
    }
}
