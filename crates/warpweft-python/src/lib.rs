//! Rust GPU kernels as PyTorch, JAX, CuPy and NumPy functions.
//!
//! [`macro@function`] makes a safe Rust function into a Python one, and [`module!`] lists a module's functions.
//! `cargo warpweft wheel` builds the wheel.
//!
//! ```no_run
//! use warpweft_python::prelude::*;
//!
//! #[kernel]
//! fn scale_elements(factor: f32, x: View<f32, 1>, y: Out<f32>) {
//!     for (i, y) in y {
//!         *y = factor * x[[i]];
//!     }
//! }
//!
//! /// Returns `factor * x`.
//! #[function]
//! fn scale(caller: &Caller, factor: f32, x: Tensor<f32, 1>) -> Result<TensorMut<f32, 1>> {
//!     let mut y = caller.empty(x.shape())?;
//!     scale_elements(factor, &x, &mut y).launch(caller, Grid::auto())?;
//!     Ok(y)
//! }
//!
//! module!(my_ops: scale);
//! # fn main() {}
//! ```
//!
//! A call has one of two front ends. `interpreter` takes Python's objects, and `xla` takes the operands of JAX's FFI.
//! Each turns its arguments into `Value`s, and `function` runs the Rust code on those. What is particular to a framework
//! is written in Python, in the crate's `glue/` folder.

mod caller;
mod dlpack;
mod element;
mod error;
mod frameworks;
mod function;
mod held;
mod interpreter;
mod module;
mod parameter;
mod returned;
mod value;
mod xla;

pub use caller::Caller;
pub use element::{Bool, Element, Float};
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use parameter::Parameter;
pub use returned::Returned;
use warpweft::Array;
use warpweft::storage::{Borrowed, BorrowedMut};
pub use warpweft_macros::function;

/// A tensor that a function reads, with elements of `T` along `N` axes. It may have any strides.
pub type Tensor<'a, T, const N: usize> = Array<T, N, Borrowed<'a>>;

/// A tensor that a function writes: an argument, or a new one from its [`Caller`].
pub type TensorMut<'a, T, const N: usize> = Array<T, N, BorrowedMut<'a>>;

/// The items that most modules need, with those of `warpweft::prelude`.
pub mod prelude {
    pub use warpweft::prelude::*;

    pub use crate::{
        Caller, Float, Result, Tensor, TensorMut, bf16, ensure, f16, function, module,
    };
}

/// The items that the macros' expansions use. None of them is stable.
#[doc(hidden)]
pub mod __private {
    pub use pyo3;

    pub use crate::function::{Exported, Function, Overload};
    pub use crate::module::initialise;
    pub use crate::value::{Type, Value};
}
