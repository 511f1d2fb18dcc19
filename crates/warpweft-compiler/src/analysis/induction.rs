//! A loop's counters, and the test that ends it.

use super::checks::{Check, conjuncts};
use super::loops::Loop;
use crate::llvm::{Block, Builder, Module, Opcode, Predicate, Value};

/// A phi that every iteration moves by the same amount. A pointer's is in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub(crate) phi: Value,
    pub(crate) start: Value,
    /// Computed outside the loop.
    pub(crate) step: Value,
    /// The next iteration's value.
    next: Value,
}

/// The loop goes on only while `counter + offset` compares so with `bound`.
#[derive(Clone, Copy)]
pub(crate) struct Test {
    pub(crate) counter: Counter,
    pub(crate) offset: Value,
    pub(crate) predicate: Predicate,
    pub(crate) bound: Value,
    /// The block that ends in the test.
    pub(crate) block: Block,
    /// The comparison, and what it is when the loop goes on.
    pub(crate) condition: (Value, bool),
}

/// A loop with a preheader and one latch.
pub(crate) struct Induction<'a> {
    pub(crate) module: &'a Module,
    pub(crate) of: &'a Loop,
    pub(crate) preheader: Block,
    pub(crate) latch: Block,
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
    pub(crate) fn new(module: &'a Module, of: &'a Loop) -> Option<Self> {
        of.ends().map(|(preheader, latch)| Induction { module, of, preheader, latch })
    }

    pub(crate) fn counter(&self, phi: Value) -> Option<Counter> {
        counter(self.of, phi, |next| self.added(next, phi))
    }

    /// Changes what a phi of the header gets from the latch.
    pub(crate) fn set_next(&self, phi: Value, next: Value) {
        let from_latch =
            phi.incoming().into_iter().enumerate().filter(|(_, (_, from))| *from == self.latch);
        from_latch.for_each(|(index, _)| phi.set_operand(index, next));
    }

    /// The header's phis, with what each starts as and what an iteration makes of it.
    pub(crate) fn carried(&self) -> Option<(Vec<Value>, Vec<Value>, Vec<Value>)> {
        let phis = self.of.header.phis();
        let ends = |from| phis.iter().map(|phi| phi.incoming_from(from)).collect::<Option<_>>();
        Some((phis.clone(), ends(self.preheader)?, ends(self.latch)?))
    }

    /// What `sum` adds to `base`.
    pub(crate) fn added(&self, sum: Value, base: Value) -> Option<Value> {
        if sum.is_sum() {
            return other_term(sum, base);
        }
        let bytes =
            (sum.is(Opcode::GEP) && sum.operand(0) == base).then(|| self.module.step(sum))??;
        Some(self.module.context().int(64).constant(bytes as u64))
    }

    /// The branches that every iteration meets and that may leave the loop, the last first, each with
    /// what holds if it does not. Checks are not among them.
    pub(crate) fn exits(&self) -> impl Iterator<Item = (Block, Vec<(Value, bool)>)> {
        let always =
            self.of.blocks.iter().rev().filter(|&&block| self.of.dominates(block, self.latch));
        always.filter(|&&block| Check::ending(block).is_none()).filter_map(|&block| {
            let (condition, targets) = block.terminator().as_branch()?;
            let [stays_if_true, stays_if_false] = targets.map(|target| self.of.contains(target));
            (stays_if_true != stays_if_false).then(|| (block, conjuncts(condition, stays_if_true)))
        })
    }

    /// A test of a counter that limits the number of iterations.
    pub(crate) fn test(&self) -> Option<Test> {
        self.tests().next()
    }

    /// All such tests, the last first.
    pub(crate) fn tests(&self) -> impl Iterator<Item = Test> {
        self.exits().flat_map(move |(block, conditions)| {
            conditions.into_iter().filter_map(move |condition| self.test_in(block, condition))
        })
    }

    /// The test of a counter that a condition is, if the loop goes on from a block only where that has this value.
    pub(crate) fn test_in(&self, block: Block, condition: (Value, bool)) -> Option<Test> {
        let (predicate, left, right) = comparison(condition.0, condition.1)?;
        let both_ways = [(predicate, left, right), (predicate.swapped(), right, left)];
        both_ways.into_iter().find_map(|(predicate, value, bound)| {
            let mut counters =
                self.of.header.phis().into_iter().filter_map(|phi| self.counter(phi));
            let (counter, offset) =
                counters.find_map(|counter| Some((counter, self.offset(counter, value)?)))?;
            let test = Test { counter, offset, predicate, bound, block, condition };
            (self.of.is_invariant(bound) && test.counts_down().is_some()).then_some(test)
        })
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

/// The counter that an integer phi is, if it is one.
pub(crate) fn integer_counter(of: &Loop, phi: Value) -> Option<Counter> {
    counter(of, phi, |next| other_term(Some(next).filter(|next| next.is_sum())?, phi))
}

fn counter(of: &Loop, phi: Value, added: impl Fn(Value) -> Option<Value>) -> Option<Counter> {
    (phi.is(Opcode::PHI) && phi.block() == of.header).then_some(())?;
    let (preheader, latch) = of.ends()?;
    let next = phi.incoming_from(latch)?;
    let step = added(next).filter(|&step| of.is_invariant(step))?;
    step.ty().int_bits().filter(|bits| (8..=64).contains(bits))?;
    Some(Counter { phi, start: phi.incoming_from(preheader)?, step, next })
}

fn other_term(sum: Value, term: Value) -> Option<Value> {
    let (left, right) = (sum.operand(0), sum.operand(1));
    if left == term { Some(right) } else { (right == term).then_some(left) }
}

/// The comparison that holds where `condition` is `wanted`, if it is one.
pub(crate) fn comparison(condition: Value, wanted: bool) -> Option<(Predicate, Value, Value)> {
    let predicate = condition.predicate()?;
    Some((
        if wanted { predicate } else { predicate.inverse() },
        condition.operand(0),
        condition.operand(1),
    ))
}

impl Test {
    /// Whether the counter goes down, if it heads for the bound at all.
    pub(crate) fn counts_down(&self) -> Option<bool> {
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
    fn upwards(&self, builder: &Builder, from: Value, may_be_poison: bool) -> Upwards {
        let ((predicate, signed), down) =
            (self.predicate.unsigned(), self.counts_down() == Some(true));
        let number = |value| match may_be_poison {
            true => builder.freeze(builder.number(value)),
            false => builder.number(value),
        };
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

    /// Whether the counter meets its bound, one step at a time, and stops there.
    pub(crate) fn counts_by_one(&self) -> bool {
        matches!(self.counter.step.as_int(), Some(1 | -1))
            && !matches!(self.predicate.unsigned().0, Predicate::AT_MOST | Predicate::AT_LEAST)
    }

    /// How many times such a test lets the loop go on. The loop's first test is sure to be made, so its operands
    /// are not poison.
    pub(crate) fn turns(&self, builder: &Builder, is_first: bool) -> Value {
        let Upwards { first, bound, is_exact, .. } =
            self.upwards(builder, self.counter.start, !is_first);
        if is_exact { builder.sub(bound, first) } else { builder.saturating_sub(bound, first) }
    }

    /// Whether the next `count` tests will all go on, with the counter now at `from`.
    pub(crate) fn goes_on(&self, builder: &Builder, from: Value, count: u64) -> Value {
        let Upwards { first, step, bound, is_exact } = self.upwards(builder, from, true);
        let ahead = builder.saturating_mul(step, step.ty().constant(count - 1));
        if is_exact {
            builder.compare(Predicate::ABOVE, builder.sub(bound, first), ahead)
        } else {
            builder.compare(Predicate::BELOW, first, builder.saturating_sub(bound, ahead))
        }
    }
}
