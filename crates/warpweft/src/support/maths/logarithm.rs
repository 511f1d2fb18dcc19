//! The logarithms. Each writes its argument as 2<sup>exponent</sup> × (1 + f), with `1 + f` from √½
//! to √2.

use std::f64::consts::FRAC_1_SQRT_2;

use super::constants::{LN_1P, LN_ODD, RECIPROCAL};
use super::real::{Real, exact_product, polynomial, power_of_two, select};

/// The steps that differ between the widths.
pub trait Logarithm: Real {
    /// Two factors of `ln(1 + f) - f`.
    fn excess(f: Self) -> (Self, Self);
    /// `1 / (1 + f / 2)`, to about one unit in the last place.
    fn midpoint_reciprocal(f: Self) -> Self;
}

/// At this precision, polynomials are cheaper than a division.
impl Logarithm for f32 {
    #[inline(always)]
    fn excess(f: f32) -> (f32, f32) {
        (f, f * polynomial(f, LN_1P))
    }

    #[inline(always)]
    fn midpoint_reciprocal(f: f32) -> f32 {
        let estimate = polynomial(f, RECIPROCAL);
        estimate.mul_add(estimate.mul_add(-0.5 * f, 1.0 - estimate), estimate)
    }
}

impl Logarithm for f64 {
    /// With `u = f / (1 + f / 2)`, the logarithm is `2 atanh(u / 2)`, and `u = f - u f / 2`.
    #[inline(always)]
    fn excess(f: f64) -> (f64, f64) {
        let u = f * Self::midpoint_reciprocal(f);
        (u, (u * u).mul_add(polynomial(u * u, LN_ODD), -0.5 * f))
    }

    #[inline(always)]
    fn midpoint_reciprocal(f: f64) -> f64 {
        1.0 / f.mul_add(0.5, 1.0)
    }
}

#[inline(always)]
pub fn ln<T: Logarithm>(x: T) -> T {
    let (exponent, f) = split(x);
    if T::IS_DOUBLE {
        return within_domain(x, natural(exponent, f, -T::ZERO));
    }
    // The `f32` nearest to ln(2) happens to be within a thirtieth of a unit of it, so one product
    // will do.
    let (a, b) = T::excess(f);
    within_domain(x, exponent.mul_add(T::LN_2[0], a.mul_add(b, f)))
}

#[inline(always)]
pub fn ln_1p<T: Logarithm>(x: T) -> T {
    let sum = T::ONE + x;
    let (exponent, f) = split_normal(sum, T::ZERO);
    // The rounding error of the sum, times the logarithm's slope. The slope is roughly 2^-exponent (1 -
    // f + 0.9 f²).
    let lost = x - (sum - T::ONE);
    let scale =
        power_of_two::<T>(normalising_shift(sum.min(T::of(1e30))).wrapping_neg() >> T::SHIFT);
    let correction = lost * scale * f.mul_add(f.mul_add(T::of(0.9), -T::ONE), T::ONE);
    within_domain(sum, natural(exponent, f, correction).copysign(x))
}

#[inline(always)]
pub fn log2<T: Logarithm>(x: T) -> T {
    let (exponent, f) = split(x);
    within_domain(x, exponent + scaled_ln_1p(f, T::LOG2_E, -T::ZERO))
}

#[inline(always)]
pub fn log10<T: Logarithm>(x: T) -> T {
    let (exponent, f) = split(x);
    let fraction = scaled_ln_1p(f, T::LOG10_E, exponent * T::LOG10_2[1]);
    within_domain(x, exponent.mul_add(T::LOG10_2[0], fraction))
}

/// The logarithm of a positive, finite number as a sum, with about ten more bits than `T` has. The
/// second part is under 2<sup>-12</sup> of the first.
#[inline(always)]
pub fn precise_ln<T: Logarithm>(x: T) -> (T, T) {
    // ln(1 + f) = u + u³ / 12 + u⁵ P(u²), where u = f / (1 + f / 2). The first two terms carry
    // their errors.
    let (exponent, f) = split(x);
    let reciprocal = T::midpoint_reciprocal(f);
    let u = f * reciprocal;
    let u_error = u.mul_add(T::of(-0.5) * f, f - u) * reciprocal;
    let (square, square_error) = exact_product(u, u);
    let (cube, cube_error) = exact_product(square, u);
    let head = cube.mul_add(T::TWELFTH[0], u);
    let tail = cube.mul_add(T::TWELFTH[0], u - head);
    let tail = square_error.mul_add(u, cube_error).mul_add(T::TWELFTH[0], tail);
    // The logarithm's slope in u is 1 / (1 - u² / 4), which this follows closely enough.
    let tail = u_error.mul_add(square.mul_add(T::of(0.257), T::ONE), tail);
    let tail = cube.mul_add(square.mul_add(polynomial(square, T::LN_TAIL), T::TWELFTH[1]), tail);
    add_multiple_of_ln_2(exponent, head, tail)
}

/// `factor * ln(1 + f) + addend`, where the factor is a sum and the addend is tiny.
#[inline(always)]
fn scaled_ln_1p<T: Logarithm>(f: T, factor: [T; 2], addend: T) -> T {
    let (a, b) = T::excess(f);
    let small = f.mul_add(factor[1], addend);
    f.mul_add(factor[0], (a * b).mul_add(factor[0], small))
}

/// `exponent ln(2) + ln(1 + f) + correction`, where the correction is tiny.
#[inline(always)]
fn natural<T: Logarithm>(exponent: T, f: T, correction: T) -> T {
    let (a, b) = T::excess(f);
    let (head, tail) = add_multiple_of_ln_2(exponent, f, correction);
    head + a.mul_add(b, tail)
}

/// `multiple ln(2) + head + tail` as a new head and tail. `head` must be under `ln(2)`.
#[inline(always)]
fn add_multiple_of_ln_2<T: Real>(multiple: T, head: T, tail: T) -> (T, T) {
    let sum = multiple.mul_add(T::SHORT_LN_2[0], head);
    let error = multiple.mul_add(T::SHORT_LN_2[0], -sum) + head;
    (sum, multiple.mul_add(T::SHORT_LN_2[1], error + tail))
}

/// The exponent and `f` of a positive, finite number.
#[inline(always)]
fn split<T: Real>(x: T) -> (T, T) {
    let is_subnormal = x < T::MIN_POSITIVE;
    let normal = select(is_subnormal, x * power_of_two(T::DIGITS), x);
    split_normal(normal, select(is_subnormal, -T::from_integer(T::DIGITS), T::ZERO))
}

#[inline(always)]
fn split_normal<T: Real>(x: T, exponent_offset: T) -> (T, T) {
    let shift = normalising_shift(x);
    let unit = power_of_two(const { -(T::SHIFT as i32) });
    let exponent = T::from_integer(shift).mul_add(unit, exponent_offset);
    (exponent, x.with_high(x.high().wrapping_sub(shift)) - T::ONE)
}

/// The exponent of a normal number, at the place of the high word's exponent field.
#[inline(always)]
fn normalising_shift<T: Real>(x: T) -> i32 {
    x.high().wrapping_sub(T::of(FRAC_1_SQRT_2).high()) & (-1 << T::SHIFT)
}

/// `logarithm` if `x` is positive and finite, and otherwise the value that every logarithm has
/// there.
#[inline(always)]
fn within_domain<T: Real>(x: T, logarithm: T) -> T {
    // As unsigned integers, negative numbers and NaNs lie above infinity.
    let is_finite_and_positive = x.high().cast_unsigned() < T::INFINITY.high().cast_unsigned();
    let result = select(is_finite_and_positive, logarithm, x.mul_add(T::INFINITY, T::INFINITY));
    select(x == T::ZERO, -T::INFINITY, result)
}
