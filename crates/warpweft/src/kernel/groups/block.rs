//! The running thread's block. Outside a kernel, these functions panic.

use bytemuck::Pod;

use super::collective::Scan;
use super::{grid, warp};
use crate::abi::Request;
use crate::kernel::check::note;
use crate::kernel::dim::{self, Dim3, mad};
use crate::kernel::emulate::ask;
use crate::kernel::intrinsics;
use crate::ptx;

/// The block's index in the grid: CUDA's `blockIdx`.
#[inline(always)]
pub fn index() -> Dim3 {
    dim::registers::<{ dim::BLOCK_INDEX }>()
}

/// The block's number in the grid, counting along `x` first.
#[inline(always)]
pub fn rank() -> usize {
    let (index, size) = (index(), grid::size());
    mad(mad(index.z as usize, size.y, index.y), size.x, index.x)
}

/// The block's size in threads: CUDA's `blockDim`.
#[inline(always)]
pub fn size() -> Dim3 {
    dim::registers::<{ dim::BLOCK_SIZE }>()
}

/// How many threads the block has.
#[inline(always)]
pub fn thread_count() -> u32 {
    let size = size();
    size.x.wrapping_mul(size.y).wrapping_mul(size.z)
}

/// Waits until each thread of the block has called it, or has ended: CUDA's `__syncthreads`.
///
/// Afterwards, each thread sees what the others wrote before the barrier. The threads need not reach the
/// same call.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub fn sync() {
    note!(Waits);
    intrinsics::barrier();
}

/// Like [`sync`], and returns how many of the threads voted `true`. All the threads that have not ended
/// must call this, and not `sync`.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub fn sync_count(vote: bool) -> u32 {
    note!(Waits);
    let count;
    // SAFETY: it only waits.
    unsafe {
        ptx!(
            "barrier.red.popc.u32 {}, 0, {};", out(u32) count, in(bool) vote, options(nohang),
            cpu = { count = ask!(Request::Count(vote.into()), Request::Count(count) => count) },
        );
    }
    count
}

/// The values of all the block's threads combined by `op`, in the order of their ranks. `op` must be
/// associative, and need not commute.
///
/// The call is also a barrier, and uses shared memory for 64 values.
///
/// # Panics
///
/// If a thread of the block has ended.
#[inline(always)]
#[track_caller]
pub fn reduce<T: Pod>(value: T, op: impl Fn(T, T) -> T) -> T {
    Scan::of_block(value, &op).total
}

/// The values of the threads up to and including this one, combined as by [`reduce`].
#[inline(always)]
#[track_caller]
pub fn scan<T: Pod>(value: T, op: impl Fn(T, T) -> T) -> T {
    Scan::of_block(value, &op).inclusive(&op)
}

/// The values of the threads before this one, combined as by [`reduce`]. The first gets `None`.
#[inline(always)]
#[track_caller]
pub fn exclusive_scan<T: Pod>(value: T, op: impl Fn(T, T) -> T) -> Option<T> {
    Scan::of_block(value, &op).exclusive(&op)
}

/// A named barrier, which synchronises some of a block's warps.
///
/// A hardware barrier would wait for ever for a warp that has panicked. So a kernel that can panic
/// without stopping the GPU gets a slower barrier in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    id: u32,
    threads: u32,
}

impl Barrier {
    /// The block's barrier `id`, which opens each time that `warps` warps have arrived.
    ///
    /// # Panics
    ///
    /// Unless `id` is from 1 to 15 and `warps` is from 1 to 32. [`sync`] uses barrier 0.
    #[inline(always)]
    #[track_caller]
    pub const fn new(id: u32, warps: u32) -> Barrier {
        assert!(matches!(id, 1..=15), "a named barrier's id is from 1 to 15");
        assert!(matches!(warps, 1..=32), "a named barrier is for 1 to 32 warps");
        Barrier { id, threads: warps * warp::SIZE }
    }

    /// Arrives at the barrier, and waits until it opens. The thread then sees what the others wrote
    /// before they arrived. A warp has arrived once each of its lanes has arrived or ended.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn sync(self) {
        note!(Waits);
        let Barrier { id, threads } = self;
        // SAFETY: it only waits, and both numbers are in range.
        unsafe {
            ptx!(
                "barrier.sync {}, {};", in(u32) id, in(u32) threads, options(nohang),
                cpu = { ask!(Request::Named { id, threads, waits: true }) },
            );
        }
    }

    /// Arrives at the barrier without waiting. The warp must not arrive again before the barrier has
    /// opened.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn arrive(self) {
        note!(Waits);
        let Barrier { id, threads } = self;
        // SAFETY: as above.
        unsafe {
            ptx!(
                "barrier.arrive {}, {};", in(u32) id, in(u32) threads, options(nohang),
                cpu = { ask!(Request::Named { id, threads, waits: false }) },
            );
        }
    }
}
