//! The types that have atomics, and the instruction for each operation.

use std::ops::{BitAnd, BitOr, BitXor};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};

use bytemuck::Pod;

use crate::kernel::operand::Operand;

/// A type that has scoped atomics: an integer of 16 to 64 bits, `f16`, `bf16`, `f32` or `f64`.
pub trait Number: Instructions {}

/// The integer types that have scoped atomics.
pub trait Integer:
    Number + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
{
}

/// Each operation's name in PTX. An operation without one uses a compare-and-exchange loop. This is not
/// exported, so no other crate can implement [`Number`].
#[doc(hidden)]
pub trait Instructions: Pod + PartialOrd {
    type Word: Word;

    const SWAP: &str = "";
    const ADD: &str = "";
    const MIN: &str = "";
    const MAX: &str = "";
    const AND: &str = "";
    const OR: &str = "";
    const XOR: &str = "";
    /// The architecture that those instructions need.
    const ARCH: &str = "";

    fn plus(self, other: Self) -> Self;
    fn negated(self) -> Self;

    /// Whether a GPU's `ADD` of this value could give a wrong sum. In global memory it takes a subnormal `f32` as
    /// zero, which cannot change a sum that has a term of 2<sup>-100</sup> or more.
    #[inline(always)]
    fn may_flush(self) -> bool {
        const LEAST_EXACT: u32 = (127 - 100) << 23;
        let magnitude = bytemuck::try_cast(self).map(|bits: u32| bits & !(1 << 31));
        let is_single = const { matches!(Self::ADD.as_bytes(), b"add.f32") };
        is_single && magnitude.is_ok_and(|magnitude| magnitude < LEAST_EXACT)
    }
}

/// The bits of a number.
#[doc(hidden)]
pub trait Word: Pod + Eq + Operand {
    /// Applies `change` with the host's atomics, and returns the old bits.
    ///
    /// # Safety
    ///
    /// The address is that of an aligned cell.
    unsafe fn update(address: *mut Self, change: &impl Fn(Self) -> Self) -> Self;
}

macro_rules! words {
    ($($word:ty: $atomic:ty),*) => {$(
        impl Word for $word {
            #[inline]
            unsafe fn update(address: *mut Self, change: &impl Fn(Self) -> Self) -> Self {
                // SAFETY: the caller's contract.
                let atomic = unsafe { <$atomic>::from_ptr(address) };
                let changed = |old| Some(change(old));
                atomic.try_update(SeqCst, SeqCst, changed).unwrap_or_else(|old| old)
            }
        }
    )*};
}

words!(u16: AtomicU16, u32: AtomicU32, u64: AtomicU64);

macro_rules! integers {
    ($($type:ty: $word:ty $(, $sign:literal $bits:literal)?;)*) => {$(
        impl Number for $type {}
        impl Integer for $type {}

        impl Instructions for $type {
            type Word = $word;

            $(
                const SWAP: &str = concat!("exch.b", $bits);
                const ADD: &str = concat!("add.u", $bits);
                const MIN: &str = concat!("min.", $sign, $bits);
                const MAX: &str = concat!("max.", $sign, $bits);
                const AND: &str = concat!("and.b", $bits);
                const OR: &str = concat!("or.b", $bits);
                const XOR: &str = concat!("xor.b", $bits);
            )?

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn negated(self) -> Self {
                self.wrapping_neg()
            }
        }
    )*};
}

integers! {
    u16: u16;
    i16: u16;
    u32: u32, "u" 32;
    i32: u32, "s" 32;
    u64: u64, "u" 64;
    i64: u64, "s" 64;
    usize: u64, "u" 64;
    isize: u64, "s" 64;
}

macro_rules! floats {
    ($($type:ty: $word:ty, $($name:ident = $text:literal),*;)*) => {$(
        impl Number for $type {}

        impl Instructions for $type {
            type Word = $word;

            $(const $name: &str = $text;)*

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }

            #[inline(always)]
            fn negated(self) -> Self {
                -self
            }
        }
    )*};
}

floats! {
    f32: u32, ADD = "add.f32", SWAP = "exch.b32";
    f64: u64, ADD = "add.f64", SWAP = "exch.b64";
}

#[cfg(feature = "half")]
floats! {
    half::f16: u16, ADD = "add.noftz.f16";
    half::bf16: u16, ADD = "add.noftz.bf16", ARCH = "sm_90";
}
