//! The running thread's warp: 32 threads of a block, with consecutive [ranks](thread::rank).
//!
//! A shuffle passes values between the warp's lanes without memory. It waits until each lane has
//! called the same kind of shuffle, or has ended. What it reads from a lane that has ended, or that a
//! block's last warp lacks, is unspecified. It carries any [`Pod`] type, four bytes at a time.
//!
//! These functions are for the whole warp. [`Lanes`] has the same, and more, for any part of it.

use bytemuck::Pod;

pub use super::lanes::{Lanes, Redux};
use super::thread;
use crate::kernel::check::note;
use crate::kernel::intrinsics;
use crate::ptx;

/// How many lanes a warp has.
pub const SIZE: u32 = crate::abi::WARP_SIZE;

/// The thread's lane, from 0 to 31.
#[inline(always)]
pub fn lane() -> u32 {
    thread::rank() % SIZE
}

/// The mask of the lanes below this one.
#[inline(always)]
pub fn lanes_below() -> u32 {
    let mask;
    // SAFETY: it reads a register that never changes.
    unsafe {
        ptx!(
            "mov.u32 {}, %lanemask_lt;", out(u32) mask, options(pure, nomem),
            cpu = { mask = !(u32::MAX << lane()) },
        );
    }
    mask
}

/// The mask of the lanes above this one.
#[inline(always)]
pub fn lanes_above() -> u32 {
    !lanes_below() << 1
}

/// This thread's tile, if the warp is divided into groups of `WIDTH` lanes: 1, 2, 4, 8, 16 or 32.
#[inline(always)]
pub fn tile<const WIDTH: u32>() -> Lanes<WIDTH> {
    Lanes::tile()
}

macro_rules! whole_warp {
    ($($name:ident $(<$T:ident>)? ($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[doc = concat!("[`Lanes::", stringify!($name), "`] for the whole warp.")]
        #[inline(always)]
        #[cfg_attr(debug_assertions, track_caller)]
        pub fn $name $(<$T: Pod>)? ($($argument: $type),*) $(-> $result)? {
            Lanes::ALL.$name($($argument),*)
        }
    )*};
}

whole_warp! {
    sync();
    ballot(vote: bool) -> u32;
    any(vote: bool) -> bool;
    all(vote: bool) -> bool;
    match_any<T>(value: T) -> u32;
    match_all<T>(value: T) -> bool;
    elect() -> bool;
    reduce<T>(value: T, op: impl Fn(T, T) -> T) -> T;
    scan<T>(value: T, op: impl Fn(T, T) -> T) -> T;
    exclusive_scan<T>(value: T, op: impl Fn(T, T) -> T) -> Option<T>;
}

macro_rules! shuffles {
    ($($(#[$doc:meta])* $name:ident($operand:ident) = mode $mode:literal, clamp $clamp:literal;)*) => {$(
        $(#[$doc])*
        ///
        #[doc = concat!("Only the low five bits of `", stringify!($operand), "` count.")]
        #[inline(always)]
        #[cfg_attr(debug_assertions, track_caller)]
        pub fn $name<T: Pod>(value: T, $operand: u32) -> T {
            note!(Waits);
            map_words(value, |word| intrinsics::shuffle($mode, u32::MAX, word, $operand, $clamp))
        }
    )*};
}

shuffles! {
    /// The `value` of the given lane.
    shuffle(lane) = mode 0, clamp 31;
    /// The `value` of the lane `delta` below this one. The first `delta` lanes keep their own.
    shuffle_up(delta) = mode 1, clamp 0;
    /// The `value` of the lane `delta` above this one. The last `delta` lanes keep their own.
    shuffle_down(delta) = mode 2, clamp 31;
    /// The `value` of the lane whose number differs from this one's in the bits of `mask`.
    shuffle_xor(mask) = mode 3, clamp 31;
}

/// Passes a value through `map` in 32-bit words, the last one padded with zeros.
#[inline(always)]
pub(crate) fn map_words<T: Pod>(mut value: T, mut map: impl FnMut(u32) -> u32) -> T {
    let (words, rest) = bytemuck::bytes_of_mut(&mut value).as_chunks_mut::<4>();
    for word in words {
        *word = map(u32::from_ne_bytes(*word)).to_ne_bytes();
    }
    if const { !size_of::<T>().is_multiple_of(4) } {
        let len = const { size_of::<T>() % 4 };
        let mut word = [0; 4];
        word[..len].copy_from_slice(rest);
        rest.copy_from_slice(&map(u32::from_ne_bytes(word)).to_ne_bytes()[..len]);
    }
    value
}
