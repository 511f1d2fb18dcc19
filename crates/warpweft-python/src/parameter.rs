//! The types that a Python function can take.

use std::fmt;

use warpweft::RawArray;

use crate::value::{Descriptor, TensorType, Type, Value};
use crate::{Caller, Element, Error, Result, Tensor, TensorMut, ensure};

/// A type that a [`function`](macro@crate::function) can take.
///
/// | Rust | Python |
/// |---|---|
/// | [`Tensor<T, N>`], [`TensorMut<T, N>`] | a tensor of PyTorch, JAX, CuPy or NumPy, or any object with `__dlpack__` |
/// | `bool`, an integer, `f32`, `f64` | `bool`, `int`, `float` |
/// | `&str`, `String` | `str` |
/// | `Vec<T>` or `[T; N]`, of numbers | a list or a tuple |
/// | `Option<T>` | also `None` |
#[diagnostic::on_unimplemented(
    message = "a Python function cannot take `{Self}`",
    note = "it takes `Tensor<T, N>` and `TensorMut<T, N>` by value, numbers, strings, lists of numbers, and an `Option` of those",
    note = "a `&Caller` must be the first parameter"
)]
pub trait Parameter<'a>: Sized {
    #[doc(hidden)]
    const TYPE: Type;

    /// # Safety
    ///
    /// The value is one of the arguments of `caller`'s call.
    #[doc(hidden)]
    unsafe fn from_value(value: &'a Value, name: &'static str, caller: &Caller<'a>)
    -> Result<Self>;
}

/// A `bool` or a number, of which a function can also take or return a list.
pub trait Number {}

fn expected<T>(what: impl fmt::Display, name: &str, value: &Value) -> Result<T> {
    Err(Error::wrong_type(format!("`{name}` must be {what}, not {}", value.type_name())))
}

/// Implements [`Parameter`] for types that hold no tensor.
macro_rules! plain {
    ($($($type:ty),*: $kind:ident, |$value:ident, $name:ident| $convert:expr;)*) => {$($(
        impl<'a> Parameter<'a> for $type {
            const TYPE: Type = Type::$kind;

            unsafe fn from_value($value: &'a Value, $name: &'static str, _: &Caller<'a>) -> Result<Self> {
                $convert
            }
        }
    )*)*};
}

plain! {
    bool: Bool, |value, name| match *value {
        Value::Bool(value) => Ok(value),
        _ => expected("a bool", name, value),
    };
    i8, i16, i32, i64, isize, u8, u16, u32, u64, usize: Int, |value, name| match *value {
        Value::Int(value) => Self::try_from(value).map_err(|_| {
            Error::value(format!("`{name}` must be from {} to {}, not {value}", Self::MIN, Self::MAX))
        }),
        _ => expected("an int", name, value),
    };
    f32, f64: Float, |value, name| match *value {
        Value::Float(value) => Ok(value as Self),
        Value::Int(value) => Ok(value as Self),
        _ => expected("a float", name, value),
    };
    &'a str: Str, |value, name| match value {
        Value::Str(text) => Ok(text),
        _ => expected("a str", name, value),
    };
}

impl<'a> Parameter<'a> for String {
    const TYPE: Type = Type::Str;

    unsafe fn from_value(
        value: &'a Value,
        name: &'static str,
        caller: &Caller<'a>,
    ) -> Result<Self> {
        // SAFETY: a string holds no tensor.
        unsafe { <&str>::from_value(value, name, caller) }.map(String::from)
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(impl Number for $type {})*};
}

numbers!(bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64);

impl<'a, T: Parameter<'a>> Parameter<'a> for Option<T> {
    const TYPE: Type = Type::Optional(&T::TYPE);

    unsafe fn from_value(
        value: &'a Value,
        name: &'static str,
        caller: &Caller<'a>,
    ) -> Result<Self> {
        // SAFETY: the caller's contract.
        let some = || unsafe { T::from_value(value, name, caller) };
        (!matches!(value, Value::None)).then(some).transpose()
    }
}

impl<'a, T: Parameter<'a> + Number> Parameter<'a> for Vec<T> {
    const TYPE: Type = Type::List(&T::TYPE);

    unsafe fn from_value(
        value: &'a Value,
        name: &'static str,
        caller: &Caller<'a>,
    ) -> Result<Self> {
        let Value::List(items) = value else { return expected("a list or a tuple", name, value) };
        // SAFETY: a number holds no tensor.
        items.iter().map(|item| unsafe { T::from_value(item, name, caller) }).collect()
    }
}

impl<'a, T: Parameter<'a> + Number, const N: usize> Parameter<'a> for [T; N] {
    const TYPE: Type = Vec::<T>::TYPE;

    unsafe fn from_value(
        value: &'a Value,
        name: &'static str,
        caller: &Caller<'a>,
    ) -> Result<Self> {
        // SAFETY: a number holds no tensor.
        let items = unsafe { Vec::<T>::from_value(value, name, caller) }?;
        items.try_into().map_err(|items: Vec<T>| {
            Error::value(format!("`{name}` must have {N} items, not {}", items.len()))
        })
    }
}

impl<'a, T: Element, const N: usize> Parameter<'a> for Tensor<'a, T, N> {
    const TYPE: Type = Type::Tensor(TensorType { dtype: T::DTYPE, rank: N, is_written: false });

    unsafe fn from_value(
        value: &'a Value,
        name: &'static str,
        caller: &Caller<'a>,
    ) -> Result<Self> {
        // SAFETY: the front end keeps each argument valid for the call's stream, and `raw` has checked its type.
        Ok(unsafe { caller.borrowed().array(raw(value, name)?.1) }?)
    }
}

impl<'a, T: Element, const N: usize> Parameter<'a> for TensorMut<'a, T, N> {
    const TYPE: Type = Type::Tensor(TensorType { dtype: T::DTYPE, rank: N, is_written: true });

    unsafe fn from_value(
        value: &'a Value,
        name: &'static str,
        caller: &Caller<'a>,
    ) -> Result<Self> {
        let (tensor, raw) = raw(value, name)?;
        ensure!(!tensor.is_read_only, "`{name}` is written, and is read-only");
        // SAFETY: as for a `Tensor`, and the memory may be written.
        Ok(unsafe { caller.borrowed().array_mut(raw) }?)
    }
}

fn raw<'a, T: Element, const N: usize>(
    value: &'a Value,
    name: &'static str,
) -> Result<(&'a Descriptor, RawArray<T, N>)> {
    let Value::Tensor(tensor) = value else { return expected("a tensor", name, value) };
    assert!(tensor.dtype == T::DTYPE, "an overload is chosen by its tensors' types");
    let (Some(&shape), Some(&strides)) = (tensor.shape.as_array(), tensor.strides.as_array())
    else {
        let (shape, axes) = (&tensor.shape, if N == 1 { "dimension" } else { "dimensions" });
        return Err(Error::value(format!(
            "`{name}` must have {N} {axes}, and has the shape {shape:?}"
        )));
    };
    let first = std::ptr::with_exposed_provenance_mut(tensor.address);
    Ok((tensor, RawArray { name, first, shape, strides }))
}
