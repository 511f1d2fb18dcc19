//! Computes directly in `f16` the operations that the `half` crate does by widening to `f32`.
//!
//! The result is the same: an `f32` has more than twice the digits, so rounding twice does no harm.

use crate::llvm::{Builder, Opcode, Value};
use crate::model::DeviceModule;

const OPERATIONS: [(Opcode, &str); 3] =
    [(Opcode::FADD, "add"), (Opcode::FSUB, "sub"), (Opcode::FMUL, "mul")];

pub(super) fn rewrite(device: &DeviceModule) {
    if !device.inline_ptx.is_empty() {
        let narrows = |&call: &Value| converted(call, "cvt.rn.f16.f32").is_some();
        for call in device.module.instructions().filter(narrows).collect::<Vec<_>>() {
            shorten(call);
        }
    }
}

/// The operand, if `value` is the result of inline PTX that is this conversion alone.
fn converted(value: Value, conversion: &str) -> Option<Value> {
    let text = value.callee().filter(|callee| callee.is_assembly())?.assembly_text();
    (text.strip_prefix(conversion)? == " ${0}, ${1};").then(|| value.operand(0))
}

fn shorten(narrowing: Value) -> Option<()> {
    let wide = narrowing.operand(0);
    let (_, name) = OPERATIONS.into_iter().find(|&(opcode, _)| wide.is(opcode))?;
    let [a, b] = [0, 1].map(|index| converted(wide.operand(index), "cvt.f32.f16"));
    let (operands, half) = ([a?, b?], narrowing.ty());
    let ty = half.function(&[half; 2]);
    let assembly = ty.assembly(&format!("{name}.rn.f16 $0, $1, $2;"), "=h,h,h", false);
    let short = Builder::before(narrowing).call_as(ty, assembly, &operands);
    short.copy_attributes(narrowing);
    narrowing.replace(short);
    Some(())
}
