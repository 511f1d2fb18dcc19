//! The running thread's block. Outside a kernel, these functions panic.

use super::dim::{self, Dim3, mad};
use super::{grid, intrinsics};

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
/// Afterwards, each sees what the others wrote before. The threads need not reach the same call.
#[inline(always)]
pub fn sync() {
    intrinsics::barrier();
}
