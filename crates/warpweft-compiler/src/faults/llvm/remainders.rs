//! Makes `frem` exact.
//!
//! LLVM 22 computes it as `x - trunc(x / y) * y`, which is far off once the quotient is rounded. Only
//! linked IR has the instruction, since the lower stage turns Rust's `%` into the host's function.

use super::Code;
use crate::Error;
use crate::faults::lanes::{each_lane, lane_type};
use crate::llvm::{Builder, FastMath, Opcode};

/// Binary long division. Each part is the divisor times a power of two, and is subtracted only from a value
/// that is less than twice as large, so no step rounds.
const REMAINDER: &str = "
define FLOAT @helper(FLOAT %x, FLOAT %y) nounwind {
start:
  %dividend = call FLOAT @llvm.fabs(FLOAT %x)
  %divisor = call FLOAT @llvm.fabs(FLOAT %y)
  %is_finite = fcmp olt FLOAT %dividend, 0x7FF0000000000000
  %is_positive = fcmp ogt FLOAT %divisor, 0.0
  %is_defined = and i1 %is_finite, %is_positive
  br i1 %is_defined, label %grow, label %undefined
grow:
  %largest = phi FLOAT [%divisor, %start], [%twice, %grow]
  %twice = fadd FLOAT %largest, %largest
  %is_small = fcmp ole FLOAT %twice, %dividend
  br i1 %is_small, label %grow, label %reduce
reduce:
  %part = phi FLOAT [%largest, %grow], [%half, %reduce]
  %before = phi FLOAT [%dividend, %grow], [%rest, %reduce]
  %fits = fcmp ole FLOAT %part, %before
  %less = fsub FLOAT %before, %part
  %rest = select i1 %fits, FLOAT %less, FLOAT %before
  %half = fmul FLOAT %part, 0.5
  %has_more = fcmp ogt FLOAT %part, %divisor
  br i1 %has_more, label %reduce, label %end
end:
  %signed = call FLOAT @llvm.copysign(FLOAT %rest, FLOAT %x)
  ret FLOAT %signed
undefined:
  ret FLOAT 0x7FF8000000000000
}";

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    for frem in code.find(|frem| frem.is(Opcode::FREM) && !frem.allows(FastMath::APPROXIMATE)) {
        let float = lane_type(frem.ty()).to_string();
        let helper = code.helper(&format!("frem.{float}"), &REMAINDER.replace("FLOAT", &float))?;
        let (builder, operands) = (Builder::before(frem), [frem.operand(0), frem.operand(1)]);
        frem.replace(each_lane(&builder, frem.ty(), operands, |pair| builder.call(helper, &pair)));
    }
    Ok(())
}
