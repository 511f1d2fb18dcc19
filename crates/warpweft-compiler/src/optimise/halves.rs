//! Splits a select of 64 bits that is only read in halves.
//!
//! rustc passes a struct of eight bytes as one integer. LLVM unpacks the phis of such integers, but not the selects, and so
//! cannot simplify what is done with the fields.

use super::Passes;
use crate::Error;
use crate::llvm::{Builder, Opcode, Value};

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    // Splitting a select leaves those among its arms read only in halves.
    let mut choices = passes.function.instructions();
    choices.retain(|choice| choice.is(Opcode::SELECT) && choice.ty().int_bits() == Some(64));
    passes.tidy(choices.into_iter().rev().filter_map(split).count())
}

fn split(choice: Value) -> Option<()> {
    let is_low = |user: &Value| user.is(Opcode::TRUNC) && user.ty().int_bits() <= Some(32);
    let is_high = |user: &Value| user.is(Opcode::LSHR) && user.operand(1).as_int() == Some(32);
    let users = choice.users();
    (users.iter().any(is_high) && users.iter().all(|user| is_low(user) || is_high(user)))
        .then_some(())?;
    let (builder, word) = (Builder::before(choice), choice.ty().context().int(32));
    let [low, high] = [0, 32].map(|shift| {
        let [then, otherwise] = [1, 2].map(|arm| {
            let whole = choice.operand(arm);
            let shifted = (shift > 0)
                .then(|| builder.binary(Opcode::LSHR, whole, whole.ty().constant(shift)));
            builder.resize(shifted.unwrap_or(whole), word)
        });
        builder.select(choice.operand(0), then, otherwise)
    });
    for user in users {
        user.replace(builder.resize(if is_low(&user) { low } else { high }, user.ty()));
    }
    choice.erase();
    Some(())
}
