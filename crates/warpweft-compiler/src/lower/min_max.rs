//! Makes `min` and `max` on floats ignore every NaN, as they do on the host.
//!
//! `llvm.minnum` may return a NaN where one operand is a signalling NaN, and the optimiser folds it
//! so. `llvm.minimumnum` is the same instruction on a GPU, without that freedom.
//!
//! Rust 1.99 calls that itself, but with the flag `nsz`, by which the optimiser takes `(x + 0.0).min(y)` for
//! `x.min(y)` and so gives -0 where neither operand is. Each call is made again, without its flags.

use crate::llvm::{Builder, Module};

const NAMES: [[&str; 2]; 2] =
    [["llvm.minnum.", "llvm.minimumnum."], ["llvm.maxnum.", "llvm.maximumnum."]];

pub(super) fn rewrite(module: &Module) {
    for function in module.functions() {
        let name = function.name();
        for [loose, strict] in NAMES {
            let Some(ty) = name.strip_prefix(loose).or(name.strip_prefix(strict)) else { continue };
            let strict = module.declare(&[strict, ty].concat(), function.value_type());
            for call in function.calls() {
                call.replace(Builder::before(call).call(strict, &call.arguments()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minimum_keeps_the_sum_that_turns_a_negative_zero_positive() {
        let ir = "define double @f(double %x, double %y) {
                %sum = fadd double %x, 0.0
                %least = call nsz double @llvm.minimumnum.f64(double %sum, double %y)
                ret double %least
              }";
        let device = crate::testing::device_module(ir, "sm_75");
        rewrite(&device.module);
        device.run("test", "function(instcombine)").unwrap();
        let text = device.module.get("f").unwrap().to_string();
        assert!(text.contains("fadd") && !text.contains("nsz"), "{text}");
    }
}
