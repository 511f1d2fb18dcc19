//! The front end for a call from Python.

use std::cell::RefCell;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use smallvec::SmallVec;
use warpweft::Stream;

use crate::caller::Allocator;
use crate::element::Dtype;
use crate::frameworks::{Framework, Usage};
use crate::function::Function;
use crate::held::{self, Owners};
use crate::value::{Place, Value, row_major};
use crate::{Error, Result, ensure};

/// Calls `function`, with an argument for each parameter.
pub(crate) fn call<'py>(
    function: &Function,
    arguments: &Bound<'py, PyTuple>,
) -> Result<Bound<'py, PyAny>> {
    let py = arguments.py();
    assert!(arguments.len() == function.parameters.len(), "the glue binds a call's arguments");
    // Converting a plain value can run any Python code, so all that comes before any tensor is looked at.
    let (mut values, mut tensors) =
        (SmallVec::<[Value; 6]>::new(), SmallVec::<[(usize, &Framework); 4]>::new());
    for (index, argument) in arguments.iter().enumerate() {
        if function.overloads[0].parameters[index].tensor().is_none() || argument.is_none() {
            values.push(plain(&argument, true)?);
        } else if let Some(framework) = Framework::of(&argument.get_type())? {
            values.push(Value::None);
            tensors.push((index, framework));
        } else {
            values.push(Value::Other(argument.get_type().name()?.to_string()));
        }
    }
    let mut owners = Owners::new();
    for &(index, framework) in &tensors {
        let types =
            || function.overloads.iter().filter_map(|overload| overload.parameters[index].tensor());
        let usage = Usage {
            is_first: owners.is_empty(),
            is_written: types().any(|wanted| wanted.is_written),
            may_be_complex: types().any(|wanted| wanted.dtype.is_complex()),
        };
        let names = [function.name, function.parameters[index]];
        let (descriptor, owner) =
            framework.share_argument(&*arguments.get_borrowed_item(index)?, names, usage)?;
        values[index] = Value::Tensor(descriptor);
        owners.push(owner);
    }

    let place = function.place(&values)?.unwrap_or(Place::Host);
    let stream =
        if let Place::Gpu(gpu) = place { common_stream(py, function, gpu, &tensors)? } else { 0 };
    let target = || (place, std::ptr::with_exposed_provenance_mut(stream));
    let first = tensors
        .first()
        .map(|&(index, framework)| PyResult::Ok((arguments.get_item(index)?.unbind(), framework)));
    let first = first.transpose()?;

    let (result, made) = py.detach(|| {
        let allocator = NewTensors { first: first.as_ref(), place, made: RefCell::default() };
        // SAFETY: each framework has ordered its tensors on that stream. Their owners are kept until the work is
        // queued, and until it has run where that is not enough.
        (unsafe { function.run(target(), &values, &allocator) }, allocator.made.into_inner())
    });
    if place != Place::Host && tensors.iter().any(|(_, framework)| !framework.is_stream_ordered) {
        owners.extend(made.iter().map(|made| made.owner.clone_ref(py)));
        // SAFETY: it is the call's stream.
        drop(py.detach(|| unsafe { held::hold(target(), owners) })?);
    }

    let new_tensor = |index: usize| match (&first, place) {
        (Some((_, framework)), Place::Gpu(_)) => framework.hand_over(made[index].tensor.bind(py)),
        _ => Ok(made[index].tensor.bind(py).clone()),
    };
    Ok(object(py, result?, &new_tensor)?)
}

/// The current stream of the tensors' frameworks, which must agree on it.
fn common_stream(
    py: Python,
    function: &Function,
    gpu: usize,
    tensors: &[(usize, &Framework)],
) -> Result<usize> {
    /// DLPack's number for the legacy default stream, which is null too.
    const LEGACY: usize = 1;
    let stream_of = |framework: &Framework| {
        framework.current_stream(py, gpu).map(|stream| if stream == LEGACY { 0 } else { stream })
    };
    let (first, framework) = tensors[0];
    let stream = stream_of(framework)?;
    for &(index, other) in tensors.iter().filter(|(_, other)| !std::ptr::eq(*other, framework)) {
        ensure!(
            stream_of(other)? == stream,
            "`{}` and `{}` come from frameworks whose current streams differ",
            function.parameters[first],
            function.parameters[index]
        );
    }
    Ok(stream)
}

/// Makes tensors with the framework of a call's first tensor.
struct NewTensors<'a> {
    first: Option<&'a (Py<PyAny>, &'static Framework)>,
    place: Place,
    made: RefCell<SmallVec<[NewTensor; 2]>>,
}

struct NewTensor {
    tensor: Py<PyAny>,
    owner: Py<PyAny>,
}

// SAFETY: `allocate` checks what the framework has made, and the call keeps each owner as it does its arguments'.
unsafe impl Allocator for NewTensors<'_> {
    fn allocate(&self, _: &Stream, dtype: Dtype, shape: &[usize]) -> Result<usize> {
        Python::attach(|py| {
            let (tensor, (made, owner)) = match self.first {
                Some((like, framework)) => framework.empty(like.bind(py), dtype, shape),
                None => Framework::numpy(py)?.empty(py.None().bind(py), dtype, shape),
            }?;
            let dense = row_major(shape);
            let is_in_order = |axis: usize| shape[axis] == 1 || made.strides[axis] == dense[axis];
            let is_as_asked = (made.place, made.dtype, &*made.shape) == (self.place, dtype, shape)
                && (shape.contains(&0) || (0..shape.len()).all(is_in_order));
            if !is_as_asked {
                return Err(Error::other(format!(
                    "the framework was asked for a contiguous tensor of {dtype} on {} with the shape {shape:?}, \
                     and made one of {} on {} with the shape {:?}",
                    self.place, made.dtype, made.place, made.shape
                )));
            }
            self.made.borrow_mut().push(NewTensor { tensor: tensor.unbind(), owner });
            Ok(made.address)
        })
    }
}

/// Converts an argument that is not used as a tensor. Its parameter then decides whether that will do.
fn plain(argument: &Bound<PyAny>, may_be_list: bool) -> PyResult<Value> {
    let py = argument.py();
    let has = |name| argument.hasattr(name);
    let other = || Ok(Value::Other(argument.get_type().name()?.to_string()));
    Ok(if argument.is_none() {
        Value::None
    } else if argument.is_instance_of::<PyFloat>() {
        Value::Float(argument.extract()?)
    } else if argument.is_instance_of::<PyBool>() {
        Value::Bool(argument.extract()?)
    } else if argument.is_instance_of::<PyInt>() {
        integer(argument)?
    } else if let Ok(text) = argument.cast::<PyString>() {
        Value::Str(text.to_cow()?.into())
    } else if may_be_list
        && (argument.is_instance_of::<PyList>() || argument.is_instance_of::<PyTuple>())
    {
        Value::List(argument.try_iter()?.map(|item| plain(&item?, false)).collect::<PyResult<_>>()?)
    } else if has(intern!(py, "__dlpack__"))? {
        // Reading a tensor as a number would make the host wait.
        return other();
    } else if let Ok(value) = argument.extract() {
        Value::Bool(value)
    } else if has(intern!(py, "__index__"))? {
        integer(argument)?
    } else if argument
        .getattr_opt(intern!(py, "imag"))?
        .is_some_and(|part| part.is_truthy().unwrap_or(true))
    {
        return other();
    } else {
        return argument.extract().map(Value::Float).or_else(|_| other());
    })
}

fn integer(argument: &Bound<PyAny>) -> PyResult<Value> {
    let small = argument.extract::<i64>().map(i128::from);
    let value = small.or_else(|_| argument.extract()).map(Value::Int);
    value.or_else(|_| argument.extract().map(Value::Float))
}

/// Converts a result.
fn object<'py>(
    py: Python<'py>,
    value: Value,
    new_tensor: &dyn Fn(usize) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let all = |items: Vec<Value>| {
        items.into_iter().map(|item| object(py, item, new_tensor)).collect::<PyResult<Vec<_>>>()
    };
    match value {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(value) => value.into_bound_py_any(py),
        Value::Int(value) => value.into_bound_py_any(py),
        Value::Float(value) => value.into_bound_py_any(py),
        Value::Str(text) => text.into_bound_py_any(py),
        Value::List(items) => all(items)?.into_bound_py_any(py),
        Value::Tuple(items) => PyTuple::new(py, all(items)?).map(Bound::into_any),
        Value::New(index) => new_tensor(index),
        Value::Tensor(_) | Value::Other(_) => unreachable!("only an argument is that"),
    }
}
