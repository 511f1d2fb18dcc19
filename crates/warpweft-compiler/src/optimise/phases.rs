//! Splits a `for` over `chain` or `flat_map` into the loops that it stands for.
//!
//! Such an iterator is a state machine, and its loop starts each iteration by asking which state it is in. So the loop
//! has no counter, and is neither unrolled nor freed of its checks. A `chain` becomes two loops in a row, and a
//! `flat_map` one loop within another.

use std::collections::HashMap;

use super::copies::{demote_live_outs, remove_alias_scopes};
use super::speculate::is_pure;
use super::{Passes, THREAD};
use crate::Error;
use crate::analysis::checks::{conjuncts, is_convergent};
use crate::analysis::graph::closure;
use crate::analysis::induction::{Induction, comparison};
use crate::llvm::{Block, Builder, Copies, Opcode, Predicate, Value};

/// The most instructions in a loop that is copied.
const MAX_SIZE: usize = 300;
/// The most rounds of the pass. It repeats because one split can uncover the state of the next adaptor.
const MAX_ROUNDS: usize = 3;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    for _ in 0..MAX_ROUNDS {
        let loops = passes.loops()?;
        let inductions = loops.iter().rev().filter(|loop_| !loop_.has_hint());
        let mut forks = inductions
            .filter_map(|loop_| Induction::new(passes.module(), loop_))
            .flat_map(Fork::both);
        // A split leaves the other loops out of date.
        if forks.find_map(|fork| fork.split_in_sequence().or_else(|| fork.nest())).is_none() {
            break;
        }
        passes.run(&format!("mem2reg,{THREAD},loop-mssa(licm,loop-rotate),{THREAD}"))?;
        passes.apply(&["pointers", "counters"])?;
    }
    Ok(())
}

/// One successor, `way`, of a loop header that has no side effects and only chooses between two paths through the body.
struct Fork<'a> {
    induction: Induction<'a>,
    condition: Value,
    /// The value of `condition` for which the header branches to `way`.
    truth: bool,
    way: Block,
    other_way: Block,
}

impl<'a> Fork<'a> {
    fn both(induction: Induction<'a>) -> Vec<Self> {
        let header = induction.loop_.header;
        let Some((condition, [then, otherwise])) = header.terminator().as_branch() else {
            return Vec::new();
        };
        let only_computes =
            |step: Value| step.is(Opcode::PHI) || step.is(Opcode::BRANCH) || is_pure(step);
        let is_fork = then != otherwise
            && header.instructions().into_iter().all(only_computes)
            && [then, otherwise].iter().all(|&way| way != header && induction.loop_.contains(way))
            && !induction.loop_.instructions().any(is_convergent);
        let ways =
            [(true, then, otherwise), (false, otherwise, then)].into_iter().filter(|_| is_fork);
        ways.map(|(truth, way, other_way)| Fork { induction, condition, truth, way, other_way })
            .collect()
    }

    /// Whether the header is certain to branch to `way` when its phis have the values in `state`.
    fn is_taken(&self, state: &HashMap<Value, Value>) -> bool {
        let known = |value: Value| {
            let value = state.get(&value).copied().unwrap_or(value);
            (value.is_constant() && !value.is_undefined()).then_some(value)
        };
        let are_equal = |left: Value, right: Value| match left == right {
            true => Some(true),
            false => left.as_int().and(right.as_int()).map(|_| false),
        };
        let truth = |part: Value| match comparison(part, true) {
            Some((Predicate::EQUAL, left, right)) => are_equal(known(left)?, known(right)?),
            Some((Predicate::UNEQUAL, left, right)) => {
                are_equal(known(left)?, known(right)?).map(|equal| !equal)
            }
            _ => Some(known(part)?.as_int()? != 0),
        };
        let needed_for_other = conjuncts(self.condition, !self.truth);
        needed_for_other.into_iter().any(|(part, wanted)| truth(part) == Some(!wanted))
    }

    /// Returns a header phi's next value after an iteration that branches to `way`, if all such iterations
    /// give the same value.
    fn next(&self, phi: Value, way: Block) -> Option<Value> {
        let Induction { loop_, latch, .. } = self.induction;
        let is_onwards = |&next: &Block| loop_.contains(next) && next != loop_.header;
        let reached = closure(&[way], |block| {
            Vec::from_iter(block.successors().into_iter().filter(is_onwards))
        });
        let is_join = |value: Value| value.is(Opcode::PHI) && reached.contains(&value.block());
        let arms = |value: Value| {
            let incoming = if is_join(value) { value.incoming() } else { Vec::new() };
            let is_taken = |from: Block| {
                reached.contains(&from) || from == loop_.header && value.block() == way
            };
            Vec::from_iter(
                incoming.into_iter().filter(|&(_, from)| is_taken(from)).map(|(arm, _)| arm),
            )
        };
        let mut values = closure(&[phi.incoming_from(latch)?], arms);
        values.retain(|&value| !is_join(value));
        let [only] = values[..] else { return None };
        let truth = self.truth == (way == self.way);
        Some(if only == self.condition { only.ty().constant(truth.into()) } else { only })
    }

    /// Maps each phi that the path through `way` sets to a constant to that constant. A flag that the body
    /// sets is left out: threads would set it in different iterations, and their warp would run both copies
    /// of the loop for nearly as long as the whole.
    fn next_state(&self) -> HashMap<Value, Value> {
        let state = |phi: Value| {
            let (own, other) = (self.next(phi, self.way)?, self.next(phi, self.other_way)?);
            let only_counts =
                other == phi || other.is_constant() || self.induction.added(other, phi).is_some();
            (own.is_constant() && only_counts).then_some((phi, own))
        };
        self.induction.loop_.header.phis().into_iter().filter_map(state).collect()
    }

    /// Splits the loop into two loops in sequence, if every iteration after one that takes `way` takes it
    /// too. Those iterations move to a copy of the loop that has only that path.
    fn split_in_sequence(&self) -> Option<()> {
        let loop_ = self.induction.loop_;
        (loop_.instructions().count() <= MAX_SIZE && self.is_taken(&self.next_state()))
            .then_some(())?;
        remove_alias_scopes(loop_);
        let (mut rest, entry) = (Copies::default(), loop_.header.insert_before());
        rest.copy(&loop_.blocks, loop_.header);
        let header = rest.block(loop_.header);
        self.force(header);
        // The copy starts the same iteration again.
        Builder::at_end(entry).jump(header);
        loop_.header.phis().into_iter().for_each(|phi| rest.of(phi).add_incoming(phi, entry));
        loop_.header.terminator().retarget(self.way, entry);
        self.way.phis().into_iter().for_each(|phi| phi.replace_incoming(loop_.header, None));
        Some(())
    }

    /// Turns the loop into a nest, if the first iteration takes `way` with state that only that path sets.
    /// That path then fetches the next inner iterator, so entering there makes it the outer loop, and the
    /// other path the inner loop.
    fn nest(&self) -> Option<()> {
        let Induction { loop_, preheader, latch, .. } = self.induction;
        let (phis, starts, _) = self.induction.carried()?;
        let first_state = phis.iter().copied().zip(starts.iter().copied()).collect();
        let rejoins = |block: Block| loop_.dominates(block, latch);
        let is_direct =
            rejoins(self.other_way) || self.other_way.successors().into_iter().all(rejoins);
        (is_direct
            && starts.iter().any(|start| start.is_undefined())
            && self.is_taken(&first_state))
        .then_some(())?;
        remove_alias_scopes(loop_);
        demote_live_outs(&[loop_.header]);
        let mut first = Copies::default();
        first.copy(&[loop_.header], loop_.header);
        for (phi, start) in phis.into_iter().zip(starts) {
            first.of(phi).add_incoming(start, preheader);
            phi.replace_incoming(preheader, None);
        }
        preheader.terminator().retarget(loop_.header, first.block(loop_.header));
        self.force(first.block(loop_.header));
        Some(())
    }

    /// Makes a copy of the header always branch to `way`.
    fn force(&self, header: Block) {
        header.terminator().set_condition(self.condition.ty().constant(self.truth.into()));
    }
}
