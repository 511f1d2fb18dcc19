//! Intervals of mathematical integers.

use std::ops::{Add, Mul, Neg, Sub};

/// The integers from `least` to `most`. The extremes of `i128` stand for no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interval {
    pub(crate) least: i128,
    pub(crate) most: i128,
}

const INFINITY: i128 = i128::MAX;

impl Interval {
    pub(crate) const ALL: Interval = Interval::new(-INFINITY, INFINITY);

    pub(crate) const fn new(least: i128, most: i128) -> Interval {
        Interval { least, most }
    }

    pub(crate) const fn only(number: i128) -> Interval {
        Interval::new(number, number)
    }

    /// The values of an integer type of up to 64 bits.
    pub(crate) const fn of_type(bits: u32, is_signed: bool) -> Interval {
        let least = if is_signed { -(1 << (bits - 1)) } else { 0 };
        Interval::new(least, least + (1 << bits) - 1)
    }

    pub(crate) fn as_number(self) -> Option<i128> {
        (self.least == self.most).then_some(self.least)
    }

    pub(crate) fn contains(self, other: Interval) -> bool {
        self.least <= other.least && other.most <= self.most
    }

    pub(crate) fn hull(self, other: Interval) -> Interval {
        Interval::new(self.least.min(other.least), self.most.max(other.most))
    }

    /// Returns the intersection with `limits`, or the nearest limit if the intersection is empty.
    pub(crate) fn clamped(self, limits: Interval) -> Interval {
        let clamp = |end: i128| end.clamp(limits.least, limits.most);
        Interval::new(clamp(self.least), clamp(self.most))
    }

    /// The results of an operation that is monotonic in each operand.
    pub(crate) fn combine(self, other: Interval, operation: impl Fn(i128, i128) -> i128) -> Self {
        let row = |left| {
            Interval::only(operation(left, other.least))
                .hull(Interval::only(operation(left, other.most)))
        };
        row(self.least).hull(row(self.most))
    }

    /// Returns the values of an integer type that are congruent to this interval's members.
    pub(crate) fn wrapped(self, bits: u32, is_signed: bool) -> Interval {
        let all = Interval::of_type(bits, is_signed);
        if !Interval::new(-1 << 120, 1 << 120).contains(self) {
            return all;
        }
        let moved = self - Interval::only((self.least - all.least) >> bits << bits);
        if all.contains(moved) { moved } else { all }
    }
}

impl Add for Interval {
    type Output = Interval;

    fn add(self, other: Interval) -> Interval {
        let upper = |a: i128, b: i128| match a.max(b) {
            INFINITY => INFINITY,
            _ => a.saturating_add(b).max(-INFINITY),
        };
        Interval::new(-upper(-self.least, -other.least), upper(self.most, other.most))
    }
}

impl Neg for Interval {
    type Output = Interval;

    fn neg(self) -> Interval {
        Interval::new(-self.most, -self.least)
    }
}

impl Sub for Interval {
    type Output = Interval;

    fn sub(self, other: Interval) -> Interval {
        self + -other
    }
}

impl Mul for Interval {
    type Output = Interval;

    fn mul(self, other: Interval) -> Interval {
        self.combine(other, |a, b| a.saturating_mul(b).max(-INFINITY))
    }
}

#[test]
fn an_interval_that_straddles_a_types_end_wraps_to_all_of_it() {
    let around_zero = Interval::new(-1, 5);
    assert_eq!(around_zero.wrapped(8, true), around_zero);
    assert_eq!(around_zero.wrapped(8, false), Interval::new(0, 255));
    assert_eq!(Interval::new(-3, -2).wrapped(8, false), Interval::new(253, 254));
    assert_eq!((Interval::ALL + Interval::only(7)).wrapped(8, true), Interval::new(-128, 127));
}
