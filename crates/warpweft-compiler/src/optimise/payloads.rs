//! Folds a select between a value and `undef`, which is what the payload of an `Option` becomes.
//!
//! LLVM keeps the select if the value might be poison, and then does not know that the two are equal.

use super::Passes;
use crate::Error;
use crate::llvm::{Builder, Opcode, Value};

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let choose = |choice: Value| {
        let arm = (1..=2)
            .find(|&arm| choice.is(Opcode::SELECT) && choice.operand(3 - arm).is_undefined())?;
        choice.replace(Builder::before(choice).freeze(choice.operand(arm)));
        Some(())
    };
    passes.tidy(passes.function.instructions().into_iter().filter_map(choose).count())
}
