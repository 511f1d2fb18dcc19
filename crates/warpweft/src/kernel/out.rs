//! The safe way for many threads to write one buffer.

use std::iter::FusedIterator;
use std::marker::PhantomData;

use warpweft_image::Access;

use super::data::DeviceData;
use super::grid::Indices;
use super::layout;
use super::param::{Param, SliceWire};

/// A buffer that a kernel writes, each element from one thread.
///
/// Iterating gives this thread's elements, with their indices and their current values. They are
/// those of [`grid::indices`](crate::grid::indices), so a grid of any size and shape visits each
/// element once, and no two threads ever hold the same one.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn saxpy(a: f32, x: &[f32], y: Out<f32>) {
///     for (i, y) in y {
///         *y += a * x[i];
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Out<'a, T> {
    /// Being a raw pointer, it also keeps the value on its own thread.
    ptr: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T> Out<'a, T> {
    /// # Safety
    ///
    /// For `'a`, the `len` elements at `ptr` are reached only through such values, one for each thread.
    #[inline(always)]
    pub(super) unsafe fn from_raw_parts(ptr: *mut T, len: usize) -> Self {
        Out { ptr, len, borrow: PhantomData }
    }

    /// The length of the whole buffer.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the whole buffer is empty.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// This thread's elements, leaving the buffer for another pass over the same ones.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> OutIter<'_, T> {
        Out { ..*self }.into_iter()
    }

    /// The start of the whole buffer, for writes in another pattern. It is then up to you that no
    /// thread touches an element that another writes: threads that share elements need cells.
    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.ptr
    }
}

impl<'a, T> IntoIterator for Out<'a, T> {
    type Item = (usize, &'a mut T);
    type IntoIter = OutIter<'a, T>;

    #[inline(always)]
    fn into_iter(self) -> OutIter<'a, T> {
        OutIter { ptr: self.ptr, indices: Indices::of_output(self.len), borrow: PhantomData }
    }
}

impl<'a, T> IntoIterator for &'a mut Out<'_, T> {
    type Item = (usize, &'a mut T);
    type IntoIter = OutIter<'a, T>;

    #[inline(always)]
    fn into_iter(self) -> OutIter<'a, T> {
        self.iter_mut()
    }
}

/// One thread's elements of an [`Out`], with their indices.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct OutIter<'a, T> {
    ptr: *mut T,
    indices: Indices,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T> Iterator for OutIter<'a, T> {
    type Item = (usize, &'a mut T);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let index = self.indices.next()?;
        // SAFETY: the index is in bounds, no other thread's walk has it, and this walk, which holds
        // the thread's only access to the buffer, gives it once.
        Some((index, unsafe { &mut *self.ptr.add(index) }))
    }
}

impl<T> FusedIterator for OutIter<'_, T> {}

// SAFETY: each thread reaches only its own elements.
unsafe impl<T: DeviceData> Param for Out<'_, T> {
    type Borrowed<'a> = Out<'a, T>;

    const SIZE: usize = size_of::<SliceWire<T>>();
    const ACCESS: Option<Access> = Some(Access::Exclusive);
    const WALK_AXES: u32 = 1;
    const POINTEE_ALIGN: usize = align_of::<T>();
    const LAYOUT: u64 = layout::of::<T>();
    const PRIMITIVE: &'static str = T::PRIMITIVE;

    #[inline(always)]
    unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
        // SAFETY: the caller's contract.
        let SliceWire { ptr, len } = unsafe { value.cast::<SliceWire<T>>().read() };
        Out { ptr, len: len as usize, borrow: PhantomData }
    }
}
