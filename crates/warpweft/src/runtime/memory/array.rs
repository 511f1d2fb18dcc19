//! N-dimensional arrays over buffers: the host's side of [`View`] and [`OutView`].

use std::fmt;
use std::ops::RangeBounds;

use super::Buffer;
use super::storage::{Borrowed, BorrowedMut, Mutable, Owned, Storage};
use super::strides::Strides;
use crate::error::Result;
use crate::kernel::params::view::Descriptor;
use crate::runtime::arg::args;
use crate::runtime::arguments::Arguments;
use crate::runtime::order::Effect;
use crate::{DeviceData, OutView, View};

/// Elements of a buffer, arranged along `N` axes: the argument for a [`View`] or an [`OutView`].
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
    pub fn into_buffer(self) -> Buffer<T, S> {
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

    /// Notes that the next argument uses this array, and describes the array to the kernel.
    pub(super) fn describe(&self, effect: Effect, arguments: &mut Arguments) -> Descriptor<T, N> {
        let Strides { first, shape, strides } = self.layout;
        let span = self.layout.span();
        let ptr = self.buffer.as_raw().wrapping_add(if span.is_empty() { 0 } else { first });
        arguments.uses(self.buffer.part::<Borrowed<'_>>(span).region().clone(), effect);
        Descriptor { ptr, shape, strides }
    }

    fn bind(&self, effect: Effect, arguments: &mut Arguments) {
        let descriptor = self.describe(effect, arguments);
        arguments.value(descriptor);
    }

    fn bind_all(arrays: &[Self], arguments: &mut Arguments) {
        let describe = |array: &Self| array.describe(Effect::sharing::<T>(), arguments);
        let descriptors: Vec<_> = arrays.iter().map(describe).collect();
        arguments.table(&descriptors);
    }
}

args! {
    [T: DeviceData, const N: usize, S: Storage] &'a Array<T, N, S> => View<'static, T, N>,
        |array, to| array.bind(Effect::sharing::<T>(), to);
    [T: DeviceData, const N: usize] Array<T, N, Borrowed<'a>> => View<'static, T, N>,
        |array, to| array.bind(Effect::sharing::<T>(), to);

    [T: DeviceData, const N: usize, S: Mutable] &'a mut Array<T, N, S> => OutView<'static, T, N>,
        |array, to| array.bind(Effect::Exclusive, to);
    [T: DeviceData, const N: usize] Array<T, N, BorrowedMut<'a>> => OutView<'static, T, N>,
        |array, to| array.bind(Effect::Exclusive, to);

    [T: DeviceData, const N: usize, S: Storage]
        &'a [Array<T, N, S>] => &'static [View<'static, T, N>],
        |arrays, to| Array::bind_all(arrays, to);
    [T: DeviceData, const N: usize, S: Storage, const LEN: usize]
        &'a [Array<T, N, S>; LEN] => &'static [View<'static, T, N>],
        |arrays, to| Array::bind_all(arrays, to);
    [T: DeviceData, const N: usize, S: Storage]
        &'a Vec<Array<T, N, S>> => &'static [View<'static, T, N>],
        |arrays, to| Array::bind_all(arrays, to);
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
