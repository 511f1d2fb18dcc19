//! Works out before a loop, at run time, the range of the values that it will compute.
//!
//! A range is a base and a span, modulo the integer's size, so that wrapping sums and negative
//! strides need no special care. A span of all ones means any value.

use std::collections::HashMap;

use super::checks::conjuncts;
use super::induction::{Induction, Test};
use crate::llvm::{Builder, Opcode, Predicate, Value};

/// The values `base`, `base + 1`, and so on up to `base + span`.
#[derive(Clone, Copy)]
struct Range {
    base: Value,
    span: Value,
}

/// Emits code into a loop's preheader. What turns out to be unused is removed as dead.
pub(super) struct Ranges<'a> {
    induction: &'a Induction<'a>,
    test: Test,
    builder: &'a Builder,
    /// The most that the tested counter moves, and the most steps that any counter takes.
    distance: Value,
    steps: Value,
    known: HashMap<Value, Option<Range>>,
}

impl<'a> Ranges<'a> {
    /// `after_test` leaves out the last iteration, for code that runs only once the test has passed.
    pub(super) fn new(
        induction: &'a Induction,
        test: Test,
        builder: &'a Builder,
        after_test: bool,
    ) -> Self {
        let (distance, step) = test.distance(builder);
        let unlimited = distance.ty().all_ones();
        let is_limited = builder.compare(Predicate::UNEQUAL, distance, unlimited);
        let shorter = if after_test { builder.saturating_sub(distance, step) } else { distance };
        // A step of zero never gets anywhere, however many are taken.
        let ends = builder
            .and_then(is_limited, builder.compare(Predicate::UNEQUAL, step, step.ty().zero()));
        let steps = builder.select(ends, builder.div(shorter, step), unlimited);
        let distance = builder.select(is_limited, shorter, unlimited);
        Ranges { induction, test, builder, distance, steps, known: HashMap::new() }
    }

    /// A condition under which `condition` is `wanted` in every iteration, if one can be found.
    pub(super) fn always(&mut self, condition: Value, wanted: bool) -> Option<Value> {
        let parts = conjuncts(condition, wanted)
            .into_iter()
            .map(|(part, wanted)| self.always_one(part, wanted));
        parts
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .reduce(|all, part| self.builder.and_then(all, part))
    }

    /// The greatest that a value can be in any iteration, unsigned.
    pub(super) fn greatest(&mut self, value: Value) -> Option<Value> {
        self.range(value).map(|range| self.ends(range).1)
    }

    fn always_one(&mut self, condition: Value, wanted: bool) -> Option<Value> {
        let builder = self.builder;
        if self.induction.of.is_invariant(condition) {
            let condition = builder.freeze(condition);
            return Some(if wanted { condition } else { builder.not(condition) });
        }
        let predicate = condition.predicate()?;
        let (predicate, signed) = if wanted { predicate } else { predicate.inverse() }.unsigned();
        let (left, right) = (self.range(condition.operand(0))?, self.range(condition.operand(1))?);
        if predicate == Predicate::UNEQUAL {
            let (least, _) = self.ends(self.difference(left, right));
            return Some(builder.compare(predicate, least, least.ty().zero()));
        }
        let [left, right] =
            [left, right].map(|range| self.ends(if signed { self.flipped(range) } else { range }));
        match predicate {
            Predicate::BELOW | Predicate::AT_MOST => {
                Some(builder.compare(predicate, left.1, right.0))
            }
            Predicate::ABOVE | Predicate::AT_LEAST => {
                Some(builder.compare(predicate, left.0, right.1))
            }
            _ => None,
        }
    }

    /// A value's range, unless it depends on data with nothing to limit it.
    fn range(&mut self, value: Value) -> Option<Range> {
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        self.known.insert(value, None);
        let ty = value.ty();
        let range = if !ty.is_pointer() && !matches!(ty.int_bits(), Some(8..=64)) {
            None
        } else if self.induction.of.is_invariant(value) {
            let base = self.builder.freeze(self.builder.number(value));
            Some(Range { base, span: base.ty().zero() })
        } else if value.block() == self.induction.of.header && value.is(Opcode::PHI) {
            self.of_counter(value)
        } else {
            self.of_instruction(value)
        };
        self.known.insert(value, range);
        range
    }

    fn of_counter(&mut self, phi: Value) -> Option<Range> {
        let (builder, counter) = (self.builder, self.induction.counter(phi)?);
        let (start, step) = (self.range(counter.start)?, self.range(counter.step)?.base);
        // This needs no count of the steps, which for a stride would take a division.
        if phi == self.test.counter.phi && step.as_int().is_none() {
            let down = self.test.counts_down()?;
            let base = if down { builder.sub(start.base, self.distance) } else { start.base };
            return Some(Range { base, span: self.distance });
        }
        let is_unlimited =
            builder.compare(Predicate::EQUAL, self.steps, self.steps.ty().all_ones());
        let steps = self.resized(Range { base: self.steps.ty().zero(), span: self.steps }, step);
        let steps =
            Range { span: builder.select(is_unlimited, step.ty().all_ones(), steps.span), ..steps };
        Some(self.sum(start, self.scaled(steps, step)))
    }

    fn of_instruction(&mut self, value: Value) -> Option<Range> {
        let (builder, ty) = (self.builder, value.ty());
        ty.int_bits()?;
        let operands = if value.is_call() { value.arguments() } else { value.operands() };
        let fixed: Vec<_> = operands.iter().map(|&it| self.induction.of.is_invariant(it)).collect();
        let ranges: Vec<_> = operands.iter().map(|&operand| self.range(operand)).collect();
        let up_to = |most: Value| Range { base: most.ty().zero(), span: most };
        let name = value.callee_name().unwrap_or_default();
        Some(match (value.opcode()?, &ranges[..], &fixed[..]) {
            (_, &[left, right], _) if value.is_sum() => self.sum(left?, right?),
            // Two values that both change with the iteration would be taken to change independently, and the
            // range would be so wide that the test always failed.
            (Opcode::SUB, _, [false, false]) => return None,
            (Opcode::SUB, &[left, right], _) => self.difference(left?, right?),
            (Opcode::XOR, &[left, right], _) if operands[1].as_int() == Some(-1) => {
                self.difference(right?, left?)
            }
            (Opcode::MUL, &[range, factor], [_, true])
            | (Opcode::MUL, &[factor, range], [true, _]) => self.scaled(range?, factor?.base),
            (Opcode::MUL, &[left, right], _) => {
                let (left, right) = (self.ends(left?), self.ends(right?));
                let most = builder.saturating_mul(left.1, right.1);
                let fits = builder.compare(Predicate::UNEQUAL, most, ty.all_ones());
                self.between(builder.select(fits, builder.mul(left.0, right.0), ty.zero()), most)
            }
            (Opcode::SHL, &[range, _], _) => self.scaled(range?, power_of_two(operands[1])?),
            (Opcode::LSHR, &[range, _], _) => self.quotient(range?, power_of_two(operands[1])?),
            (Opcode::UDIV, &[range, divisor], [_, true]) => self.quotient(range?, divisor?.base),
            (Opcode::UREM, &[_, divisor], _) => {
                up_to(builder.saturating_sub(self.ends(divisor?).1, ty.constant(1)))
            }
            (Opcode::AND, &[left, right], _) => up_to(self.least_limit(left, right)?),
            (Opcode::CALL, &[left, right], _) if name.starts_with("llvm.umin.") => {
                up_to(self.least_limit(left, right)?)
            }
            (Opcode::CALL, &[left, right], _)
                if ["llvm.umax.", "llvm.smin.", "llvm.smax."]
                    .iter()
                    .any(|it| name.starts_with(it)) =>
            {
                self.extreme(left?, right?, &name)
            }
            // A table that a byte indexes is likely to be whole.
            (Opcode::ZEXT, &[None], _) if operands[0].ty().int_bits()? <= 8 => {
                up_to(builder.resize(operands[0].ty().all_ones(), ty))
            }
            (Opcode::ZEXT | Opcode::TRUNC, &[range], _) => self.resized(range?, value),
            (Opcode::SEXT, &[range], _) => {
                let half = builder.resize(builder.flip_sign(operands[0].ty().zero()), ty);
                let range = self.resized(self.flipped(range?), value);
                Range { base: builder.sub(range.base, half), ..range }
            }
            (Opcode::SELECT, [_, choices @ ..], _) | (Opcode::PHI, choices, _) => {
                let ends = choices
                    .iter()
                    .map(|&range| Some(self.ends(range?)))
                    .collect::<Option<Vec<_>>>()?;
                let (least, most) = ends
                    .into_iter()
                    .reduce(|a, b| (builder.min(a.0, b.0), builder.max(a.1, b.1)))?;
                self.between(least, most)
            }
            _ => return None,
        })
    }

    /// The least and the greatest value, unsigned. A range that wraps holds both extremes.
    fn ends(&self, Range { base, span }: Range) -> (Value, Value) {
        let builder = self.builder;
        let fits = builder.compare(Predicate::AT_MOST, span, builder.not(base));
        (builder.select(fits, base, base.ty().zero()), builder.saturating_add(base, span))
    }

    fn between(&self, least: Value, most: Value) -> Range {
        Range { base: least, span: self.builder.sub(most, least) }
    }

    fn flipped(&self, range: Range) -> Range {
        Range { base: self.builder.flip_sign(range.base), ..range }
    }

    fn sum(&self, left: Range, right: Range) -> Range {
        Range {
            base: self.builder.add(left.base, right.base),
            span: self.builder.saturating_add(left.span, right.span),
        }
    }

    fn difference(&self, left: Range, right: Range) -> Range {
        self.sum(
            left,
            Range { base: self.builder.negate(self.builder.add(right.base, right.span)), ..right },
        )
    }

    /// A factor with its sign bit set counts as negative, and turns the range round.
    fn scaled(&self, Range { base, span }: Range, factor: Value) -> Range {
        let builder = self.builder;
        let is_negative =
            builder.compare(Predicate::AT_LEAST, factor, builder.flip_sign(factor.ty().zero()));
        Range {
            base: builder.mul(builder.select(is_negative, builder.add(base, span), base), factor),
            span: builder
                .saturating_mul(span, builder.select(is_negative, builder.negate(factor), factor)),
        }
    }

    fn quotient(&self, range: Range, divisor: Value) -> Range {
        let (least, most) = self.ends(range);
        self.between(self.builder.div(least, divisor), self.builder.div(most, divisor))
    }

    /// The lesser of the greatest values of the ranges that are known.
    fn least_limit(&self, left: Option<Range>, right: Option<Range>) -> Option<Value> {
        left.into_iter()
            .chain(right)
            .map(|range| self.ends(range).1)
            .reduce(|a, b| self.builder.min(a, b))
    }

    /// The range of the intrinsic `name`, which is a minimum or a maximum.
    fn extreme(&self, left: Range, right: Range, name: &str) -> Range {
        let order = |range| if name.starts_with("llvm.s") { self.flipped(range) } else { range };
        let pick = |a, b| {
            if name.contains("min") { self.builder.min(a, b) } else { self.builder.max(a, b) }
        };
        let (left, right) = (self.ends(order(left)), self.ends(order(right)));
        order(self.between(pick(left.0, right.0), pick(left.1, right.1)))
    }

    /// The range of the same values, truncated or extended with zeros to the type of `like`.
    fn resized(&self, range: Range, like: Value) -> Range {
        let (builder, from, to) = (self.builder, range.base.ty(), like.ty());
        if from.int_bits() < to.int_bits() {
            let (least, most) = self.ends(range);
            return self.between(builder.resize(least, to), builder.resize(most, to));
        }
        let span = builder.min(range.span, builder.resize(to.all_ones(), from));
        Range { base: builder.resize(range.base, to), span: builder.resize(span, to) }
    }
}

/// Two to the power of a constant that is less than its type's width.
fn power_of_two(shift: Value) -> Option<Value> {
    let bits =
        u32::try_from(shift.as_int()?).ok().filter(|&bits| Some(bits) < shift.ty().int_bits())?;
    Some(shift.ty().constant(1 << bits))
}
