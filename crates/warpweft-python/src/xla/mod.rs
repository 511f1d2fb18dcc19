//! The front end for a call from a program that XLA has compiled.
//!
//! One handler serves all of a module's functions. `glue/jax_ops.py` gives it the function's name in the attribute
//! `function`, and each argument in an attribute `argumentN`. For a tensor, that holds the number of its operand, and an integer past 63 bits comes as its digits. The
//! function's results are the call's first results, and each tensor that it writes is aliased with a later one.

mod api;
mod frame;
mod results;

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use self::api::{CallFrame, Header, Status};
use self::frame::Frame;
use self::results::Results;
use crate::function::Function;
use crate::value::{Place, Type, Value};
use crate::{Error, Result, error, module};

/// The handler for one platform, as `jax.ffi.register_ffi_target` takes it.
pub(crate) fn handler(py: Python<'_>, is_gpu: bool) -> PyResult<Bound<'_, PyAny>> {
    let handler: unsafe extern "C" fn(*mut CallFrame) -> Status =
        if is_gpu { handle::<true> } else { handle::<false> };
    let address = NonNull::new(handler as *mut c_void).expect("a function has an address");
    // SAFETY: the function lives as long as the process, and XLA does not look at the name.
    Ok(unsafe { PyCapsule::new_with_pointer(py, address, c"xla._CUSTOM_CALL_TARGET") }?.into_any())
}

unsafe extern "C" fn handle<const IS_GPU: bool>(frame: *mut CallFrame) -> Status {
    // SAFETY: XLA passes a valid frame. It is either a question for the handler's version, or a call.
    let frame = unsafe {
        let extension = (*frame).header.extension;
        if !extension.is_null() && (*extension).kind == api::METADATA_EXTENSION {
            let metadata = (*extension.cast::<api::MetadataExtension>()).metadata;
            let header = Header::new(size_of::<api::Version>());
            (*metadata).version = api::Version { header, numbers: api::VERSION };
            (*metadata).traits = 0;
            return ptr::null_mut();
        }
        Frame::new(&*frame)
    };
    let name =
        if let Value::Str(name) = frame.attribute("function") { name } else { String::new() };
    let called = error::catch(|| {
        let function = module::find(name.as_bytes())
            .ok_or_else(|| Error::other("there is no such function"))?;
        call(function, &frame, if IS_GPU { frame.gpu()? } else { (Place::Host, ptr::null_mut()) })
    });
    called.map_or_else(|why| frame.fail(&format!("{name}(): {why}")), |()| ptr::null_mut())
}

fn call(function: &Function, frame: &Frame, (place, stream): (Place, *mut c_void)) -> Result<()> {
    let mut operands = Vec::from_iter(frame.operands(place).into_iter().map(Some));
    let mut results = frame.results(place);
    let mut arguments = Vec::new();
    for (index, parameter) in function.overloads[0].parameters.iter().enumerate().rev() {
        let value = match (frame.attribute(&format!("argument{index}")), parameter) {
            (Value::Str(digits), Type::Int | Type::Optional(Type::Int)) => {
                digits.parse().map(Value::Int)?
            }
            (value, _) => value,
        };
        let (Some(wanted), &Value::Int(operand)) = (parameter.tensor(), &value) else {
            arguments.push(value);
            continue;
        };
        let tensor = match wanted.is_written {
            true => results.pop(),
            false => operands.get_mut(operand as usize).and_then(Option::take),
        };
        arguments.push(tensor.map_or(Value::None, Value::Tensor));
    }
    arguments.reverse();

    let results = Results::new(results);
    // SAFETY: XLA keeps a call's operands and results for the work that it queues on its stream.
    unsafe {
        let value = function.run((place, stream), &arguments, &results);
        results.deliver((place, stream), value)
    }
}
