//! Conversions between `f32` and the bits of an `f16` or a `bf16`, with the hardware's instructions.

use super::format::{BF16, F16};
use crate::{Target, ptx};

#[inline(always)]
pub(crate) fn f32_to_f16(value: f32) -> u16 {
    let bits;
    // SAFETY: it is arithmetic on registers.
    unsafe {
        ptx!(
            "cvt.rn.f16.f32 {}, {};", out(u16) bits, in(f32) value, options(pure, nomem),
            cpu = { bits = F16.encode(value.into()) as u16 },
        );
    }
    bits
}

#[inline(always)]
pub(crate) fn f16_to_f32(bits: u16) -> f32 {
    let value;
    // SAFETY: it is arithmetic on registers.
    unsafe {
        ptx!(
            "cvt.f32.f16 {}, {};", out(f32) value, in(u16) bits, options(pure, nomem),
            cpu = { value = F16.decode(bits.into()) as f32 },
        );
    }
    value
}

#[inline(always)]
pub(crate) fn f32_to_bf16(value: f32) -> u16 {
    if !Target::current().is_at_least(80) {
        // Adding just under half an ulp, plus the lowest bit that is kept, rounds to nearest with ties
        // to even.
        let bits = value.to_bits();
        let rounded = bits.wrapping_add(0x7fff).wrapping_add(bits >> 16 & 1);
        return if value.is_nan() { BF16.nan() } else { rounded >> 16 } as u16;
    }
    let bits;
    // SAFETY: it is arithmetic on registers.
    unsafe {
        ptx!(
            "cvt.rn.bf16.f32 {}, {};", out(u16) bits, in(f32) value,
            options(pure, nomem), arch = "sm_80",
        );
    }
    bits
}

#[inline(always)]
pub(crate) fn bf16_to_f32(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}
