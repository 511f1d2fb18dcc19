//! Gives loops plain counters, and tests of those, whatever iterator they came from.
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

/// Each returns how many changes it made.
const REWRITES: [fn(&Induction) -> usize; 5] =
    [decided::rewrite, inclusive::rewrite, pairs::rewrite, linear::rewrite, stepped::rewrite];

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let mut loops = passes.loops()?;
    let inductions = loops.iter().filter_map(|of| Induction::new(passes.module(), of));
    // That takes a loop apart, which leaves those around it out of date.
    if inductions.map(|induction| skipping::rewrite(&induction)).sum::<usize>() > 0 {
        passes.run(super::THREAD)?;
        loops = passes.loops()?;
    }
    let inductions = loops.iter().filter_map(|of| Induction::new(passes.module(), of));
    let changes = inductions.flat_map(|induction| REWRITES.map(|rewrite| rewrite(&induction)));
    passes.tidy(changes.sum())
}

/// Has the counters that go down by a variable add its negation. LLVM's next combining undoes that.
pub(super) fn add_negated_steps(of: &Loop) {
    let Some((preheader, latch)) = of.ends() else { return };
    for phi in of.header.phis() {
        let is_step = |next: &Value| {
            next.is(Opcode::SUB) && next.operand(0) == phi && of.is_invariant(next.operand(1))
        };
        if let Some(next) = phi.incoming_from(latch).filter(is_step) {
            let step = Builder::before(preheader.terminator()).negate(next.operand(1));
            next.replace(Builder::before(next).add(phi, step));
        }
    }
}
