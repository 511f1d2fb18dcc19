//! Replaces the conversions between integers and floats that LLVM 22 gets wrong. Only linked IR has them.
//!
//! - A float becomes an `i1` by a test of its bits for zero (llvm-project#200718).
//! - A signed `i1` becomes the `bfloat` 1 in place of -1 (llvm-project#188118).
//! - Before sm_90 an integer becomes a `bfloat` by way of a `float`, and so is rounded twice.

use super::Code;
use crate::Error;
use crate::faults::lanes::{each_lane, lane_bits, lane_type};
use crate::llvm::{Builder, Opcode, Value};

/// The first architecture that converts integers to `bfloat` itself.
const HAS_BFLOAT_CONVERSIONS: u32 = 90;

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    let rounds_twice = code.device.target.arch().number() < HAS_BFLOAT_CONVERSIONS;
    for cast in code.find(|instruction| kind(instruction).is_some()) {
        let (builder, source) = (&Builder::before(cast), cast.operand(0));
        let (from_bits, to) = (lane_bits(source.ty()), lane_type(cast.ty()));
        let convert = |lane: &dyn Fn(Value) -> Value| {
            cast.replace(each_lane(builder, cast.ty(), [source], |[value]| lane(value)));
        };
        let long = code.module.context().int(64);
        let float =
            |ty, value: i64| builder.cast(Opcode::SI_TO_FP, long.constant(value as u64), ty);
        match kind(cast).expect("it was chosen for that") {
            Opcode::FP_TO_UI if lane_bits(to) == 1 => {
                convert(&|value| builder.float_at_most(float(value.ty(), 1), value));
            }
            Opcode::FP_TO_SI if lane_bits(to) == 1 => {
                convert(&|value| builder.float_at_most(value, float(value.ty(), -1)));
            }
            Opcode::SI_TO_FP if to.is_bfloat() && from_bits == 1 => {
                convert(&|value| builder.select(value, float(to, -1), to.zero()));
            }
            opcode if to.is_bfloat() && rounds_twice && (25..=64).contains(&from_bits) => {
                let is_signed = opcode == Opcode::SI_TO_FP;
                let helper = round_once(code, is_signed)?;
                let extension = if is_signed { Opcode::SEXT } else { Opcode::ZEXT };
                convert(&|value| builder.call(helper, &[builder.cast(extension, value, long)]));
            }
            _ => {}
        }
    }
    Ok(())
}

/// The conversion that an instruction makes, whether or not it saturates.
fn kind(instruction: Value) -> Option<Opcode> {
    match instruction.opcode()? {
        opcode @ (Opcode::FP_TO_UI | Opcode::FP_TO_SI | Opcode::UI_TO_FP | Opcode::SI_TO_FP) => {
            Some(opcode)
        }
        _ => match instruction.callee_name()?.split_once(".sat.")?.0 {
            "llvm.fptoui" => Some(Opcode::FP_TO_UI),
            "llvm.fptosi" => Some(Opcode::FP_TO_SI),
            _ => None,
        },
    }
}

/// A helper that truncates an `i64` to a `float`, and sets the lowest bit if that lost anything.
/// Rounding the result gives what rounding the integer would.
fn round_once(code: &Code, is_signed: bool) -> Result<Value, Error> {
    let (truncate, back) = if is_signed { ("ll2f", "fptosi") } else { ("ull2f", "fptoui") };
    let ir = format!(
        "define bfloat @helper(i64 %x) nounwind {{
           %truncated = call float @llvm.nvvm.{truncate}.rz(i64 %x)
           %kept = {back} float %truncated to i64
           %is_inexact = icmp ne i64 %kept, %x
           %sticky = zext i1 %is_inexact to i32
           %bits = bitcast float %truncated to i32
           %odd_bits = or i32 %bits, %sticky
           %odd = bitcast i32 %odd_bits to float
           %rounded = fptrunc float %odd to bfloat
           ret bfloat %rounded
         }}"
    );
    code.helper(&format!("bfloat.{truncate}"), &ir)
}
