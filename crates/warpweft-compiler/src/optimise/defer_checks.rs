//! Turns a check on a loaded index into a predicate, in a loop that writes no memory.
//!
//! A branch to a panic keeps ptxas from overlapping the loads on its two sides. Here a failed check only
//! skips the rest of its iteration, and sets a flag. If the loop ends with the flag set, it runs again from
//! its start, as it was written, and panics where it would have. The first run has no visible effect.
//!
//! Checks that every iteration meets, between loads from slices, are left to be [merged](super::merge_checks), which costs less.

use std::collections::HashMap;

use super::copies::remove_alias_scopes;
use super::slices::Slices;
use super::speculate::{Speculation, is_pure};
use super::stride::Stride;
use super::unroll::sources;
use super::{Passes, TIDY, repeat};
use crate::Error;
use crate::analysis::checks::{Check, DEFERRED, RARE};
use crate::analysis::graph::closure;
use crate::analysis::induction::Induction;
use crate::analysis::loops::Loop;
use crate::llvm::{Builder, Copies, Opcode, Value};

/// The most instructions in the loop. ptxas predicates only short stretches of code.
const MAX_SIZE: usize = 64;
/// The most iterations by which a panic may come late, unless a buffer limits them. A bound that has wrapped
/// would otherwise turn a panic into a hang.
const MAX_LENGTH: u64 = 1 << 20;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let loops = passes.loops()?;
    let inductions = loops
        .iter()
        .filter(|loop_| loop_.is_innermost)
        .filter_map(|loop_| Induction::new(passes.module(), loop_));
    match inductions.filter_map(|induction| defer(&induction, &passes.slices)).count() {
        0 => Ok(()),
        _ => passes.run(&format!("adce,{TIDY}")),
    }
}

fn defer(induction: &Induction, slices: &Slices) -> Option<()> {
    let Induction { loop_, preheader, latch, .. } = *induction;
    let checks = Vec::from_iter(loop_.blocks.iter().filter_map(|&block| Check::ending(block)));
    let test = induction.test()?;
    let can_wait =
        |check: &Check| !check.branch.has_metadata(RARE) && is_on_data(loop_, test.bound, check);
    let is_fit = loop_.instructions().count() <= MAX_SIZE && checks.iter().all(can_wait);
    let is_skipped = |check: &Check| !loop_.dominates(check.branch.block(), latch);
    let mut loads = loop_.instructions().filter(|load| load.is(Opcode::LOAD));
    let can_merge = !checks.iter().any(is_skipped)
        && loads.all(|load| slices.holding(induction.module, load.operand(0)).is_some());
    (!checks.is_empty() && !can_merge && is_fit && repeat::is_possible(induction)).then_some(())?;
    let (phis, starts, nexts) = induction.carried()?;
    let (condition, targets) =
        latch.terminator().as_branch().filter(|(condition, _)| *condition == test.condition.0)?;
    let exit = targets.into_iter().find(|&target| target != loop_.header)?;
    let is_carried =
        |value: Value| loop_.is_invariant(value) || nexts.contains(&value) || phis.contains(&value);
    let results = exit
        .phis()
        .into_iter()
        .map(|phi| phi.incoming_from(latch).filter(|&value| is_carried(value)));
    let results = results.collect::<Option<Vec<_>>>()?;
    (exit.predecessors() == [latch] && can_skip(induction, &phis)).then_some(())?;

    remove_alias_scopes(loop_);
    let mut checked = Copies::default();
    checked.copy(&loop_.blocks, exit);
    checked.block(latch).terminator().set_loop_property("llvm.loop.unroll.disable", None);
    checked.block(latch).terminator().add_loop_property(DEFERRED);
    checks.iter().for_each(|check| checked.of(check.branch).note(RARE, 0));
    let [skipped, new_latch, verdict] = [(); 3].map(|()| exit.insert_before());
    let may_be_long = !walks_buffer(induction, &checks);
    for from in [verdict].into_iter().chain(may_be_long.then_some(preheader)) {
        phis.iter()
            .zip(&starts)
            .for_each(|(&phi, &start)| checked.of(phi).add_incoming(start, from));
    }

    let (builder, bit) = (Builder::at_end(new_latch), condition.ty());
    let has_failed = Builder::before(phis[0]).phi(bit);
    let join = |if_run: Value, if_skipped: Value| {
        let phi = builder.phi(if_run.ty());
        phi.add_incoming(if_run, latch);
        phi.add_incoming(if_skipped, skipped);
        phi
    };
    let will_have_failed = join(has_failed, bit.all_ones());
    let is_counter = |phi: Value| induction.counter(phi).is_some();
    let joined = Vec::from_iter(
        phis.iter().zip(&nexts).map(|(&phi, &next)| (!is_counter(phi)).then(|| join(next, phi))),
    );
    let is_ready = |value: Value| loop_.is_invariant(value) || phis.contains(&value);
    let mut anew = Speculation {
        builder: &builder,
        known: HashMap::new(),
        is_ready: &is_ready,
        load: &|_, _| None,
    };
    let mut counted = |value| anew.of(value).expect("a counter and its test are sums");
    let new_nexts = Vec::from_iter(
        joined
            .into_iter()
            .zip(&nexts)
            .map(|(joined, &next)| joined.unwrap_or_else(|| counted(next))),
    );
    let [if_true, if_false] = targets.map(|target| if target == exit { verdict } else { target });
    builder.branch(counted(condition), if_true, if_false);
    Builder::at_end(verdict).branch(will_have_failed, checked.block(loop_.header), exit);
    Builder::at_end(skipped).jump(new_latch);

    let old = latch.terminator();
    old.move_metadata("llvm.loop", new_latch.terminator());
    Builder::before(old).jump(new_latch);
    old.erase();
    for (phi, result) in exit.phis().into_iter().zip(results) {
        let value =
            nexts.iter().position(|&next| next == result).map_or(result, |place| new_nexts[place]);
        phi.replace_incoming(latch, Some((value, verdict)));
    }
    has_failed.add_incoming(bit.zero(), preheader);
    has_failed.add_incoming(will_have_failed, new_latch);
    let renewed = Vec::from_iter(
        phis.iter()
            .zip(new_nexts)
            .map(|(phi, next)| (phi, phi.with_incoming(latch, Some((next, new_latch))))),
    );
    renewed.into_iter().for_each(|(old, new)| old.replace(new));
    if may_be_long {
        let (jump, builder) = (preheader.terminator(), Builder::before(preheader.terminator()));
        builder.branch(
            test.ends_within(&builder, MAX_LENGTH),
            loop_.header,
            checked.block(loop_.header),
        );
        jump.erase();
    }
    for check in checks {
        let (from, failure) = (check.branch.block(), check.failure[0]);
        failure.phis().into_iter().for_each(|phi| phi.replace_incoming(from, None));
        check.branch.retarget(failure, skipped);
        // With nothing left between them, a check and the test that guards it can become one branch.
        let steps =
            Vec::from_iter(from.instructions().into_iter().filter(|&step| step != check.branch));
        if let [guard] = from.predecessors()[..]
            && steps.iter().copied().all(is_pure)
        {
            steps.into_iter().for_each(|step| step.move_before(guard.terminator()));
        }
    }
    Some(())
}

/// Whether a check depends only on this iteration's loads and on loop-invariant values. A check on a counter,
/// or on the counter's `bound`, also limits the loop, and LLVM may have used that to drop other checks.
fn is_on_data(loop_: &Loop, bound: Value, check: &Check) -> bool {
    let operands = |value: Value| match value.is(Opcode::LOAD) || loop_.is_invariant(value) {
        true => Vec::new(),
        false => value.operands(),
    };
    let limits_loop = |value: Value| {
        value == bound && !bound.is_constant()
            || value.is(Opcode::PHI) && value.block() == loop_.header
    };
    !closure(&[check.condition], operands).into_iter().any(limits_loop)
}

/// Whether every iteration, skipped or not, loads from a new place in some buffer. A narrow counter could wrap
/// within one.
fn walks_buffer(induction: &Induction, checks: &[Check]) -> bool {
    let loop_ = induction.loop_;
    let is_always_run = |load: &Value| {
        let mut ends = checks.iter().map(|check| check.branch.block()).chain([induction.latch]);
        load.is(Opcode::LOAD) && ends.all(|end| loop_.dominates(load.block(), end))
    };
    let step = |load| Stride::of_access(induction, load)?.as_constant();
    let mut counters = loop_.header.phis().into_iter().filter_map(|phi| induction.counter(phi));
    counters.all(|counter| counter.step.ty().int_bits() >= Some(32))
        && loop_.instructions().filter(is_always_run).filter_map(step).any(|bytes| bytes != 0)
}

/// Whether the iterations after a skipped one are still safe to run. They are if the instructions that could
/// fault depend only on counters, since LLVM may have relied on how other values move with those.
fn can_skip(induction: &Induction, phis: &[Value]) -> bool {
    let is_state = |value: &Value| {
        phis.contains(value)
            && value.ty().float_bits().is_none()
            && induction.counter(*value).is_none()
    };
    let could_fault = |instruction: &Value| {
        !instruction.is(Opcode::PHI)
            && !instruction.is_call()
            && !instruction.opcode().is_some_and(Opcode::is_total)
    };
    !induction
        .loop_
        .instructions()
        .filter(could_fault)
        .any(|instruction| sources(instruction).iter().any(is_state))
}
