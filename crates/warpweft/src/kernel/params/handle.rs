//! Handles, through which closures and structs carry buffers to a device.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Deref, RangeBounds};

use warpweft_image::Access;

use super::data::DeviceData;
use super::holder::{KernelArg, Visitor, witness};
use super::layout;
use super::param::Param;
use crate::abi::RawHandle;
use crate::emulator::use_handle;
use crate::kernel::{check, intrinsics};

/// A handle to a buffer's elements, which a closure can capture and a [`KernelArg`] struct can hold. In device code
/// it derefs to `[T]`.
///
/// [`Buffer::device_slice`](crate::Buffer::device_slice) makes one, and [`device_cells`](crate::Buffer::device_cells)
/// and [`device_atomics`](crate::Buffer::device_atomics) make ones that can write. A launch that holds a handle is
/// ordered, and passes panics on, as if the buffer were an argument.
///
/// ```
/// # use warpweft::prelude::*;
/// # let device = Device::best()?;
/// let squares = device.upload(&[0, 1, 4, 9])?;
/// let squares = squares.device_slice();
/// let picked: Buffer<i32> = device.par_range(0..2).map(|i| squares[2 * i + 1]).collect()?;
/// assert_eq!(picked.to_vec()?, [1, 9]);
/// # Ok::<(), warpweft::Error>(())
/// ```
///
/// # Panics
///
/// The host can ask for a handle's length and take parts of it, but panics if it derefs one.
#[repr(transparent)]
pub struct DeviceSlice<'a, T> {
    raw: RawHandle,
    borrow: PhantomData<&'a [T]>,
}

impl<T> DeviceSlice<'_, T> {
    /// # Safety
    ///
    /// The handle is to `T`s in a buffer, which stays borrowed for the lifetime. The borrow allows all that a
    /// `&[T]` does.
    pub(crate) unsafe fn new(raw: RawHandle) -> Self {
        DeviceSlice { raw, borrow: PhantomData }
    }

    pub(crate) fn raw(&self) -> &RawHandle {
        &self.raw
    }

    /// The number of elements.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.raw.len
    }

    /// Whether there are no elements.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.raw.len == 0
    }

    /// A handle to the elements in `range`.
    ///
    /// # Panics
    ///
    /// If the range is not within the elements.
    #[inline]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        // A slice of nothing makes the same checks as any other, and gives the same messages.
        let bounds = (range.start_bound().cloned(), range.end_bound().cloned());
        let indices = &[(); usize::MAX][..self.len()];
        let start = self.len() - indices[(bounds.0, Bound::Unbounded)].len();
        let (ptr, len) = (self.raw.ptr.wrapping_add(start * size_of::<T>()), indices[bounds].len());
        DeviceSlice { raw: RawHandle { ptr, len, ..self.raw }, ..self }
    }
}

impl<'a, T: DeviceData> DeviceSlice<'a, T> {
    /// The elements, for as long as the handle borrows them.
    ///
    /// # Safety
    ///
    /// The caller is a thread of a launch that holds the handle, and keeps the result no longer than that.
    #[inline(always)]
    pub(crate) unsafe fn elements(&self) -> &'a [T] {
        let RawHandle { ptr, len, .. } = self.raw;
        check::borrow(ptr.cast::<T>(), len);
        // SAFETY: the launch is ordered after the buffer's other work, and keeps its memory alive.
        unsafe { &*std::ptr::slice_from_raw_parts(ptr.cast(), len) }
    }
}

impl<T: DeviceData> Deref for DeviceSlice<'_, T> {
    type Target = [T];

    #[inline(always)]
    #[track_caller]
    fn deref(&self) -> &[T] {
        if intrinsics::target() == 0 {
            // SAFETY: the handle borrows its buffer, or else its launch keeps that alive.
            use_handle(unsafe { self.raw.lender.as_ref() }, T::INTERIOR_MUTABLE);
        }
        // SAFETY: a handle reaches device code only in a launch's arguments. This one is borrowed from those, or
        // from a copy that the thread has made, and `use_handle` has refused any other caller.
        unsafe { self.elements() }
    }
}

impl<'b, T: DeviceData> IntoIterator for &'b DeviceSlice<'_, T> {
    type Item = &'b T;
    type IntoIter = std::slice::Iter<'b, T>;

    #[inline(always)]
    #[track_caller]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T> Clone for DeviceSlice<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DeviceSlice<'_, T> {}

impl<T> fmt::Debug for DeviceSlice<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceSlice([{}; {}])", std::any::type_name::<T>(), self.len())
    }
}

// SAFETY: it is one handle.
unsafe impl<T: DeviceData> KernelArg for DeviceSlice<'_, T> {
    const __MAY_BORROW: bool = true;
    const __LAYOUT: u64 = layout::mix(&[layout::of::<T>()]);

    #[inline]
    fn __visit(&self, visitor: &mut impl Visitor) {
        visitor.handle(&self.raw);
    }
}

// SAFETY: the wire value is the handle itself, whose lifetime bounds all that it lends.
unsafe impl<T: DeviceData> Param for DeviceSlice<'static, T> {
    type Borrowed<'a> = DeviceSlice<'a, T>;

    const SIZE: usize = size_of::<Self>();
    const ACCESS: Option<Access> = None;
    const POINTEE_ALIGN: usize = 1;
    const LAYOUT: u64 = Self::__LAYOUT;
    const PRIMITIVE: &'static str = "";
    const WITNESS: Option<fn()> = witness::<Self>();

    #[inline(always)]
    unsafe fn read<'a>(value: *const u8) -> DeviceSlice<'a, T> {
        // SAFETY: the caller's contract.
        unsafe { value.cast::<DeviceSlice<'a, T>>().read() }
    }
}

/// A handle that borrows a buffer exclusively, for kernels that give each element to one thread. The elements may be
/// uninitialised. The compiler assumes that nothing else in the launch reaches them.
#[repr(transparent)]
pub struct Elements<'a, T> {
    raw: RawHandle,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared handle gives only raw pointers.
unsafe impl<T> Sync for Elements<'_, T> {}

impl<T> Elements<'_, T> {
    /// # Safety
    ///
    /// The handle is to room for `T`s in a buffer, which stays borrowed exclusively for the lifetime.
    pub(crate) unsafe fn new(raw: RawHandle) -> Self {
        Elements { raw, borrow: PhantomData }
    }

    pub(crate) fn raw(&self) -> &RawHandle {
        &self.raw
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.raw.len
    }

    /// The address of an element.
    ///
    /// # Safety
    ///
    /// `index` is at most the length.
    #[inline(always)]
    pub(crate) unsafe fn at(&self, index: usize) -> *mut T {
        // SAFETY: the caller's contract.
        unsafe { self.raw.ptr.cast::<T>().add(index) }
    }
}

impl<T> fmt::Debug for Elements<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Elements([{}; {}])", std::any::type_name::<T>(), self.len())
    }
}
