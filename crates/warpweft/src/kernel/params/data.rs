//! The types that may cross between host and device.

use std::cmp::{Ordering, Reverse};
use std::convert::Infallible;
use std::marker::PhantomData;
use std::num::{NonZero, Saturating, Wrapping};
use std::ops::{
    Bound, Deref, DerefMut, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};
use std::sync::atomic;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use super::layout;

/// A type whose bytes mean the same on the host and on a device: what buffers hold and kernels take.
///
/// Derive it for your own structs, enums and unions. The features `glam`, `half` and `num-complex`
/// implement it for those crates' types, and [`Plain`] wraps any other [`Pod`] type.
///
/// Uploads, downloads and copies duplicate a value's bytes, even where it is not `Copy`. So it does not
/// suit a type whose values must be unique.
///
/// # Safety
///
/// The type holds no pointer or reference that it dereferences, and has no destructor.
/// [`INTERIOR_MUTABLE`](Self::INTERIOR_MUTABLE) is true if it holds an `UnsafeCell`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot cross between the host and a device",
    label = "not `DeviceData`",
    note = "for a type of your own, add `#[derive(DeviceData)]`; wrap another crate's `Pod` type in `warpweft::Plain`",
    note = "references, `Box`, `Vec` and `String` point into host memory: upload their contents, and take a slice",
    note = "a type that holds a `DeviceSlice` can derive `KernelArg`, but cannot be stored in device memory"
)]
pub unsafe trait DeviceData: Send + Sync + 'static {
    /// Whether a value can change through a shared reference, as cells and atomics can.
    const INTERIOR_MUTABLE: bool;

    /// The name of the corresponding primitive type in other languages, or the empty string.
    #[doc(hidden)]
    const PRIMITIVE: &'static str = "";

    /// Whether a value has interior mutability other than that of a [`DeviceCell`](crate::DeviceCell).
    #[doc(hidden)]
    const MAY_HAVE_ATOMICS: bool = Self::INTERIOR_MUTABLE;

    /// A hash of the layouts of the type's fields.
    #[doc(hidden)]
    const PARTS: u64 = 0;
}

/// Lets a [`Pod`] type from another crate cross to a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: the wrapper is transparent.
unsafe impl<T: Zeroable> Zeroable for Plain<T> {}
// SAFETY: the wrapper is transparent.
unsafe impl<T: Pod> Pod for Plain<T> {}

// SAFETY: `Pod` rules out pointers, destructors and interior mutability.
unsafe impl<T: Pod + Send + Sync> DeviceData for Plain<T> {
    const INTERIOR_MUTABLE: bool = false;
}

impl<T> Deref for Plain<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Plain<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

macro_rules! leaves {
    (mutable: $mutable:literal; $($type:ty $(= $primitive:ty)?),* $(,)?) => {$(
        // SAFETY: it holds only numbers.
        unsafe impl DeviceData for $type {
            const INTERIOR_MUTABLE: bool = $mutable;
            $(const PRIMITIVE: &'static str = stringify!($primitive);)?
        }
    )*};
}

macro_rules! integers {
    ($($type:ty $(: $atomic:ident)?),*) => {$(
        leaves!(mutable: false; $type = $type, NonZero<$type>);
        $(leaves!(mutable: true; atomic::$atomic = $type);)?
    )*};
}

macro_rules! containers {
    ($(<$($part:ident),+> $type:ty),* $(,)?) => {$(
        // SAFETY: it holds only its parts, and perhaps a tag.
        unsafe impl<$($part: DeviceData),+> DeviceData for $type {
            const INTERIOR_MUTABLE: bool = $($part::INTERIOR_MUTABLE)||+;
            const MAY_HAVE_ATOMICS: bool = $($part::MAY_HAVE_ATOMICS)||+;
            const PARTS: u64 = layout::mix(&[$(layout::of::<$part>()),+]);
        }
    )*};
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        containers!(<$first $(, $rest)*> ($first, $($rest),*));
        tuples!($($rest)*);
    };
}

integers!(u8: AtomicU8, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64, u128, usize: AtomicUsize);
integers!(i8: AtomicI8, i16: AtomicI16, i32: AtomicI32, i64: AtomicI64, i128, isize: AtomicIsize);
leaves!(mutable: false; f32 = f32, f64 = f64, bool = bool, char = char);
leaves!(mutable: false; (), Infallible, Ordering, RangeFull, Duration);
leaves!(mutable: true; atomic::AtomicBool = bool);
tuples!(A B C D E F G H I J K L);
containers! {
    <T> Option<T>, <T, E> Result<T, E>, <T> Wrapping<T>, <T> Saturating<T>, <T> Reverse<T>,
    <T> Range<T>, <T> RangeInclusive<T>, <T> RangeFrom<T>, <T> RangeTo<T>, <T> RangeToInclusive<T>,
    <T> Bound<T>,
}

// SAFETY: it holds only its elements.
unsafe impl<T: DeviceData, const N: usize> DeviceData for [T; N] {
    const INTERIOR_MUTABLE: bool = T::INTERIOR_MUTABLE;
    const MAY_HAVE_ATOMICS: bool = T::MAY_HAVE_ATOMICS;
    const PARTS: u64 = layout::of::<T>();
}

// SAFETY: it holds nothing.
unsafe impl<T: ?Sized + Send + Sync + 'static> DeviceData for PhantomData<T> {
    const INTERIOR_MUTABLE: bool = false;
}

#[cfg(feature = "half")]
leaves!(mutable: false; half::f16 = f16, half::bf16 = bf16);

#[cfg(feature = "num-complex")]
containers!(<T> num_complex::Complex<T>);

#[cfg(feature = "glam")]
mod glam_types {
    use glam::*;

    use super::DeviceData;

    leaves! {
        mutable: false;
        Vec2, Vec3, Vec3A, Vec4, Quat, Mat2, Mat3, Mat3A, Mat4, Affine2, Affine3, Affine3A,
        DVec2, DVec3, DVec4, DQuat, DMat2, DMat3, DMat4, DAffine2, DAffine3,
        BVec2, BVec3, BVec3A, BVec4, BVec4A, EulerRot,
        I8Vec2, I8Vec3, I8Vec4, U8Vec2, U8Vec3, U8Vec4,
        I16Vec2, I16Vec3, I16Vec4, U16Vec2, U16Vec3, U16Vec4,
        IVec2, IVec3, IVec4, UVec2, UVec3, UVec4,
        I64Vec2, I64Vec3, I64Vec4, U64Vec2, U64Vec3, U64Vec4,
    }
}
