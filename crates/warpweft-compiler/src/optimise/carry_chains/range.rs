//! The least and the greatest value of a number, which show where no carry can arise.

use std::ops::{Add, Neg, Sub};

/// A signed integer of 192 bits, which is enough for any sum of two `u128`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Bound {
    high: i128,
    low: u64,
}

impl Bound {
    pub(super) const ZERO: Bound = Bound { high: 0, low: 0 };

    pub(super) fn signed(value: i128) -> Bound {
        Bound { high: value >> 64, low: value as u64 }
    }

    pub(super) fn unsigned(value: u128) -> Bound {
        Bound { high: (value >> 64) as i128, low: value as u64 }
    }

    fn power_of_two(exponent: u32) -> Bound {
        match exponent {
            ..64 => Bound { high: 0, low: 1 << exponent },
            _ => Bound { high: 1 << (exponent - 64), low: 0 },
        }
    }

    /// The low 128 bits, in two's complement.
    pub(super) fn bits(self) -> u128 {
        (self.high as u128) << 64 | u128::from(self.low)
    }

    fn without_digit(self) -> Bound {
        Bound { high: self.high >> 32, low: (self.bits() >> 32) as u64 }
    }
}

impl Add for Bound {
    type Output = Bound;

    fn add(self, other: Bound) -> Bound {
        let (low, carry) = self.low.overflowing_add(other.low);
        Bound { high: self.high + other.high + i128::from(carry), low }
    }
}

impl Neg for Bound {
    type Output = Bound;

    fn neg(self) -> Bound {
        Bound { high: !self.high, low: !self.low } + Bound::signed(1)
    }
}

/// An interval, with both its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Range {
    pub(super) min: Bound,
    pub(super) max: Bound,
}

impl Range {
    pub(super) fn between(min: i128, max: i128) -> Range {
        Range { min: Bound::signed(min), max: Bound::signed(max) }
    }

    pub(super) fn up_to(max: u128) -> Range {
        Range { min: Bound::ZERO, max: Bound::unsigned(max) }
    }

    pub(super) fn unsigned(bits: u32) -> Range {
        Range { min: Bound::ZERO, max: Bound::power_of_two(bits) + Bound::signed(-1) }
    }

    pub(super) fn signed(bits: u32) -> Range {
        Range { min: -Bound::power_of_two(bits - 1), ..Range::unsigned(bits - 1) }
    }

    pub(super) fn is_within(self, other: Range) -> bool {
        other.min <= self.min && self.max <= other.max
    }

    /// The values that are in both. If there are none, which only poison can cause, it is `other`.
    pub(super) fn meet(self, other: Range) -> Range {
        let (min, max) = (self.min.max(other.min), self.max.min(other.max));
        if min <= max { Range { min, max } } else { other }
    }

    /// The range of the quotient by `2^(32 * digits)`, rounded down.
    pub(super) fn above(self, digits: usize) -> Range {
        let shift = |Range { min, max }, _| Range {
            min: Bound::without_digit(min),
            max: Bound::without_digit(max),
        };
        (0..digits).fold(self, shift)
    }

    /// Whether the number can be the top digit of a signed or an unsigned number.
    pub(super) fn is_digit(self) -> bool {
        self.is_within(Range::unsigned(32)) || self.is_within(Range::signed(32))
    }

    /// The ends of a range that fits an `i128`.
    pub(super) fn ends(self) -> (i128, i128) {
        (self.min.bits() as i128, self.max.bits() as i128)
    }
}

impl Add for Range {
    type Output = Range;

    fn add(self, other: Range) -> Range {
        Range { min: self.min + other.min, max: self.max + other.max }
    }
}

impl Neg for Range {
    type Output = Range;

    fn neg(self) -> Range {
        Range { min: -self.max, max: -self.min }
    }
}

impl Sub for Range {
    type Output = Range;

    fn sub(self, other: Range) -> Range {
        self + -other
    }
}
