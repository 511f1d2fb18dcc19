//! The running thread. Outside a kernel, the functions that return an index or a rank panic.

use super::block;
use crate::kernel::dim::{self, Dim3, mad};
use crate::kernel::intrinsics;

/// The thread's index in its block: CUDA's `threadIdx`.
#[inline(always)]
pub fn index() -> Dim3 {
    dim::registers::<{ dim::THREAD_INDEX }>()
}

/// The thread's number in its block, counting along `x` first. Each warp has 32 consecutive ranks.
#[inline(always)]
pub fn rank() -> u32 {
    let (index, size) = (index(), block::size());
    let row = index.z.wrapping_mul(size.y).wrapping_add(index.y);
    row.wrapping_mul(size.x).wrapping_add(index.x)
}

/// The thread's index in the whole grid, along each axis: `blockIdx * blockDim + threadIdx`.
#[inline(always)]
pub fn global_index() -> Dim3<usize> {
    let (block, size, index) = (block::index(), block::size(), index());
    Dim3 {
        x: mad(block.x as usize, size.x, index.x),
        y: mad(block.y as usize, size.y, index.y),
        z: mad(block.z as usize, size.z, index.z),
    }
}

/// The thread's number in the whole grid, counting block by block. It is below
/// [`grid::thread_count`](crate::grid::thread_count), and in one dimension it is `global_index().x`.
#[inline(always)]
pub fn global_rank() -> usize {
    mad(block::rank(), block::thread_count(), rank())
}

/// Lets other threads run. Call it in each iteration of a loop that waits for another thread: on the
/// CPU, a block's threads take turns, and without it the wait never ends.
#[inline(always)]
pub fn spin_loop() {
    intrinsics::spin();
}
