//! Builds IR that treats a vector's lanes one by one, and a scalar as one lane.

use crate::llvm::{Builder, Type, Value};

/// The type of a vector's lanes, or a scalar type itself.
pub(super) fn lane_type(ty: Type) -> Type {
    if ty.is_vector() { ty.element(0) } else { ty }
}

/// The width of an integer, or of the lanes of a vector of integers. It is zero for other types.
pub(super) fn lane_bits(ty: Type) -> u32 {
    lane_type(ty).int_bits().unwrap_or(0)
}

/// Builds a `ty` by applying a scalar operation to the operands, or to each lane of them.
pub(super) fn each_lane<const N: usize>(
    builder: &Builder,
    ty: Type,
    operands: [Value; N],
    operation: impl Fn([Value; N]) -> Value,
) -> Value {
    if !ty.is_vector() {
        return operation(operands);
    }
    let lane = |index| operation(operands.map(|vector| builder.field(vector, index)));
    builder.aggregate(ty, &Vec::from_iter((0..ty.len()).map(lane)))
}

/// Passes a number of up to 64 bits through PTX that has no side effect, and that computes `$0` from `$1`.
/// `ptx` is given the width of those registers.
pub(super) fn inline_ptx(builder: &Builder, lane: Value, ptx: impl Fn(u32) -> String) -> Value {
    let (context, ty) = (lane.ty().context(), lane.ty());
    let (word, bits, register) = match (ty.bits().unwrap_or(0), ty.float_bits()) {
        (_, Some(32)) => (ty, 32, 'f'),
        (_, Some(64)) => (ty, 64, 'd'),
        (..=16, _) => (context.int(16), 16, 'h'),
        (17..=32, _) => (context.int(32), 32, 'r'),
        _ => (context.int(64), 64, 'l'),
    };
    let convert = |value, to| builder.convert(value, to).expect("it is an integer, or as wide");
    let constraints = format!("={register},{register}");
    let result = builder.pure_ptx(word, &ptx(bits), &constraints, &[convert(lane, word)]);
    convert(result, ty)
}
