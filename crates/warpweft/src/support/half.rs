//! Stand-ins for the `half` crate's conversions, comparisons and `bf16` arithmetic, which it computes
//! with integers. Each gives the crate's result, except for the sign and payload of a NaN.
//!
//! rustc inlines the crate's conversions of `bf16` to and from `f32` into optimised code, where no stand-in
//! can reach them. The operators are larger, and stay functions.

use crate::kernel::num::convert;

/// The crate rounds an `f64` as if its low 32 bits were zero.
#[inline(always)]
fn high_word(value: f64) -> f64 {
    if value.is_nan() { value } else { f64::from_bits(value.to_bits() >> 32 << 32) }
}

/// Converts to `f32`, rounding to odd. Rounding that result to fewer bits gives the same as rounding the
/// value directly.
#[inline(always)]
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let (bits, magnitude) = (nearest.to_bits(), f64::from(nearest).abs());
    let towards_zero = bits.wrapping_sub(u32::from(magnitude > value.abs()));
    f32::from_bits(towards_zero | u32::from(magnitude != value.abs()))
}

/// Defines the stand-ins that both types have, given a type's conversions to and from `f32`.
macro_rules! stand_ins {
    ($widen:path, $narrow:path) => {
        #[inline(never)]
        pub fn to_f32(bits: u16) -> f32 {
            $widen(bits)
        }

        #[inline(never)]
        pub fn from_f32(value: f32) -> u16 {
            $narrow(value)
        }

        #[inline(never)]
        pub fn to_f64(bits: u16) -> f64 {
            $widen(bits).into()
        }

        #[inline(never)]
        pub fn partial_cmp(a: &u16, b: &u16) -> Option<std::cmp::Ordering> {
            $widen(*a).partial_cmp(&$widen(*b))
        }

        stand_ins!(@comparisons $widen; eq ==, lt <, le <=, gt >, ge >=);
        stand_ins!(@arithmetic $widen, $narrow; add +, sub -, mul *, div /);
    };
    (@comparisons $widen:path; $($name:ident $operator:tt),*) => {$(
        #[inline(never)]
        pub fn $name(a: &u16, b: &u16) -> bool {
            $widen(*a) $operator $widen(*b)
        }
    )*};
    (@arithmetic $widen:path, $narrow:path; $($name:ident $operator:tt),*) => {$(
        #[inline(never)]
        pub fn $name(a: u16, b: u16) -> u16 {
            $narrow($widen(a) $operator $widen(b))
        }
    )*};
}

pub mod f16 {
    use super::{convert, high_word};

    stand_ins!(convert::f16_to_f32, convert::f32_to_f16);

    #[inline(never)]
    pub fn from_f64(value: f64) -> u16 {
        // An `f32` holds the high word exactly, wherever the result is not zero or infinite.
        convert::f32_to_f16(high_word(value) as f32)
    }
}

pub mod bf16 {
    use super::{convert, high_word, round_to_odd};

    stand_ins!(convert::bf16_to_f32, convert::f32_to_bf16);

    #[inline(never)]
    pub fn from_f64(value: f64) -> u16 {
        convert::f32_to_bf16(round_to_odd(high_word(value)))
    }
}
