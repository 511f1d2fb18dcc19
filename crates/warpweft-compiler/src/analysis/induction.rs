//! Finds a loop's induction variables, here called counters, and the tests that end the loop.

use super::checks::{Check, conjuncts};
use super::loops::Loop;
use crate::llvm::{Block, Builder, Module, Opcode, Predicate, Value};

/// A phi that every iteration advances by the same step. A pointer's step is in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub(crate) phi: Value,
    pub(crate) start: Value,
    /// The step, which is loop-invariant.
    pub(crate) step: Value,
    /// The next iteration's value.
    next: Value,
}

/// An exit test: the loop continues only while `predicate` holds between `counter + offset` and `bound`.
#[derive(Clone, Copy)]
pub(crate) struct Test {
    pub(crate) counter: Counter,
    pub(crate) offset: Value,
    pub(crate) predicate: Predicate,
    pub(crate) bound: Value,
    /// The block that ends in the test.
    pub(crate) block: Block,
    /// The comparison, and its value when the loop continues.
    pub(crate) condition: (Value, bool),
}

/// A loop with a preheader and one latch.
#[derive(Clone, Copy)]
pub(crate) struct Induction<'a> {
    pub(crate) module: &'a Module,
    pub(crate) loop_: &'a Loop,
    pub(crate) preheader: Block,
    pub(crate) latch: Block,
}

/// An exit test, normalised to count upwards without a sign.
struct Upwards {
    /// The value that the first iteration compares.
    first: Value,
    step: Value,
    /// The loop continues while the value is below this bound or, if `is_exact`, differs from it.
    bound: Value,
    is_exact: bool,
}

impl<'a> Induction<'a> {
    pub(crate) fn new(module: &'a Module, loop_: &'a Loop) -> Option<Self> {
        loop_.ends().map(|(preheader, latch)| Induction { module, loop_, preheader, latch })
    }

    pub(crate) fn counter(&self, phi: Value) -> Option<Counter> {
        counter(self.loop_, phi, |next| self.added(next, phi))
    }

    /// Sets a header phi's incoming value from the latch.
    pub(crate) fn set_next(&self, phi: Value, next: Value) {
        let from_latch =
            phi.incoming().into_iter().enumerate().filter(|(_, (_, from))| *from == self.latch);
        from_latch.for_each(|(index, _)| phi.set_operand(index, next));
    }

    /// The header's phis, their initial values, and their values for the next iteration.
    pub(crate) fn carried(&self) -> Option<(Vec<Value>, Vec<Value>, Vec<Value>)> {
        let phis = self.loop_.header.phis();
        let ends = |from| phis.iter().map(|phi| phi.incoming_from(from)).collect::<Option<_>>();
        Some((phis.clone(), ends(self.preheader)?, ends(self.latch)?))
    }

    /// Returns the addend, if `sum` is `base` plus a value. For a `getelementptr`, that is its constant
    /// offset in bytes.
    pub(crate) fn added(&self, sum: Value, base: Value) -> Option<Value> {
        if sum.is_sum() {
            return other_term(sum, base);
        }
        let bytes =
            (sum.is(Opcode::GEP) && sum.operand(0) == base).then(|| self.module.step(sum))??;
        Some(self.module.context().int(64).constant(bytes as u64))
    }

    /// The exits that every iteration reaches, last first, each with the conditions for staying in the loop.
    /// Checks are not counted as exits.
    pub(crate) fn exits(&self) -> impl Iterator<Item = (Block, Vec<(Value, bool)>)> {
        let always = self
            .loop_
            .blocks
            .iter()
            .rev()
            .filter(|&&block| self.loop_.dominates(block, self.latch));
        always.filter(|&&block| Check::ending(block).is_none()).filter_map(|&block| {
            let (condition, targets) = block.terminator().as_branch()?;
            let [stays_if_true, stays_if_false] = targets.map(|target| self.loop_.contains(target));
            (stays_if_true != stays_if_false).then(|| (block, conjuncts(condition, stays_if_true)))
        })
    }

    /// Returns an exit test on a counter, which limits the number of iterations.
    pub(crate) fn test(&self) -> Option<Test> {
        self.tests().next()
    }

    /// Returns all the exit tests on counters, the last first.
    pub(crate) fn tests(&self) -> impl Iterator<Item = Test> {
        self.exits().flat_map(move |(block, conditions)| {
            conditions.into_iter().filter_map(move |condition| self.test_in(block, condition))
        })
    }

    /// Interprets a condition for continuing from `block` as a test of a counter.
    pub(crate) fn test_in(&self, block: Block, condition: (Value, bool)) -> Option<Test> {
        let (predicate, left, right) = comparison(condition.0, condition.1)?;
        let both_ways = [(predicate, left, right), (predicate.swapped(), right, left)];
        both_ways.into_iter().find_map(|(predicate, value, bound)| {
            let mut counters =
                self.loop_.header.phis().into_iter().filter_map(|phi| self.counter(phi));
            let (counter, offset) =
                counters.find_map(|counter| Some((counter, self.offset(counter, value)?)))?;
            let test = Test { counter, offset, predicate, bound, block, condition };
            (self.loop_.is_invariant(bound) && test.counts_down().is_some()).then_some(test)
        })
    }

    /// Returns the loop-invariant difference `value - counter`, if `value` has that form.
    fn offset(&self, counter: Counter, value: Value) -> Option<Value> {
        match value {
            _ if value == counter.phi => Some(counter.step.ty().zero()),
            _ if value == counter.next => Some(counter.step),
            _ => self.added(value, counter.phi).filter(|&offset| self.loop_.is_invariant(offset)),
        }
    }
}

/// Returns an integer phi as a counter, if it is an induction variable.
pub(crate) fn integer_counter(loop_: &Loop, phi: Value) -> Option<Counter> {
    counter(loop_, phi, |next| other_term(Some(next).filter(|next| next.is_sum())?, phi))
}

fn counter(loop_: &Loop, phi: Value, added: impl Fn(Value) -> Option<Value>) -> Option<Counter> {
    (phi.is(Opcode::PHI) && phi.block() == loop_.header).then_some(())?;
    let (preheader, latch) = loop_.ends()?;
    let next = phi.incoming_from(latch)?;
    let step = added(next).filter(|&step| loop_.is_invariant(step))?;
    step.ty().int_bits().filter(|bits| (8..=64).contains(bits))?;
    Some(Counter { phi, start: phi.incoming_from(preheader)?, step, next })
}

fn other_term(sum: Value, term: Value) -> Option<Value> {
    let (left, right) = (sum.operand(0), sum.operand(1));
    if left == term { Some(right) } else { (right == term).then_some(left) }
}

/// Returns the predicate and operands that hold when `condition` equals `wanted`, if the condition is a comparison.
pub(crate) fn comparison(condition: Value, wanted: bool) -> Option<(Predicate, Value, Value)> {
    let predicate = condition.predicate()?;
    Some((
        if wanted { predicate } else { predicate.inverse() },
        condition.operand(0),
        condition.operand(1),
    ))
}

impl Test {
    /// Whether the counter counts down, or `None` if it does not move towards the bound.
    pub(crate) fn counts_down(&self) -> Option<bool> {
        let is_negative = self.counter.step.as_int().map(|step| step < 0);
        match self.predicate.unsigned().0 {
            Predicate::UNEQUAL => is_negative,
            Predicate::BELOW | Predicate::AT_MOST => (is_negative != Some(true)).then_some(false),
            Predicate::ABOVE | Predicate::AT_LEAST => (is_negative != Some(false)).then_some(true),
            _ => None,
        }
    }

    /// Normalises the test, for iterations that start with the counter at `from`. Flipping the sign bit or
    /// all bits preserves distances, so those can be computed from the result.
    fn upwards(&self, builder: &Builder, from: Value, may_be_poison: bool) -> Upwards {
        let ((predicate, signed), down) =
            (self.predicate.unsigned(), self.counts_down() == Some(true));
        let number = |value| match may_be_poison {
            true => builder.freeze(builder.number(value)),
            false => builder.number(value),
        };
        let normalise = |value| {
            let value = if signed { builder.flip_sign(value) } else { value };
            if down { builder.not(value) } else { value }
        };
        let (step, bound) = (number(self.counter.step), normalise(number(self.bound)));
        let is_inclusive = matches!(predicate, Predicate::AT_MOST | Predicate::AT_LEAST);
        Upwards {
            first: normalise(builder.add(number(from), number(self.offset))),
            step: if down { builder.negate(step) } else { step },
            bound: if is_inclusive {
                builder.saturating_add(bound, bound.ty().constant(1))
            } else {
                bound
            },
            is_exact: predicate == Predicate::UNEQUAL,
        }
    }

    /// Whether the counter steps by one, and stops exactly at its bound.
    pub(crate) fn counts_by_one(&self) -> bool {
        matches!(self.counter.step.as_int(), Some(1 | -1))
            && !matches!(self.predicate.unsigned().0, Predicate::AT_MOST | Predicate::AT_LEAST)
    }

    /// Builds the number of times that a test which [counts by one](Self::counts_by_one) lets the loop
    /// continue. The loop's first test always runs, so its operands need no `freeze`.
    pub(crate) fn trip_count(&self, builder: &Builder, is_first: bool) -> Value {
        let Upwards { first, bound, is_exact, .. } =
            self.upwards(builder, self.counter.start, !is_first);
        if is_exact { builder.sub(bound, first) } else { builder.saturating_sub(bound, first) }
    }

    /// Builds a test of whether the loop is sure to end within `count` iterations. It is not if its counter may wrap,
    /// or step over an exact bound.
    pub(crate) fn ends_within(&self, builder: &Builder, count: u64) -> Value {
        let Upwards { first, step, bound, is_exact } =
            self.upwards(builder, self.counter.start, true);
        let (distance, stops) = if is_exact {
            let distance = builder.sub(bound, first);
            let whole_steps = builder.mul(builder.div(distance, step), step);
            (distance, builder.compare(Predicate::EQUAL, whole_steps, distance))
        } else {
            let cannot_wrap = builder.compare(Predicate::AT_MOST, bound, builder.not(step));
            (builder.saturating_sub(bound, first), cannot_wrap)
        };
        let most = u64::MAX >> (64 - step.ty().int_bits().expect("a step is an integer"));
        let reach = builder.saturating_mul(step, step.ty().constant(count.min(most) - 1));
        builder.and_then(stops, builder.compare(Predicate::AT_MOST, distance, reach))
    }

    /// Builds a test of whether the loop will continue `count` more times, with the counter now at `from`.
    pub(crate) fn continues(&self, builder: &Builder, from: Value, count: u64) -> Value {
        let Upwards { first, step, bound, is_exact } = self.upwards(builder, from, true);
        let ahead = builder.saturating_mul(step, step.ty().constant(count - 1));
        if is_exact {
            builder.compare(Predicate::ABOVE, builder.sub(bound, first), ahead)
        } else {
            builder.compare(Predicate::BELOW, first, builder.saturating_sub(bound, ahead))
        }
    }
}
