//! Clocks and sleeping in kernels.

use super::emulate::ask;
use super::groups::thread;
use crate::abi::Request;
use crate::ptx;

/// The multiprocessor's count of cycles. Only differences within one block are meaningful. On the CPU
/// and replay devices it counts nanoseconds.
#[inline(always)]
pub fn cycles() -> u64 {
    let now;
    // SAFETY: it reads a register.
    unsafe {
        ptx!("mov.u64 {}, %clock64;", out(u64) now, options(nowait), cpu = { now = nanoseconds() });
    }
    now
}

/// Nanoseconds on a clock that the whole device shares. It may tick as seldom as once a microsecond.
#[inline(always)]
pub fn nanoseconds() -> u64 {
    let now;
    // SAFETY: it reads a register.
    unsafe {
        ptx!(
            "mov.u64 {}, %globaltimer;", out(u64) now, options(nowait),
            cpu = { now = ask!(Request::Nanoseconds(0), Request::Nanoseconds(now) => now) },
        );
    }
    now
}

/// Suspends the thread for up to twice `nanoseconds`, and for at most a millisecond.
#[inline(always)]
pub fn sleep(nanoseconds: u32) {
    // SAFETY: it only waits.
    unsafe {
        ptx!(
            "nanosleep.u32 {};", in(u32) nanoseconds, options(nohang),
            cpu = { thread::spin_loop() },
        );
    }
}
