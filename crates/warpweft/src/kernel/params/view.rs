//! N-dimensional, strided views of device memory.

use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::ops::Index;

use bytemuck::Pod;
use warpweft_image::Access;

use super::chunk::{Chunk, ChunkIter};
use super::chunk_access::Elements;
use super::data::DeviceData;
use super::layout;
use super::output::{Output, OutputIter, Walk, iterable};
use super::param::{Param, SliceWire, shared_access};
use crate::abi::Bytes;
use crate::kernel::check::note;
use crate::kernel::groups::grid::Indices;

/// The wire value of a view. In a writable one, distinct indices within the shape lead to distinct elements.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Descriptor<T, const N: usize> {
    /// The element at index zero.
    pub ptr: *mut T,
    pub shape: [usize; N],
    /// The strides, in elements.
    pub strides: [isize; N],
}

impl<T, const N: usize> Clone for Descriptor<T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for Descriptor<T, N> {}

impl<T, const N: usize> Descriptor<T, N> {
    #[inline(always)]
    fn len(&self) -> usize {
        Shape(self.shape).len()
    }

    /// # Safety
    ///
    /// The index is within the shape.
    #[inline(always)]
    unsafe fn element(&self, index: [usize; N]) -> *mut T {
        let step = |axis: usize| self.strides[axis].wrapping_mul(index[axis] as isize);
        // SAFETY: the caller's contract.
        unsafe {
            let element = self.ptr.offset((0..N).map(step).fold(0, isize::wrapping_add));
            // LLVM forgets that the pointer is not null once it has split the sum, and would test an
            // `Option` of the reference.
            std::hint::assert_unchecked(!element.is_null());
            element
        }
    }
}

impl<T: DeviceData, const N: usize> Descriptor<T, N> {
    /// The memory from the view's lowest element to its highest.
    fn extent(&self) -> Bytes {
        if self.len() == 0 {
            return Bytes::of(self.ptr, 0);
        }
        let spans = (0..N).map(|axis| self.strides[axis] * (self.shape[axis] as isize - 1));
        let lowest = self.ptr.wrapping_offset(spans.clone().map(|span| span.min(0)).sum());
        Bytes::of(lowest, spans.map(isize::unsigned_abs).sum::<usize>() + 1)
    }
}

/// Panics at the caller's line, as indexing a slice would, unless `index` is below `len`.
#[inline(always)]
#[track_caller]
pub(crate) fn check_index(index: usize, len: usize) {
    // SAFETY: values without a size take no memory, so a slice can have any number.
    let units = unsafe { &*std::ptr::slice_from_raw_parts(std::ptr::dangling::<()>(), len) };
    units[index]
}

/// An array of `N` dimensions that a kernel reads. The host passes an [`Array`](crate::Array).
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn row_sums(matrix: View<f32, 2>, sums: Out<f32>) {
///     let [_, columns] = matrix.shape();
///     for (row, sum) in sums {
///         *sum = (0..columns).map(|column| matrix[[row, column]]).sum();
///     }
/// }
/// ```
#[derive(Debug)]
#[repr(transparent)]
pub struct View<'a, T, const N: usize>(Descriptor<T, N>, PhantomData<&'a [T]>);

impl<T, const N: usize> Clone for View<'_, T, N> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for View<'_, T, N> {}

// SAFETY: it is a shared reference to its elements.
unsafe impl<T: Sync, const N: usize> Send for View<'_, T, N> {}
// SAFETY: as above.
unsafe impl<T: Sync, const N: usize> Sync for View<'_, T, N> {}

impl<'a, T, const N: usize> View<'a, T, N> {
    /// The element at `index`, if that is within the shape.
    #[inline(always)]
    pub fn get(&self, index: [usize; N]) -> Option<&'a T> {
        let inside = (0..N).all(|axis| index[axis] < self.0.shape[axis]);
        // SAFETY: the index is within the shape.
        inside.then(|| unsafe { &*self.0.element(index) })
    }
}

impl<'a, T> View<'a, T, 2> {
    /// One row. It panics if there is no such row.
    #[inline(always)]
    #[track_caller]
    pub fn row(&self, index: usize) -> View<'a, T, 1> {
        let Descriptor { ptr, shape: [height, width], strides: [down, across] } = self.0;
        check_index(index, height);
        // The row of a view without columns has no element to point at.
        let ptr = ptr.wrapping_offset(down.wrapping_mul(index as isize));
        View(Descriptor { ptr, shape: [width], strides: [across] }, PhantomData)
    }
}

impl<T: Pod> View<'_, T, 1> {
    /// This thread's chunks, where its block shares the view as it does a row of a [`BlockChunks`](crate::BlockChunks).
    #[inline(always)]
    pub fn chunks<const N: usize>(&self) -> ChunkIter<T, N> {
        Walk::over(self.0.shape[0])
    }

    /// The elements in a chunk's columns, with `fill` in place of those past the end.
    ///
    /// It panics unless the view is as long as the chunk's row. Elements that are adjacent and aligned are loaded up to
    /// 16 bytes at a time.
    #[inline(always)]
    #[track_caller]
    pub fn load_or<U, const N: usize>(&self, chunk: Chunk<U, N>, fill: T) -> [T; N] {
        let Descriptor { ptr, shape: [len], strides: [stride] } = self.0;
        assert!(len == chunk.width(), "the chunk is from a row of another width");
        // SAFETY: the view has that width, and its elements may be read.
        unsafe { Elements { row: ptr, stride, chunk }.read(fill) }
    }

    /// Like [`load_or`](Self::load_or), with zeros past the end.
    #[inline(always)]
    #[track_caller]
    pub fn load<U, const N: usize>(&self, chunk: Chunk<U, N>) -> [T; N] {
        self.load_or(chunk, T::zeroed())
    }
}

impl<T, const N: usize> Index<[usize; N]> for View<'_, T, N> {
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        for (&index, &len) in index.iter().zip(&self.0.shape) {
            check_index(index, len);
        }
        // SAFETY: the index is within the shape.
        unsafe { &*self.0.element(index) }
    }
}

/// An array of `N` dimensions that a kernel writes, each element from one thread. The host passes an
/// [`Array`](crate::Array) that it may write.
///
/// Iterating gives this thread's elements, with their indices and their current values. Counted in
/// row-major order, they are distributed among the threads as those of an [`Out`](crate::Out) are.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn add(from: View<f32, 3>, to: OutView<f32, 3>) {
///     for (index, slot) in to {
///         *slot += from[index];
///     }
/// }
/// ```
#[derive(Debug)]
#[repr(transparent)]
pub struct OutView<'a, T, const N: usize>(Descriptor<T, N>, PhantomData<&'a mut [T]>);

impl<'a, T, const N: usize> Output for OutView<'a, T, N> {
    type Walk = RowMajor<N>;
    type Item = &'a mut T;

    #[inline(always)]
    fn extent(&self) -> Shape<N> {
        Shape(self.0.shape)
    }

    #[inline(always)]
    unsafe fn item(&self, index: [usize; N]) -> &'a mut T {
        // SAFETY: by the caller's contract, the index is within the shape and is this thread's own.
        unsafe { &mut *self.0.element(index) }
    }
}

iterable!(OutView<T, const N: usize>);

/// One thread's elements of an [`OutView`], with their indices.
pub type OutViewIter<'a, T, const N: usize> = OutputIter<OutView<'a, T, N>>;

/// A view's length along each axis.
#[derive(Clone, Copy, Debug)]
pub struct Shape<const N: usize>([usize; N]);

impl<const N: usize> Shape<N> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.0.iter().fold(1, |len, &size| len.wrapping_mul(size))
    }
}

impl<const N: usize> PartialEq for Shape<N> {
    /// Arrays are compared by a call of `memcmp`, which would need them in memory.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        (0..N).fold(true, |is_equal, axis| is_equal & (self.0[axis] == other.0[axis]))
    }
}

/// The walk that distributes a shape's indices by their ranks in row-major order.
#[derive(Debug)]
pub struct RowMajor<const N: usize> {
    shape: Shape<N>,
    ranks: Indices,
}

impl<const N: usize> Iterator for RowMajor<N> {
    type Item = [usize; N];

    #[inline(always)]
    fn next(&mut self) -> Option<[usize; N]> {
        let (mut rank, mut index) = (self.ranks.next()?, [0; N]);
        for axis in (0..N).rev() {
            // The view has an element, so no size is zero. What is left for axis 0 is below its size.
            let size = self.shape.0[axis].max(1);
            (rank, index[axis]) = if axis == 0 { (0, rank) } else { (rank / size, rank % size) };
            // SAFETY: the rank is below the product of the sizes.
            unsafe { std::hint::assert_unchecked(index[axis] < self.shape.0[axis]) };
        }
        Some(index)
    }
}

impl<const N: usize> FusedIterator for RowMajor<N> {}

// SAFETY: no other thread's walk has the same rank, and each rank leads to an index of its own.
unsafe impl<const N: usize> Walk for RowMajor<N> {
    type Extent = Shape<N>;

    #[inline(always)]
    fn over(shape: Shape<N>) -> Self {
        RowMajor { shape, ranks: Indices::over(shape.len()) }
    }
}

macro_rules! views {
    ($($view:ident: $access:expr),*) => {$(
        impl<T, const N: usize> $view<'_, T, N> {
            /// The length along each axis.
            #[inline(always)]
            pub fn shape(&self) -> [usize; N] {
                self.0.shape
            }

            /// The number of elements.
            #[inline(always)]
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether the view has no elements.
            #[inline(always)]
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }
        }

        // SAFETY: the descriptor starts with its pointer, and the access is all that the type allows.
        unsafe impl<T: DeviceData, const N: usize> Param for $view<'_, T, N> {
            type Borrowed<'a> = $view<'a, T, N>;

            const SIZE: usize = size_of::<Descriptor<T, N>>();
            const ACCESS: Option<Access> = Some($access);
            const VIEW_AXES: u32 = N as u32;
            const WALK_AXES: u32 = matches!($access, Access::Exclusive) as u32;
            const POINTEE_ALIGN: usize = align_of::<T>();
            const ELEMENT_SIZE: usize = size_of::<T>();
            const LAYOUT: u64 = layout::of::<T>();
            const PRIMITIVE: &'static str = T::PRIMITIVE;

            #[inline(always)]
            unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
                // SAFETY: the caller's contract.
                let descriptor = unsafe { value.cast::<Descriptor<T, N>>().read() };
                if const { matches!($access, Access::Shared) } {
                    note!(Borrows { bytes: descriptor.extent(), has_atomics: T::MAY_HAVE_ATOMICS });
                }
                $view(descriptor, PhantomData)
            }
        }
    )*};
}

views!(View: shared_access::<T>(), OutView: Access::Exclusive);

// SAFETY: the pointer leads to descriptors in device memory, which nothing writes.
unsafe impl<T: DeviceData, const N: usize> Param for &[View<'_, T, N>] {
    type Borrowed<'a> = &'a [View<'a, T, N>];

    const SIZE: usize = size_of::<SliceWire<T>>();
    const ACCESS: Option<Access> = Some(Access::Read);
    const POINTEE_ALIGN: usize = align_of::<Descriptor<T, N>>();
    const LAYOUT: u64 = layout::of::<T>();
    const PRIMITIVE: &'static str = "";

    #[inline(always)]
    unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
        // SAFETY: the caller's contract.
        unsafe {
            let SliceWire { ptr, len } = value.cast::<SliceWire<View<'a, T, N>>>().read();
            let views = &*std::ptr::slice_from_raw_parts(ptr, len as usize);
            if const { cfg!(debug_assertions) && T::INTERIOR_MUTABLE } {
                for View(descriptor, _) in views {
                    note!(Borrows { bytes: descriptor.extent(), has_atomics: T::MAY_HAVE_ATOMICS });
                }
            }
            views
        }
    }
}
