//! Arithmetic on pairs of `f16` and of `bf16`.

use std::ops::{Add, Mul, Neg, Sub};

use super::convert::{f16_to_f32, f32_to_bf16, f32_to_f16};
use super::format::{BF16, F16, Float, Format};
use super::{Element, Packed};
use crate::{Target, ptx};

/// `f16` or `bf16`. Arithmetic on pairs of `bf16` needs `sm_80`.
pub trait Half: Element<Array = [Self; 2], Sum = f32> {
    /// The nearest value, with ties to even. From `sm_80` it is always one instruction.
    #[inline(always)]
    fn nearest(value: f32) -> Self {
        Packed::<Self>::from_f32([value; 2]).to_array()[0]
    }

    /// `self * factor + term`, rounded once.
    #[inline(always)]
    #[must_use]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Packed::splat(self).mul_add(Packed::splat(factor), Packed::splat(term)).to_array()[0]
    }
}

#[cfg(feature = "half")]
impl Half for half::f16 {}
#[cfg(feature = "half")]
impl Half for half::bf16 {}

const SIGNS: u32 = 0x8000_8000;

macro_rules! extremes {
    ($($name:ident: $what:literal, $ordering:ident;)*) => {$(
        #[doc = concat!("The ", $what, " of each two values. A NaN gives way to a number, and -0 is below +0.")]
        /// The operation needs `sm_80`.
        #[inline(always)]
        #[must_use]
        pub fn $name(self, other: Self) -> Self {
            let bits;
            // SAFETY: it is arithmetic on registers.
            unsafe {
                ptx!(
                    concat!(stringify!($name), ".{}x2 {}, {}, {};"),
                    text T::FORMAT.name(), out(u32) bits, in(u32) self.0, in(u32) other.0,
                    options(pure, nomem), arch = "sm_80",
                    cpu = {
                        bits = both(|half| {
                            let (a, b) = (half(self.0), half(other.0));
                            let (x, y) = (Self::FLOAT.decode(a), Self::FLOAT.decode(b));
                            let wins = x.total_cmp(&y) == std::cmp::Ordering::$ordering;
                            if y.is_nan() || wins && !x.is_nan() { a } else { b }
                        });
                    },
                );
            }
            Packed::from_bits(bits)
        }
    )*};
}

/// Calls `compute` once for the low halves of its registers and once for the high halves, and packs the
/// results.
fn both(compute: impl Fn(fn(u32) -> u32) -> u32) -> u32 {
    compute(|word| word & 0xffff) | compute(|word| word >> 16) << 16
}

impl<T: Half> Packed<T> {
    const IS_F16: bool = matches!(T::FORMAT, Format::F16);
    const FLOAT: Float = if Self::IS_F16 { F16 } else { BF16 };
    const ONES: Self = Packed::from_bits(if Self::IS_F16 { 0x3c00_3c00 } else { 0x3f80_3f80 });

    /// A pair with `value` in both halves.
    #[inline(always)]
    pub fn splat(value: T) -> Self {
        Packed::new([value; 2])
    }

    /// The nearest values, with ties to even.
    #[inline(always)]
    pub fn from_f32([low, high]: [f32; 2]) -> Self {
        if !Target::current().is_at_least(80) {
            let narrow = |value| if Self::IS_F16 { f32_to_f16(value) } else { f32_to_bf16(value) };
            return Packed::from_bits(u32::from(narrow(low)) | u32::from(narrow(high)) << 16);
        }
        let bits;
        // SAFETY: it is arithmetic on registers.
        unsafe {
            ptx!(
                "cvt.rn.{}x2.f32 {}, {}, {};",
                text T::FORMAT.name(), out(u32) bits, in(f32) high, in(f32) low,
                options(pure, nomem), arch = "sm_80",
            );
        }
        Packed::from_bits(bits)
    }

    /// The values, exactly.
    #[inline(always)]
    pub fn to_f32(self) -> [f32; 2] {
        match Self::IS_F16 {
            true => [f16_to_f32(self.0 as u16), f16_to_f32((self.0 >> 16) as u16)],
            false => [f32::from_bits(self.0 << 16), f32::from_bits(self.0 & 0xffff_0000)],
        }
    }

    /// `self * factor + term`, rounded once.
    #[inline(always)]
    #[must_use]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        let bits;
        // SAFETY: it is arithmetic on registers.
        unsafe {
            ptx!(
                "fma.rn.{}x2 {}, {}, {}, {};",
                text T::FORMAT.name(), out(u32) bits, in(u32) self.0, in(u32) factor.0, in(u32) term.0,
                options(pure, nomem), arch = if Self::IS_F16 { "sm_75" } else { "sm_80" },
                cpu = { bits = both(|half| Self::FLOAT.mul_add(half(self.0), half(factor.0), half(term.0))) },
            );
        }
        Packed::from_bits(bits)
    }

    /// The values without their signs.
    #[inline(always)]
    #[must_use]
    pub fn abs(self) -> Self {
        Packed::from_bits(self.0 & !SIGNS)
    }

    extremes! {
        min: "lesser", Less;
        max: "greater", Greater;
    }
}

// Before `sm_90`, the fused instruction is the only one for `bf16`. It is no slower than the others.
macro_rules! operators {
    ($($trait:ident $method:ident: |$a:ident, $b:ident| $result:expr;)*) => {$(
        impl<T: Half> $trait for Packed<T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $result
            }
        }
    )*};
}

operators! {
    Add add: |a, b| a.mul_add(Self::ONES, b);
    Sub sub: |a, b| b.mul_add(-Self::ONES, a);
    Mul mul: |a, b| a.mul_add(b, Self::from_bits(SIGNS));
}

impl<T: Half> Neg for Packed<T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Packed::from_bits(self.0 ^ SIGNS)
    }
}
