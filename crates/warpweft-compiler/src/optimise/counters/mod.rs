//! Gives loops plain counters, and tests of those, whatever iterator they came from.
//!
//! A plain counter is a phi that each iteration adds the same amount to. The range analysis and the unrollers
//! know no other kind.

mod inclusive;
mod linear;
mod stepped;

pub(super) use self::stepped::{hide_divisions, show_divisions};
use super::Passes;
use crate::Error;
use crate::analysis::induction::Induction;

/// Each returns how many changes it made.
const REWRITES: [fn(&Induction) -> usize; 3] =
    [inclusive::rewrite, linear::rewrite, stepped::rewrite];

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let loops = passes.loops()?;
    let inductions = loops.iter().filter_map(|of| Induction::new(passes.module(), of));
    let changes = inductions.flat_map(|induction| REWRITES.map(|rewrite| rewrite(&induction)));
    passes.tidy(changes.sum())
}
