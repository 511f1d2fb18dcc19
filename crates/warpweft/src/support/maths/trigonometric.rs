//! The sine, cosine and tangent. Each writes its argument as `n π / 2 + r`, with `|r|` up to
//! `π / 4`.

use std::f64::consts::FRAC_2_PI;
use std::hint::cold_path;

use super::constants::{QUARTER_PI, TWO_OVER_PI};
use super::real::{Real, nearest_integer, polynomial, power_of_two, select};

#[inline(always)]
pub fn sin<T: Real>(x: T) -> T {
    reduce(x).sin_after(0)
}

#[inline(always)]
pub fn cos<T: Real>(x: T) -> T {
    reduce(x).sin_after(1)
}

#[inline(always)]
pub fn tan<T: Real>(x: T) -> T {
    let angle = reduce(x);
    let tangent = angle.odd_series(T::TAN);
    select(angle.quadrant & 1 == 0, tangent, -T::ONE / tangent)
}

/// The angle `quadrant π / 2 + r - excess`, where `excess` is what rounding added to `r`.
#[derive(Clone, Copy)]
struct Reduced<T> {
    r: T,
    excess: T,
    /// Only its low two bits count.
    quadrant: i32,
}

impl<T: Real> Reduced<T> {
    /// The sine of the angle plus this many quadrants. Evaluating both polynomials costs no more than
    /// selecting each coefficient would, and the sine and cosine of one angle share them.
    #[inline(always)]
    fn sin_after(self, quadrants: i32) -> T {
        let (quadrant, square) = (self.quadrant.wrapping_add(quadrants), self.r * self.r);
        let cosine = square.mul_add(polynomial(square, T::COS), T::ONE);
        let value = select(quadrant & 1 == 0, self.odd_series(T::SIN), cosine);
        value.with_high(value.high() ^ (quadrant << 30 & i32::MIN))
    }

    /// `r + r³ P(r²) - excess`. It ends in a subtraction, which keeps the sign of -0.
    #[inline(always)]
    fn odd_series(self, coefficients: &[T]) -> T {
        let square = self.r * self.r;
        self.r - (square * self.r).mul_add(-polynomial(square, coefficients), self.excess)
    }
}

/// Cody and Waite's reduction, which subtracts `n π / 2` in three parts.
#[inline(always)]
fn reduce<T: Real>(x: T) -> Reduced<T> {
    let (n, quadrant) = nearest_integer(x, T::of(FRAC_2_PI));
    let [first, second, third] = T::HALF_PI;
    // `head` and `r - head` are exact, so `excess` recovers both roundings that went into `r`.
    let head = n.mul_add(-first, x);
    let r = head - n * second;
    let excess = n.mul_add(third, n.mul_add(second, r - head));
    // Beyond this, three parts are too few.
    if x.abs() > power_of_two(if T::IS_DOUBLE { 31 } else { 17 }) {
        cold_path();
        let (r, rest) = reduce_huge(x);
        return Reduced { r, excess: T::of(rest.into()), quadrant: rest.low() };
    }
    Reduced { r, excess, quadrant }
}

/// Payne and Hanek's reduction, which multiplies by those bits of `2 / π` that affect the product
/// modulo 4.
///
/// It returns `r`, and the excess with the quadrant in place of its two lowest bits. rustc returns
/// a pair in registers, but three values through memory, and every caller would then need a stack
/// frame.
#[cold]
#[inline(never)]
fn reduce_huge<T: Real>(x: T) -> (T, f32) {
    let bits = Into::<f64>::into(x.abs()).to_bits();
    let mantissa = u128::from(bits & ((1 << 52) - 1) | 1 << 52);
    // |x| = mantissa × 2^(field - 1075), so the bits of weight 2^(1077 - field) and more add
    // multiples of 4.
    let skipped = (bits >> 52).wrapping_sub(1077 - 128) as usize;
    let word = |index: usize| {
        let word = |index| u128::from(TWO_OVER_PI.get(index).copied().unwrap_or(0));
        let index = index.wrapping_add(skipped / 64);
        (word(index) << 64 | word(index.wrapping_add(1))).wrapping_shl(skipped as u32 % 64) >> 64
    };
    // The product has two bits before the point, and 126 after it.
    let product = mantissa.wrapping_mul(word(0) << 64 | word(1));
    let product = product.wrapping_add(mantissa.wrapping_mul(word(2)) >> 64);
    let quadrant = (product.wrapping_add(1 << 125) >> 126) as i32;
    let fraction = (product << 2).cast_signed();

    let zeros = fraction.unsigned_abs().leading_zeros();
    let leading = fraction.unsigned_abs().wrapping_shl(zeros) >> 64;
    let radians = (leading.wrapping_mul(QUARTER_PI.into()) >> 64) as u64;
    let sign = if (fraction < 0) == (x < T::ZERO) { 1.0 } else { -1.0 };
    let unit = sign * power_of_two::<f64>((-63i32).wrapping_sub_unsigned(zeros));
    let (head, tail) = ((radians >> 32 << 32) as f64 * unit, f64::from(radians as u32) * unit);
    let r = if x.abs() == T::INFINITY { T::NAN } else { T::of(head + tail) };
    let quadrant = if x < T::ZERO { quadrant.wrapping_neg() } else { quadrant };
    let excess = (r.into() - head - tail) as f32;
    (r, excess.with_high(excess.high() & !3 | quadrant & 3))
}
