//! `par_iter` and `par_iter_mut` on arrays, which may have any strides.

use crate::abi::Hold;
use crate::error::Result;
use crate::iter::IntoDeviceIterator;
use crate::iter::plumbing::{Chain, Yields, device_of, indexed, parts};
use crate::kernel::params::handle::Elements;
use crate::runtime::memory::strides::Strides;
use crate::storage::{Mutable, Storage};
use crate::{Array, Device, DeviceData, DeviceSlice};

impl<T: DeviceData, const N: usize, S: Storage> Array<T, N, S> {
    /// A [parallel iterator](crate::iter) over references to the elements, in row-major order.
    pub fn par_iter(&self) -> ArrayIter<'_, T, N> {
        let (buffer, layout) = self.parts();
        ArrayIter { elements: buffer.device_slice(), places: Places::new(layout) }
    }
}

impl<T: DeviceData, const N: usize, S: Mutable> Array<T, N, S> {
    /// A [parallel iterator](crate::iter) over mutable references to the elements, in row-major order.
    pub fn par_iter_mut(&mut self) -> ArrayIterMut<'_, T, N> {
        let (buffer, layout) = self.parts();
        // SAFETY: the handle borrows the array exclusively.
        let elements =
            unsafe { Elements::new(buffer.region().handle::<T>(buffer.len(), Hold::Unique)) };
        ArrayIterMut { elements, places: Places::new(layout) }
    }
}

/// Finds an element by its rank. A contiguous array needs no division.
#[derive(Clone, Copy, Debug)]
struct Places<const N: usize> {
    layout: Strides<N>,
    len: usize,
    is_contiguous: bool,
}

impl<const N: usize> Places<N> {
    fn new(layout: Strides<N>) -> Self {
        Places { layout, len: layout.len(), is_contiguous: layout.is_contiguous() }
    }

    #[inline(always)]
    fn of(&self, rank: usize) -> usize {
        match N > 1 && self.is_contiguous {
            true => self.layout.first.wrapping_add(rank),
            false => self.layout.place(rank),
        }
    }
}

macro_rules! sources {
    ($($(#[$doc:meta])* $name:ident over $handle:ident, from $method:ident of $storage:ident $(, $mut:ident)?;)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        #[must_use = "an iterator does nothing until it is consumed"]
        pub struct $name<'a, T, const N: usize> {
            elements: $handle<'a, T>,
            places: Places<N>,
        }

        parts!([T: DeviceData, const N: usize] $name<'_, T, N> => elements);

        indexed!(['a, T: DeviceData, const N: usize] $name<'a, T, N> => &'a $($mut)? T, |self, index| {
            // SAFETY: the index is below the length. The caller asks for each at most once, and a writable array has
            // an element for each.
            unsafe { &$($mut)? *self.elements.raw().ptr.cast::<T>().add(self.places.of(index)) }
        });

        impl<T: DeviceData, const N: usize> Chain for $name<'_, T, N> {
            const __YIELDS: Yields = Yields::One;
            const __STRIDE: usize = size_of::<T>();

            #[inline(always)]
            fn __extent(&self) -> usize {
                self.places.len
            }

            fn __device(&self) -> Result<Device> {
                Ok(device_of(self.elements.raw()))
            }
        }

        impl<'a, T: DeviceData, const N: usize, S: $storage> IntoDeviceIterator for &'a $($mut)? Array<T, N, S> {
            type Item = &'a $($mut)? T;
            type Iter = $name<'a, T, N>;

            fn into_device_iter(self) -> Self::Iter {
                self.$method()
            }
        }
    )*};
}

sources! {
    /// The iterator of [`Array::par_iter`].
    ArrayIter over DeviceSlice, from par_iter of Storage;
    /// The iterator of [`Array::par_iter_mut`].
    ArrayIterMut over Elements, from par_iter_mut of Mutable, mut;
}

impl<T, const N: usize> Clone for ArrayIter<'_, T, N> {
    fn clone(&self) -> Self {
        ArrayIter { ..*self }
    }
}
