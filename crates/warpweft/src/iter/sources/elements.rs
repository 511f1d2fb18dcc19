//! `par_iter` and `par_iter_mut`.

use crate::error::Result;
use crate::iter::IntoDeviceIterator;
use crate::iter::plumbing::{Chain, Yields, device_of, indexed, parts};
use crate::kernel::params::handle::Elements;
use crate::storage::{Mutable, Storage};
use crate::{Buffer, Device, DeviceData, DeviceSlice};

impl<T: DeviceData, S: Storage> Buffer<T, S> {
    /// A [parallel iterator](crate::iter) over references to the elements.
    pub fn par_iter(&self) -> Iter<'_, T> {
        self.device_slice().par_iter()
    }
}

impl<T: DeviceData, S: Mutable> Buffer<T, S> {
    /// A [parallel iterator](crate::iter) over mutable references to the elements.
    pub fn par_iter_mut(&mut self) -> IterMut<'_, T> {
        IterMut { elements: self.exclusive() }
    }
}

impl<'a, T: DeviceData> DeviceSlice<'a, T> {
    /// A [parallel iterator](crate::iter) over references to the elements.
    pub fn par_iter(self) -> Iter<'a, T> {
        Iter { elements: self }
    }
}

/// The iterator of [`Buffer::par_iter`].
#[derive(Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Iter<'a, T> {
    elements: DeviceSlice<'a, T>,
}

parts!([T: DeviceData] Iter<'_, T> => elements);

indexed!(['a, T: DeviceData] Iter<'a, T> => &'a T, |self, index| {
    // SAFETY: the caller's contract.
    unsafe { self.elements.elements().get_unchecked(index) }
});

impl<T: DeviceData> Chain for Iter<'_, T> {
    const __YIELDS: Yields = Yields::One;
    const __STRIDE: usize = size_of::<T>();

    #[inline(always)]
    fn __extent(&self) -> usize {
        self.elements.len()
    }

    fn __device(&self) -> Result<Device> {
        Ok(device_of(self.elements.raw()))
    }
}

impl<T> Clone for Iter<'_, T> {
    fn clone(&self) -> Self {
        Iter { elements: self.elements }
    }
}

/// The iterator of [`Buffer::par_iter_mut`].
#[derive(Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct IterMut<'a, T> {
    elements: Elements<'a, T>,
}

parts!([T: DeviceData] IterMut<'_, T> => elements);

indexed!(['a, T: DeviceData] IterMut<'a, T> => &'a mut T, |self, index| {
    // SAFETY: the buffer's elements are initialised, and the caller asks for each at most once.
    unsafe { &mut *self.elements.at(index) }
});

impl<T: DeviceData> Chain for IterMut<'_, T> {
    const __YIELDS: Yields = Yields::One;
    const __STRIDE: usize = size_of::<T>();

    #[inline(always)]
    fn __extent(&self) -> usize {
        self.elements.len()
    }

    fn __device(&self) -> Result<Device> {
        Ok(device_of(self.elements.raw()))
    }
}

impl<'a, T: DeviceData, S: Storage> IntoDeviceIterator for &'a Buffer<T, S> {
    type Item = &'a T;
    type Iter = Iter<'a, T>;

    fn into_device_iter(self) -> Iter<'a, T> {
        self.par_iter()
    }
}

impl<'a, T: DeviceData, S: Mutable> IntoDeviceIterator for &'a mut Buffer<T, S> {
    type Item = &'a mut T;
    type Iter = IterMut<'a, T>;

    fn into_device_iter(self) -> IterMut<'a, T> {
        self.par_iter_mut()
    }
}

impl<'a, T: DeviceData> IntoDeviceIterator for DeviceSlice<'a, T> {
    type Item = &'a T;
    type Iter = Iter<'a, T>;

    fn into_device_iter(self) -> Iter<'a, T> {
        self.par_iter()
    }
}
