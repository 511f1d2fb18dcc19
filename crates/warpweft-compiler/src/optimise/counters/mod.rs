//! Gives loops plain counters and exit tests on them, whatever iterator they came from.
//!
//! A plain counter is a phi that each iteration adds the same amount to. The range analysis and the unrollers
//! know no other kind.

mod decided;
mod inclusive;
mod linear;
mod pairs;
mod skipping;
mod stepped;

pub(super) use self::stepped::{hide_divisions, show_divisions};
use super::Passes;
use crate::Error;
use crate::analysis::induction::Induction;
use crate::analysis::loops::Loop;
use crate::llvm::{Builder, Opcode, Value};

/// The rewrites of one loop. Each returns how many changes it made.
const REWRITES: [fn(&Induction) -> usize; 5] =
    [decided::rewrite, inclusive::rewrite, pairs::rewrite, linear::rewrite, stepped::rewrite];

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let mut loops = passes.loops()?;
    let inductions = loops.iter().filter_map(|loop_| Induction::new(passes.module(), loop_));
    // Skipping removes a loop, which invalidates the analysis of the loops around it.
    if inductions.map(|induction| skipping::rewrite(&induction)).sum::<usize>() > 0 {
        passes.run(super::THREAD)?;
        loops = passes.loops()?;
    }
    let inductions = loops.iter().filter_map(|loop_| Induction::new(passes.module(), loop_));
    let changes = inductions.flat_map(|induction| REWRITES.map(|rewrite| rewrite(&induction)));
    passes.tidy(changes.sum())
}

/// Rewrites each counter that subtracts a variable to add its negation. LLVM's next `instcombine` undoes
/// that.
pub(super) fn add_negated_steps(loop_: &Loop) {
    let Some((preheader, latch)) = loop_.ends() else { return };
    for phi in loop_.header.phis() {
        let is_step = |next: &Value| {
            next.is(Opcode::SUB) && next.operand(0) == phi && loop_.is_invariant(next.operand(1))
        };
        if let Some(next) = phi.incoming_from(latch).filter(is_step) {
            let step = Builder::before(preheader.terminator()).negate(next.operand(1));
            next.replace(Builder::before(next).add(phi, step));
        }
    }
}
