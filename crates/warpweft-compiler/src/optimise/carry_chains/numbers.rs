//! Exact arithmetic on numbers of several digits, which records its work as [`Columns`].

use super::columns::Columns;
use super::range::{Bound, Range};
use super::sums::{Sum, Term, Word};
use crate::llvm::Value;

/// An integer in base 2^32.
#[derive(Clone, Debug)]
pub(super) struct Number {
    /// The digits, lowest first. Each is a constant plus or minus at most one word. The last may be negative.
    pub(super) digits: Vec<Sum>,
    pub(super) range: Range,
}

impl Number {
    fn new(mut digits: Vec<Sum>, range: Range) -> Number {
        while digits.last().is_some_and(Sum::is_zero) {
            digits.pop();
        }
        Number { digits, range }
    }

    pub(super) fn constant(value: i128) -> Number {
        let range = Range::between(value, value);
        let top = (0..3).find(|&top| range.above(top).is_digit()).unwrap_or(3);
        let digit = |place| match value >> (32 * place) {
            rest if place == top => Sum::constant(rest),
            rest => Sum::constant(rest & 0xffff_ffff),
        };
        Number::new((0..=top).map(digit).collect(), range)
    }

    pub(super) fn digit(&self, place: usize) -> Sum {
        self.digits.get(place).cloned().unwrap_or_default()
    }

    /// Whether it takes any arithmetic to compute.
    pub(super) fn has_columns(&self) -> bool {
        self.digits.iter().any(|digit| digit.digits().next().is_some())
    }

    /// Joins two unsigned numbers, if no place has a digit of both.
    pub(super) fn overlay(&self, other: &Number) -> Option<Number> {
        let digit = |place| match (self.digit(place), other.digit(place)) {
            (digit, zero) | (zero, digit) if zero.is_zero() => Some(digit),
            _ => None,
        };
        let digits = (0..self.digits.len().max(other.digits.len())).map(digit);
        Some(Number::new(digits.collect::<Option<_>>()?, self.range + other.range))
    }

    /// Multiplies an unsigned number by `2^(32 * places)`. The result must fit 128 bits.
    pub(super) fn shifted(&self, places: usize) -> Number {
        let digits = [vec![Sum::default(); places], self.digits.clone()].concat();
        Number::new(digits, Range::up_to(self.range.max.bits() << (32 * places)))
    }
}

impl Columns {
    pub(super) fn input(&mut self, value: Value, max: u128) -> Number {
        let (index, len) = (self.inputs.len(), (128 - max.leading_zeros()).div_ceil(32));
        self.inputs.push((value, max));
        let digits = (0..len).map(|digit| Sum::of(Term::Word(Word::Input { index, digit })));
        Number::new(digits.collect(), Range::up_to(max))
    }

    /// Propagates the carries through sums at successive places, whose total is in `range`.
    fn total(&mut self, mut places: Vec<Sum>, range: Range) -> Number {
        while places.is_empty() || !range.above(places.len() - 1).is_digit() {
            places.push(Sum::default());
        }
        let top = places.len() - 1;
        self.propagate(&mut places, top);
        places[top] = self.name(places[top].clone(), range.above(top));
        Number::new(places, range)
    }

    /// Turns the first `count` sums into digits.
    fn propagate(&mut self, places: &mut [Sum], count: usize) {
        for place in 0..count {
            let carry;
            (places[place], carry) = self.split(places[place].clone());
            places[place + 1].add(&carry, 1);
        }
    }

    /// Computes `a + sign * b`, which is known to be within `limit`, if there is one.
    pub(super) fn add(
        &mut self,
        a: &Number,
        b: &Number,
        sign: i32,
        limit: Option<Range>,
    ) -> Number {
        let place = |place| {
            let mut sum = a.digit(place);
            sum.add(&b.digit(place), sign);
            sum
        };
        let range = if sign > 0 { a.range + b.range } else { a.range - b.range };
        let places = (0..a.digits.len().max(b.digits.len())).map(place).collect();
        self.total(places, limit.map_or(range, |limit| range.meet(limit)))
    }

    /// Computes `constant - number`.
    pub(super) fn subtract_from(&mut self, constant: i128, number: &Number) -> Number {
        self.add(&Number::constant(constant), number, -1, None)
    }

    /// Multiplies two unsigned numbers, modulo 2^128.
    pub(super) fn multiply(&mut self, a: &Number, b: &Number) -> Number {
        let [a_words, b_words] =
            [a, b].map(|factor| Vec::from_iter(factor.digits.iter().map(|digit| self.word(digit))));
        let mut places = vec![Sum::default(); (a_words.len() + b_words.len()).clamp(2, 5) - 1];
        for (i, &a_word) in a_words.iter().enumerate() {
            for (j, &b_word) in b_words.iter().enumerate().take(4 - i) {
                places[i + j].add(&self.product([a_word, b_word]), 1);
            }
        }
        match a.range.max.bits().checked_mul(b.range.max.bits()) {
            Some(max) => self.total(places, Range::up_to(max)),
            None => {
                places.resize(5, Sum::default());
                self.propagate(&mut places, 4);
                places.pop();
                Number::new(places, Range::unsigned(128))
            }
        }
    }

    /// The number's digits, with its top one split until more than `count` are there.
    fn extended(&mut self, number: &Number, count: usize) -> Vec<Sum> {
        let mut digits = number.digits.clone();
        while digits.len() <= count {
            if number.range.min >= Bound::ZERO || digits.is_empty() {
                digits.push(Sum::default());
            } else if let Some(top) = digits.pop() {
                digits.extend(<[Sum; 2]>::from(self.split(top)));
            }
        }
        digits
    }

    /// The remainder modulo `2^(32 * count)`.
    pub(super) fn low(&mut self, number: &Number, count: usize) -> Number {
        if number.range.is_within(Range::unsigned(32 * count as u32)) {
            return number.clone();
        }
        let mut digits = self.extended(number, count);
        digits.truncate(count);
        let max = digits.iter().rev().fold(0, |max: u128, digit| {
            max << 32 | self.range(digit).meet(Range::unsigned(32)).max.bits()
        });
        Number::new(digits, Range::up_to(max))
    }

    /// The quotient by `2^(32 * count)`, rounded down.
    pub(super) fn high(&mut self, number: &Number, count: usize) -> Number {
        Number::new(self.extended(number, count).split_off(count), number.range.above(count))
    }

    /// Returns -1 if the number is negative, and otherwise 0.
    pub(super) fn sign(&mut self, number: &Number) -> Number {
        let mut count = number.digits.len().saturating_sub(1);
        while !number.range.above(count).is_within(Range::signed(1)) {
            count += 1;
        }
        self.high(number, count)
    }
}
