//! The inverse trigonometric functions. Each takes an odd polynomial of a reduced argument, and
//! adds the result to a multiple of `π / 2` or subtracts it.

use super::real::{Real, polynomial, select};

#[inline(always)]
pub fn asin<T: Real>(x: T) -> T {
    let (is_far, head, tail) = reduced_asin(x);
    let far = (T::HALF_PI[0] - (head + head)) + tail.mul_add(T::of(-2.0), T::HALF_PI[1]);
    select(is_far, far, head + tail).copysign(x)
}

#[inline(always)]
pub fn acos<T: Real>(x: T) -> T {
    // It is π / 2 - asin(x) near zero, twice the reduced angle near 1, and π less that near -1.
    let (is_far, head, tail) = reduced_asin(x);
    let factor = select(is_far, T::of(2.0), T::ONE).copysign(select(is_far, x, -x));
    let quadrants = select(is_far, T::ONE - T::ONE.copysign(x), T::ONE);
    let small = factor.mul_add(head, factor.mul_add(tail, T::ZERO));
    add_quadrants(quadrants, small)
}

/// Whether `|x|` is over a half, and an angle as a sum: `asin(√((1 - |x|) / 2))` if so, or else
/// `asin|x|`.
#[inline(always)]
fn reduced_asin<T: Real>(x: T) -> (bool, T, T) {
    let is_far = x.abs() > T::of(0.5);
    let far_square = x.abs().mul_add(T::of(-0.5), T::of(0.5));
    let (sine, square) =
        (select(is_far, far_square.sqrt(), x.abs()), select(is_far, far_square, x * x));
    (is_far, sine, sine * square * polynomial(square, T::ASIN))
}

#[inline(always)]
pub fn atan<T: Real>(x: T) -> T {
    let is_steep = x.abs() > T::ONE;
    let angle = small_atan(select(is_steep, T::ONE / x.abs(), x.abs()));
    select(is_steep, add_quadrants(T::ONE, -angle), angle).copysign(x)
}

#[inline(always)]
pub fn atan2<T: Real>(y: T, x: T) -> T {
    let (is_steep, is_left) = (y.abs() > x.abs(), x.high() < 0);
    let (small, large) = (select(is_steep, x, y).abs(), select(is_steep, y, x).abs());
    // Two zeros lie on the axis, and two infinities on the diagonal.
    let tie = select(large == T::ZERO, T::ZERO, T::ONE);
    let angle = small_atan(select(small == large, tie, small / large));
    let quadrants = select(is_steep, T::ONE, select(is_left, T::of(2.0), T::ZERO));
    add_quadrants(quadrants, select(is_steep == is_left, angle, -angle)).copysign(y)
}

/// The arctangent of a number from 0 to 1.
#[inline(always)]
fn small_atan<T: Real>(x: T) -> T {
    let square = x * x;
    x.mul_add(square * polynomial(square, T::ATAN), x)
}

/// `quadrants π / 2 + angle` with one rounding, for 0, 1 or 2 quadrants.
#[inline(always)]
fn add_quadrants<T: Real>(quadrants: T, angle: T) -> T {
    (quadrants * T::HALF_PI_FACTORS[0]).mul_add(T::HALF_PI_FACTORS[1], angle)
}
