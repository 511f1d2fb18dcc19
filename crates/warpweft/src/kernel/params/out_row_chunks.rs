//! Rows that a block writes a chunk at a time, which lets narrow elements fill the GPU's 16-byte accesses.

use std::marker::PhantomData;

use warpweft_image::{Access, Owner};

use super::chunk::Chunk;
use super::data::DeviceData;
use super::layout;
use super::out_rows::{BlockWalk, Columns, Share};
use super::output::{Output, OutputIter, Walk, iterable};
use super::param::{Param, SizedWire};

/// A buffer of rows that a kernel writes, each row from one block, and `N` neighbouring elements from each thread at a
/// time. The host passes [`Buffer::as_2d`](crate::Buffer::as_2d), or a contiguous array of two axes.
///
/// It is a [`BlockRows`](crate::BlockRows) whose columns are chunks. The rows may have any width: the last chunk of each
/// then holds fewer elements. [`View::chunk`](crate::View::chunk) reads an input in the same chunks.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn centre(input: View<f32, 2>, out: BlockChunks<f32, 4>) {
///     for (row, out) in out {
///         let input = input.row(row);
///         let sum: f32 = out.chunks().map(|i| input.chunk::<4>(i).iter().sum::<f32>()).sum();
///         let mean = block::reduce(sum, |a, b| a + b) / input.len() as f32;
///         for (i, mut chunk) in out {
///             chunk.set(input.chunk(i).map(|x| x - mean));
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
        RowChunks { ptr, width: self.width, share: BlockWalk::share(self.width.div_ceil(N)), borrow: PhantomData }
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
        let SizedWire { ptr, sizes: [width, height] } = unsafe { value.cast::<SizedWire<T, 2>>().read() };
        BlockChunks { ptr, width, height, borrow: PhantomData }
    }
}

/// One thread's part of a row of a [`BlockChunks`].
///
/// Iterating gives the thread's chunks with their indices. Chunk `i` starts at column `i * N`. A thread's first chunk is
/// its rank in the block, and the rest follow in steps of the block's size.
#[derive(Debug)]
pub struct RowChunks<'a, T, const N: usize> {
    /// The start of the row. The raw pointer also makes the type `!Send`.
    ptr: *mut T,
    width: usize,
    share: Share,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T, const N: usize> RowChunks<'_, T, N> {
    /// How many elements the whole row has.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// The indices of this thread's chunks, for a pass that reads other rows than this one.
    #[inline(always)]
    pub fn chunks(&self) -> Columns {
        Walk::over(self.share)
    }
}

impl<'a, T, const N: usize> Output for RowChunks<'a, T, N> {
    type Walk = Columns;
    type Item = OutChunk<'a, T, N>;

    #[inline(always)]
    fn extent(&self) -> Share {
        self.share
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) -> OutChunk<'a, T, N> {
        // SAFETY: by the caller's contract, the chunk starts within the row.
        OutChunk(unsafe { Chunk::new(self.ptr, 1, self.width, index) }, PhantomData)
    }
}

iterable!(RowChunks<T, const N: usize>);

/// Up to `N` neighbouring elements of a row, which belong to this thread.
#[derive(Debug)]
pub struct OutChunk<'a, T, const N: usize>(Chunk<T, N>, PhantomData<&'a mut [T]>);

#[expect(clippy::len_without_is_empty, reason = "a chunk is never empty")]
impl<T: Copy, const N: usize> OutChunk<'_, T, N> {
    /// How many of the `N` elements lie within the row.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The current values, with the default value in place of those past the row's end.
    #[inline(always)]
    pub fn get(&self) -> [T; N]
    where
        T: Default,
    {
        // SAFETY: the elements are this thread's own.
        unsafe { self.0.read(T::default()) }
    }

    /// Stores the values. Those past the row's end are dropped.
    #[inline(always)]
    pub fn set(&mut self, values: [T; N]) {
        // SAFETY: the elements are this thread's own.
        unsafe { self.0.write(values) }
    }
}
