//! Turns arithmetic on numbers of several words into chains of 32-bit additions and multiply-adds with carry.
//!
//! Rust has no carry flag, so source code passes each carry in an integer, and adds each product of two 64-bit words
//! by itself. A GPU can instead add a 32-bit product, an accumulator and a carry in one instruction. The steps are:
//!
//! 1. [`read`] writes each sum, product and comparison as [`columns`] of 32-bit terms, as in long multiplication.
//! 2. [`merge`] joins the columns whose digits are only added again, so that the order of the source is forgotten.
//! 3. [`cost`] finds the connected columns that would gain nothing. Their instructions are left as they are.
//! 4. [`schedule`] and [`progress`] compute each digit before its first use, with [`chains`], which [`mod@print`] writes
//!    as inline PTX.
//!
//! Every step is an identity on integers, so the results have the same bits for all inputs, overflows included.
//! Columns are joined only within a block. A shift that is not by whole digits ends a sum, as any other operation does.

mod chains;
mod columns;
mod cost;
mod demand;
mod flags;
mod merge;
mod numbers;
mod print;
mod progress;
mod range;
mod read;
mod schedule;
mod sums;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use self::read::Reading;
use super::Passes;
use crate::llvm::Value;
use crate::target::Target;
use crate::{Error, log, path};

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let function = passes.function;
    if function.instructions().into_iter().any(takes_carry) {
        return Ok(());
    }
    let whole = Reading::of(function, &HashSet::new());
    let verdict = cost::judge(&whole, &merge::merge(&whole));
    if verdict.sums == 0 {
        return Ok(());
    }
    log!(
        "`{}` gets carry chains in {} of its sums, which saves about {} instructions",
        path::source_name(&function.name()),
        verdict.sums,
        verdict.saving,
    );
    replace(function, &verdict.left_alone, passes.device.target);
    passes.run("early-cse,dce")
}

/// Whether inline PTX reads a carry that an earlier statement has set. A new chain could come between the two.
fn takes_carry(call: Value) -> bool {
    call.callee().filter(|callee| callee.is_assembly()).is_some_and(|ptx| {
        let text = ptx.assembly_text();
        let before_own = text.split(".cc").next().unwrap_or_default();
        ["addc", "subc", "madc"].iter().any(|name| before_own.contains(name))
    })
}

/// Makes the users of the arithmetic use chains instead. The old instructions are left dead.
fn replace(function: Value, left_alone: &HashSet<Value>, target: Target) {
    let reading = Reading::of(function, left_alone);
    schedule::emit(function, &reading, &merge::merge(&reading), target);
}
