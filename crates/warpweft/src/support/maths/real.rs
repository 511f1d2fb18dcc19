//! The operations on `f32` and `f64` that let one function body serve both.
//!
//! A GPU keeps an `f64` in two registers, so integer work on a float goes through its high word, which
//! has the sign and the exponent, or its low word. For an `f32`, both words are the whole value.

/// LLVM would turn many an `if` into a branch, on which the lanes of a warp diverge.
pub use std::hint::select_unpredictable as select;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::constants::Constants;

pub trait Real:
    Constants
    + Copy
    + PartialOrd
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The bits of precision.
    const DIGITS: i32;
    const IS_DOUBLE: bool = size_of::<Self>() == 8;
    /// The largest exponent, which is also the exponent field's bias.
    const BIAS: i32;
    /// The bit position of the exponent field in the high word.
    const SHIFT: u32;
    const ZERO: Self;
    const ONE: Self;
    const INFINITY: Self;
    const NAN: Self;
    const MIN_POSITIVE: Self;

    /// The nearest value.
    fn of(value: f64) -> Self;
    fn from_integer(value: i32) -> Self;
    fn high(self) -> i32;
    fn low(self) -> i32;
    fn with_high(self, high: i32) -> Self;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn trunc(self) -> Self;
}

macro_rules! real {
    ($ty:ident $bits:ident) => {
        impl Real for $ty {
            const DIGITS: i32 = $ty::MANTISSA_DIGITS as i32;
            const BIAS: i32 = $ty::MAX_EXP - 1;
            const SHIFT: u32 = $ty::MANTISSA_DIGITS - 1 - ($bits::BITS - 32);
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const INFINITY: Self = $ty::INFINITY;
            const NAN: Self = $ty::NAN;
            const MIN_POSITIVE: Self = $ty::MIN_POSITIVE;

            real! { @inline
                fn of(value: f64) -> Self { value as $ty }
                fn from_integer(value: i32) -> Self { value as $ty }
                fn high(self) -> i32 { (self.to_bits() >> ($bits::BITS - 32)) as i32 }
                fn low(self) -> i32 { self.to_bits() as i32 }
                fn with_high(self, high: i32) -> Self {
                    const LOW_BITS: u32 = $bits::BITS - 32;
                    let low = self.to_bits() & const { (1 << LOW_BITS) - 1 };
                    $ty::from_bits($bits::from(high.cast_unsigned()) << LOW_BITS | low)
                }
                fn mul_add(self, factor: Self, addend: Self) -> Self { self.mul_add(factor, addend) }
                fn min(self, other: Self) -> Self { self.min(other) }
                fn copysign(self, sign: Self) -> Self { self.copysign(sign) }
                fn abs(self) -> Self { self.abs() }
                fn sqrt(self) -> Self { self.sqrt() }
                fn trunc(self) -> Self { self.trunc() }
            }
        }
    };
    (@inline $($method:item)*) => { $(#[inline(always)] $method)* };
}

real!(f32 u32);
real!(f64 u64);

/// Evaluates a polynomial by Horner's rule. The loop is unrolled, since the coefficients are
/// constants.
#[inline(always)]
pub fn polynomial<T: Real>(x: T, coefficients: &[T]) -> T {
    let &[ref lower @ .., mut sum] = coefficients else { return T::ZERO };
    let mut lower = lower;
    while let &[ref rest @ .., coefficient] = lower {
        (sum, lower) = (sum.mul_add(x, coefficient), rest);
    }
    sum
}

/// 2<sup>exponent</sup>, which must be a normal number. Only the low 12 bits of `exponent` count.
#[inline(always)]
pub fn power_of_two<T: Real>(exponent: i32) -> T {
    T::ZERO.with_high(exponent.wrapping_add(T::BIAS) << T::SHIFT)
}

/// Adding this to a number under 2<sup>`DIGITS` - 2</sup> rounds it to an integer, which it leaves
/// in the low 22 bits of the sum. A GPU's instructions for rounding and conversion have an eighth
/// of the throughput.
#[inline(always)]
pub fn shifter<T: Real>() -> T {
    T::of(1.5) * power_of_two(const { T::DIGITS - 1 })
}

/// The integer nearest to `x * factor`, as a float and as the low 22 bits of an integer.
#[inline(always)]
pub fn nearest_integer<T: Real>(x: T, factor: T) -> (T, i32) {
    let sum = x.mul_add(factor, shifter());
    (sum - shifter(), sum.low())
}

/// The lesser of the two. Unlike `min`, it keeps a NaN in `x`.
#[inline(always)]
pub fn at_most<T: Real>(x: T, limit: T) -> T {
    select(x > limit, limit, x)
}

/// The greater of the two. Unlike `max`, it keeps a NaN in `x`.
#[inline(always)]
pub fn at_least<T: Real>(x: T, limit: T) -> T {
    select(x < limit, limit, x)
}

/// `a + b`, and the error of its rounding. `a` must be zero, or have an exponent no less than
/// `b`'s.
#[inline(always)]
pub fn exact_sum<T: Real>(a: T, b: T) -> (T, T) {
    let sum = a + b;
    (sum, (a - sum) + b)
}

/// `a * b`, and the error of its rounding.
#[inline(always)]
pub fn exact_product<T: Real>(a: T, b: T) -> (T, T) {
    let product = a * b;
    (product, a.mul_add(b, -product))
}
