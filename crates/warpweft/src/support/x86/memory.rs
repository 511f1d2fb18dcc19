//! Fences, hints and the control register.

use std::arch::x86_64::__m128i;
use std::sync::atomic::{Ordering, fence};

#[inline(never)]
pub fn sse2_pause() {
    crate::kernel::intrinsics::spin();
}

#[inline(never)]
pub fn sse_sfence() {
    fence(Ordering::Release);
}

#[inline(never)]
pub fn sse2_lfence() {
    fence(Ordering::Acquire);
}

#[inline(never)]
pub fn sse2_mfence() {
    fence(Ordering::SeqCst);
}

#[inline(never)]
pub fn sse2_clflush() {}

/// Rust code may only ever run with the default: every exception masked, rounding to nearest.
#[inline(never)]
pub unsafe fn sse_stmxcsr(to: *mut u32) {
    // SAFETY: the instruction writes these four bytes too.
    unsafe { to.write_unaligned(0x1f80) };
}

#[inline(never)]
pub unsafe extern "C" fn sse2_maskmov_dqu(bytes: __m128i, mask: __m128i, to: *mut u8) {
    let (bytes, mask, mut i) = (cast!(bytes => [u8; 16]), cast!(mask => [i8; 16]), 0);
    while i < 16 {
        if mask[i] < 0 {
            // SAFETY: the instruction writes this byte too.
            unsafe { to.wrapping_add(i).write(bytes[i]) };
        }
        i += 1;
    }
}
