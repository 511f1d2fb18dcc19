//! Removes checks from loops, by loop versioning.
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
use crate::analysis::trips;
use crate::llvm::{Builder, Copies, Opcode, Predicate, Value};

/// The most instructions in a loop that is worth duplicating.
const MAX_SIZE: usize = 1000;
/// The most operations in the test before a loop that has few iterations, as a grid-stride loop often does.
const MAX_SHORT_LOOP_COST: usize = 60;
const FEW_ITERATIONS: u64 = 4;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let loops = passes.loops()?;
    let innermost = loops.iter().filter(|loop_| loop_.is_innermost);
    passes.tidy(innermost.filter_map(|loop_| version(passes, &loops, loop_)).count())
}

fn version(passes: &Passes, loops: &[Loop], loop_: &Loop) -> Option<()> {
    let induction = Induction::new(passes.module(), loop_)?;
    let (Induction { preheader, latch, .. }, test) = (&induction, induction.test()?);
    let checks: Vec<_> = loop_.blocks.iter().filter_map(|&block| Check::ending(block)).collect();
    let is_fit = loop_.instructions().count() <= MAX_SIZE && loop_.instructions().all(may_diverge);
    if checks.is_empty() || !is_fit || unroll::usually_runs_once(&induction, &test) {
        return None;
    }

    let mut conditions = Conditions::default();
    let mut ranges = Ranges::new(
        passes.function,
        std::slice::from_ref(loop_),
        Region::Loop(loop_),
        &mut conditions,
    );
    // Leave a loop-invariant check that some iterations skip. It costs little, and may be skipped exactly
    // when it would fail.
    let is_worth_it = |check: &&Check| {
        !loop_.is_invariant(check.condition) || loop_.dominates(check.branch.block(), *latch)
    };
    let passes_always =
        |check: &&Check| ranges.require(check.condition, check.passes, check.branch.block());
    let proven = Vec::from_iter(checks.iter().filter(is_worth_it).filter(passes_always));
    let is_short =
        || trips::unrolled(loops, loop_, &|whole| whole.trips <= FEW_ITERATIONS).is_some();
    let is_too_dear =
        ranges.cost() > MAX_SHORT_LOOP_COST && (unroll::is_grid_stride(&test) || is_short());
    (!proven.is_empty() && !is_too_dear).then_some(())?;
    // A load behind a remaining check can be hoisted above it, once it is known to be inside its slice. The
    // proof must not use an assumption, which may hold only if the check passes.
    let may_pass_checks = proven.len() < checks.len()
        && loop_.blocks.iter().all(|&block| assumptions(block).is_empty());
    let loads = loop_.instructions().filter(|&load| {
        may_pass_checks && load.is(Opcode::LOAD) && loop_.dominates(load.block(), *latch)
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
        checked.copy(&loop_.blocks, loop_.header);
        let fallback = checked.block(loop_.header).insert_before();
        Builder::at_end(fallback).jump(checked.block(loop_.header));
        for phi in loop_.header.phis() {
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
        // The assumption tells narrowing that the loop's counter fits 32 bits, even though its limits are
        // loaded data.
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
