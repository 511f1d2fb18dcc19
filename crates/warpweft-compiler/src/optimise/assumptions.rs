//! Removes a function's `llvm.assume` calls, once the range analysis has used them.
//!
//! Each keeps its condition alive, and with it the 64-bit copies of indices. It also counts as a side effect,
//! which keeps branches from merging.

use super::Passes;
use crate::Error;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let calls = passes.function.instructions().into_iter();
    // An assumption with an operand bundle states an alignment, which later passes need.
    let assumptions = calls.filter(|call| {
        call.callee_name().as_deref() == Some("llvm.assume") && call.operands().len() == 2
    });
    passes.tidy(assumptions.map(|assumption| assumption.erase()).count())
}
