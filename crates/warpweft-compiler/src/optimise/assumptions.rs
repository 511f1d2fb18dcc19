//! Removes the assumptions in a function, once the range analysis has had its use of them.
//!
//! Each keeps its condition alive, and with that wide copies of indices. It also counts as an effect, which keeps
//! branches from merging.

use super::Passes;
use crate::Error;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let calls = passes.function.instructions().into_iter();
    // One with a bundle of operands states an alignment, which later passes need.
    let assumptions = calls.filter(|call| {
        call.callee_name().as_deref() == Some("llvm.assume") && call.operands().len() == 2
    });
    passes.tidy(assumptions.map(|assumption| assumption.erase()).count())
}
