//! `cp.async`: copies from global to shared memory that bypass registers, and that a thread waits for
//! later. They need `sm_80`.
//!
//! A thread starts copies, [`commit`]s them as a group, and [`wait`]s for its own groups. A barrier then
//! makes the data visible to other threads. On the CPU and replay devices a copy happens at once, though
//! the CPU device's checks treat it as pending until the wait.

use bytemuck::Pod;

use crate::abi::Bytes;
use crate::kernel::check::note;
use crate::kernel::intrinsics::shared_address;
use crate::ptx;

/// Copies of 16 bytes can bypass the L1 cache.
const fn level<T>() -> &'static str {
    assert!(matches!(size_of::<T>(), 4 | 8 | 16), "an asynchronous copy is of 4, 8 or 16 bytes");
    if size_of::<T>() == 16 { "cg" } else { "ca" }
}

/// Starts to copy one `T`, of 4, 8 or 16 bytes.
///
/// # Safety
///
/// `to` is in shared memory and `from` in global memory, and both are aligned to the size. They stay
/// valid, and nothing writes `from`, until the thread has waited for the copy.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub unsafe fn start<T: Pod>(to: *mut T, from: *const T) {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "cp.async.{}.shared.global [{}], [{}], {};",
            text level::<T>(), in(u32) shared_address(to.cast()), in(*const T) from, const size_of::<T>(),
            options(nowait), arch = "sm_80",
            cpu = { start_partial(to, from, size_of::<T>() as u32) },
        );
    }
}

/// Like [`start`], but reads only the first `bytes` bytes, and writes zeros for the rest.
///
/// # Safety
///
/// The contract of `start` applies to those bytes of `from`, and `bytes` is at most the size of a `T`.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub unsafe fn start_partial<T: Pod>(to: *mut T, from: *const T, bytes: u32) {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "cp.async.{}.shared.global [{}], [{}], {}, {};",
            text level::<T>(), in(u32) shared_address(to.cast()), in(*const T) from, const size_of::<T>(),
            in(u32) bytes, options(nowait), arch = "sm_80",
            cpu = {
                let fits = (to.addr() | from.addr()).is_multiple_of(size_of::<T>());
                assert!(fits, "an asynchronous copy must be aligned to its size");
                assert!(bytes as usize <= size_of::<T>(), "a partial copy is longer than the whole");
                to.write(T::zeroed());
                to.cast::<u8>().copy_from(from.cast(), bytes as usize);
                note!(Copies(Bytes::of(to, 1)));
            },
        );
    }
}

/// Commits, as one group, the copies that this thread has started since its last commit.
#[inline(always)]
pub fn commit() {
    note!(Commits);
    // SAFETY: it only counts.
    unsafe { ptx!("cp.async.commit_group;", options(nowait), arch = "sm_80", cpu = {}) }
}

/// Waits for all this thread's groups except the latest `PENDING`.
#[inline(always)]
pub fn wait<const PENDING: u32>() {
    note!(Awaits(PENDING));
    // SAFETY: it only waits, and for no other thread.
    unsafe {
        ptx!("cp.async.wait_group {};", const PENDING, options(nowait), arch = "sm_80", cpu = {});
    }
}
