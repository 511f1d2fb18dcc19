//! Computes conditions in machine integers, as LLVM IR or as the steps that the runtime evaluates.
//!
//! The interval of each number is known. Where an operation could overflow 64 bits, its operands are tested
//! to be smaller first, and a condition whose test fails does not hold. What fits 32 bits is computed in 32.

use std::collections::HashMap;

use warpweft_image::Operation::{self, *};

use super::uniforms::Uniform;
use super::{Condition, Input, Uniforms};
use crate::analysis::interval::Interval;
use crate::analysis::polynomial::{Atom, Polynomial};

/// A builder of code that computes signed 64-bit numbers, with the semantics of [`Operation`].
pub(crate) trait Emitter {
    type Number: Copy;

    fn constant(&mut self, number: i64) -> Self::Number;
    fn input(&mut self, input: Input, is_signed: bool) -> Self::Number;
    /// The operands are truncated to `bits`, and the result is extended from that with its sign.
    fn apply(
        &mut self,
        operation: Operation,
        operands: [Self::Number; 2],
        bits: u8,
    ) -> Self::Number;
}

const WORD: Interval = Interval::of_type(32, true);
const LONG: Interval = Interval::of_type(64, true);

/// Emits a number that is one if all the conditions hold, and zero if one may not.
pub(crate) fn all<E: Emitter>(
    emitter: &mut E,
    uniforms: &Uniforms,
    conditions: &[Condition],
) -> E::Number {
    let (certain, others): (Vec<_>, Vec<_>) =
        conditions.iter().partition(|condition| condition.0.len() == 1);
    let mut all = conjunction(
        emitter,
        uniforms,
        &Vec::from_iter(certain.into_iter().flat_map(|condition| &condition.0[0])),
    );
    for condition in others {
        let mut any = emitter.constant(0);
        for needs in &condition.0 {
            let holds = conjunction(emitter, uniforms, &Vec::from_iter(needs));
            any = emitter.apply(Or, [any, holds], 32);
        }
        all = emitter.apply(And, [all, any], 32);
    }
    all
}

fn conjunction<E: Emitter>(
    emitter: &mut E,
    uniforms: &Uniforms,
    needs: &[&Polynomial],
) -> E::Number {
    let mut lowering = Lowering { emitter, uniforms, atoms: HashMap::new(), tests: Vec::new() };
    for need in needs {
        let (more, less) = need.partition(|coefficient, _| coefficient > 0);
        let [more, less] = [more, -&less].map(|side| lowering.polynomial(&side));
        let is_below = lowering.apply(Below, [more, less], Interval::new(0, 1));
        lowering.tests.push(is_below.number);
    }
    let Lowering { tests, .. } = lowering;
    let zero = emitter.constant(0);
    let failed = tests.into_iter().reduce(|all, test| emitter.apply(Or, [all, test], 32));
    emitter.apply(Equal, [failed.unwrap_or(zero), zero], 32)
}

#[derive(Clone, Copy)]
struct Ranged<N> {
    number: N,
    interval: Interval,
}

struct Lowering<'a, E: Emitter> {
    emitter: &'a mut E,
    uniforms: &'a Uniforms,
    atoms: HashMap<Atom, Ranged<E::Number>>,
    /// The failure flags, each of which is one if its test fails and otherwise zero.
    tests: Vec<E::Number>,
}

impl<E: Emitter> Lowering<'_, E> {
    fn constant(&mut self, number: i128) -> Ranged<E::Number> {
        let kept = number.clamp(LONG.least, LONG.most);
        if kept != number {
            self.tests.push(self.emitter.constant(1));
        }
        Ranged { number: self.emitter.constant(kept as i64), interval: Interval::only(kept) }
    }

    /// Applies an operation whose result lies in an interval.
    fn apply(
        &mut self,
        operation: Operation,
        [a, b]: [Ranged<E::Number>; 2],
        interval: Interval,
    ) -> Ranged<E::Number> {
        let is_narrow = WORD.contains(interval.hull(a.interval).hull(b.interval));
        let number =
            self.emitter.apply(operation, [a.number, b.number], if is_narrow { 32 } else { 64 });
        Ranged { number, interval }
    }

    /// Narrows an operand's interval to a signed integer of `bits` bits, and emits the run-time test that the
    /// operand fits.
    fn limited(&mut self, operand: Ranged<E::Number>, bits: u32) -> Ranged<E::Number> {
        let limits = Interval::of_type(bits, true);
        if limits.contains(operand.interval) {
            return operand;
        }
        // An unsigned input that has its top bit set looks negative.
        let interval = operand.interval.clamped(limits);
        let [least, most] =
            [interval.least, interval.most].map(|end| self.emitter.constant(end as i64));
        if operand.interval.least < limits.least || operand.interval.most > LONG.most {
            self.tests.push(self.emitter.apply(Below, [operand.number, least], 64));
        }
        self.tests.push(self.emitter.apply(Below, [most, operand.number], 64));
        let zero = self.emitter.constant(0);
        let number = if bits == 32 {
            self.emitter.apply(Add, [operand.number, zero], 32)
        } else {
            operand.number
        };
        Ranged { number, interval }
    }

    fn sum(
        &mut self,
        operation: Operation,
        mut operands: [Ranged<E::Number>; 2],
    ) -> Ranged<E::Number> {
        let result = |[a, b]: &[Ranged<E::Number>; 2]| {
            if operation == Add { a.interval + b.interval } else { a.interval - b.interval }
        };
        if !LONG.contains(result(&operands)) {
            operands = operands.map(|operand| self.limited(operand, 62));
        }
        self.apply(operation, operands, result(&operands))
    }

    fn product(&mut self, mut operands: [Ranged<E::Number>; 2]) -> Ranged<E::Number> {
        let result = |[a, b]: &[Ranged<E::Number>; 2]| a.interval * b.interval;
        let is_small =
            |operand: &Ranged<E::Number>| Interval::of_type(16, true).contains(operand.interval);
        if !LONG.contains(result(&operands)) {
            let bits = if operands.iter().any(is_small) { 48 } else { 32 };
            operands = operands.map(|operand| self.limited(operand, bits));
        }
        self.apply(Mul, operands, result(&operands))
    }

    /// Emits a polynomial by Horner's rule, factoring out the atom that occurs in the most terms.
    fn polynomial(&mut self, polynomial: &Polynomial) -> Ranged<E::Number> {
        let count = |atom: &Atom| polynomial.terms().filter(|term| term.1.contains(atom)).count();
        let Some(atom) = polynomial.atoms().max_by_key(count) else {
            return self.constant(polynomial.as_number().unwrap_or_default());
        };
        let ((factor, rest), own) = (polynomial.split(atom), self.atom(atom));
        let is_negative = factor.terms().all(|(coefficient, _)| coefficient < 0);
        let (operation, factor) = if is_negative { (Sub, -&factor) } else { (Add, factor) };
        let product = if factor == 1.into() {
            own
        } else {
            let factor = self.polynomial(&factor);
            self.product([own, factor])
        };
        if rest == 0.into() && operation == Add {
            return product;
        }
        let rest = self.polynomial(&rest);
        self.sum(operation, [rest, product])
    }

    fn atom(&mut self, atom: Atom) -> Ranged<E::Number> {
        if let Some(&known) = self.atoms.get(&atom) {
            return known;
        }
        let interval = self.uniforms.interval(atom);
        let mut ranged = match self.uniforms.get(atom) {
            &Uniform::Input(input) => {
                let number = self.emitter.input(input, interval.least < 0);
                self.limited(Ranged { number, interval }, 64)
            }
            Uniform::Min(a, b) => {
                let [a, b] = [a, b].map(|operand| self.polynomial(operand));
                self.apply(Min, [a, b], a.interval.combine(b.interval, i128::min))
            }
            Uniform::Quotient(dividend, divisor) => self.divide(dividend, divisor)[2],
            Uniform::Remainder(dividend, divisor) => match divisor.as_number() {
                Some(power @ 1..) if power.count_ones() == 1 => {
                    let operands = [self.polynomial(dividend), self.constant(power - 1)];
                    self.apply(And, operands, Interval::new(0, power - 1))
                }
                _ => {
                    let [dividend, divisor, quotient] = self.divide(dividend, divisor);
                    let whole = self.product([quotient, divisor]);
                    self.sum(Sub, [dividend, whole])
                }
            },
            Uniform::Power(exponent, limit) => {
                let (exponent, [zero, one, limit]) = (
                    self.polynomial(exponent),
                    [0, 1, (*limit).into()].map(|number| self.constant(number)),
                );
                let capped = self.apply(
                    Min,
                    [exponent, limit],
                    exponent.interval.combine(limit.interval, i128::min),
                );
                let clamped = self.apply(
                    Max,
                    [capped, zero],
                    capped.interval.combine(zero.interval, i128::max),
                );
                let power = self.apply(ShiftLeft, [one, clamped], interval);
                self.limited(power, 64)
            }
        };
        ranged.interval = ranged.interval.clamped(interval.clamped(LONG));
        self.atoms.insert(atom, ranged);
        ranged
    }

    /// The dividend, the divisor, and their quotient rounded down.
    fn divide(&mut self, dividend: &Polynomial, divisor: &Polynomial) -> [Ranged<E::Number>; 3] {
        let [a, b, one] = [dividend, divisor, &1.into()].map(|operand| self.polynomial(operand));
        let b = match b.interval.least {
            1.. => b,
            _ => self.apply(Max, [b, one], b.interval.combine(one.interval, i128::max)),
        };
        let interval = a.interval.combine(b.interval, i128::div_euclid);
        let quotient = match b.interval.as_number() {
            Some(power) if power.count_ones() == 1 => {
                let shift = self.constant(power.ilog2().into());
                let number = self.emitter.apply(
                    ShiftRight,
                    [a.number, shift.number],
                    if WORD.contains(a.interval.hull(b.interval)) { 32 } else { 64 },
                );
                Ranged { number, interval }
            }
            _ if a.interval.least >= 0 => self.apply(Div, [a, b], interval),
            // The complement of a negative number is not negative, and its quotient is the complement of the
            // wanted one.
            _ => {
                let (top, natural) = (
                    self.emitter.constant(63),
                    Interval::new(0, a.interval.most.max(-1 - a.interval.least)),
                );
                let sign = Ranged {
                    number: self.emitter.apply(ShiftRight, [a.number, top], 64),
                    interval: Interval::new(-1, 0),
                };
                let flipped = self.apply(Xor, [a, sign], natural);
                let quotient = self.apply(Div, [flipped, b], natural);
                self.apply(Xor, [quotient, sign], interval)
            }
        };
        [a, b, quotient]
    }
}
