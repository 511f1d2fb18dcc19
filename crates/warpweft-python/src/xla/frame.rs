//! Reads a call's operands, results and attributes from XLA.

use std::ffi::{CString, c_int, c_void};
use std::ptr;

use super::api::{self, Buffers, Bytes, CallFrame, CreateError, Header, Query, Status};
use crate::element::Dtype;
use crate::value::{Descriptor, Place, Value, row_major};
use crate::{Bool, Element, Error, Result};

/// A call that XLA is making. All the pointers in it are valid.
pub(super) struct Frame<'a>(&'a CallFrame);

/// # Safety
///
/// There are `len` items at `start`, which may be null if there are none.
unsafe fn items<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's contract.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}

impl<'a> Frame<'a> {
    /// # Safety
    ///
    /// XLA has passed the frame to a handler, for it to execute.
    pub unsafe fn new(frame: &'a CallFrame) -> Self {
        Frame(frame)
    }

    /// The GPU and the `CUstream` of the call.
    pub fn gpu(&self) -> Result<(Place, *mut c_void)> {
        let context = self.0.context;
        // SAFETY: the table is as long as it says, and each query has its function's type.
        unsafe {
            if (*self.0.api).header.size < size_of::<api::Api>() {
                return Err(Error::other("this release of JAX is too old"));
            }
            let api = &*self.0.api;
            let mut ordinal =
                Query { header: Header::new(size_of::<Query<i32>>()), context, answer: 0 };
            let mut stream = Query {
                header: Header::new(size_of::<Query<*mut c_void>>()),
                context,
                answer: ptr::null_mut(),
            };
            if !(api.get_device_ordinal)(&mut ordinal).is_null()
                || !(api.get_stream)(&mut stream).is_null()
            {
                return Err(Error::other("XLA has no stream for the call"));
            }
            Ok((Place::Gpu(ordinal.answer as usize), stream.answer))
        }
    }

    pub fn operands(&self, place: Place) -> Vec<Descriptor> {
        self.describe(&self.0.operands, place, true)
    }

    pub fn results(&self, place: Place) -> Vec<Descriptor> {
        self.describe(&self.0.results, place, false)
    }

    fn describe(&self, buffers: &Buffers, place: Place, is_read_only: bool) -> Vec<Descriptor> {
        let describe = |buffer: &api::Buffer| {
            // SAFETY: a buffer has a size for each axis.
            let shape = unsafe { items(buffer.shape, buffer.rank as usize) };
            let shape: smallvec::SmallVec<_> = shape.iter().map(|&size| size as usize).collect();
            let (address, dtype) = (buffer.data.expose_provenance(), Dtype::from_xla(buffer.dtype));
            Descriptor { address, dtype, strides: row_major(&shape), shape, place, is_read_only }
        };
        // SAFETY: every operand and result is a buffer.
        unsafe {
            items(buffers.items, buffers.len as usize)
                .iter()
                .map(|&buffer| describe(&*buffer))
                .collect()
        }
    }

    /// The attribute with this name, or `Value::None`.
    pub fn attribute(&self, name: &str) -> Value {
        let all = &self.0.attributes;
        // SAFETY: the three lists are equally long, and each value has the type that its kind says.
        unsafe {
            let bytes = |span: *const Bytes| items((*span).start, (*span).len);
            let names = items(all.names, all.len as usize);
            let Some(index) = names.iter().position(|&other| bytes(other) == name.as_bytes())
            else {
                return Value::None;
            };
            let value = all.values.add(index).read();
            match all.kinds.add(index).read() {
                api::STRING => Value::Str(String::from_utf8_lossy(bytes(value.cast())).into()),
                api::SCALAR => {
                    let api::Scalar { dtype, value } = value.cast::<api::Scalar>().read();
                    number(dtype, value, 0)
                }
                api::ARRAY => {
                    let api::Array { dtype, len, values } = value.cast::<api::Array>().read();
                    Value::List((0..len).map(|index| number(dtype, values, index)).collect())
                }
                _ => Value::Other("dict".into()),
            }
        }
    }

    /// Makes the status that fails the call.
    pub fn fail(&self, message: &str) -> Status {
        let message = CString::new(message.replace('\0', " ")).expect("it has no NUL");
        let header = Header::new(size_of::<CreateError>());
        let mut error = CreateError { header, message: message.as_ptr(), code: api::UNKNOWN_ERROR };
        // SAFETY: every version of the table has this function, which copies the message.
        unsafe { ((*self.0.api).create_error)(&mut error) }
    }
}

/// # Safety
///
/// `values` has an item of that type at `index`.
unsafe fn number(dtype: c_int, values: *const u8, index: usize) -> Value {
    // SAFETY: the caller's contract.
    unsafe {
        match Dtype::from_xla(dtype) {
            Bool::DTYPE => Value::Bool(values.add(index).read() != 0),
            i64::DTYPE => Value::Int(values.cast::<i64>().add(index).read_unaligned().into()),
            f64::DTYPE => Value::Float(values.cast::<f64>().add(index).read_unaligned()),
            other => Value::Other(other.name().into()),
        }
    }
}
