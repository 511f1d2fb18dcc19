//! Makes `-x` and `x.abs()` change the sign bit and no other, as Rust promises even of a NaN.
//!
//! PTX's `neg` and `abs` may give any NaN. They stay where only arithmetic uses the result, since they
//! then cost nothing. The bit operations are inline PTX, or the back end would turn them back.

use crate::analysis::nans::{operation, shows_bits};
use crate::llvm::{Builder, Module};

pub(super) fn rewrite(module: &Module) {
    // Visit users first, so that an operation sees whether the sign change that uses it has become PTX.
    let instructions: Vec<_> = module.instructions().collect();
    for instruction in instructions.into_iter().rev() {
        let (operation, flips) = match operation(instruction).as_str() {
            "fneg" => ("xor", true),
            "llvm.fabs" => ("and", false),
            _ => continue,
        };
        let ty = instruction.ty();
        let lane = if ty.is_vector() { ty.element(0) } else { ty };
        let (Some(bits @ (32 | 64)), true) = (lane.float_bits(), shows_bits(instruction)) else {
            continue;
        };
        let (mask, letter) =
            ((1u64 << (bits - 1)) - u64::from(!flips), if bits == 32 { 'f' } else { 'd' });
        let signature = lane.function(&[lane]);
        let ptx = format!("{operation}.b{bits} $0, $1, {mask:#x};");
        let ptx = signature.assembly(&ptx, &format!("={letter},{letter}"), false);
        let builder = Builder::before(instruction);
        let change = |value| builder.call_as(signature, ptx, &[value]);
        let source = instruction.operand(0);
        instruction.replace(match ty.is_vector() {
            true => builder.aggregate(
                ty,
                &Vec::from_iter((0..ty.len()).map(|at| change(builder.field(source, at)))),
            ),
            false => change(source),
        });
    }
}
