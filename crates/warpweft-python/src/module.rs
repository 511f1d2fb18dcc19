//! Builds the extension module, from a crate's functions and the Python code in `glue/`.

use std::ffi::CString;
use std::sync::OnceLock;

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::function::{self, Function};
use crate::value::Type;
use crate::{Error, error, held, interpreter, xla};

/// Declares the crate's Python module, with its docstring and its [`function`](macro@crate::function)s.
///
/// The name must be that of the crate's library. A function in another Rust module is given by its path.
///
/// ```ignore
/// module! {
///     /// Normalisation layers.
///     my_ops: rms_norm, layers::swiglu
/// }
/// ```
#[macro_export]
macro_rules! module {
    ($(#[doc = $doc:literal])* $name:ident $(: $($function:ty),* $(,)?)?) => {
        static __WARPWEFT_FUNCTIONS: &[$crate::__private::Function] =
            &[$($(<$function as $crate::__private::Exported>::FUNCTION),*)?];

        mod __warpweft_module {
            use $crate::__private::pyo3::prelude::*;

            $(#[doc = $doc])*
            #[pymodule(crate = "::warpweft_python::__private::pyo3")]
            fn $name(module: &Bound<'_, PyModule>) -> PyResult<()> {
                $crate::__private::initialise(module, super::__WARPWEFT_FUNCTIONS)
            }
        }
    };
}

macro_rules! sources {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../glue/", $name, ".py")))),*]
    };
}

/// The glue's modules. Each imports only those before it.
const SOURCES: [(&str, &str); 6] =
    sources!["signatures", "frameworks", "torch_ops", "jax_ops", "stubs", "exports"];

static FUNCTIONS: OnceLock<&[Function]> = OnceLock::new();

/// The function with this name.
pub(crate) fn find(name: &[u8]) -> Option<&'static Function> {
    FUNCTIONS.get()?.iter().find(|function| function.name.as_bytes() == name)
}

/// The last of the glue's modules, which has all that Rust calls.
pub(crate) struct Glue;

static GLUE: OnceLock<Py<PyModule>> = OnceLock::new();

impl Glue {
    pub fn get(py: Python<'_>) -> &Bound<'_, PyModule> {
        GLUE.get().expect("the module has been initialised").bind(py)
    }

    /// Runs the glue as a package of its own, so that each wheel in a process has the version that it was built with.
    fn load<'py>(module: &Bound<'py, PyModule>) -> PyResult<Bound<'py, PyModule>> {
        let (py, package) =
            (module.py(), format!("_warpweft_{}", module.name()?.to_cow()?.replace('.', "_")));
        let mut last = PyModule::new(py, &package)?;
        py.import("sys")?.getattr("modules")?.set_item(&package, &last)?;
        for (name, source) in SOURCES {
            let [source, file, name] =
                [source.into(), format!("<warpweft>/{name}.py"), format!("{package}.{name}")]
                    .map(CString::new);
            last = PyModule::from_code(py, &source?, &file?, &name?)?;
        }
        Ok(last)
    }
}

/// Adds the functions, and what every module has beside them.
pub fn initialise(module: &Bound<PyModule>, functions: &'static [Function]) -> PyResult<()> {
    let py = module.py();
    if !std::ptr::eq(*FUNCTIONS.get_or_init(|| functions), functions) {
        return Err(PyImportError::new_err("a crate can have only one `module!`"));
    }
    if GLUE.get().is_none() && GLUE.set(Glue::load(module)?.unbind()).is_ok() {
        error::install_panic_hook();
    }
    let natives = Vec::from_iter(functions.iter().map(Native));
    Glue::get(py).call_method1("install", (module, natives, Runtime))?;
    Ok(())
}

fn exception(py: Python, function: &str, error: Error) -> PyErr {
    match Glue::get(py).getattr("KernelPanic") {
        Ok(kernel_panic) => error.into_exception(function, &kernel_panic),
        Err(why) => why,
    }
}

/// A Rust function, which takes all its arguments by position.
#[pyclass(frozen)]
struct Native(&'static Function);

#[pymethods]
impl Native {
    #[pyo3(signature = (*arguments))]
    fn call<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        interpreter::call(self.0, arguments)
            .map_err(|why| exception(arguments.py(), self.0.name, why))
    }

    /// The arguments of the glue's `Signature.parse`.
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let Function { name, doc, parameters, defaults, overloads } = *self.0;
        let overloads = overloads.iter().map(|overload| {
            Ok((describe_all(py, overload.parameters)?, describe(py, &overload.result)?))
        });
        (name, doc, parameters, defaults, overloads.collect::<PyResult<Vec<_>>>()?)
            .into_pyobject(py)
    }
}

/// The fields of the glue's `Type`.
fn describe<'py>(py: Python<'py>, described: &Type) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    let (kind, items) = match *described {
        Type::None => ("None", &[][..]),
        Type::Bool => ("bool", &[][..]),
        Type::Int => ("int", &[][..]),
        Type::Float => ("float", &[][..]),
        Type::Str => ("str", &[][..]),
        Type::List(item) => ("list", std::slice::from_ref(item)),
        Type::Optional(inner) => ("optional", std::slice::from_ref(inner)),
        Type::Tuple(items) => ("tuple", items),
        Type::Tensor(tensor) => {
            fields.set_item("dtype", tensor.dtype.name())?;
            fields.set_item("rank", tensor.rank)?;
            fields.set_item("is_written", tensor.is_written)?;
            ("tensor", &[][..])
        }
    };
    fields.set_item("kind", kind)?;
    fields.set_item("items", describe_all(py, items)?)?;
    Ok(fields)
}

fn describe_all<'py>(py: Python<'py>, types: &[Type]) -> PyResult<Vec<Bound<'py, PyDict>>> {
    types.iter().map(|described| describe(py, described)).collect()
}

/// What the glue calls, apart from the functions.
#[pyclass(frozen)]
struct Runtime;

#[pymethods]
impl Runtime {
    fn synchronize(&self, py: Python) -> PyResult<()> {
        let (waited, _finished) = py.detach(|| (function::synchronize(), held::take_finished()));
        waited.map_err(|why| exception(py, "synchronize", why))
    }

    /// Makes a `CUstream` wait for the legacy default stream.
    fn follow_default_stream(&self, py: Python, gpu: usize, stream: usize) -> PyResult<()> {
        let later = || std::ptr::with_exposed_provenance_mut(stream);
        // SAFETY: the glue passes the stream that a consumer has given to `__dlpack__`.
        let ordered = py.detach(|| unsafe { function::order(gpu, std::ptr::null_mut(), later()) });
        ordered.map_err(|why| exception(py, "__dlpack__", why))
    }

    /// The handler for XLA's FFI, in a capsule.
    fn xla_handler<'py>(&self, py: Python<'py>, is_gpu: bool) -> PyResult<Bound<'py, PyAny>> {
        xla::handler(py, is_gpu)
    }
}
