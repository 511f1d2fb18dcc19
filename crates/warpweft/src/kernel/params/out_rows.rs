//! The safe way for the threads of a warp or of a block to write a row together.
//!
//! The rows are distributed among the warps or blocks as an `Out`'s elements are among threads. Each
//! row's columns are then distributed among the threads of its warp or block. Both steps depend only on
//! where a thread is, so each element belongs to one thread, whatever the threads do.

use std::iter::FusedIterator;
use std::marker::PhantomData;

use warpweft_image::{Access, Owner};

use super::data::DeviceData;
use super::layout;
use super::output::{Output, OutputIter, Walk, iterable};
use super::param::{Param, SizedWire};
use crate::kernel::dim::mad;
use crate::kernel::groups::grid::{self, Indices};
use crate::kernel::groups::{block, thread, warp};
use crate::kernel::{hint, intrinsics};

/// The rows of the running thread's warp.
#[derive(Debug)]
pub struct WarpWalk(Indices);

impl WarpWalk {
    #[inline(always)]
    fn rows(height: usize) -> Indices {
        if intrinsics::fast_axes() == 1 {
            // The grid has one axis, and its blocks are made of whole warps.
            return Indices::only(thread::global_rank() / warp::SIZE as usize, height);
        }
        // A partial warp has rows only if it is the whole block.
        let (own, warps) =
            (thread::rank() / warp::SIZE, (block::thread_count() / warp::SIZE).max(1));
        let first = if own < warps { mad(block::rank(), warps, own) } else { usize::MAX };
        Indices::stepping(first, mad(grid::block_count(), warps, 0), height)
    }

    #[inline(always)]
    fn share(width: usize) -> Share {
        let step = match intrinsics::fast_axes() == 1 {
            true => warp::SIZE,
            false => block::thread_count().min(warp::SIZE),
        };
        Share { first: warp::lane() as usize, step, width }
    }
}

/// The rows of the running thread's block.
#[derive(Debug)]
pub struct BlockWalk(Indices);

impl BlockWalk {
    #[inline(always)]
    fn rows(height: usize) -> Indices {
        match intrinsics::fast_axes() == 1 {
            true => Indices::only(block::rank(), height),
            false => Indices::stepping(block::rank(), grid::block_count(), height),
        }
    }

    #[inline(always)]
    pub(super) fn share(width: usize) -> Share {
        Share { first: thread::rank() as usize, step: block::thread_count(), width }
    }
}

/// Defines an output whose rows belong to one kind of owner.
macro_rules! row_output {
    ($(#[$doc:meta])* $name:ident, $walk:ident, $owner:expr) => {
        impl Iterator for $walk {
            type Item = usize;

            #[inline(always)]
            fn next(&mut self) -> Option<usize> {
                self.0.next()
            }
        }

        impl FusedIterator for $walk {}

        // SAFETY: only the threads of one owner get a row, and `item` gives them different columns.
        unsafe impl Walk for $walk {
            type Extent = usize;

            #[inline(always)]
            fn over(height: usize) -> Self {
                $walk($walk::rows(height))
            }
        }

        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name<'a, T> {
            /// The raw pointer also makes the type `!Send`.
            ptr: *mut T,
            width: usize,
            height: usize,
            borrow: PhantomData<&'a mut [T]>,
        }

        impl<T> $name<'_, T> {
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

        impl<'a, T> Output for $name<'a, T> {
            type Walk = $walk;
            type Item = OutRow<'a, T>;

            #[inline(always)]
            fn extent(&self) -> usize {
                self.height
            }

            #[inline(always)]
            unsafe fn item(&self, row: usize) -> OutRow<'a, T> {
                // SAFETY: by the caller's contract, the row is in bounds.
                let ptr = unsafe { self.ptr.add(row.wrapping_mul(self.width)) };
                OutRow { ptr, share: $walk::share(self.width), borrow: PhantomData }
            }
        }

        iterable!($name<T>);

        // SAFETY: each thread reaches only its own elements.
        unsafe impl<T: DeviceData> Param for $name<'_, T> {
            type Borrowed<'a> = $name<'a, T>;

            const SIZE: usize = size_of::<SizedWire<T, 2>>();
            const ACCESS: Option<Access> = Some(Access::Exclusive);
            const WALK_AXES: u32 = 1;
            const WALK_OWNER: Owner = $owner;
            const POINTEE_ALIGN: usize = align_of::<T>();
            const ELEMENT_SIZE: usize = size_of::<T>();
            const LAYOUT: u64 = layout::of::<T>();
            const PRIMITIVE: &'static str = T::PRIMITIVE;

            #[inline(always)]
            unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
                // SAFETY: the caller's contract.
                let wire = unsafe { value.cast::<SizedWire<T, 2>>().read() };
                let SizedWire { ptr, sizes: [width, height] } = wire;
                $name { ptr, width, height, borrow: PhantomData }
            }
        }
    };
}

row_output! {
    /// A buffer of rows that a kernel writes, each row from one warp. The host passes
    /// [`Buffer::as_2d`](crate::Buffer::as_2d).
    ///
    /// Iterating gives the warp's rows, each with its number, as an [`OutRow`]. All the lanes get the same
    /// rows in the same order, so they can shuffle inside the loop. A grid of any size and shape visits
    /// each element once.
    ///
    /// All 32 lanes share each row, so a block's last warp gets no rows if it is partial. Only in a
    /// block of fewer than 32 threads do fewer lanes share a row, which [`warp::reduce`] allows for.
    ///
    /// ```
    /// # use warpweft::prelude::*;
    /// #[kernel]
    /// fn centre(input: &[f32], out: WarpRows<f32>, means: WarpRows<f32>) {
    ///     let width = out.width();
    ///     for (row, (out, mut mean_slot)) in (out, means).zipped() {
    ///         let input = &input[row * width..][..width];
    ///         let sum: f32 = out.columns().map(|column| input[column]).sum();
    ///         let mean = warp::reduce(sum, |a, b| a + b) / width as f32;
    ///         mean_slot.fill(mean);
    ///         for (column, slot) in out {
    ///             *slot = input[column] - mean;
    ///         }
    ///     }
    /// }
    ///
    /// let device = Device::best()?;
    /// let input = device.upload(&[1.0, 2.0, 3.0, 10.0, 20.0, 30.0])?;
    /// let (mut out, mut means) = (device.zeroed(6)?, device.zeroed(2)?);
    /// centre(&input, out.as_2d(3)?, means.as_2d(1)?).launch(&device, Grid::auto())?;
    /// assert_eq!(means.to_vec()?, [2.0, 20.0]);
    /// # Ok::<(), warpweft::Error>(())
    /// ```
    WarpRows, WarpWalk, Owner::Warp
}

row_output! {
    /// A buffer of rows that a kernel writes, each row from one block. The host passes
    /// [`Buffer::as_2d`](crate::Buffer::as_2d).
    ///
    /// Iterating gives the block's rows, each with its number, as an [`OutRow`]. All its threads get the
    /// same rows in the same order, so they can wait at barriers inside the loop. A grid of any size and
    /// shape visits each element once.
    ///
    /// ```
    /// # use warpweft::prelude::*;
    /// #[kernel]
    /// fn softmax(rows: BlockRows<f32>) {
    ///     for (_, mut row) in rows {
    ///         let max = row.iter_mut().fold(f32::MIN, |max, (_, x)| max.max(*x));
    ///         let max = block::reduce(max, f32::max);
    ///         let mut sum = 0.0;
    ///         for (_, x) in &mut row {
    ///             *x = (*x - max).exp();
    ///             sum += *x;
    ///         }
    ///         let sum = block::reduce(sum, |a, b| a + b);
    ///         for (_, x) in row {
    ///             *x /= sum;
    ///         }
    ///     }
    /// }
    /// ```
    BlockRows, BlockWalk, Owner::Block
}

/// One thread's part of a row of a [`WarpRows`] or a [`BlockRows`].
///
/// Iterating gives the thread's elements, with their columns and their current values. The first column
/// is the thread's lane in the warp, or its rank in the block. The rest follow in steps of the number of
/// threads that share the row, so that neighbouring threads touch neighbouring elements.
#[derive(Debug)]
pub struct OutRow<'a, T> {
    /// The start of the row. The raw pointer also makes the type `!Send`.
    ptr: *mut T,
    share: Share,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T> OutRow<'_, T> {
    /// How many elements the whole row has.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.share.width
    }

    /// This thread's columns, for a pass that reads other rows than this one.
    #[inline(always)]
    pub fn columns(&self) -> Columns {
        Columns(self.share)
    }

    /// This thread's columns in a row of another `width`, distributed among the same threads. A row that
    /// holds one result can thus walk the input that it is computed from.
    #[inline(always)]
    pub fn columns_of(&self, width: usize) -> Columns {
        Columns(Share { width: width.min(isize::MAX as usize), ..self.share })
    }

    /// The element in `column`, if the row has one and it is this thread's.
    #[inline(always)]
    pub fn get_mut(&mut self, column: usize) -> Option<&mut T> {
        let Share { first, step, width } = self.share;
        let is_own = column < width && column.checked_rem(step as usize) == Some(first);
        // SAFETY: the column is one of this thread's walk, and the reference borrows the row.
        is_own.then(|| unsafe { self.item(column) })
    }

    /// Sets each of this thread's elements to `value`. In a row of width 1, which holds one result for
    /// each row of a matrix, only the first thread of the warp or block writes its value.
    #[inline(always)]
    pub fn fill(&mut self, value: T)
    where
        T: Clone,
    {
        for (_, slot) in self {
            hint::unroll::<1>();
            slot.clone_from(&value);
        }
    }
}

impl<'a, T> Output for OutRow<'a, T> {
    type Walk = Columns;
    type Item = &'a mut T;

    #[inline(always)]
    fn extent(&self) -> Share {
        self.share
    }

    #[inline(always)]
    unsafe fn item(&self, column: usize) -> &'a mut T {
        // SAFETY: by the caller's contract, the element is in bounds and is this thread's own.
        unsafe {
            let element = self.ptr.add(column);
            // LLVM forgets that the pointer is not null, and would test each element for `None`.
            std::hint::assert_unchecked(!element.is_null());
            &mut *element
        }
    }
}

iterable!(OutRow<T>);

/// The columns from `first` up to `width`, in steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    first: usize,
    /// How many threads share the row.
    step: u32,
    width: usize,
}

/// One thread's columns of a row, from [`OutRow::columns`].
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy"]
pub struct Columns(Share);

impl Iterator for Columns {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let Share { first, step, width } = self.0;
        if first >= width {
            return None;
        }
        // Neither term is above 2^63, so the sum does not wrap.
        self.0.first = first.wrapping_add(step as usize);
        Some(first)
    }
}

impl FusedIterator for Columns {}

// SAFETY: a row's walk starts at the thread's number among those that share the row, and steps by their
// count.
unsafe impl Walk for Columns {
    type Extent = Share;

    #[inline(always)]
    fn over(share: Share) -> Columns {
        Columns(share)
    }
}
