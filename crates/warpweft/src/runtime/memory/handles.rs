//! Makes handles to buffers, and finds the memory that a handle is to.

use std::ops::Index;
use std::sync::atomic;

use bytemuck::Pod;
use warpweft_image::Access;

use super::Buffer;
use super::storage::{Mutable, Storage};
use crate::kernel::params::handle::{DeviceSlice, Elements};
use crate::kernel::params::param::shared_access;
use crate::runtime::arg::SharedAs;
use crate::{DeviceCell, DeviceData};

impl<T: DeviceData, S: Storage> Buffer<T, S> {
    /// A handle through which closures and [`KernelArg`](trait@crate::KernelArg) structs read the buffer.
    #[inline]
    pub fn device_slice(&self) -> DeviceSlice<'_, T> {
        // SAFETY: the handle borrows the buffer.
        unsafe { DeviceSlice::new(self.region().handle::<T>(self.len(), shared_access::<T>())) }
    }
}

impl<T: DeviceData, S: Mutable> Buffer<T, S> {
    /// A handle through which any thread can set any element, as in a scatter.
    pub fn device_cells(&mut self) -> DeviceSlice<'_, DeviceCell<T>>
    where
        T: Pod,
    {
        self.shared_as()
    }

    /// A handle to the elements as the standard library's atomics, such as `AtomicU32` for `u32`. For floats, use the
    /// [`atomic`](DeviceCell::atomic) method of [`device_cells`](Self::device_cells).
    pub fn device_atomics(&mut self) -> DeviceSlice<'_, T::Atomic>
    where
        T: HasAtomic,
    {
        self.shared_as()
    }

    fn shared_as<U: SharedAs<T>>(&mut self) -> DeviceSlice<'_, U> {
        // SAFETY: the handle borrows the buffer exclusively, and a `U` can stand for a `T`.
        unsafe { DeviceSlice::new(self.region().handle::<T>(self.len(), Access::Exclusive)) }
    }

    #[inline]
    pub(crate) fn exclusive(&mut self) -> Elements<'_, T> {
        // SAFETY: the handle borrows the buffer exclusively.
        unsafe { Elements::new(self.region().handle::<T>(self.len(), Access::Exclusive)) }
    }
}

/// An integer or a `bool`, for which the standard library has an atomic type.
#[diagnostic::on_unimplemented(
    message = "the standard library has no atomic for `{Self}`",
    note = "use `device_cells()`, whose elements have an `atomic` method for floats too"
)]
pub trait HasAtomic: Sized {
    /// That type.
    type Atomic: SharedAs<Self>;
}

macro_rules! atomics {
    ($($atomic:ident: $value:ty),*) => {$(
        const _: () = assert!(align_of::<atomic::$atomic>() == align_of::<$value>());
        // SAFETY: an atomic has the size and validity of its value, and here its alignment too.
        unsafe impl SharedAs<$value> for atomic::$atomic {}

        impl HasAtomic for $value {
            type Atomic = atomic::$atomic;
        }
    )*};
}

atomics!(AtomicU8: u8, AtomicU16: u16, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
atomics!(AtomicI8: i8, AtomicI16: i16, AtomicI32: i32, AtomicI64: i64, AtomicIsize: isize);
atomics!(AtomicBool: bool);

/// No type implements this. It gives the attempt to index a buffer an error that says what to write.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a `Buffer` cannot be indexed, since its elements are in device memory",
    label = "a buffer is not a slice",
    note = "for a closure, write `let values = buffer.device_slice();` before it, and index `values`",
    note = "on the host, copy the elements with `buffer.to_vec()?`"
)]
pub trait IndexesBuffer {
    fn never(self) -> !;
}

#[doc(hidden)]
impl<T, S, I: IndexesBuffer> Index<I> for Buffer<T, S> {
    type Output = T;

    fn index(&self, index: I) -> &T {
        index.never()
    }
}
