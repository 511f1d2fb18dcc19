//! Rows that a block writes a chunk at a time, which lets narrow elements fill the GPU's 16-byte accesses.

use std::marker::PhantomData;

use bytemuck::Pod;
use warpweft_image::{Access, Owner};

use super::chunk::{Chunk, ChunkIter};
use super::chunk_access::Elements;
use super::data::DeviceData;
use super::layout;
use super::out_rows::BlockWalk;
use super::output::{Output, OutputIter, Walk, iterable};
use super::param::{Param, SizedWire};

/// A buffer of rows that a kernel writes, each row from one block, and a [`Chunk`] of `N` elements from each thread at a
/// time. The host passes [`Buffer::as_2d`](crate::Buffer::as_2d), or a contiguous array of two axes.
///
/// It is a [`BlockRows`](crate::BlockRows) for kernels that are bound by memory. The rows may have any width.
/// [`View::load`](crate::View::load) reads an input in the same chunks.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn centre(input: View<f32, 2>, out: BlockChunks<f32, 4>) {
///     for (row, out) in out {
///         let input = input.row(row);
///         let sum: f32 = out.chunks().flat_map(|at| input.load(at)).sum();
///         let mean = block::reduce(sum, |a, b| a + b) / input.len() as f32;
///         for (at, mut out) in out {
///             out.set(input.load(at).map(|x| x - mean));
///         }
///     }
/// }
///
/// let device = Device::best()?;
/// let (input, mut out) = (device.upload(&[1.0, 2.0, 3.0, 4.0, 5.0])?, device.zeroed(5)?);
/// centre(input.view([1, 5])?, out.as_2d(5)?).launch(&device, Grid::auto())?;
/// assert_eq!(out.to_vec()?, [-2.0, -1.0, 0.0, 1.0, 2.0]);
/// # Ok::<(), warpweft::Error>(())
/// ```
#[derive(Debug)]
pub struct BlockChunks<'a, T, const N: usize> {
    /// The raw pointer also makes the type `!Send`.
    ptr: *mut T,
    width: usize,
    height: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T, const N: usize> BlockChunks<'_, T, N> {
    /// How many elements a row has.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// How many rows there are.
    #[inline(always)]
    pub fn height(&self) -> usize {
        self.height
    }
}

impl<'a, T, const N: usize> Output for BlockChunks<'a, T, N> {
    type Walk = BlockWalk;
    type Item = RowChunks<'a, T, N>;

    #[inline(always)]
    fn extent(&self) -> usize {
        self.height
    }

    #[inline(always)]
    unsafe fn item(&self, row: usize) -> RowChunks<'a, T, N> {
        // SAFETY: by the caller's contract, the row is in bounds.
        let ptr = unsafe { self.ptr.add(row.wrapping_mul(self.width)) };
        RowChunks { ptr, width: self.width, borrow: PhantomData }
    }
}

iterable!(BlockChunks<T, const N: usize>);

// SAFETY: each thread reaches only its own elements.
unsafe impl<T: DeviceData, const N: usize> Param for BlockChunks<'_, T, N> {
    type Borrowed<'a> = BlockChunks<'a, T, N>;

    const SIZE: usize = size_of::<SizedWire<T, 2>>();
    const ACCESS: Option<Access> = Some(Access::Exclusive);
    const WALK_AXES: u32 = 1;
    const WALK_OWNER: Owner = Owner::Block;
    const POINTEE_ALIGN: usize = align_of::<T>();
    const ELEMENT_SIZE: usize = size_of::<T>();
    const LAYOUT: u64 = layout::of::<T>();
    const PRIMITIVE: &'static str = T::PRIMITIVE;

    #[inline(always)]
    unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
        // SAFETY: the caller's contract.
        let SizedWire { ptr, sizes: [width, height] } =
            unsafe { value.cast::<SizedWire<T, 2>>().read() };
        BlockChunks { ptr, width, height, borrow: PhantomData }
    }
}

/// One thread's part of a row of a [`BlockChunks`].
///
/// Iterating gives each of the thread's [`Chunk`]s, with the [`OutChunk`] that writes it.
#[derive(Debug)]
pub struct RowChunks<'a, T, const N: usize> {
    /// The start of the row. The raw pointer also makes the type `!Send`.
    ptr: *mut T,
    width: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T, const N: usize> RowChunks<'_, T, N> {
    /// How many elements the whole row has.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// This thread's chunks, for a pass that reads other rows than this one.
    #[inline(always)]
    pub fn chunks(&self) -> ChunkIter<T, N> {
        Walk::over(self.width)
    }
}

impl<'a, T, const N: usize> Output for RowChunks<'a, T, N> {
    type Walk = ChunkIter<T, N>;
    type Item = OutChunk<'a, T, N>;

    #[inline(always)]
    fn extent(&self) -> usize {
        self.width
    }

    #[inline(always)]
    unsafe fn item(&self, chunk: Chunk<T, N>) -> OutChunk<'a, T, N> {
        OutChunk(Elements { row: self.ptr, stride: 1, chunk }, PhantomData)
    }
}

iterable!(RowChunks<T, const N: usize>);

/// The elements of a row that are in one of this thread's chunks.
#[derive(Debug)]
pub struct OutChunk<'a, T, const N: usize>(Elements<T, T, N>, PhantomData<&'a mut [T]>);

impl<T: Pod, const N: usize> OutChunk<'_, T, N> {
    /// The current values, with zeros in place of those past the row's end.
    #[inline(always)]
    pub fn get(&self) -> [T; N] {
        // SAFETY: the elements are this thread's own.
        unsafe { self.0.read(T::zeroed()) }
    }

    /// Stores the values. Those past the row's end are dropped.
    #[inline(always)]
    pub fn set(&mut self, values: [T; N]) {
        // SAFETY: the elements are this thread's own.
        unsafe { self.0.write(values) }
    }
}
