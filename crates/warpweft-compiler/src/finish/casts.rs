//! Converts a float to an integer with a single instruction.
//!
//! Rust's `as` saturates, and takes a NaN to zero, for which the back end adds three tests. PTX's `cvt` saturates
//! too. It gives zero for a NaN unless the float or the integer has 64 bits.

use crate::llvm::{Builder, Module, Predicate, Value};

pub(super) fn rewrite(module: &Module) {
    for (name, is_signed) in [("llvm.fptosi.sat.", true), ("llvm.fptoui.sat.", false)] {
        let intrinsics =
            module.functions().into_iter().filter(|function| function.name().starts_with(name));
        intrinsics.flat_map(Value::calls).for_each(|call| _ = convert(call, is_signed));
    }
}

fn convert(call: Value, is_signed: bool) -> Option<()> {
    let (float, builder) = (call.operand(0), Builder::before(call));
    let from = float.ty().float_bits().filter(|bits| matches!(bits, 32 | 64))?;
    let bits = call.ty().int_bits().filter(|bits| matches!(bits, 8 | 16 | 32 | 64))?;
    let (to, sign) = (bits.max(32), if is_signed { 's' } else { 'u' });
    let ty = call.ty().context().int(to);
    let signature = ty.function(&[float.ty()]);
    let constraints =
        format!("={},{}", if to == 32 { 'r' } else { 'l' }, if from == 32 { 'f' } else { 'd' });
    let ptx =
        signature.assembly(&format!("cvt.rzi.{sign}{to}.f{from} $0, $1;"), &constraints, false);
    let mut number = builder.call_as(signature, ptx, &[float]);
    if from == 64 || to == 64 {
        number = builder.select(builder.float_at_most(float, float), number, ty.zero());
    }
    if bits < to && is_signed {
        let most = (1 << (bits - 1)) - 1;
        for (limit, order) in
            [(ty.constant(most), Predicate::BELOW), (ty.constant(!most), Predicate::ABOVE)]
        {
            number = builder.select(builder.compare(order.signed(), number, limit), number, limit);
        }
    } else if bits < to {
        number = builder.min(number, ty.constant((1 << bits) - 1));
    }
    call.replace(builder.resize(number, call.ty()));
    Some(())
}
