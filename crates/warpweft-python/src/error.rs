//! The error of a Python function, and the exception that it becomes.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use warpweft::ErrorKind;

/// The result of a Python function.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a Python function failed. `?` converts any error into it.
///
/// | Cause | Exception |
/// |---|---|
/// | [`ensure!`](crate::ensure), or a wrong shape, range or device in a call of Warpweft | `ValueError` |
/// | A kernel's panic | the module's `KernelPanic` |
/// | No memory | `MemoryError` |
/// | Any other error, or a panic on the host | `RuntimeError` |
pub struct Error(Box<Cause>);

enum Cause {
    Type(String),
    Value(String),
    Runtime(warpweft::Error),
    /// The failure of work that an earlier call queued.
    Earlier(warpweft::Error),
    Python(PyErr),
    Other(String),
}

/// Returns a `ValueError` with this message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if let false = $condition {
            return ::core::result::Result::Err($crate::Error::value(::std::format!($($message)+)));
        }
    };
}

impl Error {
    /// A `ValueError`.
    pub fn value(message: impl Into<String>) -> Error {
        Error(Box::new(Cause::Value(message.into())))
    }

    /// A `TypeError`.
    pub fn wrong_type(message: impl Into<String>) -> Error {
        Error(Box::new(Cause::Type(message.into())))
    }

    /// A `RuntimeError`.
    pub fn other(message: impl Into<String>) -> Error {
        Error(Box::new(Cause::Other(message.into())))
    }

    pub(crate) fn earlier(error: warpweft::Error) -> Error {
        Error(Box::new(Cause::Earlier(error)))
    }

    /// The exception for a call of `function`. `kernel_panic` is the module's class of that name.
    pub(crate) fn into_exception(self, function: &str, kernel_panic: &Bound<PyAny>) -> PyErr {
        let message = format!("{function}(): {self}");
        match *self.0 {
            Cause::Type(_) => PyTypeError::new_err(message),
            Cause::Value(_) => PyValueError::new_err(message),
            Cause::Other(_) => PyRuntimeError::new_err(message),
            Cause::Python(error) => error,
            Cause::Runtime(error) | Cause::Earlier(error) => match (error.panic(), error.kind()) {
                (Some(panic), _) => {
                    let source = panic.source.as_ref().map(|source| (&source.file, source.line));
                    let (file, line) = source.unzip();
                    let exception = kernel_panic.call1((message, &panic.kernel, file, line));
                    exception.map_or_else(|why| why, PyErr::from_value)
                }
                (_, ErrorKind::InvalidInput | ErrorKind::WrongDevice) => {
                    PyValueError::new_err(message)
                }
                (_, ErrorKind::OutOfMemory) => PyMemoryError::new_err(message),
                _ => PyRuntimeError::new_err(message),
            },
        }
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Error {
        fn take<T: 'static>(slot: &mut dyn Any) -> Option<T> {
            slot.downcast_mut::<Option<T>>()?.take()
        }
        let mut slot = Some(error);
        let known =
            take(&mut slot).map(Cause::Runtime).or_else(|| take(&mut slot).map(Cause::Python));
        let other = || Cause::Other(slot.map(|error| error.to_string()).unwrap_or_default());
        Error(Box::new(known.unwrap_or_else(other)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::Type(message) | Cause::Value(message) | Cause::Other(message) => message.fmt(f),
            Cause::Runtime(error) => error.fmt(f),
            Cause::Earlier(error) => {
                write!(f, "this call did not run, since an earlier one has failed: {error}")
            }
            Cause::Python(error) => error.fmt(f),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

thread_local! {
    /// Set while [`catch`] runs. It then gets the description of a panic.
    static CAUGHT: Cell<Option<String>> = const { Cell::new(None) };
}

/// Has a panic inside [`catch`] described to that, instead of printed.
pub(crate) fn install_panic_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| match CAUGHT.try_with(Cell::take) {
        Ok(Some(_)) if cfg!(panic = "unwind") => {
            CAUGHT.set(Some(info.to_string().replacen(":\n", ": ", 1)))
        }
        _ => previous(info),
    }));
}

/// Turns a panic of the host's code into an error that has its line.
pub(crate) fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = CAUGHT.replace(Some(String::new()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    let description = CAUGHT.replace(outer).filter(|text| !text.is_empty());
    outcome.unwrap_or_else(|_| Err(Error::other(description.unwrap_or("panicked".into()))))
}
