//! Lets a waiting thread find out that its launch has failed, and end.
//!
//! The launch's report says so, but it is in host memory, where a read takes microseconds. So each
//! thread that ends early also counts itself in device memory. While that count is zero, nothing reads a
//! report. After that, a launch reads its report again only when the count or a slow clock has moved.
//!
//! As in `report.rs`, nothing here may panic by accident.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use warpweft_image::report::{Failures, Report};

use super::intrinsics::{failures, is_exported, report};
use super::report::end_thread;
use super::{os, panic};
use crate::kernel::clock;
use crate::kernel::groups::thread;
use crate::ptx;

/// The count at which a loop checks for a failure. The compiler chooses how much each iteration adds.
const PERIOD: u32 = Failures::POLL_PERIOD;

/// The number of polls for which a thread that may hold a lock keeps running after a failure, so that it
/// can release the lock.
const GRACE: u32 = 256;

/// The compiler adds a call of this to each iteration of a loop that may wait. It returns the next
/// `count`.
#[inline(never)]
pub fn poll(count: u32, weight: u32) -> u32 {
    let count = count.wrapping_add(weight);
    if count & PERIOD == 0 { count } else { look(count) }
}

/// The slow path of a poll. It must not be inlined, since ptxas makes a loop with an atomic load yield
/// in every iteration. Threads that leave such a loop do not reconverge with their warp, which made a
/// merge sort three times slower.
#[cold]
#[inline(never)]
fn look(count: u32) -> u32 {
    if !has_failed() {
        return 0;
    }
    // SAFETY: a launch that has failed has a report.
    if unsafe { (&raw const (*report()).locks).read() } == 0 || count >= 2 * PERIOD * GRACE {
        give_up();
    }
    // The bits above the period count the polls since the failure.
    (count | (2 * PERIOD - 1)).wrapping_add(1)
}

/// The compiler adds a call of this before a branch that could go the wrong way if a thread of the block
/// has ended. Block scope is enough to see that, and lets the load hit the L1 cache.
#[inline(never)]
pub fn check() {
    // SAFETY: the compiler defines the table.
    let ended = unsafe { load_in_block(&raw mut (*failures()).ended) };
    if ended != 0 {
        std::hint::cold_path();
        // SAFETY: the caller is given a word of the table.
        if is_marked(ended, 1, |place| unsafe { load_in_block(place) }) {
            give_up();
        }
    }
}

/// # Safety
///
/// The word is valid, and is only used atomically.
#[inline(always)]
unsafe fn load_in_block(word: *mut u64) -> u64 {
    let value;
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "ld.relaxed.cta.u64 {}, [{}];", out(u64) value, in(*mut u64) word, options(nowait),
            cpu = { value = AtomicU64::from_ptr(word).load(Relaxed) },
        );
    }
    value
}

/// Whether the launch has failed. It is true once the caller has seen any effect of a thread's early end.
#[inline(always)]
pub(crate) fn has_failed() -> bool {
    /// The clock ticks every 67 ms. It is there to notice a launch that the host has cancelled.
    const TICK_BITS: u32 = 26;
    if is_exported() {
        return false;
    }
    // SAFETY: the compiler defines the table, whose words are only used atomically.
    let load = |word| unsafe { AtomicU64::from_ptr(word) }.load(Relaxed);
    // SAFETY: as above.
    let ended = load(unsafe { &raw mut (*failures()).ended });
    ended != 0 && is_marked(ended << 32 ^ clock::nanoseconds() >> TICK_BITS, 0, load)
}

/// Whether the launch's report shows a failure. A report that was clear at the same `moment`, which is a
/// count of ended threads or a clock tick, is not read again. Each kind of moment is cached in its own
/// `column` of the table, which `load` reads.
#[inline(always)]
fn is_marked(moment: u64, column: usize, load: impl Fn(*mut u64) -> u64) -> bool {
    const SCRAMBLE: u64 = 0x9e37_79b9_7f4a_7c15;
    let report = report();
    let key = moment.wrapping_mul(SCRAMBLE) ^ report.addr() as u64;
    let index = (report.addr() / size_of::<Report>()) << 1 | column;
    // SAFETY: the compiler defines the table, and the runtime keeps a launch's report alive. The place
    // is within the table, and these words are only used atomically.
    unsafe {
        let places = (&raw mut (*failures()).found_clear).cast::<u64>();
        let place = places.wrapping_add(index % Failures::PLACES);
        if report.is_null() || load(place) == key {
            return false;
        }
        if AtomicU32::from_ptr((&raw mut (*report).state).cast()).load(Relaxed) != Report::CLEAR {
            return true;
        }
        AtomicU64::from_ptr(place).store(key, Relaxed);
    }
    false
}

/// Ends a thread of a launch that has failed, and leaves the report as it is.
#[cold]
#[inline(never)]
pub(crate) fn give_up() -> ! {
    end_thread()
}

/// Ends a thread that waits at the grid's barrier in a launch that has failed. The driver gives the
/// barrier's word to later launches as it is, so the block takes its `share` back, unless the barrier has
/// opened since the word was `before`.
#[cold]
#[inline(never)]
pub(crate) unsafe fn leave_grid_barrier(word: *mut u32, before: u32, share: u32) -> ! {
    if thread::rank() == 0 {
        let without = |now: u32| ((now ^ before) >> 31 == 0).then_some(now.wrapping_sub(share));
        // SAFETY: the caller passes the barrier's word, which is only used atomically.
        _ = unsafe { AtomicU32::from_ptr(word) }.try_update(Relaxed, Relaxed, without);
    }
    end_thread()
}

/// A futex's wait, which may always end early. The compiler treats a kernel that reaches this function
/// as one that takes locks.
///
/// A thread that panics does not unwind, so the locks that it holds are never released, and nothing
/// records which those are. Once that may have happened, a lock that does not change for seconds is
/// assumed to be one of them, so that a later launch fails instead of hanging.
#[inline(never)]
pub(super) unsafe fn futex_wait(word: *mut u32, expected: u32) {
    const PATIENCE_NANOSECONDS: u64 = 3_000_000_000;
    os::yield_now();
    // SAFETY: the compiler defines the table, and the word is only used atomically.
    let locks_lost = unsafe { AtomicU64::from_ptr(&raw mut (*failures()).locks_lost) };
    if is_exported() || locks_lost.load(Relaxed) == 0 {
        return;
    }
    let start = clock::nanoseconds();
    // SAFETY: the caller waits on a live atomic.
    while unsafe { AtomicU32::from_ptr(word) }.load(Relaxed) == expected {
        if has_failed() {
            give_up();
        }
        if clock::nanoseconds().wrapping_sub(start) > PATIENCE_NANOSECONDS {
            panic::without_location(
                "a lock or a one-time initialiser has been held for 3 seconds, most likely by a \
                 thread that ended when an earlier launch panicked",
            );
        }
        os::yield_now();
    }
}
