//! Rounds a float to the nearest whole number in three instructions, where LLVM's back end takes seven.
//!
//! Adding a half of the same sign, and rounding that sum towards zero, never carries a number across a whole one that it should
//! not reach. The sum then only has to be truncated.

use crate::analysis::nans::operation;
use crate::llvm::{Builder, Module};

pub(super) fn rewrite(module: &Module) {
    for call in
        Vec::from_iter(module.instructions().filter(|&call| operation(call) == "llvm.round"))
    {
        let (ty, half, constraints) = match call.ty().float_bits() {
            Some(32) => ("f32", "0f3F000000", "=f,f"),
            Some(64) => ("f64", "0d3FE0000000000000", "=d,d"),
            _ => continue,
        };
        let ptx = format!(
            "{{ .reg .{ty} sum; copysign.{ty} sum, $1, {half}; add.rz.{ty} sum, $1, sum; cvt.rzi.{ty}.{ty} $0, sum; }}"
        );
        call.replace(Builder::before(call).pure_ptx(
            call.ty(),
            &ptx,
            constraints,
            &[call.operand(0)],
        ));
    }
}
