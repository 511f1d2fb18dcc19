//! The values that a kernel can take by value: plain data, handles, and structs of those.

use super::data::DeviceData;
use super::layout;
use crate::abi::RawHandle;

/// A type that a kernel can take by value, and that may hold [`DeviceSlice`](crate::DeviceSlice)s.
///
/// Every type that is [`DeviceData`] and `Copy` is one. Derive it for a struct or an enum whose fields are such
/// types, handles, other `KernelArg`s, or arrays or `Option`s of those. The type is the same on both sides, so its
/// methods work in kernels. Unlike `DeviceData`, it cannot be stored in device memory.
///
/// ```
/// # use warpweft::prelude::*;
/// #[derive(Clone, Copy, KernelArg)]
/// struct Table<'a> {
///     step: f32,
///     values: DeviceSlice<'a, f32>,
/// }
///
/// impl Table<'_> {
///     fn at(&self, x: f32) -> f32 {
///         self.values[(x / self.step) as usize]
///     }
/// }
///
/// #[kernel]
/// fn look_up(table: Table<'_>, x: Out<f32>) {
///     for (_, x) in x {
///         *x = table.at(*x);
///     }
/// }
///
/// # let device = Device::best()?;
/// let (values, mut x) = (device.upload(&[5.0, 7.0])?, device.upload(&[0.6, 0.1])?);
/// let table = Table { step: 0.5, values: values.device_slice() };
/// look_up(table, &mut x).launch(&device, Grid::auto())?;
/// assert_eq!(x.to_vec()?, [7.0, 5.0]);
/// # Ok::<(), warpweft::Error>(())
/// ```
///
/// # Safety
///
/// Only Warpweft and its derive implement this.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}` by value",
    label = "neither plain data nor a `KernelArg`",
    note = "derive `DeviceData` and `Copy` for plain data, or `KernelArg` for a struct that holds `DeviceSlice`s",
    note = "in place of a `Buffer`, a `Vec` or a reference, hold the `device_slice()` of a buffer"
)]
pub unsafe trait KernelArg: Sync {
    /// Whether a value may hold handles or closures.
    #[doc(hidden)]
    const __MAY_BORROW: bool;

    /// A [hash](layout) of the type.
    #[doc(hidden)]
    const __LAYOUT: u64;

    /// The name of the corresponding primitive type in other languages, or the empty string.
    #[doc(hidden)]
    const __PRIMITIVE: &'static str = "";

    /// Shows `visitor` each handle and closure that the value holds.
    #[doc(hidden)]
    fn __visit(&self, visitor: &mut impl Visitor);
}

// SAFETY: it holds no pointer, and a copy of its bytes is a copy of it.
#[diagnostic::do_not_recommend]
unsafe impl<T: DeviceData + Copy> KernelArg for T {
    const __MAY_BORROW: bool = false;
    const __LAYOUT: u64 = layout::of::<T>();
    const __PRIMITIVE: &'static str = T::PRIMITIVE;

    #[inline(always)]
    fn __visit(&self, _: &mut impl Visitor) {}
}

/// Receives the parts of a [`KernelArg`] that are not plain data.
pub trait Visitor {
    /// Receives a handle.
    fn handle(&mut self, handle: &RawHandle);

    /// Receives a closure, whose captures only the compiler can list.
    fn closure<F>(&mut self, closure: &F);
}

/// A closure as an argument, or as a part of one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Closure<F>(pub(crate) F);

impl<F> std::fmt::Debug for Closure<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(std::any::type_name::<F>())
    }
}

// SAFETY: the visitor is told of the closure. A copy of its bytes is a copy of it.
unsafe impl<F: Copy + Sync> KernelArg for Closure<F> {
    const __MAY_BORROW: bool = size_of::<F>() > 0;
    const __LAYOUT: u64 = layout::of_bytes::<F>();

    #[inline]
    fn __visit(&self, visitor: &mut impl Visitor) {
        visitor.closure(&self.0);
    }
}

/// The function through whose debug information the compiler finds what a `T` holds, unless it can hold nothing.
pub const fn witness<T>() -> Option<fn()> {
    /// The compiler knows this by its name, `record::WITNESS`.
    fn __warpweft_witness<T>() {
        let _: Option<&T> = None;
    }
    if size_of::<T>() > 0 { Some(__warpweft_witness::<T>) } else { None }
}
