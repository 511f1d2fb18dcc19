//! The rest of C's maths library. The functions that the `maths` setting chooses are in `support::maths`,
//! and `fmod` comes from the toolchain's `compiler_builtins`.
//!
//! None of these sets `errno`, and the rounding mode is always to nearest.

use std::ffi::{c_int, c_long};

/// Defines each function for both widths, given its two names. In a row, `F` is the float type and `M` has the
/// `libm` crate's functions for it.
macro_rules! both_widths {
    ($(fn $double:ident $single:ident $params:tt $(-> $result:ty)? $body:block)*) => {
        pub mod double {
            use super::*;
            type F = f64;
            type M = ::libm::Libm<F>;
            $(#[inline(never)] pub fn $double $params $(-> $result)? $body)*
        }

        pub mod single {
            use super::*;
            type F = f32;
            type M = ::libm::Libm<F>;
            $(#[inline(never)] pub fn $single $params $(-> $result)? $body)*
        }
    };
}

/// A C function's out-parameter for a second result, which need not be initialised yet.
type Out<'a, T> = &'a mut std::mem::MaybeUninit<T>;

#[inline(always)]
fn split<A, B>((first, second): (A, B), out: Out<'_, B>) -> A {
    out.write(second);
    first
}

/// Converts a whole number as the host does, which on x86 gives the least integer for one that does not fit.
#[inline(always)]
fn to_long(x: impl Into<f64>) -> c_long {
    let x: f64 = x.into();
    let is_invalid = x.is_nan() || x >= c_long::MAX as f64;
    match crate::sys::processor::INVALID_LONG {
        Some(invalid) if is_invalid => invalid,
        _ => x as c_long,
    }
}

both_widths! {
    fn fabs fabsf(x: F) -> F { x.abs() }
    fn copysign copysignf(x: F, sign: F) -> F { x.copysign(sign) }
    fn fmax fmaxf(x: F, y: F) -> F { x.max(y) }
    fn fmin fminf(x: F, y: F) -> F { x.min(y) }
    fn fdim fdimf(x: F, y: F) -> F { if x <= y { 0.0 } else { x - y } }
    fn fma fmaf(x: F, y: F, z: F) -> F { x.mul_add(y, z) }
    fn sqrt sqrtf(x: F) -> F { x.sqrt() }
    fn nextafter nextafterf(x: F, towards: F) -> F { M::nextafter(x, towards) }

    fn ceil ceilf(x: F) -> F { x.ceil() }
    fn floor floorf(x: F) -> F { x.floor() }
    fn trunc truncf(x: F) -> F { x.trunc() }
    fn round roundf(x: F) -> F { x.round() }
    fn roundeven roundevenf(x: F) -> F { x.round_ties_even() }
    fn rint rintf(x: F) -> F { x.round_ties_even() }
    fn nearbyint nearbyintf(x: F) -> F { x.round_ties_even() }
    fn lround lroundf(x: F) -> c_long { to_long(x.round()) }
    fn llround llroundf(x: F) -> c_long { to_long(x.round()) }
    fn lrint lrintf(x: F) -> c_long { to_long(x.round_ties_even()) }
    fn llrint llrintf(x: F) -> c_long { to_long(x.round_ties_even()) }
    fn modf modff(x: F, whole: Out<'_, F>) -> F { split(M::modf(x), whole) }
    fn remainder remainderf(x: F, y: F) -> F { M::remainder(x, y) }
    fn remquo remquof(x: F, y: F, quotient: Out<'_, c_int>) -> F { split(M::remquo(x, y), quotient) }

    fn ldexp ldexpf(x: F, exponent: c_int) -> F { M::scalbn(x, exponent) }
    fn scalbn scalbnf(x: F, exponent: c_int) -> F { M::scalbn(x, exponent) }
    fn scalbln scalblnf(x: F, exponent: c_long) -> F {
        M::scalbn(x, exponent.clamp(c_int::MIN as c_long, c_int::MAX as c_long) as c_int)
    }
    fn frexp frexpf(x: F, exponent: Out<'_, c_int>) -> F { split(M::frexp(x), exponent) }
    fn ilogb ilogbf(x: F) -> c_int { M::ilogb(x) }
    fn logb logbf(x: F) -> F {
        if x == 0.0 { F::NEG_INFINITY } else if x.is_finite() { M::ilogb(x) as F } else { x.abs() }
    }

    fn sincos sincosf(x: F, sin: Out<'_, F>, cos: Out<'_, F>) { sin.write(split(x.sin_cos(), cos)); }
    fn lgamma lgammaf(x: F) -> F { M::lgamma(x) }
    fn lgamma_r lgammaf_r(x: F, sign: Out<'_, c_int>) -> F { split(M::lgamma_r(x), sign) }
    fn j0 j0f(x: F) -> F { M::j0(x) }
    fn j1 j1f(x: F) -> F { M::j1(x) }
    fn jn jnf(order: c_int, x: F) -> F { M::jn(order, x) }
    fn y0 y0f(x: F) -> F { M::y0(x) }
    fn y1 y1f(x: F) -> F { M::y1(x) }
    fn yn ynf(order: c_int, x: F) -> F { M::yn(order, x) }
}
