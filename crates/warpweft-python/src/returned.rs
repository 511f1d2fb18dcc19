//! The types that a Python function can return.

use crate::parameter::Number;
use crate::value::{TensorType, Type, Value};
use crate::{Caller, Element, Error, Result, TensorMut};

/// A type that a [`function`](macro@crate::function) can return.
///
/// | Rust | Python |
/// |---|---|
/// | a [`TensorMut`] from [`Caller::empty`] or [`Caller::zeros`] | a tensor of the caller's framework |
/// | `()`, `bool`, a number, `String`, a `Vec` of numbers | `None`, `bool`, `int` or `float`, `str`, a list |
/// | a tuple or an `Option` of those | a tuple, or also `None` |
/// | a `Result` of those | an [exception](Error) in place of its error |
#[diagnostic::on_unimplemented(
    message = "a Python function cannot return `{Self}`",
    note = "it returns a `TensorMut` from `caller.empty(shape)`, a plain value, or a tuple or a `Result` of those"
)]
pub trait Returned {
    #[doc(hidden)]
    const TYPE: Type;

    #[doc(hidden)]
    fn into_value(self, caller: &Caller) -> Result<Value>;
}

macro_rules! plain {
    ($($($type:ty),*: $kind:ident, |$value:pat_param| $convert:expr;)*) => {$($(
        impl Returned for $type {
            const TYPE: Type = Type::$kind;

            fn into_value(self, _: &Caller) -> Result<Value> {
                let $value = self;
                Ok($convert)
            }
        }
    )*)*};
}

plain! {
    (): None, |()| Value::None;
    bool: Bool, |value| Value::Bool(value);
    i8, i16, i32, i64, isize, u8, u16, u32, u64, usize: Int, |value| Value::Int(value as i128);
    f32: Float, |value| Value::Float(value.into());
    f64: Float, |value| Value::Float(value);
    String: Str, |text| Value::Str(text);
}

impl<T: Returned, E: Into<Error>> Returned for Result<T, E> {
    const TYPE: Type = T::TYPE;

    fn into_value(self, caller: &Caller) -> Result<Value> {
        self.map_err(E::into)?.into_value(caller)
    }
}

impl<T: Returned> Returned for Option<T> {
    const TYPE: Type = Type::Optional(&T::TYPE);

    fn into_value(self, caller: &Caller) -> Result<Value> {
        self.map_or(Ok(Value::None), |value| value.into_value(caller))
    }
}

impl<T: Returned + Number> Returned for Vec<T> {
    const TYPE: Type = Type::List(&T::TYPE);

    fn into_value(self, caller: &Caller) -> Result<Value> {
        self.into_iter().map(|item| item.into_value(caller)).collect::<Result<_>>().map(Value::List)
    }
}

impl<T: Element, const N: usize> Returned for TensorMut<'_, T, N> {
    const TYPE: Type = Type::Tensor(TensorType { dtype: T::DTYPE, rank: N, is_written: true });

    fn into_value(self, caller: &Caller) -> Result<Value> {
        caller.claim(&self).map(Value::New)
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        impl<$($item: Returned),*> Returned for ($($item,)*) {
            const TYPE: Type = Type::Tuple(&[$($item::TYPE),*]);

            fn into_value(self, caller: &Caller) -> Result<Value> {
                Ok(Value::Tuple(vec![$(self.$index.into_value(caller)?),*]))
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
