//! The exponentials. Each writes its argument as `n ln(2) + r`, takes a polynomial of the small
//! `r`, and multiplies by 2<sup>n</sup>.

use std::f64::consts::LN_2;
use std::hint::cold_path;

use super::real::{
    Real, at_least, at_most, exact_sum, nearest_integer, polynomial, power_of_two, select, shifter,
};

#[inline(always)]
pub fn exp<T: Real>(x: T) -> T {
    exponential(x, T::LOG2_E[0], T::EXP, |x, n| n.mul_add(-T::LN_2[1], n.mul_add(-T::LN_2[0], x)))
}

#[inline(always)]
pub fn exp2<T: Real>(x: T) -> T {
    exponential(x, T::ONE, T::EXP2, |x, n| x - n)
}

/// 2<sup>x × factor</sup>. `remainder` gives `r` from `x` and `n`.
#[inline(always)]
fn exponential<T: Real>(x: T, factor: T, coefficients: &[T], remainder: impl Fn(T, T) -> T) -> T {
    let doubled_mantissa = |x: T, n: T| {
        let r = remainder(x, n);
        polynomial(r, coefficients).mul_add(r, T::of(2.0))
    };
    // A GPU has no single instruction for the lesser of two `f64`s, so a branch is cheaper than
    // clamping.
    if T::IS_DOUBLE {
        let (n, exponent) = nearest_integer(x, factor);
        let power = Power { mantissa: doubled_mantissa(x, n), exponent: exponent.wrapping_sub(1) };
        if is_normal_power(x, factor) {
            return power.normal_value();
        }
        cold_path();
        return power.any_value(x, factor);
    }
    // 2^n may be out of range, so it is applied in two steps: 2^-down through the mantissa's
    // exponent field, and then the rest by a product, which rounds a subnormal or overflows. Only
    // `n` has an upper limit, at which `down` is zero. So a NaN or a huge argument passes through
    // the mantissa.
    let (overflow, quarter) = (T::from_integer(const { T::BIAS + 1 }), T::of(0.25));
    let x = at_least(x, T::from_integer(const { -T::BIAS - T::DIGITS - 1 }) / factor);
    let limited = x.min(overflow / factor);
    let down = limited.mul_add(-quarter * factor, shifter::<T>() + quarter * overflow);
    let rest = limited.mul_add(factor, down);
    let mantissa = doubled_mantissa(x, rest - down);
    let lowered = Power { mantissa, exponent: down.low().wrapping_neg() }.normal_value();
    lowered * power_of_two(rest.low().wrapping_sub(1))
}

#[inline(always)]
pub fn exp_m1<T: Real>(x: T) -> T {
    // Beyond these limits the result is -1 or infinite.
    let least = T::of(-LN_2 * f64::from(const { T::DIGITS + 2 }));
    let clamped = at_most(at_least(x, least), T::of(LN_2 * (f64::from(T::BIAS) + 1.25)));
    // Up to 0.41 the polynomial does without `n`, whose 2^n - 1 would mostly cancel.
    let far = select(x.abs() < T::of(0.41), T::ZERO, clamped);
    let (n, exponent) = nearest_integer(far, T::LOG2_E[0]);
    let (head, tail) = (n.mul_add(-T::LN_2[0], clamped), n * -T::LN_2[1]);
    let r = head + tail;
    let tail = (r * r).mul_add(polynomial(r, T::EXP_M1), tail);
    // This is half the result, since 2^n itself may overflow where the result does not.
    let scale = power_of_two::<T>(exponent.wrapping_sub(1));
    let half = scale.mul_add(tail, scale.mul_add(head, scale - T::of(0.5)));
    select(x.abs() < power_of_two(const { -T::DIGITS }), x, half + half)
}

/// e<sup>head + tail</sup>, with little more error than its one rounding. `tail` must be under
/// 0.06.
#[inline(always)]
pub fn precise_exp<T: Real>(head: T, tail: T) -> Power<T> {
    let (n, exponent) = nearest_integer(head, T::LOG2_E[0]);
    let (r_head, r_tail) = (n.mul_add(-T::LN_2[0], head), n.mul_add(-T::LN_2[1], tail));
    let r = r_head + r_tail;
    let (sum, error) = exact_sum(T::ONE, r_head);
    Power { mantissa: sum + (r * r).mul_add(polynomial(r, T::EXP_M1), error + r_tail), exponent }
}

/// Whether 2<sup>x × factor</sup> is sure to be a normal number.
#[inline(always)]
pub fn is_normal_power<T: Real>(x: T, factor: T) -> bool {
    x.abs() < T::from_integer(const { T::BIAS - 3 }) / factor
}

/// `mantissa` × 2<sup>`exponent`</sup>, for a mantissa from 1/2 to 4. Only the exponent's low 22
/// bits count.
#[derive(Clone, Copy)]
pub struct Power<T> {
    pub mantissa: T,
    pub exponent: i32,
}

impl<T: Real> Power<T> {
    /// The value, which must be a normal number.
    #[inline(always)]
    pub fn normal_value(self) -> T {
        self.mantissa.with_high(self.mantissa.high().wrapping_add(self.exponent << T::SHIFT))
    }

    /// The value, given that this was computed as 2<sup>x × factor</sup> from any `x` at all.
    #[inline(always)]
    pub fn any_value(self, x: T, factor: T) -> T {
        // Of the two steps, the second rounds a subnormal or overflows.
        let half = self.exponent >> 1;
        let scaled =
            self.mantissa * power_of_two(half) * power_of_two(self.exponent.wrapping_sub(half));
        let is_near = x.abs() < T::from_integer(const { T::BIAS + 2 * T::DIGITS }) / factor;
        select(is_near, scaled, select(x < T::ZERO, T::ZERO, x + T::INFINITY))
    }
}
