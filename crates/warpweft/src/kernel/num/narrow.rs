//! The formats that only tensor cores compute with.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use super::Packed;
use super::format::{E4M3, E5M2};
use crate::{DeviceData, ptx};

macro_rules! formats {
    ($($(#[$doc:meta])* $name:ident($bits:ty), |$value:ident| $exactly:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $name($bits);

        // SAFETY: it is an integer.
        unsafe impl Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl Pod for $name {}

        // SAFETY: as above.
        unsafe impl DeviceData for $name {
            const INTERIOR_MUTABLE: bool = false;
        }

        impl $name {
            /// The value with these bits.
            #[inline(always)]
            pub const fn from_bits(bits: $bits) -> Self {
                $name(bits)
            }

            /// The value's bits.
            #[inline(always)]
            pub const fn to_bits(self) -> $bits {
                self.0
            }

            /// Converts the value to `f32`, exactly.
            #[inline(always)]
            pub fn to_f32(self) -> f32 {
                let $value = self;
                $exactly
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.to_f32().fmt(f)
            }
        }
    )*};
}

formats! {
    /// An `f32` of which only ten bits of the fraction count.
    Tf32(u32), |value| f32::from_bits(value.0 & !0x1fff);
    /// An 8-bit float with four bits of exponent, up to 448, and no infinity. Conversions need `sm_89`.
    E4m3(u8), |value| Self::widen(value.0.into())[0];
    /// An 8-bit float with five bits of exponent, up to 57,344. Conversions need `sm_89`.
    E5m2(u8), |value| Self::widen(value.0.into())[0];
}

impl Tf32 {
    /// The nearest value, with ties away from zero. It needs `sm_80`.
    #[inline(always)]
    pub fn from_f32(value: f32) -> Self {
        let bits: u32;
        // SAFETY: it is arithmetic on registers.
        unsafe {
            ptx!(
                "cvt.rna.tf32.f32 {}, {};", out(u32) bits, in(f32) value,
                options(pure, nomem), arch = "sm_80",
                cpu = { bits = value.to_bits().wrapping_add(0x1000) & !0x1fff },
            );
        }
        // A NaN whose payload is all in the low bits would otherwise become an infinity.
        Tf32(if value.is_nan() { 0x7fff_e000 } else { bits })
    }
}

macro_rules! eight_bits {
    ($($name:ident: $ptx:literal, $float:ident;)*) => {$(
        impl $name {
            /// The nearest finite value, with ties to even. A NaN stays a NaN.
            #[inline(always)]
            pub fn from_f32(value: f32) -> Self {
                $name(Self::narrow(value, 0.0) as u8)
            }

            #[inline(always)]
            fn narrow(low: f32, high: f32) -> u16 {
                let pair;
                // SAFETY: it is arithmetic on registers.
                unsafe {
                    ptx!(
                        concat!("cvt.rn.satfinite.", $ptx, "x2.f32 {}, {}, {};"),
                        out(u16) pair, in(f32) high, in(f32) low,
                        options(pure, nomem), arch = "sm_89", isa = 81,
                        cpu = { pair = ($float.saturate(low.into()) | $float.saturate(high.into()) << 8) as u16 },
                    );
                }
                pair
            }

            #[inline(always)]
            fn widen(pair: u16) -> [f32; 2] {
                let (low, high);
                // SAFETY: it is arithmetic on registers.
                unsafe {
                    ptx!(
                        concat!(
                            "{{ .reg .b32 both; .reg .b16 low, high; cvt.rn.f16x2.", $ptx, "x2 both, {};",
                            "mov.b32 {{low, high}}, both; cvt.f32.f16 {}, low; cvt.f32.f16 {}, high; }}"
                        ),
                        in(u16) pair, out(f32) low, out(f32) high,
                        options(pure, nomem), arch = "sm_89", isa = 81,
                        cpu = { [low, high] = pair.to_le_bytes().map(|byte| $float.decode(byte.into()) as f32) },
                    );
                }
                [low, high]
            }

            /// Converts four values, as [`from_f32`](Self::from_f32) does, in two instructions.
            #[inline(always)]
            pub fn pack([a, b, c, d]: [f32; 4]) -> Packed<Self> {
                Packed::from_bits(u32::from(Self::narrow(a, b)) | u32::from(Self::narrow(c, d)) << 16)
            }

            /// The four values, exactly.
            #[inline(always)]
            pub fn unpack(packed: Packed<Self>) -> [f32; 4] {
                let ([a, b], [c, d]) = (Self::widen(packed.0 as u16), Self::widen((packed.0 >> 16) as u16));
                [a, b, c, d]
            }
        }
    )*};
}

eight_bits! {
    E4m3: "e4m3", E4M3;
    E5m2: "e5m2", E5M2;
}
