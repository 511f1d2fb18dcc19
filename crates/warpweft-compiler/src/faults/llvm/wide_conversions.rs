//! Converts between `float` or `double` and integers of 65 to 128 bits, a half at a time.
//!
//! LLVM 22 asks for a library function that a GPU lacks, and stops (llvm-project#201679). Only linked IR
//! has these conversions, since the lower stage turns Rust's into the host's functions.

use super::Code;
use crate::Error;
use crate::faults::lanes::{each_lane, lane_bits, lane_type};
use crate::llvm::{Builder, Opcode, Value};

/// Keeps the top 64 bits, and sets the lowest if any other was set, so that they round as the whole would.
const TO_FLOAT: &str = "
define FLOAT @helper(i128 %x, i1 %is_signed) nounwind {
  %has_sign = icmp slt i128 %x, 0
  %is_negative = and i1 %has_sign, %is_signed
  %negated = sub i128 0, %x
  %magnitude = select i1 %is_negative, i128 %negated, i128 %x
  %high = lshr i128 %magnitude, 64
  %zeros = call i128 @llvm.ctlz(i128 %high, i1 false)
  %excess = sub i128 128, %zeros
  %top = lshr i128 %magnitude, %excess
  %kept = shl i128 %top, %excess
  %is_inexact = icmp ne i128 %kept, %magnitude
  %sticky = zext i1 %is_inexact to i64
  %word = trunc i128 %top to i64
  %odd = or i64 %word, %sticky
  %rounded = uitofp i64 %odd to FLOAT
  %exponent = trunc i128 %excess to i64
  %biased = add i64 %exponent, 1023
  %power_bits = shl i64 %biased, 52
  %power = bitcast i64 %power_bits to double
  %scale = NARROW double %power to FLOAT
  %positive = fmul FLOAT %rounded, %scale
  %negative = fneg FLOAT %positive
  %result = select i1 %is_negative, FLOAT %negative, FLOAT %positive
  ret FLOAT %result
}";

/// Divides by 2^64, which is exact, and converts the quotient and the remainder.
const TO_INTEGER: &str = "
define i128 @helper(FLOAT %x, i1 %is_signed) nounwind {
  %magnitude = call FLOAT @llvm.fabs(FLOAT %x)
  %scaled = fmul FLOAT %magnitude, 0x3BF0000000000000
  %quotient = call FLOAT @llvm.trunc(FLOAT %scaled)
  %product = fmul FLOAT %quotient, 0x43F0000000000000
  %remainder = fsub FLOAT %magnitude, %product
  %high_word = fptoui FLOAT %quotient to i64
  %low_word = fptoui FLOAT %remainder to i64
  %high = zext i64 %high_word to i128
  %low = zext i64 %low_word to i128
  %top = shl i128 %high, 64
  %positive = or i128 %top, %low
  %negative = sub i128 0, %positive
  %has_sign = fcmp olt FLOAT %x, 0.0
  %is_negative = and i1 %has_sign, %is_signed
  %result = select i1 %is_negative, i128 %negative, i128 %positive
  ret i128 %result
}";

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    let context = code.module.context();
    for cast in code.find(|instruction| helper_for(instruction).is_some()) {
        let (source, to) = (cast.operand(0), lane_type(cast.ty()));
        let (name, ir, float) = helper_for(cast).expect("it was chosen for that");
        let narrow = if float == "float" { "fptrunc" } else { "bitcast" };
        let ir = ir.replace("FLOAT", float).replace("NARROW", narrow);
        let helper = code.helper(&format!("{name}.{float}"), &ir)?;
        let is_signed = cast.is(Opcode::SI_TO_FP) || cast.is(Opcode::FP_TO_SI);
        let builder = Builder::before(cast);
        let call =
            |value| builder.call(helper, &[value, context.int(1).constant(is_signed.into())]);
        cast.replace(each_lane(&builder, cast.ty(), [source], |[value]| match lane_bits(to) {
            0 if is_signed => call(builder.cast(Opcode::SEXT, value, context.int(128))),
            0 => call(builder.resize(value, context.int(128))),
            _ => builder.resize(call(value), to),
        }));
    }
    Ok(())
}

/// For such a conversion, the name and text of its helper, and the name of its float type.
fn helper_for(cast: Value) -> Option<(&'static str, &'static str, &'static str)> {
    let (name, ir, integer, float) = match cast.opcode()? {
        Opcode::SI_TO_FP | Opcode::UI_TO_FP => ("from_wide", TO_FLOAT, cast.operand(0), cast),
        Opcode::FP_TO_SI | Opcode::FP_TO_UI => ("to_wide", TO_INTEGER, cast, cast.operand(0)),
        _ => return None,
    };
    let float = if lane_type(float.ty()).float_bits()? == 32 { "float" } else { "double" };
    (65..=128).contains(&lane_bits(integer.ty())).then_some((name, ir, float))
}
