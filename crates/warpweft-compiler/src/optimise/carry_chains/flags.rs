//! Reads comparisons as carries and borrows, and the union of two that exclude each other as their sum.
//!
//! LLVM writes the overflow of `a + b` as `a + b < a`, and that of `a - b` as `a < b`. An addition with a carry is two
//! additions, of which at most one overflows.

use super::numbers::Number;
use super::range::Range;
use super::read::{Reading, ones, width};
use crate::llvm::{Opcode, Predicate, Value};

/// An unsigned addition or subtraction whose overflow a flag reports.
#[derive(Clone)]
pub(super) struct Overflow {
    operands: [Number; 2],
    /// The result, after it has wrapped.
    result: Number,
    bits: u32,
    subtracts: bool,
    /// Whether the flag is set if there is no overflow.
    is_negated: bool,
}

impl Overflow {
    /// Whether `next` works on this operation's result, and cannot overflow if this one has.
    fn excludes(&self, next: &Overflow) -> bool {
        // An operand with a narrower range is poison after an overflow.
        let takes = |index: usize| {
            let operand = &next.operands[index];
            operand.digits == self.result.digits && self.result.range.is_within(operand.range)
        };
        let ([a, b], [c, d]) = (&self.operands, &next.operands);
        let has_flag =
            |terms: &[&Number]| terms.iter().any(|term| term.range.is_within(Range::unsigned(1)));
        self.bits == next.bits
            && match (self.subtracts, next.subtracts) {
                // These are `a + b + d`, `a - b - d` and `c - (a + b)`.
                (false, false) => {
                    takes(0) && has_flag(&[a, b, d]) || takes(1) && has_flag(&[a, b, c])
                }
                (true, true) => takes(0) && has_flag(&[b, d]),
                (false, true) => takes(1) && has_flag(&[a, b]),
                (true, false) => false,
            }
    }
}

impl Reading {
    pub(super) fn compare(&mut self, flag: Value) -> Option<Number> {
        let (predicate, is_signed) = flag.predicate()?.unsigned();
        let [a, b] = [0, 1].map(|index| flag.operand(index));
        if predicate.is_equality() {
            (b.as_u128()? == 0 && self.max(a)? == 1).then_some(())?;
            let is_zero = predicate == Predicate::EQUAL;
            return Some(if is_zero { self.negate_flag(flag, a) } else { self.unsigned(a) });
        }
        // Each order is `a < b` or `b < a`, or the negation of one.
        let is_negated = matches!(predicate, Predicate::AT_LEAST | Predicate::AT_MOST);
        let is_swapped = matches!(predicate, Predicate::ABOVE | Predicate::AT_MOST);
        if is_signed {
            // Only a test of the sign is read, which LLVM writes as `a < 0` or `a > -1`.
            let limit = if is_swapped { ones(width(a)?) } else { 0 };
            let number = self.signed(a).filter(|_| b.as_u128() == Some(limit))?;
            return Some(self.is_negative(&number, is_negated != is_swapped));
        }
        let bits = width(a).filter(|bits| bits.is_multiple_of(32))?;
        if is_swapped && let Some(limit) = b.as_u128().filter(|&limit| limit < ones(bits)) {
            // LLVM writes `a >= limit + 1` so, and it is `limit + 1` that the source subtracts.
            let next = self.columns.low(&Number::constant((limit + 1) as i128), 4);
            let operands = [self.unsigned(a), next];
            return Some(self.overflow(flag, operands, bits, true, !is_negated));
        }
        let [less, greater] = if is_swapped { [b, a] } else { [a, b] };
        Some(match self.adds_to(less, greater) {
            true => self.carry(flag, [less.operand(0), less.operand(1)], is_negated),
            false => self.borrow(flag, [less, greater], is_negated),
        })
    }

    /// Whether `sum` adds to `term` something that fits their type, so that it is less only if it has wrapped.
    fn adds_to(&mut self, sum: Value, term: Value) -> bool {
        let is_sum = |value: Value| value.is_instruction() && value.is(Opcode::ADD);
        if !is_sum(sum) {
            return false;
        }
        let (digits, limit) = (self.unsigned(term).digits, ones(width(sum).unwrap_or(1)));
        let orders = |sum: Value| [0, 1].map(|index| (sum.operand(index), sum.operand(1 - index)));
        orders(sum).into_iter().any(|(first, second)| {
            // LLVM may have turned `term + (x + second)` into `(term + x) + second`.
            let is_exact = is_sum(first) && first.has_no_unsigned_wrap();
            self.unsigned(first).digits == digits
                || is_exact
                    && orders(first).into_iter().any(|(inner, x)| {
                        let rest = self.max(x).zip(self.max(second));
                        rest.is_some_and(|(x, second)| x <= limit - second)
                            && self.unsigned(inner).digits == digits
                    })
        })
    }

    pub(super) fn carry(&mut self, flag: Value, of: [Value; 2], is_negated: bool) -> Number {
        let operands = of.map(|operand| self.unsigned(operand));
        self.overflow(flag, operands, width(of[0]).unwrap_or(0), false, is_negated)
    }

    pub(super) fn borrow(&mut self, flag: Value, of: [Value; 2], is_negated: bool) -> Number {
        let operands = of.map(|operand| self.unsigned(operand));
        self.overflow(flag, operands, width(of[0]).unwrap_or(0), true, is_negated)
    }

    fn overflow(
        &mut self,
        flag: Value,
        operands: [Number; 2],
        bits: u32,
        subtracts: bool,
        is_negated: bool,
    ) -> Number {
        let (sign, len) = (if subtracts { -1 } else { 1 }, bits as usize / 32);
        let total = self.columns.add(&operands[0], &operands[1], sign, None);
        let result = self.columns.low(&total, len);
        self.overflows.insert(flag, Overflow { operands, result, bits, subtracts, is_negated });
        if subtracts {
            return self.is_negative(&total, is_negated);
        }
        let carry = self.columns.high(&total, len);
        if is_negated { self.columns.subtract_from(1, &carry) } else { carry }
    }

    fn is_negative(&mut self, number: &Number, is_negated: bool) -> Number {
        let sign = self.columns.sign(number);
        let (start, factor) = if is_negated { (1, 1) } else { (0, -1) };
        self.columns.add(&Number::constant(start), &sign, factor, None)
    }

    /// Reads `negation`, which is one minus `flag`.
    pub(super) fn negate_flag(&mut self, negation: Value, flag: Value) -> Number {
        if let Some(overflow) = self.overflows.get(&flag).cloned() {
            self.overflows
                .insert(negation, Overflow { is_negated: !overflow.is_negated, ..overflow });
        }
        let flag = self.unsigned(flag);
        self.columns.subtract_from(1, &flag)
    }

    /// Reads the `or` of two overflows that exclude each other, or the `and` of their negations.
    pub(super) fn join_flags(&mut self, join: Value) -> Option<Number> {
        let (flags, is_and) = match join.operands()[..] {
            [a, b] => ([a, b], join.is(Opcode::AND)),
            [a, set, b] if set.as_u128() == Some(1) => ([a, b], false),
            [a, b, clear] if clear.as_u128() == Some(0) => ([a, b], true),
            _ => return None,
        };
        let are_exclusive = match flags.map(|flag| self.overflows.get(&flag)) {
            [Some(a), Some(b)] if a.is_negated == is_and && b.is_negated == is_and => {
                a.excludes(b) || b.excludes(a)
            }
            _ => false,
        };
        (are_exclusive || join.is_sum()).then_some(())?;
        let [a, mut b] = flags.map(|flag| self.unsigned(flag));
        if is_and {
            b = self.columns.add(&b, &Number::constant(1), -1, None);
        }
        Some(self.columns.add(&a, &b, 1, Some(Range::unsigned(1))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflow_excludes_no_second_whose_operand_assumes_that_there_was_none() {
        let number =
            |digit, bits| Number { range: Range::unsigned(bits), ..Number::constant(digit) };
        let sum = |operands, result| Overflow {
            operands,
            result: number(result, 32),
            bits: 32,
            subtracts: false,
            is_negated: false,
        };
        let first = sum([number(2, 32), number(3, 32)], 5);
        let second = |bits| sum([number(5, bits), number(1, 1)], 6);
        assert!(first.excludes(&second(32)));
        assert!(!first.excludes(&second(31)));
    }
}
