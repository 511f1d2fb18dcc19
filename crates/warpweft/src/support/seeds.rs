//! Fixed values in place of the clock and the system's randomness, for seeding a hash table's hasher.
//!
//! The compiler uses these only beneath a hasher's constructor, and for a lock's fairness timer. Anywhere else,
//! such as in making a key, the originals remain, and are refused.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant, SystemTime, SystemTimeError};

#[inline(never)]
pub fn system_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(1 << 31, 123_456_789)
}

#[inline(never)]
pub fn elapsed(since: &SystemTime) -> Result<Duration, SystemTimeError> {
    system_time().duration_since(*since)
}

#[inline(never)]
pub fn instant() -> Instant {
    // SAFETY: an `Instant` holds only counts of seconds and nanoseconds, which may be zero.
    unsafe { std::mem::zeroed() }
}

#[inline(never)]
pub fn process_id() -> u32 {
    1
}

/// Fills `bytes` with SplitMix64's sequence. The result is the `getrandom` crate's `Ok(())`.
#[inline(never)]
pub fn fill(bytes: &mut [MaybeUninit<u8>]) -> u32 {
    let mut state = 0u64;
    for byte in bytes {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        byte.write(((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 56) as u8);
    }
    0
}

/// Has the contract of C's function.
#[inline(never)]
pub unsafe fn getrandom(bytes: *mut MaybeUninit<u8>, len: usize) -> usize {
    if len > 0 {
        // SAFETY: the caller has `len` bytes there.
        fill(unsafe { std::slice::from_raw_parts_mut(bytes, len) });
    }
    len
}

/// Finds no function in the C library, so the `getrandom` crate falls back on what [`fill`] replaces.
#[inline(never)]
pub fn dlsym() -> *const c_void {
    std::ptr::null()
}
