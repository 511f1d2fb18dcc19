//! N-dimensional arrays over buffers: the host's side of `View` and `OutView`.

use std::fmt;
use std::ops::RangeBounds;

use super::overlap::Layout;
use super::storage::{Borrowed, BorrowedMut, Mutable, Owned, Storage};
use super::strides::Strides;
use super::{Buffer, Slice, SliceMut};
use crate::error::{Result, ensure};
use crate::{Device, DeviceData};

/// Elements of a buffer, arranged along `N` axes: the argument for a [`View`](crate::View) or an
/// [`OutView`](crate::OutView).
///
/// It starts in row-major order, from [`Buffer::view`], [`Buffer::view_mut`] or
/// [`Buffer::into_array`]. The methods that take `self` pick or rearrange elements without moving any.
pub struct Array<T, const N: usize, S = Owned> {
    pub(super) buffer: Buffer<T, S>,
    pub(super) layout: Strides<N>,
}

impl<T: DeviceData, S: Storage> Buffer<T, S> {
    /// The buffer as an array of this shape, which must have as many elements.
    pub fn into_array<const N: usize>(self, shape: [usize; N]) -> Result<Array<T, N, S>> {
        Ok(Array { layout: Strides::dense(0, self.len(), shape)?, buffer: self })
    }

    /// Borrows the buffer as an array of this shape, for reading.
    pub fn view<const N: usize>(&self, shape: [usize; N]) -> Result<Array<T, N, Borrowed<'_>>> {
        self.slice(..)?.into_array(shape)
    }

    /// Borrows the buffer as an array of this shape, for writing.
    pub fn view_mut<const N: usize>(
        &mut self,
        shape: [usize; N],
    ) -> Result<Array<T, N, BorrowedMut<'_>>>
    where
        S: Mutable,
    {
        self.slice_mut(..)?.into_array(shape)
    }

    /// Borrows some of the elements as an array with any strides, for reading. The element at index zero is the
    /// buffer's element `first`. A stride of zero repeats elements.
    pub fn view_strided<const N: usize>(
        &self,
        first: usize,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Result<Array<T, N, Borrowed<'_>>> {
        Ok(Array { layout: self.fit(first, shape, strides)?, buffer: self.slice(..)? })
    }

    /// Like [`view_strided`](Self::view_strided), for writing. It is an error if two indices lead to one element.
    pub fn view_strided_mut<const N: usize>(
        &mut self,
        first: usize,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Result<Array<T, N, BorrowedMut<'_>>>
    where
        S: Mutable,
    {
        let layout = self.fit(first, shape, strides)?;
        Layout::new(0, 1, &layout).require_distinct("the array")?;
        Ok(Array { layout, buffer: self.slice_mut(..)? })
    }

    fn fit<const N: usize>(
        &self,
        first: usize,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Result<Strides<N>> {
        let (layout, len) = (Strides::any(shape, strides)?, self.len());
        let end =
            first.checked_sub(layout.first).and_then(|low| low.checked_add(layout.span().end));
        ensure!(
            layout.len() == 0 || end.is_some_and(|end| end <= len),
            InvalidInput,
            "from element {first}, the shape {shape:?} with the strides {strides:?} leaves a buffer of \
             {len} elements"
        );
        Ok(Strides { first, ..layout })
    }
}

impl<T: DeviceData, const N: usize, S: Storage> Array<T, N, S> {
    /// The length along each axis.
    pub fn shape(&self) -> [usize; N] {
        self.layout.shape
    }

    /// The distance, in elements, between neighbours along each axis.
    pub fn strides(&self) -> [isize; N] {
        self.layout.strides
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether the array has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the elements are adjacent, and in row-major order. Such an array can stand for a buffer in a launch.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// The device that the array belongs to.
    pub fn device(&self) -> &Device {
        self.buffer.device()
    }

    /// Borrows the array, so that a part can be selected without consuming it.
    pub fn view(&self) -> Array<T, N, Borrowed<'_>> {
        Array { buffer: self.buffer.part(0..self.buffer.len()), layout: self.layout }
    }

    /// Borrows the array for writing.
    pub fn view_mut(&mut self) -> Array<T, N, BorrowedMut<'_>>
    where
        S: Mutable,
    {
        Array { buffer: self.buffer.part(0..self.buffer.len()), layout: self.layout }
    }

    /// The whole buffer that the array was made from.
    ///
    /// # Panics
    ///
    /// If the array was [borrowed](crate::BorrowedStream::array) with gaps between its elements.
    #[track_caller]
    pub fn into_buffer(self) -> Buffer<T, S> {
        let has_gaps = self.buffer.region().allocation.borrow.is_some_and(|borrow| borrow.has_gaps);
        assert!(!has_gaps, "{} has no buffer, since it has gaps that were not lent", self.name());
        self.buffer
    }

    /// Keeps the indices in `range` along `axis`.
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(Array { layout: self.layout.slice(axis, range)?, ..self })
    }

    /// Keeps every `step`th index along `axis`: from the first, or backwards from the last if `step`
    /// is negative.
    pub fn step(self, axis: usize, step: isize) -> Result<Self> {
        Ok(Array { layout: self.layout.step(axis, step)?, ..self })
    }

    /// Reverses the order of the axes.
    #[must_use]
    pub fn transpose(self) -> Self {
        Array { layout: self.layout.transpose(), ..self }
    }

    /// Reorders the axes: the new axis `i` is the old axis `axes[i]`.
    pub fn permute(self, axes: [usize; N]) -> Result<Self> {
        Ok(Array { layout: self.layout.permute(axes)?, ..self })
    }

    /// Keeps one index along `axis`, and drops that axis. `M` must be `N - 1`.
    pub fn select<const M: usize>(self, axis: usize, index: usize) -> Result<Array<T, M, S>> {
        Ok(Array { layout: self.layout.select(axis, index)?, buffer: self.buffer })
    }

    /// The same elements in another shape. They must be dense and in row-major order.
    pub fn reshape<const M: usize>(self, shape: [usize; M]) -> Result<Array<T, M, S>> {
        Ok(Array { layout: self.layout.reshape(shape)?, buffer: self.buffer })
    }

    /// Copies the elements to the host in row-major order. This waits as [`Buffer::to_vec`] does.
    pub fn to_vec(&self) -> Result<Vec<T>>
    where
        T: Copy,
    {
        let span = self.layout.span();
        let values = self.buffer.slice(span.clone())?.to_vec()?;
        Ok(self.layout.places().map(|place| values[place - span.start]).collect())
    }

    /// The address of the element at index zero. Warpweft does not track accesses through it.
    pub fn as_raw(&self) -> *mut T {
        self.buffer.as_raw().wrapping_add(if self.is_empty() { 0 } else { self.layout.first })
    }

    /// The elements as a buffer. They must be [contiguous](Self::is_contiguous).
    pub fn as_slice(&self) -> Result<Slice<'_, T>> {
        self.require_contiguous().map(|()| self.span())
    }

    /// The elements as a buffer, for writing. They must be [contiguous](Self::is_contiguous).
    pub fn as_slice_mut(&mut self) -> Result<SliceMut<'_, T>>
    where
        S: Mutable,
    {
        self.require_contiguous().map(|()| self.span())
    }

    /// Returns an error unless the array has this shape. The error has the name of a borrowed array.
    pub fn require_shape(&self, shape: [usize; N]) -> Result<()> {
        let own = self.shape();
        ensure!(own == shape, InvalidInput, "{} has the shape {own:?}, not {shape:?}", self.name());
        Ok(())
    }

    pub(super) fn require_contiguous(&self) -> Result<()> {
        let Strides { shape, strides, .. } = self.layout;
        ensure!(
            self.is_contiguous(),
            InvalidInput,
            "{} must be contiguous here, and has the shape {shape:?} with the strides {strides:?}",
            self.name()
        );
        Ok(())
    }

    fn name(&self) -> String {
        let borrow = self.buffer.region().allocation.borrow;
        borrow.map_or("the array".into(), |borrow| format!("`{}`", borrow.name))
    }

    /// The memory from the lowest element to the highest. The caller chooses `B` to match its own borrow.
    pub(super) fn span<B: Storage>(&self) -> Buffer<T, B> {
        self.buffer.part(self.layout.span())
    }

    /// The buffer, of which only the array's elements may be used, and their places in it.
    pub(crate) fn parts(&self) -> (&Buffer<T, S>, Strides<N>) {
        (&self.buffer, self.layout)
    }
}

impl<T, const N: usize> Clone for Array<T, N, Borrowed<'_>> {
    fn clone(&self) -> Self {
        Array { buffer: self.buffer.clone(), layout: self.layout }
    }
}

impl<T, const N: usize, S> fmt::Debug for Array<T, N, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Strides { shape, strides, .. } = &self.layout;
        write!(f, "Array(shape {shape:?}, strides {strides:?}, of {:?})", self.buffer)
    }
}
