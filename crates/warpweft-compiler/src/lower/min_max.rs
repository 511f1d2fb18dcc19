//! Makes `min` and `max` on floats ignore every NaN, as they do on the host.
//!
//! `llvm.minnum` may return a NaN where one operand is a signalling NaN, and the optimiser folds it
//! so. `llvm.minimumnum` is the same instruction on a GPU, without that freedom.

use crate::llvm::Module;

pub(super) fn rewrite(module: &Module) {
    for function in module.functions() {
        for (loose, strict) in
            [("llvm.minnum.", "llvm.minimumnum."), ("llvm.maxnum.", "llvm.maximumnum.")]
        {
            if let Some(ty) = function.name().strip_prefix(loose) {
                function
                    .replace_uses(module.declare(&[strict, ty].concat(), function.value_type()));
            }
        }
    }
}
