//! Typed device memory, and its parts.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use super::Region;
use super::storage::{Borrowed, BorrowedMut, Managed, Mutable, Owned, Pinned, Storage};
use crate::DeviceData;
use crate::error::{Result, ensure};
use crate::runtime::Device;

/// Values of `T` in a device's memory, from [`Device::upload`], [`Device::zeroed`] and similar methods.
///
/// Work on a buffer is ordered as it was queued, on whichever streams, and dropping the buffer frees its
/// memory after that work. [`S`](crate::storage) says whether it owns or borrows the memory, and of what
/// kind that is.
///
/// If a kernel that could write a buffer panics, reading it, or any buffer that is computed from it,
/// returns that error until the whole of it is overwritten by [`write`](Self::write),
/// [`fill`](Self::fill) or a copy.
pub struct Buffer<T, S = Owned> {
    region: Region,
    len: usize,
    types: PhantomData<(T, S)>,
}

/// A buffer whose pages move to whichever of the host and the device touches them.
pub type ManagedBuffer<T> = Buffer<T, Managed>;

/// A buffer in page-locked host memory, which a device can copy to and from while the host goes on.
pub type PinnedBuffer<T> = Buffer<T, Pinned>;

/// A part of a buffer, for reading.
pub type Slice<'a, T> = Buffer<T, Borrowed<'a>>;

/// A part of a buffer, for reading and writing.
pub type SliceMut<'a, T> = Buffer<T, BorrowedMut<'a>>;

/// Checks that `range` lies within `0..len`. The error calls the indexed thing `what`.
pub(super) fn resolve(
    range: impl RangeBounds<usize>,
    len: usize,
    what: impl fmt::Display,
) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    ensure!(
        start <= end && end <= len,
        InvalidInput,
        "the range {start}..{end} is not within {what}, whose length is {len}"
    );
    Ok(start..end)
}

impl<T: DeviceData, S: Storage> Buffer<T, S> {
    /// # Safety
    ///
    /// The region holds `len` aligned `T`s, as of the work queued so far, and `S` describes it.
    pub(crate) unsafe fn from_region(region: Region, len: usize) -> Self {
        Buffer { region, len, types: PhantomData }
    }

    #[inline]
    pub(crate) fn region(&self) -> &Region {
        &self.region
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the buffer has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device that the buffer belongs to.
    pub fn device(&self) -> &Device {
        self.region.device()
    }

    /// The elements in `range`. Work on a part is ordered, and poisoned by a panic, as if it were on the
    /// whole buffer.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'_, T>> {
        Ok(self.part(resolve(range, self.len, "the buffer")?))
    }

    /// The elements in `range`. The caller chooses `B` to match its own borrow of the buffer.
    pub(super) fn part<B: Storage>(&self, range: Range<usize>) -> Buffer<T, B> {
        let region = self.region.part(range.start * size_of::<T>(), range.len() * size_of::<T>());
        Buffer { region, len: range.len(), types: PhantomData }
    }
}

impl<T: DeviceData, S: Mutable> Buffer<T, S> {
    /// The elements in `range`, for writing.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_, T>> {
        Ok(self.part(resolve(range, self.len, "the buffer")?))
    }

    /// The elements before `index`, and the rest, both for writing.
    pub fn split_at_mut(&mut self, index: usize) -> Result<(SliceMut<'_, T>, SliceMut<'_, T>)> {
        let first = resolve(..index, self.len, "the buffer")?;
        Ok((self.part(first), self.part(index..self.len)))
    }
}

impl<T> Clone for Slice<'_, T> {
    fn clone(&self) -> Self {
        Buffer { region: self.region.clone(), ..*self }
    }
}

impl<T, S> fmt::Debug for Buffer<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = std::any::type_name::<T>();
        write!(f, "Buffer([{element}; {}] on {})", self.len, self.region.device())
    }
}
