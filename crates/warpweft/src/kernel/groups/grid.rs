//! All the threads of a launch. Outside a kernel, these functions panic.

use std::iter::FusedIterator;

pub use super::cooperative::{exclusive_scan, reduce, scan, sync};
use super::{block, thread};
use crate::kernel::dim::{self, Dim3, mad};
use crate::kernel::intrinsics;
use crate::kernel::params::output::Walk;

/// The grid's size in blocks: CUDA's `gridDim`.
#[inline(always)]
pub fn size() -> Dim3 {
    dim::registers::<{ dim::GRID_SIZE }>()
}

/// The grid's size in threads, along each axis: `gridDim * blockDim`.
#[inline(always)]
pub fn global_size() -> Dim3<usize> {
    let (blocks, threads) = (size(), block::size());
    Dim3 {
        x: mad(blocks.x as usize, threads.x, 0),
        y: mad(blocks.y as usize, threads.y, 0),
        z: mad(blocks.z as usize, threads.z, 0),
    }
}

/// How many blocks the grid has.
#[inline(always)]
pub fn block_count() -> usize {
    let size = size();
    mad(mad(size.z as usize, size.y, 0), size.x, 0)
}

/// How many threads the grid has.
#[inline(always)]
pub fn thread_count() -> usize {
    mad(block_count(), block::thread_count(), 0)
}

/// This thread's share of `0..len`: its [`global_rank`](thread::global_rank), and from there in steps
/// of [`thread_count`]. Whatever the grid's shape, exactly one thread gets each index.
///
/// A length above `isize::MAX`, which no slice has, is treated as `isize::MAX`.
#[inline(always)]
pub fn indices(len: usize) -> Indices {
    Indices::below(len.min(isize::MAX as usize))
}

/// A grid-stride walk, from [`indices`].
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy"]
pub struct Indices {
    next: usize,
    step: usize,
    len: usize,
    /// Whether the grid is known to have a thread for each index.
    once: bool,
}

impl Indices {
    /// The walk from `first` up to `len`. Neither `step` nor `len` is above 2<sup>63</sup>.
    #[inline(always)]
    pub(crate) fn stepping(first: usize, step: usize, len: usize) -> Self {
        Indices { next: first, step, len, once: false }
    }

    /// The walk that gives `index` alone, if that is below `len`.
    #[inline(always)]
    pub(crate) fn only(index: usize, len: usize) -> Self {
        Indices { next: index, step: 0, len, once: true }
    }

    /// The walk up to `len`, which is at most `isize::MAX`.
    #[inline(always)]
    pub(crate) fn below(len: usize) -> Self {
        let (threads, blocks) = (block::size(), size());
        // In one dimension, this test costs less than the general formulas.
        if threads.y | threads.z | blocks.y | blocks.z == 1 {
            return Indices::stepping(thread::global_index().x, global_size().x, len);
        }
        std::hint::cold_path();
        Indices::stepping(thread::global_rank(), thread_count(), len)
    }
}

impl Iterator for Indices {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let index = self.next;
        if index >= self.len {
            return None;
        }
        // Neither term is above 2^63, so this does not wrap.
        self.next = if self.once { usize::MAX } else { index.wrapping_add(self.step) };
        Some(index)
    }
}

impl FusedIterator for Indices {}

// SAFETY: modulo the number of threads, each index is the thread's own rank.
unsafe impl Walk for Indices {
    type Extent = usize;

    #[inline(always)]
    fn over(len: usize) -> Self {
        Indices { once: intrinsics::fast_axes() == 1, ..Indices::below(len) }
    }
}
