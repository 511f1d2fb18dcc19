//! Takes checks out of loops.
//!
//! One test before an innermost loop asks whether its checks will pass in every iteration. If so, a
//! copy without them runs. If not, the loop runs as it was written, and panics where it would have.
//! Threads that disagree run different copies, which barriers and shuffles allow.

use super::checks::{Check, RARE, may_diverge};
use super::induction::Induction;
use super::loops::Loop;
use super::ranges::Ranges;
use super::{Passes, unroll};
use crate::Error;
use crate::llvm::{Builder, Copies, Module};

/// The most instructions in a loop that is worth having twice.
const LARGEST: usize = 1000;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let loops = passes.loops()?;
    let innermost = loops.iter().filter(|it| it.is_innermost);
    passes.tidy(innermost.filter_map(|it| version(&passes.program.module, it)).count())
}

fn version(module: &Module, of: &Loop) -> Option<()> {
    let induction = Induction::new(module, of)?;
    let (test, Induction { preheader, latch, .. }) = (induction.test()?, &induction);
    let checks: Vec<_> = of.blocks.iter().filter_map(|&block| Check::ending(block)).collect();
    let is_fit = of.instructions().count() <= LARGEST && of.instructions().all(may_diverge);
    if checks.is_empty() || !is_fit || unroll::usually_runs_once(&induction, &test) {
        return None;
    }

    // A check that some iterations skip is often skipped exactly where it would fail, and would
    // keep the whole loop on the slow path. So those are taken only where there are no others.
    let (certain, skippable): (Vec<_>, Vec<_>) =
        checks.iter().partition(|it| of.dominates(it.branch.block(), *latch));
    let builder = Builder::before(preheader.terminator());
    let proven = [certain, skippable].into_iter().find_map(|checks| {
        let after_test = checks.iter().all(|check| of.dominates(test.block, check.branch.block()));
        let mut ranges = Ranges::new(&induction, test, &builder, after_test);
        let proofs = checks
            .into_iter()
            .filter_map(|check| Some((check, ranges.always(check.condition, check.passes)?)));
        Some(proofs.collect::<Vec<_>>()).filter(|proofs| !proofs.is_empty())
    })?;
    let all_pass =
        proven.iter().map(|&(_, proof)| proof).reduce(|all, proof| builder.and_then(all, proof))?;

    let mut checked = Copies::default();
    checked.copy(&of.blocks, of.header);
    for phi in of.header.phis() {
        checked.of(phi).add_incoming(phi.incoming_from(*preheader)?, *preheader);
    }
    checked.block(*latch).terminator().set_loop_property("llvm.loop.unroll.disable", None);
    checks.iter().for_each(|check| checked.of(check.branch).note(RARE, 0));
    let jump = preheader.terminator();
    builder.branch(all_pass, of.header, checked.block(of.header));
    jump.erase();
    proven.into_iter().for_each(|(check, _)| check.remove());
    Some(())
}
