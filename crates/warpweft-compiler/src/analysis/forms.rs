//! Writes values as polynomials modulo 2^64, under the hypothesis that one value equals another.

use super::addresses::Offset;
use super::induction::comparison;
use super::polynomial::{Atom, Polynomial};
use super::values::{arithmetic, intrinsic, width};
use crate::llvm::{Module, Opcode, Predicate, Value};

pub(crate) struct Forms<'a> {
    module: &'a Module,
    /// The hypothesis: two values that are assumed to be equal.
    case: [Value; 2],
    steps: u32,
    /// The value that each atom stands for, starting with atom 1.
    leaves: Vec<Value>,
}

impl<'a> Forms<'a> {
    pub(crate) fn new(module: &'a Module, case: [Value; 2]) -> Self {
        Forms { module, case, steps: 0, leaves: Vec::new() }
    }

    pub(crate) fn of(&mut self, value: Value) -> Polynomial {
        const MAX_STEPS: u32 = 200;
        self.steps += 1;
        let number = value.as_int().filter(|_| width(value) == Some(64) || value.is_zero());
        // A narrower integer stands for its zero extension.
        let leaf = if value.is(Opcode::ZEXT) { value.operand(0) } else { value };
        if let Some(number) = number {
            return i128::from(number).into();
        } else if self.steps > MAX_STEPS {
            return Atom::LOST.into();
        } else if leaf == self.case[0] {
            return self.of(self.case[1]);
        } else if let Some(form) = value.is_instruction().then(|| self.compute(value)).flatten() {
            return form.wrapped(64);
        }
        let place = self.leaves.iter().position(|&known| known == leaf).unwrap_or_else(|| {
            self.leaves.push(leaf);
            self.leaves.len() - 1
        });
        Atom(place as u32 + 1).into()
    }

    fn compute(&mut self, value: Value) -> Option<Polynomial> {
        if value.is(Opcode::GEP) {
            let (offset, base) = (Offset::of(self.module, value)?, self.of(value.operand(0)));
            return offset.indices.iter().try_fold(
                base + i128::from(offset.constant),
                |sum, &(scale, index)| {
                    (width(index) == Some(64)).then(|| sum + self.of(index) * i128::from(scale))
                },
            );
        }
        let name = value.opcode()?.name().filter(|_| width(value) == Some(64))?;
        let is_zero = match intrinsic(value).as_deref() {
            Some("usub.sat") => self.is_at_least(value.operand(1), value.operand(0)),
            Some("umin") => (0..2).any(|index| self.of(value.operand(index)) == 0.into()),
            _ => false,
        };
        if is_zero {
            return Some(0.into());
        }
        ["add", "sub", "mul"].contains(&name).then_some(())?;
        arithmetic(name, self.of(value.operand(0)), self.of(value.operand(1)))
    }

    /// Whether the unsigned number `high` is certain to be at least `low`.
    pub(crate) fn is_at_least(&mut self, high: Value, low: Value) -> bool {
        let (own, other) = (self.of(high), self.of(low));
        let actual =
            |value: Value, case: [Value; 2]| if value == case[0] { case[1] } else { value };
        let high = actual(high, self.case);
        if own.is_lost() || other.is_lost() || own == other || other == 0.into() {
            return !own.is_lost() && !other.is_lost();
        } else if intrinsic(high).as_deref() == Some("umax") {
            return (0..2).any(|index| self.is_at_least(high.operand(index), low));
        }
        // `a + b.saturating_sub(a)` is the maximum of `a` and `b`.
        (0..2).filter(|_| high.is(Opcode::ADD)).any(|side| {
            let (from, more) = (high.operand(side), actual(high.operand(1 - side), self.case));
            match intrinsic(more).as_deref() {
                _ if self.of(more) == 0.into() => self.is_at_least(from, low),
                Some("usub.sat") => {
                    more.operand(1) == from && self.is_at_least(more.operand(0), low)
                }
                _ => false,
            }
        })
    }

    /// The pairs `[a, b]` for which a test has the value `wanted` if and only if `a < b`.
    pub(crate) fn below(&mut self, test: Value, wanted: bool) -> Vec<[Polynomial; 2]> {
        let tested = comparison(test, wanted).filter(|(_, left, _)| width(*left).is_some());
        let Some((predicate, left, right)) = tested else { return Vec::new() };
        let [left, right] = [left, right].map(|side| self.of(side));
        match predicate {
            _ if left.is_lost() || right.is_lost() => Vec::new(),
            Predicate::BELOW => vec![[left, right]],
            Predicate::ABOVE => vec![[right, left]],
            Predicate::UNEQUAL => {
                Vec::from([&left - &right, &right - &left].map(|gap| [0.into(), gap.wrapped(64)]))
            }
            _ => Vec::new(),
        }
    }
}
