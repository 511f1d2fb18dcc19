//! The transcendental functions, under their C names.
//!
//! The [`portable`] ones give the same bits on every GPU and on the replay device, because they use
//! only operations that IEEE 754 defines exactly. They are written for a GPU: fused multiply-adds
//! in the argument's own width, selects in place of branches, and no tables or local memory on the
//! usual path. Integer arithmetic wraps, so that a dev build adds no checks.

mod constants;
mod exponential;
pub mod hyperbolic;
mod inverse_trigonometric;
mod logarithm;
mod power;
mod real;
mod trigonometric;

/// Defines stand-ins. Each row has the names for `f64` and `f32`, and the function or functions to
/// call.
macro_rules! stand_ins {
    ($params:tt: $($double:ident $single:ident $(= $body:path $(| $single_body:path)?)?),* $(,)?) => {$(
        stand_ins!(@one $double $params f64: $($body,)? ::libm::$double,);
        stand_ins!(@one $single $params f32: $($($single_body,)? $body,)? ::libm::$single,);
    )*};
    (@one $name:ident ($($param:ident),*) $ty:ty: $body:path, $($unused:path,)*) => {
        #[inline(never)]
        pub fn $name($($param: $ty),*) -> $ty {
            $body($($param),*)
        }
    };
}

/// The default. A row with no body calls the `libm` crate, which is as portable but slower.
pub mod portable {
    use super::inverse_trigonometric as inverse;
    use super::{exponential, hyperbolic, logarithm, power, trigonometric};

    stand_ins! { (x):
        exp expf = exponential::exp,
        exp2 exp2f = exponential::exp2,
        expm1 expm1f = exponential::exp_m1,
        log logf = logarithm::ln,
        log1p log1pf = logarithm::ln_1p,
        log2 log2f = logarithm::log2,
        log10 log10f = logarithm::log10,
        cbrt cbrtf = power::cbrt,
        sin sinf = trigonometric::sin,
        cos cosf = trigonometric::cos,
        tan tanf = trigonometric::tan,
        asin asinf = inverse::asin,
        acos acosf = inverse::acos,
        atan atanf = inverse::atan,
        sinh sinhf = hyperbolic::sinh,
        cosh coshf = hyperbolic::cosh,
        tanh tanhf = hyperbolic::tanh | hyperbolic::tanh_f32,
        asinh asinhf = hyperbolic::asinh,
        acosh acoshf = hyperbolic::acosh,
        atanh atanhf = hyperbolic::atanh,
        exp10 exp10f, erf erff, erfc erfcf, tgamma tgammaf,
    }
    stand_ins! { (x, y):
        pow powf = power::pow,
        hypot hypotf = power::hypot,
        atan2 atan2f = inverse::atan2,
    }
}

/// For `maths = "libm"`, which gives the bits that the `libm` crate gives on the host.
pub mod libm {
    stand_ins!((x): acos acosf, asin asinf, asinh asinhf, atan atanf, atanh atanhf);
    stand_ins!((x): cos cosf, cosh coshf, sin sinf, sinh sinhf, tan tanf, tanh tanhf);
    stand_ins!((x): exp expf, exp10 exp10f, exp2 exp2f, expm1 expm1f);
    stand_ins!((x): log logf, log10 log10f, log1p log1pf, log2 log2f);
    stand_ins!((x): cbrt cbrtf, erf erff, erfc erfcf, tgamma tgammaf);
    stand_ins!((x, y): atan2 atan2f, hypot hypotf, pow powf);

    // libm 0.2.16 returns a number for some negative arguments, so those become NaN first.
    stand_ins!((x): acosh acoshf = checked_acosh | checked_acoshf);

    fn checked_acosh(x: f64) -> f64 {
        if x < 1.0 { f64::NAN } else { ::libm::acosh(x) }
    }

    fn checked_acoshf(x: f32) -> f32 {
        if x < 1.0 { f32::NAN } else { ::libm::acoshf(x) }
    }
}
