//! Subsets of a warp, and their collective operations.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::warp::{self, map_words};
use crate::kernel::check::note;
use crate::kernel::emulate::{gather, lanes_where};
use crate::kernel::intrinsics;
use crate::ptx;

/// A set of a warp's lanes that includes the caller: a [tile](warp::tile), or any set that a mask names.
///
/// A method waits until each of the lanes has called it on the same set, or has ended. Lane numbers, and
/// the masks that methods return, count from the start of the tile.
///
/// A set cannot pass to another thread, which might not be among its lanes:
///
/// ```compile_fail,E0277
/// # use std::sync::OnceLock;
/// static SHARED: OnceLock<warpweft::warp::Lanes> = OnceLock::new();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lanes<const WIDTH: u32 = 32> {
    /// Bit 0 is the first lane of the warp, not of the tile.
    mask: u32,
    /// Makes the set neither `Send` nor `Sync`, since a mask without the caller is undefined in PTX.
    thread: PhantomData<*const ()>,
}

impl Lanes {
    /// The whole warp.
    pub const ALL: Lanes = Lanes::of(u32::MAX);

    /// The lanes of `mask`.
    ///
    /// # Panics
    ///
    /// Unless the caller is one of them.
    #[inline(always)]
    #[track_caller]
    pub fn new(mask: u32) -> Lanes {
        assert!(mask >> warp::lane() & 1 == 1, "a mask of lanes must include the caller's own");
        Lanes::of(mask)
    }

    /// The lanes that happen to be running this call together. That may be any of those that reach it,
    /// and on the CPU and replay devices it is the caller alone.
    #[inline(always)]
    pub fn active() -> Lanes {
        let mask;
        // SAFETY: it only reads which lanes are here.
        unsafe {
            ptx!(
                "activemask.b32 {};", out(u32) mask, options(nomem, nowait),
                cpu = { mask = 1 << warp::lane() },
            );
        }
        Lanes::of(mask)
    }
}

macro_rules! shuffles {
    ($($(#[$doc:meta])* $name:ident($operand:ident) = mode $mode:literal, clamp $clamp:literal;)*) => {$(
        $(#[$doc])*
        ///
        #[doc = concat!("`", stringify!($operand), "` counts modulo `WIDTH`.")]
        /// The value of a lane that does not take part is unspecified.
        #[inline(always)]
        #[cfg_attr(debug_assertions, track_caller)]
        pub fn $name<T: Pod>(self, value: T, $operand: u32) -> T {
            note!(Waits);
            let bounds = const { (warp::SIZE - WIDTH) << 8 | $clamp };
            map_words(value, |word| intrinsics::shuffle($mode, self.mask, word, $operand % WIDTH, bounds))
        }
    )*};
}

/// Runs an instruction that takes a value and the mask. `$cpu` gives its result elsewhere.
macro_rules! collective {
    ($instruction:expr, $lanes:ident, $from:ty = $value:expr => $to:ty, $arch:literal, $cpu:expr) => {{
        let result;
        // SAFETY: it passes values between registers, and the mask includes the caller.
        unsafe {
            ptx!(
                "{instruction} {result}, {value}, {mask};",
                instruction = text $instruction, result = out($to) result, value = in($from) $value,
                mask = in(u32) $lanes.mask, options(nomem, nohang), arch = $arch, cpu = { result = $cpu },
            );
        }
        result
    }};
}

macro_rules! reductions {
    ($($name:ident: $what:literal, $text:ident, $op:expr;)*) => {$(
        #[doc = concat!("The ", $what, " of the lanes' values, in one instruction. It needs `sm_80`.")]
        #[inline(always)]
        #[cfg_attr(debug_assertions, track_caller)]
        pub fn $name<T: Redux>(self, value: T) -> T {
            note!(Waits);
            let word: u32 = bytemuck::cast(value);
            bytemuck::cast(collective!(T::$text, self, u32 = word => u32, "sm_80", {
                let (present, words) = gather(self.mask, word);
                let words = (0..32).filter(|lane| present >> lane & 1 == 1).map(|lane| words[lane]);
                words.reduce($op).unwrap_or(word)
            }))
        }
    )*};
}

impl<const WIDTH: u32> Lanes<WIDTH> {
    /// A whole tile, as a mask that counts from its start.
    pub(crate) const FULL: u32 = {
        assert!(WIDTH.is_power_of_two() && WIDTH <= 32, "a tile has 1, 2, 4, 8, 16 or 32 lanes");
        u32::MAX >> (32 - WIDTH)
    };

    /// The lanes of `mask`, which includes the caller.
    #[inline(always)]
    pub(crate) const fn of(mask: u32) -> Self {
        Lanes { mask, thread: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn tile() -> Self {
        Lanes::of(Self::FULL << Self::start())
    }

    /// The tile's first lane.
    #[inline(always)]
    fn start() -> u32 {
        warp::lane() & WIDTH.wrapping_neg()
    }

    /// The lanes, as a mask that counts from the start of the warp.
    #[inline(always)]
    pub fn mask(self) -> u32 {
        self.mask
    }

    /// How many lanes there are.
    #[inline(always)]
    pub fn count(self) -> u32 {
        if WIDTH < warp::SIZE { WIDTH } else { self.mask.count_ones() }
    }

    /// How many of the lanes are below the caller.
    #[inline(always)]
    pub fn rank(self) -> u32 {
        if WIDTH < warp::SIZE {
            return warp::lane() % WIDTH;
        }
        (self.mask & warp::lanes_below()).count_ones()
    }

    /// Waits for the lanes. Afterwards, each lane sees what the others wrote before the call.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn sync(self) {
        note!(Waits);
        // SAFETY: it only waits, and the mask includes the caller.
        unsafe {
            ptx!(
                "bar.warp.sync {};", in(u32) self.mask, options(nohang),
                cpu = { _ = gather(self.mask, 0) },
            );
        }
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

    /// The mask of the lanes that vote `true`.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn ballot(self, vote: bool) -> u32 {
        note!(Waits);
        let lanes = collective!("vote.sync.ballot.b32", self, bool = vote => u32, "sm_75", {
            lanes_where(self.mask, vote.into(), |vote| vote == 1)
        });
        lanes >> Self::start()
    }

    /// Whether any lane votes `true`.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn any(self, vote: bool) -> bool {
        collective!("vote.sync.any.pred", self, bool = vote => bool, "sm_75", self.ballot(vote) != 0)
    }

    /// Whether every lane votes `true`.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn all(self, vote: bool) -> bool {
        collective!("vote.sync.all.pred", self, bool = vote => bool, "sm_75", !self.any(!vote))
    }

    /// The mask of the lanes whose `value` has the same bits as this one's.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn match_any<T: Pod>(self, value: T) -> u32 {
        note!(Waits);
        let mut lanes = self.mask;
        map_words(value, |word| {
            lanes &= collective!("match.any.sync.b32", self, u32 = word => u32, "sm_75", {
                lanes_where(self.mask, word, |other| other == word)
            });
            word
        });
        lanes >> Self::start()
    }

    /// Whether every lane's `value` has the same bits.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn match_all<T: Pod>(self, value: T) -> bool {
        note!(Waits);
        let mut same = true;
        map_words(value, |word| {
            same &= 0
                != collective!("match.all.sync.b32", self, u32 = word => u32, "sm_75", {
                    u32::from(lanes_where(self.mask, word, |other| other != word) == 0)
                });
            word
        });
        same
    }

    /// Returns `true` in one of the lanes, always the same one. It needs `sm_90`.
    ///
    /// The assembler knows that code guarded by the result runs in one lane, so it suits the thread that
    /// starts a [bulk copy](crate::tma).
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn elect(self) -> bool {
        note!(Waits);
        let elected;
        // SAFETY: it only waits, and the mask includes the caller.
        unsafe {
            ptx!(
                "elect.sync _|{}, {};", out(bool) elected, in(u32) self.mask,
                options(nomem, nohang), arch = "sm_90", isa = 80,
                cpu = { elected = gather(self.mask, 0).0 & warp::lanes_below() == 0 },
            );
        }
        elected
    }

    reductions! {
        reduce_add: "wrapping sum", ADD, u32::wrapping_add;
        reduce_min: "least", MIN, |a, b| bytemuck::cast(T::min(bytemuck::cast(a), bytemuck::cast(b)));
        reduce_max: "greatest", MAX, |a, b| bytemuck::cast(T::max(bytemuck::cast(a), bytemuck::cast(b)));
        reduce_and: "bitwise and", AND, |a, b| a & b;
        reduce_or: "bitwise or", OR, |a, b| a | b;
        reduce_xor: "bitwise exclusive or", XOR, |a, b| a ^ b;
    }
}

/// `u32` or `i32`, which a warp can reduce in one instruction.
pub trait Redux: Instructions {}

/// Seals [`Redux`]: this trait is not exported, so no other crate can implement it.
#[doc(hidden)]
pub trait Instructions: Pod + Ord {
    const ADD: &str = "redux.sync.add.u32";
    const MIN: &str;
    const MAX: &str;
    const AND: &str = "redux.sync.and.b32";
    const OR: &str = "redux.sync.or.b32";
    const XOR: &str = "redux.sync.xor.b32";
}

macro_rules! integers {
    ($($type:ty: $name:literal),*) => {$(
        impl Redux for $type {}

        impl Instructions for $type {
            const MIN: &str = concat!("redux.sync.min.", $name);
            const MAX: &str = concat!("redux.sync.max.", $name);
        }
    )*};
}

integers!(u32: "u32", i32: "s32");
