//! Fast approximations from the GPU's special function unit. Each takes one instruction, is accurate to
//! about 22 bits, and flushes subnormals to zero.
//!
//! `#[kernel(fp = "fast")]` makes a whole kernel approximate. These functions approximate a single
//! operation. On the host they are the standard library's functions, so compare with a tolerance.

use crate::ptx;

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident = $instruction:literal, |$x:ident| $cpu:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name($x: f32) -> f32 {
            let result;
            // SAFETY: it is arithmetic on registers.
            unsafe {
                ptx!(
                    concat!($instruction, ".f32 {}, {};"), out(f32) result, in(f32) $x,
                    options(pure, nomem), isa = 70, cpu = { result = $cpu },
                );
            }
            result
        }
    )*};
}

functions! {
    /// 2<sup>x</sup>.
    exp2 = "ex2.approx.ftz", |x| x.exp2();
    /// The logarithm to base 2. Near 1 its error is absolute.
    log2 = "lg2.approx.ftz", |x| x.log2();
    /// The sine. Its error is absolute, about 2<sup>-20</sup> from -2π to 2π, and grows beyond.
    sin = "sin.approx.ftz", |x| x.sin();
    /// The cosine, with the error of [`sin`].
    cos = "cos.approx.ftz", |x| x.cos();
    /// The hyperbolic tangent, to 11 bits.
    tanh = "tanh.approx", |x| x.tanh();
    /// `1 / x`.
    recip = "rcp.approx.ftz", |x| x.recip();
    /// The square root.
    sqrt = "sqrt.approx.ftz", |x| x.sqrt();
    /// `1 / sqrt(x)`.
    rsqrt = "rsqrt.approx.ftz", |x| x.sqrt().recip();
}

/// e<sup>x</sup>, through [`exp2`]. Its error grows with `x`.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    exp2(x * std::f32::consts::LOG2_E)
}

/// The natural logarithm, through [`log2`].
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    log2(x) * std::f32::consts::LN_2
}
