//! The safe way for many threads to write one buffer.

use std::marker::PhantomData;

use warpweft_image::Access;

use super::data::DeviceData;
use super::layout;
use super::output::{Output, OutputIter, Walk, iterable};
use super::param::{Param, SliceWire};
use crate::kernel::groups::grid::Indices;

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
    /// The raw pointer also makes the type `!Send`.
    ptr: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T> Out<'a, T> {
    /// # Safety
    ///
    /// For `'a`, the `len` elements at `ptr` are reached only through such values, one for each thread.
    #[inline(always)]
    pub(crate) unsafe fn from_raw_parts(ptr: *mut T, len: usize) -> Self {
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

    /// The start of the whole buffer, for writes in another pattern. You must then ensure that no thread
    /// touches an element that another writes: threads that share elements need cells.
    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.ptr
    }
}

impl<'a, T> Output for Out<'a, T> {
    type Walk = Indices;
    type Item = &'a mut T;

    #[inline(always)]
    fn extent(&self) -> usize {
        self.len
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) -> &'a mut T {
        // SAFETY: by the caller's contract, the element is in bounds and is this thread's own.
        unsafe { &mut *self.ptr.add(index) }
    }
}

iterable!(Out<T>);

/// One thread's elements of an [`Out`], with their indices.
pub type OutIter<'a, T> = OutputIter<Out<'a, T>>;

// SAFETY: each thread reaches only its own elements.
unsafe impl<T: DeviceData> Param for Out<'_, T> {
    type Borrowed<'a> = Out<'a, T>;

    const SIZE: usize = size_of::<SliceWire<T>>();
    const ACCESS: Option<Access> = Some(Access::Exclusive);
    const WALK_AXES: u32 = 1;
    const POINTEE_ALIGN: usize = align_of::<T>();
    const ELEMENT_SIZE: usize = size_of::<T>();
    const LAYOUT: u64 = layout::of::<T>();
    const PRIMITIVE: &'static str = T::PRIMITIVE;

    #[inline(always)]
    unsafe fn read<'a>(value: *const u8) -> Self::Borrowed<'a> {
        // SAFETY: the caller's contract.
        let SliceWire { ptr, len } = unsafe { value.cast::<SliceWire<T>>().read() };
        Out { ptr, len: len as usize, borrow: PhantomData }
    }
}
