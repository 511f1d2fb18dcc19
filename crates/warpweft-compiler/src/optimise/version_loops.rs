//! Takes checks out of loops.
//!
//! One test before an innermost loop asks whether its checks will pass in every iteration. If so, a
//! copy without them runs. If not, the loop runs as it was written, and panics where it would have.
//! Threads that disagree run different copies, which barriers and shuffles allow.

use super::checks::{Check, RARE, conjuncts, may_diverge};
use super::induction::{Induction, Test};
use super::loops::Loop;
use super::ranges::Ranges;
use super::slices::{INSIDE, Slices};
use super::{Passes, unroll};
use crate::Error;
use crate::llvm::{Builder, Copies, Module, Opcode, Predicate, Value};

/// The most instructions in a loop that is worth having twice.
const LARGEST: usize = 1000;

pub(super) fn rewrite(passes: &Passes, slices: &Slices) -> Result<(), Error> {
    let loops = passes.loops()?;
    let innermost = loops.iter().filter(|it| it.is_innermost);
    passes.tidy(innermost.filter_map(|it| version(&passes.program.module, slices, it)).count())
}

fn version(module: &Module, slices: &Slices, of: &Loop) -> Option<()> {
    let induction = Induction::new(module, of)?;
    let (test, Induction { preheader, latch, .. }) = (induction.test()?, &induction);
    let checks: Vec<_> = of.blocks.iter().filter_map(|&block| Check::ending(block)).collect();
    let is_fit = of.instructions().count() <= LARGEST && of.instructions().all(may_diverge);
    if checks.is_empty() || !is_fit || unroll::usually_runs_once(&induction, &test) {
        return None;
    }

    // A check that some iterations skip is often skipped exactly where it would fail, and would
    // keep the whole loop on the slow path. So those are taken only where there are no others.
    // One whose condition never changes costs little, and is left in any case.
    let (certain, mut skippable): (Vec<_>, Vec<_>) =
        checks.iter().partition(|it| of.dominates(it.branch.block(), *latch));
    skippable.retain(|check| {
        !conjuncts(check.condition, check.passes).iter().any(|&(part, _)| is_fixed(of, part))
    });
    let builder = Builder::before(preheader.terminator());
    let proven = [certain, skippable].into_iter().find_map(|checks| {
        let after_test = checks.iter().all(|check| of.dominates(test.block, check.branch.block()));
        let mut ranges = Ranges::new(&induction, test, &builder, after_test);
        let proofs = checks
            .into_iter()
            .filter_map(|check| Some((check, ranges.always(check.condition, check.passes)?)));
        Some(proofs.collect::<Vec<_>>()).filter(|proofs| !proofs.is_empty())
    })?;
    // Loads that stay behind a check can pass it once they are known to be inside their slices.
    let loads = of.instructions().filter(|&it| {
        proven.len() < checks.len() && it.is(Opcode::LOAD) && of.dominates(it.block(), *latch)
    });
    let inside: Vec<_> = loads
        .filter_map(|load| Some((load, always_inside(&induction, test, &builder, slices, load)?)))
        .collect();
    let proofs = proven.iter().map(|it| it.1).chain(inside.iter().map(|it| it.1));
    let all_pass = proofs.reduce(|all, proof| builder.and_then(all, proof))?;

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
    inside.into_iter().for_each(|(load, _)| load.note(INSIDE, 0));
    Some(())
}

/// A condition under which every iteration's load is of an element of a read-only slice.
fn always_inside(
    induction: &Induction,
    test: Test,
    builder: &Builder,
    slices: &Slices,
    load: Value,
) -> Option<Value> {
    let (module, address) = (induction.module, load.operand(0));
    let (base, slice) = slices.holding(module, address)?;
    let index = slice.index(module, base, address)?;
    let after_test = test.block != load.block() && induction.of.dominates(test.block, load.block());
    let most = Ranges::new(induction, test, builder, after_test).greatest(index)?;
    Some(builder.compare(Predicate::BELOW, most, slice.len(builder)))
}

/// Whether a condition is the same in every iteration, though it may be computed inside the loop.
fn is_fixed(of: &Loop, condition: Value) -> bool {
    let is_varying = |source: &Value| {
        !of.is_invariant(*source) && !source.opcode().is_some_and(Opcode::is_total)
    };
    !unroll::sources(condition).iter().any(is_varying)
}
