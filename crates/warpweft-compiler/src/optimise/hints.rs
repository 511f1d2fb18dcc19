//! Turns each `hint::unroll` into a property of the loop around it.

use super::STAGE;
use crate::Error;
use crate::analysis::loops;
use crate::target::Program;

const HINT: &str = "warpweft.unroll";

pub(crate) fn apply(program: &Program) -> Result<(), Error> {
    if program.module.calls_of(HINT).is_empty() {
        return Ok(());
    }
    // In a dev build the hint is still a call of its own, and its count is in memory.
    program.run(STAGE, "always-inline,globaldce,function(sroa)")?;
    for hint in program.module.calls_of(HINT) {
        let around = loops::find(hint.function()).into_iter().rfind(|it| it.contains(hint.block()));
        match (around, hint.operand(0).as_int().map(|count| count as u32)) {
            (Some(around), Some(0)) => around.hint("full", None),
            (Some(around), Some(1)) => around.hint("disable", None),
            (Some(around), count @ Some(_)) => around.hint("count", count),
            _ => {}
        }
        hint.erase();
    }
    Ok(())
}
