//! Arguments and results, in a form that no framework has a part in.

use std::fmt;

use smallvec::SmallVec;

use crate::element::Dtype;

/// The type of a parameter or of a result.
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(hidden)]
pub enum Type {
    None,
    Bool,
    Int,
    Float,
    Str,
    List(&'static Type),
    Optional(&'static Type),
    Tuple(&'static [Type]),
    Tensor(TensorType),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TensorType {
    pub dtype: Dtype,
    pub rank: usize,
    pub is_written: bool,
}

impl Type {
    /// The tensor that this is, or may be.
    pub(crate) fn tensor(&self) -> Option<TensorType> {
        match self {
            Type::Tensor(tensor) => Some(*tensor),
            Type::Optional(inner) => inner.tensor(),
            _ => None,
        }
    }
}

/// An argument or a result.
#[derive(Debug)]
#[doc(hidden)]
pub enum Value {
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(String),
    List(Vec<Value>),
    Tuple(Vec<Value>),
    /// A tensor of the caller's.
    Tensor(Descriptor),
    /// A tensor that the call has made, by its place in the order of those.
    New(usize),
    /// A Python object of a type that no parameter takes, with the name of that type.
    Other(String),
}

impl Value {
    pub(crate) fn tensor(&self) -> Option<&Descriptor> {
        if let Value::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// The name of the value's type in Python.
    pub(crate) fn type_name(&self) -> &str {
        match self {
            Value::None => "None",
            Value::Bool(_) => "bool",
            Value::Int(_) => "int",
            Value::Float(_) => "float",
            Value::Str(_) => "str",
            Value::List(_) => "list",
            Value::Tuple(_) => "tuple",
            Value::Tensor(_) | Value::New(_) => "a tensor",
            Value::Other(name) => name,
        }
    }
}

/// Where a tensor's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Host,
    Gpu(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Host => f.write_str("the CPU"),
            Place::Gpu(index) => write!(f, "cuda:{index}"),
        }
    }
}

/// Describes a framework's tensor. Only a front end makes one, and it keeps the memory valid for the call's stream.
#[derive(Debug)]
pub struct Descriptor {
    /// The address of the element at index zero.
    pub(crate) address: usize,
    pub(crate) dtype: Dtype,
    pub(crate) shape: SmallVec<[usize; 4]>,
    /// In elements.
    pub(crate) strides: SmallVec<[isize; 4]>,
    pub(crate) place: Place,
    pub(crate) is_read_only: bool,
}

/// The strides of a contiguous tensor.
pub(crate) fn row_major(shape: &[usize]) -> SmallVec<[isize; 4]> {
    let after = |axis: usize| {
        shape[axis + 1..].iter().fold(1isize, |step, &size| step.wrapping_mul(size as isize))
    };
    (0..shape.len()).map(after).collect()
}
