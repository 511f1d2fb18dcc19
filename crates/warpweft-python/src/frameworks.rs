//! Calls `glue/frameworks.py`, which knows how each framework shares and makes its tensors.

use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyTuple, PyType};
use pyo3::{PyTypeInfo, intern};
use smallvec::SmallVec;

use crate::dlpack::{self, Exchange};
use crate::element::Dtype;
use crate::module::Glue;
use crate::value::Descriptor;

/// The framework of one type of tensor.
pub(crate) struct Framework {
    tensor_type: Py<PyType>,
    adaptor: Py<PyAny>,
    exchange: Option<Exchange>,
    has_torch_flags: bool,
    /// The adaptor's function for new tensors of each type that has been asked for.
    makers: Mutex<Vec<(Dtype, Py<PyAny>)>>,
    /// Whether the framework frees and reuses memory in the order of its current stream. Otherwise a tensor must be
    /// held until the work on it has run.
    pub is_stream_ordered: bool,
}

/// A tensor's description, and the object that keeps its memory alive.
pub(crate) type Shared = (Descriptor, Py<PyAny>);

/// What a function can do with a tensor parameter.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    /// Whether it is the call's first tensor.
    pub is_first: bool,
    pub is_written: bool,
    pub may_be_complex: bool,
}

/// Whether one of PyTorch's tensors needs a gradient or is lazy. Asking here spares most calls some Python code.
fn is_flagged(tensor: &Bound<PyAny>, may_be_complex: bool) -> PyResult<bool> {
    let py = tensor.py();
    Ok(tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
        || tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?
        || may_be_complex && tensor.call_method0(intern!(py, "is_conj"))?.is_truthy()?)
}

impl Framework {
    /// The framework of a type, unless that is not a tensor's.
    pub fn of(tensor_type: &Bound<PyType>) -> PyResult<Option<&'static Framework>> {
        static KNOWN: Mutex<Vec<&Framework>> = Mutex::new(Vec::new());
        let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(framework) =
            known().iter().find(|framework| tensor_type.is(&framework.tensor_type))
        {
            return Ok(Some(framework));
        }
        let adaptor = Glue::get(tensor_type.py()).getattr("framework_of")?.call1((tensor_type,))?;
        if adaptor.is_none() {
            return Ok(None);
        }
        let framework = Box::leak(Box::new(Framework {
            tensor_type: tensor_type.clone().unbind(),
            exchange: Exchange::new(&adaptor.getattr("exchange")?),
            has_torch_flags: adaptor.getattr("has_torch_flags")?.extract()?,
            makers: Mutex::default(),
            is_stream_ordered: adaptor.getattr("is_stream_ordered")?.extract()?,
            adaptor: adaptor.unbind(),
        }));
        known().push(framework);
        Ok(Some(framework))
    }

    /// The framework of a call without tensors.
    pub fn numpy(py: Python) -> PyResult<&'static Framework> {
        let array = py.import("numpy")?.getattr("ndarray")?;
        Ok(Framework::of(array.cast()?)?.expect("NumPy's arrays are tensors"))
    }

    /// Describes the argument `name` of `function`, both of which an error names.
    pub fn share_argument(
        &self,
        tensor: &Bound<PyAny>,
        [function, name]: [&str; 2],
        Usage { is_first, is_written, may_be_complex }: Usage,
    ) -> PyResult<Shared> {
        let py = tensor.py();
        let share = || {
            let adaptor = self.adaptor.bind(py);
            if self.has_torch_flags && is_first {
                adaptor.call_method0(intern!(py, "admit_call"))?;
            }
            if !self.has_torch_flags || is_written || is_flagged(tensor, may_be_complex)? {
                adaptor.call_method1(intern!(py, "admit"), (tensor, is_written))?;
            }
            let shared = self.share(tensor)?;
            // A tensor without memory has its offset for an address.
            if self.has_torch_flags
                && u32::try_from(shared.0.address).is_ok()
                && !shared.0.shape.contains(&0)
            {
                adaptor.call_method1(intern!(py, "require_memory"), (tensor,))?;
            }
            Ok(shared)
        };
        share().map_err(|cause: PyErr| {
            if !cause.is_instance(py, &PyException::type_object(py)) {
                return cause;
            }
            let why = cause.value(py).to_string();
            let why = why.lines().next().unwrap_or_default();
            let error =
                PyValueError::new_err(format!("{function}(): `{name}` cannot be used: {why}"));
            error.set_cause(py, Some(cause));
            error
        })
    }

    fn share(&self, tensor: &Bound<PyAny>) -> PyResult<Shared> {
        let py = tensor.py();
        if let Some(exchange) = self.exchange.filter(|_| tensor.get_type().is(&self.tensor_type)) {
            // SAFETY: the table is that type's.
            return Ok((unsafe { exchange.read(tensor) }?, tensor.clone().unbind()));
        }
        let exported = self.adaptor.bind(py).call_method1(intern!(py, "export"), (tensor,))?;
        let (capsule, dtype): (Bound<PyAny>, Option<String>) = exported.extract()?;
        let mut descriptor = dlpack::read_capsule(&capsule)?;
        if let Some(dtype) = dtype.map(|name| Dtype::named(&name)) {
            assert!(
                dtype.bytes() == descriptor.dtype.bytes(),
                "a tensor travels as integers of its own width"
            );
            descriptor.dtype = dtype;
        }
        Ok((descriptor, capsule.unbind()))
    }

    /// The `CUstream` on which the framework has ordered its tensors on a GPU.
    pub fn current_stream(&self, py: Python, gpu: usize) -> PyResult<usize> {
        match self.exchange {
            Some(exchange) => exchange.current_stream(py, gpu),
            None => {
                self.adaptor.bind(py).call_method1(intern!(py, "current_stream"), (gpu,))?.extract()
            }
        }
    }

    /// Makes a contiguous tensor on the device of `like`.
    pub fn empty<'py>(
        &self,
        like: &Bound<'py, PyAny>,
        dtype: Dtype,
        shape: &[usize],
    ) -> PyResult<(Bound<'py, PyAny>, Shared)> {
        let py = like.py();
        // PyTorch parses separate sizes faster than a tuple of them.
        let mut arguments = SmallVec::<[Bound<PyAny>; 5]>::from_iter([like.clone()]);
        arguments.extend(shape.iter().map(|size| PyInt::new(py, size).into_any()));
        arguments.extend(shape.is_empty().then(|| PyTuple::empty(py).into_any()));
        let tensor = self.maker(py, dtype)?.call1(PyTuple::new(py, arguments)?)?;
        let shared = Framework::of(&tensor.get_type())?.unwrap_or(self).share(&tensor)?;
        Ok((tensor, shared))
    }

    fn maker<'py>(&self, py: Python<'py>, dtype: Dtype) -> PyResult<Bound<'py, PyAny>> {
        let makers = || self.makers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, maker)) = makers().iter().find(|(other, _)| *other == dtype) {
            return Ok(maker.bind(py).clone());
        }
        let maker = self.adaptor.bind(py).call_method1("maker", (dtype.name(),))?;
        makers().push((dtype, maker.clone().unbind()));
        Ok(maker)
    }

    /// Makes the framework's later uses of a new tensor on a GPU wait for the call's work.
    pub fn hand_over<'py>(&self, tensor: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match self.is_stream_ordered {
            true => Ok(tensor.clone()),
            false => self.adaptor.bind(tensor.py()).call_method1("hand_over", (tensor,)),
        }
    }
}
