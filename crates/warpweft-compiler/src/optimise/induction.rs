//! A loop's counters, and the test that ends it.

use super::checks::{Check, conjuncts};
use super::loops::Loop;
use crate::llvm::{Block, Builder, Module, Opcode, Predicate, Value};

/// A phi that every iteration moves by the same amount. A pointer's is in bytes.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    pub(super) phi: Value,
    pub(super) start: Value,
    /// Computed outside the loop.
    pub(super) step: Value,
    /// The next iteration's value.
    next: Value,
}

/// The loop goes on only while `counter + offset` compares so with `bound`.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub(super) counter: Counter,
    pub(super) offset: Value,
    pub(super) predicate: Predicate,
    pub(super) bound: Value,
    /// The block that ends in the test.
    pub(super) block: Block,
    /// The comparison, and what it is when the loop goes on.
    pub(super) condition: (Value, bool),
}

/// A loop with a preheader and one latch.
pub(super) struct Induction<'a> {
    pub(super) module: &'a Module,
    pub(super) of: &'a Loop,
    pub(super) preheader: Block,
    pub(super) latch: Block,
}

/// A test in a form that counts upwards, unsigned.
struct Upwards {
    /// What the first iteration compares.
    first: Value,
    step: Value,
    /// The loop goes on while the value is below this or, if `is_exact`, differs from it.
    bound: Value,
    is_exact: bool,
}

impl<'a> Induction<'a> {
    pub(super) fn new(module: &'a Module, of: &'a Loop) -> Option<Self> {
        of.ends().map(|(preheader, latch)| Induction { module, of, preheader, latch })
    }

    pub(super) fn counter(&self, phi: Value) -> Option<Counter> {
        if !phi.is(Opcode::PHI) || phi.block() != self.of.header {
            return None;
        }
        let next = phi.incoming_from(self.latch)?;
        let step = self.added(next, phi).filter(|&step| self.of.is_invariant(step))?;
        step.ty().int_bits().filter(|bits| (8..=64).contains(bits))?;
        Some(Counter { phi, start: phi.incoming_from(self.preheader)?, step, next })
    }

    /// The header's phis, with what each starts as and what an iteration makes of it.
    pub(super) fn carried(&self) -> Option<(Vec<Value>, Vec<Value>, Vec<Value>)> {
        let phis = self.of.header.phis();
        let ends = |from| phis.iter().map(|phi| phi.incoming_from(from)).collect::<Option<_>>();
        Some((phis.clone(), ends(self.preheader)?, ends(self.latch)?))
    }

    /// What `sum` adds to `base`.
    pub(super) fn added(&self, sum: Value, base: Value) -> Option<Value> {
        if sum.is_sum() {
            let (left, right) = (sum.operand(0), sum.operand(1));
            return if left == base { Some(right) } else { (right == base).then_some(left) };
        }
        let bytes =
            (sum.is(Opcode::GEP) && sum.operand(0) == base).then(|| self.module.step(sum))??;
        Some(self.module.context().int(64).constant(bytes as u64))
    }

    /// The branches that every iteration meets and that may leave the loop, the last first, each with
    /// what holds if it does not. Checks are not among them.
    fn exits(&self) -> impl Iterator<Item = (Block, Vec<(Value, bool)>)> {
        let always =
            self.of.blocks.iter().rev().filter(|&&block| self.of.dominates(block, self.latch));
        always.filter(|&&block| Check::ending(block).is_none()).filter_map(|&block| {
            let (condition, targets) = block.terminator().as_branch()?;
            let [stays_if_true, stays_if_false] = targets.map(|target| self.of.contains(target));
            (stays_if_true != stays_if_false).then(|| (block, conjuncts(condition, stays_if_true)))
        })
    }

    /// A test of a counter that limits the number of iterations.
    pub(super) fn test(&self) -> Option<Test> {
        let counters: Vec<_> =
            self.of.header.phis().into_iter().filter_map(|phi| self.counter(phi)).collect();
        self.exits().find_map(|(block, conditions)| {
            conditions.into_iter().find_map(|condition| {
                let (predicate, left, right) = comparison(condition.0, condition.1)?;
                let both_ways = [(predicate, left, right), (predicate.swapped(), right, left)];
                both_ways.into_iter().find_map(|(predicate, value, bound)| {
                    let (counter, offset) =
                        counters.iter().find_map(|&it| Some((it, self.offset(it, value)?)))?;
                    let test = Test { counter, offset, predicate, bound, block, condition };
                    (self.of.is_invariant(bound) && test.counts_down().is_some()).then_some(test)
                })
            })
        })
    }

    /// About how often the loop goes round, if that is a constant.
    pub(super) fn trips(&self) -> Option<u64> {
        let test = self.test()?;
        let place = |value: Value| match value.as_int() {
            Some(number) => (None, Some(number)),
            None => (Some(self.module.split_address(value).0), self.module.split_address(value).1),
        };
        let ((from_base, from), (to_base, to)) = (place(test.counter.start), place(test.bound));
        (from_base == to_base)
            .then(|| from?.abs_diff(to?).checked_div(test.counter.step.as_int()?.unsigned_abs()))?
    }

    /// How far `value` is ahead of a counter.
    fn offset(&self, counter: Counter, value: Value) -> Option<Value> {
        match value {
            _ if value == counter.phi => Some(counter.step.ty().zero()),
            _ if value == counter.next => Some(counter.step),
            _ => self.added(value, counter.phi).filter(|&offset| self.of.is_invariant(offset)),
        }
    }
}

/// The comparison that holds where `condition` is `wanted`, if it is one.
pub(super) fn comparison(condition: Value, wanted: bool) -> Option<(Predicate, Value, Value)> {
    let predicate = condition.predicate()?;
    Some((
        if wanted { predicate } else { predicate.inverse() },
        condition.operand(0),
        condition.operand(1),
    ))
}

impl Test {
    /// Whether the counter goes down, if it heads for the bound at all.
    pub(super) fn counts_down(&self) -> Option<bool> {
        let is_negative = self.counter.step.as_int().map(|step| step < 0);
        match self.predicate.unsigned().0 {
            Predicate::UNEQUAL => is_negative,
            Predicate::BELOW | Predicate::AT_MOST => (is_negative != Some(true)).then_some(false),
            Predicate::ABOVE | Predicate::AT_LEAST => (is_negative != Some(false)).then_some(true),
            _ => None,
        }
    }

    /// The test for iterations that start with the counter at `from`. Flipping the sign bit or all bits
    /// keeps distances, so those can be read off the result.
    fn upwards(&self, builder: &Builder, from: Value) -> Upwards {
        let ((predicate, signed), down) =
            (self.predicate.unsigned(), self.counts_down() == Some(true));
        let number = |value| builder.freeze(builder.number(value));
        let turn = |value| {
            let value = if signed { builder.flip_sign(value) } else { value };
            if down { builder.not(value) } else { value }
        };
        let (step, bound) = (number(self.counter.step), turn(number(self.bound)));
        let is_inclusive = matches!(predicate, Predicate::AT_MOST | Predicate::AT_LEAST);
        Upwards {
            first: turn(builder.add(number(from), number(self.offset))),
            step: if down { builder.negate(step) } else { step },
            bound: if is_inclusive {
                builder.saturating_add(bound, bound.ty().constant(1))
            } else {
                bound
            },
            is_exact: predicate == Predicate::UNEQUAL,
        }
    }

    /// The most that the counter moves before the loop ends, and the size of its step. The distance is
    /// all ones if the counter could pass the bound by wrapping.
    pub(super) fn distance(&self, builder: &Builder) -> (Value, Value) {
        let Upwards { first, step, bound, is_exact } = self.upwards(builder, self.counter.start);
        let (ty, unlimited) = (step.ty(), step.ty().all_ones());
        let (is_limited, distance) = if is_exact {
            let distance = builder.sub(bound, first);
            let whole_steps = builder.mul(builder.div(distance, step), step);
            (builder.compare(Predicate::EQUAL, whole_steps, distance), distance)
        } else {
            // The last value that goes on is below the bound, and one more step follows it.
            let past = builder.saturating_add(bound, step);
            let distance = builder.sub(builder.sub(past, first), ty.constant(1));
            let goes_on = builder.compare(Predicate::BELOW, first, bound);
            (
                builder.compare(Predicate::UNEQUAL, past, unlimited),
                builder.select(goes_on, distance, ty.zero()),
            )
        };
        (builder.select(is_limited, distance, unlimited), step)
    }

    /// Whether the next `count` tests will all go on, with the counter now at `from`.
    pub(super) fn goes_on(&self, builder: &Builder, from: Value, count: u64) -> Value {
        let Upwards { first, step, bound, is_exact } = self.upwards(builder, from);
        let ahead = builder.saturating_mul(step, step.ty().constant(count - 1));
        if is_exact {
            builder.compare(Predicate::ABOVE, builder.sub(bound, first), ahead)
        } else {
            builder.compare(Predicate::BELOW, first, builder.saturating_sub(bound, ahead))
        }
    }
}
