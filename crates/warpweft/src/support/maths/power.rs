//! Powers and roots.

use std::hint::cold_path;

use super::exponential::{is_normal_power, precise_exp};
use super::logarithm::{Logarithm, precise_ln};
use super::real::{Real, exact_product, exact_sum, power_of_two, select};

/// e<sup>y ln|x|</sup>. The exponential magnifies the product's error by up to the product's size,
/// so the logarithm and the product are sums of two floats.
#[inline(always)]
pub fn pow<T: Logarithm>(x: T, y: T) -> T {
    let (head, tail) = precise_ln(x.abs());
    let (product, error) = exact_product(y, head);
    let (product, error) = match T::IS_DOUBLE {
        // The range of `f64` is wide enough for the tail to outgrow what `precise_exp` takes.
        true => exact_sum(product, y.mul_add(tail, error)),
        false => (product, y.mul_add(tail, error)),
    };
    let power = precise_exp(product, error);
    // One comparison of integers leaves out zero, infinity, NaNs and negative numbers.
    let below = |x: T| x.high().wrapping_sub(1).cast_unsigned();
    if (below(x) < below(T::INFINITY)) & is_normal_power(product, T::LOG2_E[0]) {
        return power.normal_value();
    }
    cold_path();
    // `precise_ln` does not handle zeros, infinities and NaNs.
    let is_ordinary = (x != T::ZERO) & (x.abs() < T::INFINITY);
    let logarithm = y * select(is_ordinary, head, (x.abs() - T::ONE) * T::INFINITY);
    let is_one =
        (y == T::ZERO) | (x == T::ONE) | (x == -T::ONE) & (y.abs() > power_of_two(T::DIGITS));
    let magnitude = select(is_one, T::ONE, power.any_value(logarithm, T::LOG2_E[0]));
    let half = T::of(0.5) * y;
    let of_integer = select(half.trunc() == half, magnitude, magnitude.copysign(x));
    let of_fraction = select(is_ordinary & (x < T::ZERO), T::NAN, magnitude);
    select(y.trunc() == y, of_integer, of_fraction)
}

#[inline(always)]
pub fn cbrt<T: Real>(x: T) -> T {
    // A tiny argument is scaled up, so that it is normal and the residual below does not underflow.
    let is_tiny = x.abs() < power_of_two(-60);
    let a = select(is_tiny, x.abs() * power_of_two(120), x.abs());
    // The high word is roughly a logarithm, so a third of it gives a^(-1/3) to within 3.5%.
    let offset = const { ((T::BIAS as f64 * 4.0 / 3.0 - 0.0662) * (1 << T::SHIFT) as f64) as u32 };
    let mut inverse = T::ZERO.with_high(offset.wrapping_sub(a.high().cast_unsigned() / 3) as i32);
    inverse = refine_inverse_cbrt(a, inverse);
    if T::IS_DOUBLE {
        inverse = refine_inverse_cbrt(a, inverse);
    }
    let slope = inverse * inverse;
    let root = a * slope;
    let root = (root * root).mul_add(-root, a).mul_add(slope * T::of(1.0 / 3.0), root);
    let root = select(is_tiny, root * power_of_two(-40), root);
    select((x != T::ZERO) & (a < T::INFINITY), root.copysign(x), x)
}

/// Raises the relative error to its fourth power, by the series of (1 - e)<sup>-1/3</sup>.
#[inline(always)]
fn refine_inverse_cbrt<T: Real>(a: T, inverse: T) -> T {
    let e = (a * inverse).mul_add(-(inverse * inverse), T::ONE);
    let series = e.mul_add(T::of(14.0 / 81.0), T::of(2.0 / 9.0)).mul_add(e, T::of(1.0 / 3.0));
    (inverse * e).mul_add(series, inverse)
}

#[inline(always)]
pub fn hypot<T: Real>(x: T, y: T) -> T {
    let (x, y) = (x.abs(), y.abs());
    let (small, large) = (select(x < y, x, y), select(x < y, y, x));
    // Scaling by the larger one's exponent keeps the squares in range.
    let exponent = (large.high() >> T::SHIFT).wrapping_sub(T::BIAS);
    let exponent = exponent.max(const { 1 - T::BIAS }).min(const { T::BIAS - 1 });
    let down = power_of_two::<T>(exponent.wrapping_neg());
    let (small, large) = (small * down, large * down);
    let length = large.mul_add(large, small * small).sqrt() * power_of_two(exponent);
    select((x == T::INFINITY) | (y == T::INFINITY), T::INFINITY, length)
}
