//! How a function treats `f32` subnormals, which also tells whether it is code for `fp = "fast"`.

use crate::llvm::Value;

const DENORMALS: &str = "denormal-fp-math-f32";
const FLUSH: &str = "preserve-sign,preserve-sign";

/// Makes a function inherit its caller's treatment of subnormals, so that it can be inlined into any caller.
pub(crate) fn follow_caller(function: Value) {
    function.mark_with(DENORMALS, "dynamic,dynamic");
}

/// Makes a function treat `f32` subnormals as zero.
pub(crate) fn flush_subnormals(function: Value) {
    function.mark_with(DENORMALS, FLUSH);
}

/// Whether a function is part of the code for `fp = "fast"`.
pub(crate) fn is_fast(function: Value) -> bool {
    function.marked_with(DENORMALS).is_some_and(|mode| mode == FLUSH)
}
