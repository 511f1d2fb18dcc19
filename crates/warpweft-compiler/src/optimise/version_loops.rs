//! Takes checks out of loops.
//!
//! One test before an innermost loop, from the [range analysis](crate::analysis::ranges), asks whether its
//! checks will pass in every iteration. If so, a copy without them runs. If not, the loop runs as it was
//! written, and panics where it would have. Threads that disagree run different copies, which barriers and
//! shuffles allow.

use super::conditions::InIr;
use super::slices::INSIDE;
use super::{Passes, unroll};
use crate::Error;
use crate::analysis::checks::{Check, RARE, VERSIONED, may_diverge};
use crate::analysis::induction::Induction;
use crate::analysis::loops::Loop;
use crate::analysis::ranges::{Conditions, Ranges, Region, assumptions, emit};
use crate::llvm::{Builder, Copies, Opcode, Predicate, Value};

/// The most instructions in a loop that is worth having twice.
const LARGEST: usize = 1000;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let loops = passes.loops()?;
    let innermost = loops.iter().filter(|of| of.is_innermost);
    passes.tidy(innermost.filter_map(|of| version(passes, of)).count())
}

fn version(passes: &Passes, of: &Loop) -> Option<()> {
    let induction = Induction::new(passes.module(), of)?;
    let (Induction { preheader, latch, .. }, test) = (&induction, induction.test()?);
    let checks: Vec<_> = of.blocks.iter().filter_map(|&block| Check::ending(block)).collect();
    let is_fit = of.instructions().count() <= LARGEST && of.instructions().all(may_diverge);
    if checks.is_empty() || !is_fit || unroll::usually_runs_once(&induction, &test) {
        return None;
    }

    let mut conditions = Conditions::default();
    let mut ranges =
        Ranges::new(passes.function, std::slice::from_ref(of), Region::Loop(of), &mut conditions);
    // A check whose condition never changes costs little, and one that iterations skip may be skipped just
    // where it would fail.
    let is_worth_it = |check: &&Check| {
        !of.is_invariant(check.condition) || of.dominates(check.branch.block(), *latch)
    };
    let passes_always =
        |check: &&Check| ranges.require(check.condition, check.passes, check.branch.block());
    let proven = Vec::from_iter(checks.iter().filter(is_worth_it).filter(passes_always));
    (!proven.is_empty()).then_some(())?;
    // Loads that stay behind a check can pass it once they are known to be inside their slices. An assumption
    // must not be what shows that, since it may hold only where the check passes.
    let may_pass_checks =
        proven.len() < checks.len() && of.blocks.iter().all(|&block| assumptions(block).is_empty());
    let loads = of.instructions().filter(|&load| {
        may_pass_checks && load.is(Opcode::LOAD) && of.dominates(load.block(), *latch)
    });
    let is_inside = |&load: &Value| {
        let test = passes.slices.index(passes.module(), load.operand(0)).map(|(index, slice)| {
            let len = slice.len(&Builder::before(preheader.terminator()));
            Builder::before(load).compare(Predicate::BELOW, index, len)
        });
        test.is_some_and(|test| ranges.require(test, true, load.block()))
    };
    let inside = Vec::from_iter(Vec::from_iter(loads).into_iter().filter(is_inside));

    if !conditions.all().is_empty() {
        let (start, mut checked) = (preheader.split_front(), Copies::default());
        checked.copy(&of.blocks, of.header);
        let fallback = checked.block(of.header).insert_before();
        Builder::at_end(fallback).jump(checked.block(of.header));
        for phi in of.header.phis() {
            checked.of(phi).add_incoming(phi.incoming_from(*preheader)?, fallback);
        }
        checked.block(*latch).terminator().set_loop_property("llvm.loop.unroll.disable", None);
        checked.block(*latch).terminator().add_loop_property(VERSIONED);
        checks.iter().for_each(|check| checked.of(check.branch).note(RARE, 0));
        let test = |builder: &Builder, conditions: Conditions| {
            let mut ir = InIr { builder, long: passes.module().context().int(64) };
            let all_pass = emit::all(&mut ir, &conditions.uniforms, conditions.all());
            ir.is_true(all_pass)
        };
        // The likeliest form of the conditions is tested first, since it is far shorter than the whole.
        let has_alternatives = conditions.all().iter().any(|condition| condition.0.len() > 1);
        let (builder, second) =
            (Builder::at_end(start), has_alternatives.then(|| fallback.insert_before()));
        builder.branch(
            test(&builder, conditions.likeliest()),
            *preheader,
            second.unwrap_or(fallback),
        );
        if let Some(builder) = second.map(Builder::at_end) {
            builder.branch(test(&builder, conditions.pruned()), *preheader, fallback);
        }
    }
    for check in proven {
        // Narrowing learns from this that the loop's counter fits, though its limits are data.
        let (builder, bit) = (Builder::before(check.branch), check.condition.ty());
        let assume = passes.module().declare("llvm.assume", bit.context().void().function(&[bit]));
        builder.call(
            assume,
            &[if check.passes { check.condition } else { builder.not(check.condition) }],
        );
        check.remove();
    }
    inside.into_iter().for_each(|load| load.note(INSIDE, 0));
    Some(())
}
