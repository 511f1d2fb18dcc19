//! Stand-ins for LLVM's x86 intrinsics. Most of `std::arch` is portable IR and needs none.
//!
//! A stand-in has its intrinsic's name without the extension, the width and the dots:
//! `llvm.x86.sse2.pmadd.wd` and `llvm.x86.avx512.pmaddw.d.512` are both `pmaddwd`.

use crate::support::vectors::Vector;

pub mod bits;
pub mod crypto;
pub mod float;
pub mod integer;
pub mod memory;
pub mod permute;
pub mod text;

/// Whether a mask or an immediate has this bit set.
#[inline(always)]
fn bit(bits: u64, index: usize) -> bool {
    bits.wrapping_shr(index as u32) & 1 != 0
}
