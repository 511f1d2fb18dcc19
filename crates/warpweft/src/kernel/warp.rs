//! The running thread's warp: 32 threads of a block, with consecutive [ranks](thread::rank).
//!
//! A shuffle passes values between the warp's lanes without memory. It waits until each lane has
//! called the same kind of shuffle, or has ended. What it reads from a lane that has ended, or that a
//! block's last warp lacks, is unspecified. It carries any [`Pod`] type, four bytes at a time.

use bytemuck::Pod;

use super::{intrinsics, thread};

/// How many lanes a warp has.
pub const SIZE: u32 = 32;

/// The thread's lane, from 0 to 31.
#[inline(always)]
pub fn lane() -> u32 {
    thread::rank() % SIZE
}

macro_rules! shuffles {
    ($($(#[$doc:meta])* $name:ident($operand:ident) = mode $mode:literal, clamp $clamp:literal;)*) => {$(
        $(#[$doc])*
        ///
        #[doc = concat!("Only the low five bits of `", stringify!($operand), "` count.")]
        #[inline(always)]
        pub fn $name<T: Pod>(value: T, $operand: u32) -> T {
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
fn map_words<T: Pod>(mut value: T, map: impl Fn(u32) -> u32) -> T {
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
