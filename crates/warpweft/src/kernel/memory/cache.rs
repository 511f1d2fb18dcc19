//! Loads and stores with cache hints. The hints never change what a kernel computes.
//!
//! A value is aligned to at least 4 bytes, and moves in pieces of its alignment, up to 16.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use crate::ptx;

/// When the L2 cache should evict data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Eviction {
    /// With normal priority.
    #[default]
    Normal,
    /// Before other data: it will not be used again.
    First,
    /// After other data: it will be used often.
    Last,
}

impl Eviction {
    /// The cache-policy operand for this priority.
    #[inline(always)]
    pub(crate) fn policy(self) -> u64 {
        let policy;
        macro_rules! create {
            ($name:literal) => {
                // SAFETY: it only makes a value.
                unsafe {
                    ptx!(
                        concat!("createpolicy.fractional.L2::evict_", $name, ".b64 {}, 1.0;"),
                        out(u64) policy, options(pure, nomem), arch = "sm_90", isa = 74,
                    )
                }
            };
        }
        match self {
            Eviction::Normal => create!("normal"),
            Eviction::First => create!("first"),
            Eviction::Last => create!("last"),
        }
        policy
    }
}

const fn vector(words: usize) -> &'static str {
    ["", "", ".v2", "", ".v4"][words]
}

#[inline(always)]
unsafe fn load<const STREAMS: bool, const N: usize>(to: *mut [u32; N], from: *const [u32; N]) {
    // SAFETY: the caller passes aligned addresses that it may use.
    unsafe {
        ptx!(
            "ld.{}{}.b32 {}, [{}];",
            text if STREAMS { "cs" } else { "cg" }, text vector(N), out([u32; N]) *to,
            in(*const [u32; N]) from, options(pure, readonly), cpu = { *to = *from },
        );
    }
}

#[inline(always)]
unsafe fn store<const STREAMS: bool, const N: usize>(to: *mut [u32; N], from: *const [u32; N]) {
    // SAFETY: as above.
    unsafe {
        ptx!(
            "st.{}{}.b32 [{}], {};",
            text if STREAMS { "cs" } else { "cg" }, text vector(N), in(*mut [u32; N]) to,
            in([u32; N]) *from, options(nowait), cpu = { *to = *from },
        );
    }
}

/// Copies a `T` with `load` or `store`, in the widest pieces that its alignment allows.
macro_rules! copy {
    ($access:ident, $streams:literal, $to:expr, $from:expr) => {
        match const {
            assert!(align_of::<T>() >= 4, "a cache hint needs a type that is aligned to 4 bytes");
            align_of::<T>()
        } {
            4 => copy!(1, $access, $streams, $to, $from),
            8 => copy!(2, $access, $streams, $to, $from),
            _ => copy!(4, $access, $streams, $to, $from),
        }
    };
    ($words:literal, $access:ident, $streams:literal, $to:expr, $from:expr) => {{
        let (to, from) =
            (<*mut T>::cast::<[u32; $words]>($to), <*const T>::cast::<[u32; $words]>($from));
        for piece in 0..const { size_of::<T>() / (4 * $words) } {
            // SAFETY: both values are made of aligned pieces of this size, without padding.
            unsafe { $access::<$streams, $words>(to.add(piece), from.add(piece)) };
        }
    }};
}

macro_rules! hints {
    ($($load:ident, $store:ident: $streams:literal, $meaning:literal;)*) => {$(
        #[doc = concat!("Reads a value ", $meaning)]
        #[inline(always)]
        pub fn $load<T: Pod>(from: &T) -> T {
            let mut value = MaybeUninit::<T>::uninit();
            copy!(load, $streams, value.as_mut_ptr(), from);
            // SAFETY: the pieces cover it.
            unsafe { value.assume_init() }
        }

        #[doc = concat!("Writes a value ", $meaning)]
        #[inline(always)]
        pub fn $store<T: Pod>(to: &mut T, value: T) {
            copy!(store, $streams, to, &raw const value);
        }
    )*};
}

hints! {
    load_streaming, store_streaming: true, "that will not be used again, so caches drop it first.";
    load_l2, store_l2: false, "through the second-level cache alone.";
}

/// Starts to bring the line that holds a value into the L2 cache.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    // SAFETY: it changes no memory, and ignores an address that it cannot fetch.
    unsafe {
        ptx!(
            "{{ .reg .pred global; isspacep.global global, {0}; @global prefetch.L2 [{0}]; }}",
            in(*const T) value, options(readonly, nowait), cpu = {},
        );
    }
}
