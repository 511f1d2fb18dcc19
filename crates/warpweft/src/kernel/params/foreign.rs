//! The helpers with which `#[foreign]` and `#[export]` describe a signature.

use std::marker::PhantomData;
use std::ptr::NonNull;

use warpweft_image::record::{Passing, ValueRecord};

/// Selects how a type is passed. `Value::<T>::PASSING` resolves to an inherent constant below if one
/// applies to `T`, and otherwise to that of [`Other`].
pub struct Value<T>(PhantomData<T>);

/// How every type that is not a scalar is passed.
pub trait Other {
    /// The value is passed as bytes.
    const PASSING: Passing = Passing::Bytes;
}

impl<T> Other for Value<T> {}

macro_rules! scalars {
    ($($passing:ident: $($ty:ty),+;)*) => {$($(
        impl Value<$ty> {
            /// How this type is passed.
            pub const PASSING: Passing = Passing::$passing;
        }
    )+)*};
}

scalars! {
    Signed: i8, i16, i32, i64, isize;
    Unsigned: u8, u16, u32, u64, usize, char;
    Bool: bool;
    Float: f32, f64;
}

macro_rules! pointers {
    ($($ty:ty),*) => {$(
        impl<T> Value<$ty> {
            /// How this type is passed.
            pub const PASSING: Passing = Passing::Pointer;
        }
    )*};
}

pointers!(*const T, *mut T, &T, &mut T, NonNull<T>, Option<&T>, Option<&mut T>, Option<NonNull<T>>);

/// Describes a parameter.
pub const fn param<T>(passing: Passing) -> ValueRecord {
    assert!(size_of::<T>() > 0, "a device function cannot take an empty value");
    result::<T>(passing)
}

/// Describes a result.
pub const fn result<T>(passing: Passing) -> ValueRecord {
    assert!(align_of::<T>() <= 16, "pass a value that is aligned to more than 16 bytes by pointer");
    assert!(!std::mem::needs_drop::<T>(), "a value with a destructor cannot cross to other code");
    ValueRecord { passing, size: size_of::<T>() as u64, align: align_of::<T>() as u64 }
}
