//! `par_chunks`, `par_chunks_mut` and `par_windows`.

use crate::error::{Result, ensure};
use crate::iter::plumbing::{Chain, LARGE, Yields, device_of, indexed, parts};
use crate::kernel::params::handle::Elements;
use crate::storage::{Mutable, Storage};
use crate::{Buffer, Device, DeviceData, DeviceSlice};

impl<T: DeviceData, S: Storage> Buffer<T, S> {
    /// A [parallel iterator](crate::iter) over slices of `size` elements, of which the last may be shorter. One thread
    /// takes each. If `size` is zero, the iterator's end returns an error.
    pub fn par_chunks(&self, size: usize) -> Chunks<'_, T> {
        Chunks { elements: self.device_slice(), size, count: self.len().div_ceil(size.max(1)) }
    }

    /// Like [`par_chunks`](Self::par_chunks), without a last slice that is shorter.
    pub fn par_chunks_exact(&self, size: usize) -> Chunks<'_, T> {
        Chunks { elements: self.device_slice(), size, count: self.len() / size.max(1) }
    }

    /// A [parallel iterator](crate::iter) over all the slices of `size` consecutive elements. If `size` is zero, the
    /// iterator's end returns an error.
    pub fn par_windows(&self, size: usize) -> Windows<'_, T> {
        let count = self.len().saturating_sub(size.max(1) - 1);
        Windows { elements: self.device_slice(), size, count }
    }
}

impl<T: DeviceData, S: Mutable> Buffer<T, S> {
    /// Like [`par_chunks`](Self::par_chunks), over mutable slices.
    pub fn par_chunks_mut(&mut self, size: usize) -> ChunksMut<'_, T> {
        ChunksMut { count: self.len().div_ceil(size.max(1)), elements: self.exclusive(), size }
    }

    /// Like [`par_chunks_exact`](Self::par_chunks_exact), over mutable slices.
    pub fn par_chunks_exact_mut(&mut self, size: usize) -> ChunksMut<'_, T> {
        ChunksMut { count: self.len() / size.max(1), elements: self.exclusive(), size }
    }
}

macro_rules! slices {
    ($($(#[$doc:meta])* $name:ident over $handle:ident, $what:literal, stride $stride:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        #[must_use = "an iterator does nothing until it is consumed"]
        pub struct $name<'a, T> {
            elements: $handle<'a, T>,
            size: usize,
            count: usize,
        }

        parts!([T: DeviceData] $name<'_, T> => elements);

        impl<T: DeviceData> Chain for $name<'_, T> {
            const __YIELDS: Yields = Yields::One;
            const __STRIDE: usize = $stride;

            #[inline(always)]
            fn __extent(&self) -> usize {
                self.count
            }

            fn __device(&self) -> Result<Device> {
                ensure!(self.size > 0, InvalidInput, "the size of a {} must not be zero", $what);
                Ok(device_of(self.elements.raw()))
            }
        }
    )*};
}

slices! {
    /// The iterator of [`Buffer::par_chunks`].
    Chunks over DeviceSlice, "chunk", stride LARGE;
    /// The iterator of [`Buffer::par_chunks_mut`].
    ChunksMut over Elements, "chunk", stride LARGE;
    /// The iterator of [`Buffer::par_windows`].
    Windows over DeviceSlice, "window", stride size_of::<T>();
}

/// The start and the length of the chunk at `index`, which starts before `len`.
#[inline(always)]
fn chunk(len: usize, size: usize, index: usize) -> (usize, usize) {
    let start = index.wrapping_mul(size);
    (start, size.min(len.wrapping_sub(start)))
}

indexed!(['a, T: DeviceData] Chunks<'a, T> => &'a [T], |self, index| {
    let (start, len) = chunk(self.elements.len(), self.size, index);
    // SAFETY: the caller's contract, and the chunk lies within the elements.
    unsafe { std::slice::from_raw_parts(self.elements.elements().as_ptr().add(start), len) }
});

indexed!(['a, T: DeviceData] ChunksMut<'a, T> => &'a mut [T], |self, index| {
    let (start, len) = chunk(self.elements.len(), self.size, index);
    // SAFETY: the chunk lies within the elements and overlaps no other, and the caller asks for it at most once.
    unsafe { std::slice::from_raw_parts_mut(self.elements.at(start), len) }
});

indexed!(['a, T: DeviceData] Windows<'a, T> => &'a [T], |self, index| {
    // SAFETY: the caller's contract, and each window that is counted lies within the elements.
    unsafe { std::slice::from_raw_parts(self.elements.elements().as_ptr().add(index), self.size) }
});
