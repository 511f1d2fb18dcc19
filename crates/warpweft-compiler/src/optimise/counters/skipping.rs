//! Makes a loop that only counts start at its last iteration.
//!
//! `nth`, and so `skip` and `step_by`, take one element after another from most adaptors. What is left of
//! that loop counts until either the elements or `n` run out. LLVM computes the result only for a loop with
//! one exit.

use crate::analysis::induction::Induction;
use crate::llvm::{Builder, Opcode, Value};
use crate::optimise::speculate::is_pure;

pub(super) fn rewrite(induction: &Induction) -> usize {
    usize::from(skip_to_end(induction).is_some())
}

fn skip_to_end(induction: &Induction) -> Option<()> {
    let Induction { loop_, preheader, latch, .. } = *induction;
    let is_idle = |step: Value| {
        is_pure(step)
            || step.is(Opcode::PHI)
            || step.is(Opcode::BRANCH)
            || step.callee_name().as_deref() == Some("llvm.assume")
    };
    (loop_.is_innermost && loop_.instructions().all(is_idle)).then_some(())?;
    let exits = Vec::from_iter(induction.exits());
    let leaves = |block: &&_| loop_.leaves_from(**block);
    (loop_.blocks.iter().filter(leaves).count() == exits.len()).then_some(())?;
    let counter = |phi: Value| induction.counter(phi).filter(|_| !phi.ty().is_pointer());
    let counters = loop_.header.phis().into_iter().map(counter).collect::<Option<Vec<_>>>()?;
    let parts = exits.iter().flat_map(|(block, parts)| parts.iter().map(|&part| (*block, part)));
    let test = |(block, part)| induction.test_in(block, part).filter(|test| test.counts_by_one());
    let tests = parts.map(test).collect::<Option<Vec<_>>>()?;

    let (builder, long) =
        (Builder::before(preheader.terminator()), induction.module.context().int(64));
    let first = exits.last().map(|(_, parts)| parts[0]);
    let trip_count = tests
        .iter()
        .map(|test| builder.resize(test.trip_count(&builder, Some(test.condition) == first), long));
    let trip_count = trip_count.reduce(|least, trip_count| builder.min(least, trip_count))?;
    for counter in counters {
        let distance = builder.mul(builder.resize(trip_count, counter.step.ty()), counter.step);
        counter.phi.replace(builder.add(counter.start, distance));
    }
    let never = loop_.header.insert_before();
    Builder::at_end(never).unreachable();
    latch.terminator().remove_metadata("llvm.loop");
    latch.terminator().retarget(loop_.header, never);
    Some(())
}
