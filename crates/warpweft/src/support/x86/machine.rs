//! The processor that inline assembly runs on. The compiler puts it on the stack, zeroed, and the
//! optimiser turns it back into values.

use std::cell::Cell;
use std::mem::MaybeUninit;

/// A general or vector register, or an immediate. One instruction may name it twice.
///
/// Only loads and stores use more than its first 128 bits.
#[repr(C, align(64))]
pub struct Register(pub(super) Cell<[u64; 2]>, Cell<MaybeUninit<[u64; 6]>>);

/// The registers and flags that instructions use implicitly.
#[repr(C)]
pub struct Machine {
    pub(super) ax: Register,
    pub(super) bx: Register,
    pub(super) cx: Register,
    pub(super) dx: Register,
    pub(super) zero: Cell<bool>,
    pub(super) carry: Cell<bool>,
}

// The compiler's `lower/x86/translate.rs` knows this size, and the order of the registers.
const _: () = assert!(size_of::<Machine>() == 320);

/// The size of an instruction's operands, in bits.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Width(pub(super) u32);

impl Width {
    #[inline(always)]
    pub(super) fn mask(self) -> u64 {
        !u64::MAX.unbounded_shl(self.0)
    }
}

impl Register {
    #[inline(always)]
    pub(super) fn get(&self, width: Width) -> u64 {
        self.0.get()[0] & width.mask()
    }

    /// Writing 32 bits clears the upper half. Writing fewer keeps the rest.
    #[inline(always)]
    pub(super) fn set(&self, width: Width, value: u64) {
        let kept = if width.0 < 32 { self.0.get()[0] & !width.mask() } else { 0 };
        self.0.set([kept | value & width.mask(), 0]);
    }
}
