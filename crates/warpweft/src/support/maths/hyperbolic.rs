//! The hyperbolic functions and their inverses.

use std::f64::consts::LN_2;

use super::exponential::{Power, precise_exp};
use super::logarithm::{Logarithm, ln_1p};
use super::real::{Real, at_most, nearest_integer, polynomial, power_of_two, select};
use crate::kernel::approx;

#[inline(always)]
pub fn sinh<T: Real>(x: T) -> T {
    let (rising, falling) = half_exponentials(x.abs());
    let square = x * x;
    let small = x.mul_add(square * polynomial(square, T::SINH), x);
    select(x.abs() < T::ONE, small, (rising - falling).copysign(x))
}

#[inline(always)]
pub fn cosh<T: Real>(x: T) -> T {
    let (rising, falling) = half_exponentials(x.abs());
    rising + falling
}

/// e<sup>x</sup> / 2, and e<sup>-x</sup> / 2 or else something too small to matter beside the
/// first.
#[inline(always)]
fn half_exponentials<T: Real>(x: T) -> (T, T) {
    let Power { mantissa, exponent } =
        precise_exp(at_most(x, T::of(LN_2 * (f64::from(T::BIAS) + 2.25))), -T::ZERO);
    let rising = mantissa * T::of(4.0) * power_of_two(exponent.wrapping_sub(3));
    (rising, T::of(0.25) * (T::ONE / at_most(rising, power_of_two(T::DIGITS))))
}

#[inline(always)]
pub fn tanh<T: Real>(x: T) -> T {
    let (numerator, denominator) = tanh_fraction(x);
    (numerator / denominator).copysign(x)
}

/// [`tanh`], without the test for extreme operands that a GPU's division starts with.
#[inline(always)]
pub fn tanh_f32(x: f32) -> f32 {
    let (numerator, denominator) = tanh_fraction(x);
    divide(numerator, denominator, approx::recip(denominator)).copysign(x)
}

/// Refines an estimate of `1 / denominator` into the quotient.
///
/// For every fraction that [`tanh_fraction`] gives, and every estimate within two units in the last
/// place, this is the correctly rounded quotient. So it does not depend on the GPU's estimate,
/// which PTX puts within one unit. The `maths-accuracy` benchmark tries all of them.
#[inline(always)]
pub fn divide(numerator: f32, denominator: f32, estimate: f32) -> f32 {
    let reciprocal = estimate.mul_add(estimate.mul_add(-denominator, 1.0), estimate);
    let quotient = numerator * reciprocal;
    quotient.mul_add(-denominator, numerator).mul_add(reciprocal, quotient)
}

/// `tanh|x|` as a numerator and a denominator.
///
/// With `|x| = n ln(2) / 2 + r` and `c = r coth(r)`, e<sup>2|x|</sup> is 2<sup>n</sup>
/// `(c + r) / (c - r)`. So the result is `(t + r) / (t + c)`, where `t` is (2<sup>n</sup> - 1)
/// `(c + r) / 2`.
#[inline(always)]
pub fn tanh_fraction<T: Real>(x: T) -> (T, T) {
    // From here on, the result rounds to 1.
    let limit = T::of(LN_2 / 2.0 * f64::from(const { T::DIGITS + 4 }));
    let x = at_most(x.abs(), limit);
    // The offset keeps `n` at zero until the result passes 1/4, since below that `t + r` cancels
    // too much.
    let (n, exponent) = nearest_integer(x - T::of(0.0885), T::of(2.0 / LN_2));
    let r = n.mul_add(T::of(-0.5) * T::LN_2[0], x);
    let r = if T::IS_DOUBLE { n.mul_add(T::of(-0.5) * T::LN_2[1], r) } else { r };
    let c = (r * r).mul_add(polynomial(r * r, T::COTH), T::ONE);
    let scale = power_of_two::<T>(exponent.wrapping_sub(1)) - T::of(0.5);
    (scale.mul_add(c + r, r), scale.mul_add(c + r, c))
}

#[inline(always)]
pub fn asinh<T: Logarithm>(x: T) -> T {
    let a = x.abs();
    ln_of_root_sum(a, a + a * a / (T::ONE + a.mul_add(a, T::ONE).sqrt())).copysign(x)
}

#[inline(always)]
pub fn acosh<T: Logarithm>(x: T) -> T {
    let excess = x - T::ONE;
    let result = ln_of_root_sum(x, excess + excess.mul_add(excess, excess + excess).sqrt());
    select(x < T::ONE, T::NAN, result)
}

/// `ln(x + √(x² ± 1))`, given that sum less one. For a huge `x`, whose square may overflow, it is
/// `ln(2 x)`.
#[inline(always)]
fn ln_of_root_sum<T: Logarithm>(x: T, sum_less_one: T) -> T {
    let is_huge = x > power_of_two(T::DIGITS);
    ln_1p(select(is_huge, x, sum_less_one)) + select(is_huge, T::LN_2[0], T::ZERO)
}

#[inline(always)]
pub fn atanh<T: Logarithm>(x: T) -> T {
    let a = x.abs();
    (T::of(0.5) * ln_1p((a + a) / (T::ONE - a))).copysign(x)
}
