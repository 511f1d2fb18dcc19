//! Maps each kind of borrowed kernel parameter to the arguments that the host can pass for it.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::arguments::Arguments;
use super::memory::Region;
use super::order::Effect;
use super::storage::{Mutable, Storage};
use super::{Buffer, Slice};
use crate::error::{Result, ensure, error};
use crate::{
    BlockChunks, BlockRows, DeviceCell, DeviceData, DeviceSlice, DynamicShared, Out2d, Out3d,
    OutChunks, WarpRows,
};

/// A host value that can be passed for a kernel's parameter of type `P`.
///
/// | Parameter | Argument |
/// |---|---|
/// | `*const T` | `&Buffer<T>` |
/// | `&[T]`, [`DeviceSlice<T>`] | `&Buffer<T>`, or a `DeviceSlice<T>` |
/// | a [`KernelArg`](trait@crate::KernelArg) struct | the struct, or a reference to it |
/// | `&T` | `&Buffer<T>` of one element |
/// | `&[AtomicU32]` and other atomics, `&[DeviceCell<T>]`, or one of them | also `&mut Buffer<u32>`, `&mut Buffer<T>` |
/// | `*mut T` | `&mut Buffer<T>` |
/// | [`OutChunks<T, N>`] | `&mut Buffer<T>` |
/// | [`Out2d<T>`], [`WarpRows<T>`], [`BlockRows<T>`], [`BlockChunks<T, N>`] | [`Buffer::as_2d`], or `&mut Array<T, 2>` |
/// | [`Out3d<T>`] | [`Buffer::as_3d`] |
/// | [`View<T, N>`](crate::View), [`OutView<T, N>`](crate::OutView) | an [`Array`](crate::Array), or a reference to one |
/// | `View<T, N>` | also `&Option<Array<T, N>>`, for which `None` is an empty view |
/// | `&[View<T, N>]` | a reference to a slice, array or vector of `Array`s |
/// | [`DynamicShared<T>`] | its length |
///
/// A [`Slice`] or [`SliceMut`](crate::SliceMut), or a managed or pinned buffer, is a buffer too. A reference to a
/// contiguous `Array` can stand for one where the parameter is a slice, an `Out` or an `OutChunks`.
///
/// # Safety
///
/// Only Warpweft implements this.
#[diagnostic::on_unimplemented(
    message = "a kernel's `{P}` parameter cannot be given `{Self}`",
    label = "not device memory of the right type",
    note = "kernels cannot reach the host's memory: pass a reference to a `Buffer`, from `device.upload(..)`, with the parameter's element type"
)]
pub unsafe trait Arg<'a, P> {
    #[doc(hidden)]
    fn __bind(self, arguments: &mut Arguments);
}

/// A buffer that can be passed, by `&mut`, for an [`Out<T>`](crate::Out).
///
/// # Safety
///
/// Only Warpweft implements this.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot write `{T}`s to `{Self}`",
    label = "not a writable buffer of `{T}`",
    note = "pass `&mut` to a `Buffer<{T}>`, or to the result of its `slice_mut`"
)]
pub unsafe trait Writable<T> {
    /// Adds the elements as the next argument. The value must stay borrowed for as long as the arguments.
    #[doc(hidden)]
    unsafe fn __bind(&mut self, arguments: &mut Arguments);
}

// SAFETY: the region holds that many elements, and the buffer may write them.
unsafe impl<T: DeviceData, S: Mutable> Writable<T> for Buffer<T, S> {
    #[inline]
    unsafe fn __bind(&mut self, to: &mut Arguments) {
        // SAFETY: the caller's contract.
        unsafe { to.borrowed(self.region(), Effect::Exclusive, [self.len()]) };
    }
}

// SAFETY: it defers to the buffer.
unsafe impl<T, W: Writable<T>> Writable<T> for &mut W {
    #[inline]
    unsafe fn __bind(&mut self, to: &mut Arguments) {
        // SAFETY: the caller's contract.
        unsafe { W::__bind(self, to) }
    }
}

/// A type that a kernel can use to share the elements of a `&mut Buffer<T>` among its threads.
///
/// # Safety
///
/// The type has the layout of `T`, and no safe operation on it leaves an invalid `T`.
pub unsafe trait SharedAs<T>: DeviceData {}

// SAFETY: it is the same type.
unsafe impl<T: DeviceData> SharedAs<T> for T {}
// SAFETY: a cell is transparent.
unsafe impl<T: DeviceData + Pod> SharedAs<T> for DeviceCell<T> {}

/// Implements [`Arg`], each entry as `[generics] argument => parameter, |value, arguments| body;`.
macro_rules! args {
    ($([$($generics:tt)*] $argument:ty => $param:ty, |$value:pat_param, $to:ident| $body:expr;)*) => {$(
        // SAFETY: the body adds the parameter's wire value, and records all the memory that it exposes.
        unsafe impl<'a, $($generics)*> $crate::Arg<'a, $param> for $argument {
            #[inline]
            fn __bind(self, $to: &mut $crate::runtime::arguments::Arguments) {
                let $value = self;
                $body
            }
        }
    )*};
}

pub(crate) use args;

args! {
    [T: DeviceData, S: Storage] &'a Buffer<T, S> => &'static [T],
        // SAFETY: the launch borrows the buffer.
        |buffer, to| unsafe { to.borrowed(buffer.region(), Effect::sharing::<T>(), [buffer.len()]) };
    [T: DeviceData, S: Storage] &'a &Buffer<T, S> => &'static [T],
        |buffer, to| Arg::<&[T]>::__bind(*buffer, to);
    [T: DeviceData] Slice<'a, T> => &'static [T],
        |slice, to| to.pointer(slice.region().clone(), Effect::sharing::<T>(), [slice.len()]);
    [T: DeviceData, U: SharedAs<T>, S: Mutable] &'a mut Buffer<T, S> => &'static [U],
        // SAFETY: the launch borrows the buffer.
        |buffer, to| unsafe { to.borrowed(buffer.region(), Effect::owning::<U>(), [buffer.len()]) };

    [T: DeviceData] DeviceSlice<'a, T> => &'static [T], |handle, to| to.elements_of(handle.raw());
    [T: DeviceData] DeviceSlice<'a, T> => DeviceSlice<'static, T>, |handle, to| to.holder(&handle);
    [T: DeviceData, S: Storage] &'a Buffer<T, S> => DeviceSlice<'static, T>,
        |buffer, to| to.holder(&buffer.device_slice());

    [T: DeviceData, S: Storage] &'a Buffer<T, S> => &'static T,
        |buffer, to| bind_one(buffer, Effect::sharing::<T>(), to);
    [T: DeviceData, U: SharedAs<T>, S: Mutable] &'a mut Buffer<T, S> => &'static U,
        |buffer, to| bind_one(buffer, Effect::owning::<U>(), to);

    [T: DeviceData, S: Storage] &'a Buffer<T, S> => *const T,
        |buffer, to| to.pointer(buffer.region().clone(), Effect::sharing::<T>(), []);
    [T: DeviceData, S: Mutable] &'a mut Buffer<T, S> => *mut T,
        |buffer, to| to.pointer(buffer.region().clone(), Effect::Exclusive, []);

    [T: DeviceData, S: Mutable, const N: usize] &'a mut Buffer<T, S> => OutChunks<'static, T, N>,
        // SAFETY: the launch borrows the buffer.
        |buffer, to| unsafe { to.borrowed(buffer.region(), Effect::Exclusive, [buffer.len()]) };
    [T: DeviceData] Rows<'a, T> => Out2d<'static, T>, |rows, to| rows.bind(to);
    [T: DeviceData] Rows<'a, T> => WarpRows<'static, T>, |rows, to| rows.bind(to);
    [T: DeviceData] Rows<'a, T> => BlockRows<'static, T>, |rows, to| rows.bind(to);
    [T: DeviceData, const N: usize] Rows<'a, T> => BlockChunks<'static, T, N>, |rows, to| rows.bind(to);
    [T: DeviceData] Layers<'a, T> => Out3d<'static, T>,
        |layers, to| to.pointer(layers.region, Effect::Exclusive, layers.sizes);

    [T: Pod] usize => DynamicShared<'static, T>, |len, to| {
        let offset = to.reserve_shared::<T>(len);
        to.value([offset, len]);
    };
}

fn bind_one<T: DeviceData, S: Storage>(buffer: &Buffer<T, S>, effect: Effect, to: &mut Arguments) {
    if buffer.len() != 1 {
        to.refuse(error!(InvalidInput, "it takes a buffer of one element, not {}", buffer.len()));
    }
    to.pointer(buffer.region().clone(), effect, []);
}

/// A buffer as rows of one width: the argument for an [`Out2d`], a [`WarpRows`] or a [`BlockRows`].
#[derive(Debug)]
pub struct Rows<'a, T> {
    region: Region,
    width: usize,
    height: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T> Rows<'_, T> {
    #[inline]
    fn bind(self, to: &mut Arguments) {
        to.pointer(self.region, Effect::Exclusive, [self.width, self.height]);
    }
}

/// A buffer as layers of one width and height: the argument for an [`Out3d`].
#[derive(Debug)]
pub struct Layers<'a, T> {
    region: Region,
    /// The width, the height and the depth.
    sizes: [usize; 3],
    borrow: PhantomData<&'a mut [T]>,
}

impl<T: DeviceData, S: Mutable> Buffer<T, S> {
    /// The buffer as rows of `width` elements, which must divide its length.
    pub fn as_2d(&mut self, width: usize) -> Result<Rows<'_, T>> {
        let len = self.len();
        ensure!(
            len.is_multiple_of(width),
            InvalidInput,
            "a buffer of {len} elements is not a whole number of rows of {width}"
        );
        let height = len.checked_div(width).unwrap_or(0);
        Ok(Rows { region: self.region().clone(), width, height, borrow: PhantomData })
    }

    /// The buffer as layers of `height` rows of `width` elements. It must be a whole number of layers.
    pub fn as_3d(&mut self, width: usize, height: usize) -> Result<Layers<'_, T>> {
        // Only an empty buffer is a multiple of zero, or of a layer that is too large to count.
        let (len, layer) = (self.len(), width.checked_mul(height).unwrap_or(0));
        ensure!(
            len.is_multiple_of(layer),
            InvalidInput,
            "a buffer of {len} elements is not a whole number of layers of {width} by {height}"
        );
        let sizes = [width, height, len.checked_div(layer).unwrap_or(0)];
        Ok(Layers { region: self.region().clone(), sizes, borrow: PhantomData })
    }
}
