//! Passes arrays to kernels: any array as a view, and a contiguous one as a buffer.

use super::storage::{Borrowed, BorrowedMut, Mutable, Storage};
use super::{Array, Region};
use crate::backend::ALIGN;
use crate::kernel::params::view::Descriptor;
use crate::runtime::arg::{SharedAs, Writable, args};
use crate::runtime::arguments::Arguments;
use crate::runtime::order::Effect;
use crate::{BlockChunks, BlockRows, DeviceData, Out2d, OutChunks, OutView, View, WarpRows};

impl<T: DeviceData, const N: usize, S: Storage> Array<T, N, S> {
    /// Notes that the next argument uses this array, and describes the array to the kernel.
    pub(super) fn describe(&self, effect: Effect, arguments: &mut Arguments) -> Descriptor<T, N> {
        arguments.uses(self.region(), effect);
        Descriptor { ptr: self.as_raw(), shape: self.shape(), strides: self.strides() }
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

    /// Passes an empty view in place of an array that is absent.
    fn bind_optional(array: Option<&Self>, arguments: &mut Arguments) {
        const { assert!(N > 0, "a view without axes cannot be empty") };
        let ptr = std::ptr::without_provenance_mut::<T>(align_of::<T>().max(ALIGN));
        match array {
            Some(array) => array.bind(Effect::sharing::<T>(), arguments),
            None => arguments.value(Descriptor { ptr, shape: [0; N], strides: [1; N] }),
        }
    }

    /// Passes the array as a buffer with these sizes. The launch fails unless it is contiguous.
    fn bind_contiguous<const M: usize>(
        &self,
        effect: Effect,
        sizes: [usize; M],
        to: &mut Arguments,
    ) {
        if let Err(why) = self.require_contiguous() {
            to.refuse(why);
        }
        to.pointer(self.region(), effect, sizes);
    }

    fn region(&self) -> Region {
        let span = self.layout.span();
        self.buffer.region().part(span.start * size_of::<T>(), span.len() * size_of::<T>())
    }
}

impl<T: DeviceData, S: Mutable> Array<T, 2, S> {
    fn bind_rows(&mut self, to: &mut Arguments) {
        let [height, width] = self.shape();
        self.bind_contiguous(Effect::Exclusive, [width, height], to);
    }
}

// SAFETY: the launch fails unless the elements are contiguous, and the array may write them.
unsafe impl<T: DeviceData, const N: usize, S: Mutable> Writable<T> for Array<T, N, S> {
    unsafe fn __bind(&mut self, to: &mut Arguments) {
        self.bind_contiguous(Effect::Exclusive, [self.len()], to);
    }
}

args! {
    [T: DeviceData, const N: usize, S: Storage] &'a Array<T, N, S> => View<'static, T, N>,
        |array, to| array.bind(Effect::sharing::<T>(), to);
    [T: DeviceData, const N: usize] Array<T, N, Borrowed<'a>> => View<'static, T, N>,
        |array, to| array.bind(Effect::sharing::<T>(), to);

    [T: DeviceData, const N: usize, S: Storage] &'a Option<Array<T, N, S>> => View<'static, T, N>,
        |array, to| Array::bind_optional(array.as_ref(), to);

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

    [T: DeviceData, const N: usize, S: Storage] &'a Array<T, N, S> => &'static [T],
        |array, to| array.bind_contiguous(Effect::sharing::<T>(), [array.len()], to);
    [T: DeviceData, U: SharedAs<T>, const N: usize, S: Mutable] &'a mut Array<T, N, S> => &'static [U],
        |array, to| array.bind_contiguous(Effect::owning::<U>(), [array.len()], to);
    [T: DeviceData, const N: usize, S: Mutable, const CHUNK: usize]
        &'a mut Array<T, N, S> => OutChunks<'static, T, CHUNK>,
        |array, to| array.bind_contiguous(Effect::Exclusive, [array.len()], to);

    [T: DeviceData, S: Mutable] &'a mut Array<T, 2, S> => Out2d<'static, T>, |array, to| array.bind_rows(to);
    [T: DeviceData, S: Mutable] &'a mut Array<T, 2, S> => WarpRows<'static, T>, |array, to| array.bind_rows(to);
    [T: DeviceData, S: Mutable] &'a mut Array<T, 2, S> => BlockRows<'static, T>, |array, to| array.bind_rows(to);
    [T: DeviceData, S: Mutable, const CHUNK: usize] &'a mut Array<T, 2, S> => BlockChunks<'static, T, CHUNK>,
        |array, to| array.bind_rows(to);
}
