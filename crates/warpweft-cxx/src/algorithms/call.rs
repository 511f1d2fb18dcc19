//! Runs an algorithm on a GPU or on the CPU.
//!
//! An algorithm registers its buffers, values and closures with a [`Call`], and each becomes a C++
//! variable. It then supplies a few lines of C++ for a GPU, and a closure that does the same on the
//! CPU.

use std::ffi::{CStr, c_char, c_void};
use std::fmt::Write;
use std::mem::MaybeUninit;

use warpweft::__private::{Task, unwritten};
use warpweft::storage::{Mutable, Storage};
use warpweft::{AsStream, Buffer, DeviceData, Stream};

use super::element::{blob, cxx};
use super::{Closure, Element, compiled};
use crate::Operator;
use crate::error::{Error, Result};

/// The most that a closure may capture, in bytes. The captures are passed as kernel parameters.
const MAX_CAPTURES: usize = 1024;

pub(super) struct Call {
    name: &'static str,
    stream: Stream,
    task: Task,
    /// The C++ declarations that read each variable from `values`.
    declarations: String,
    values: Vec<MaybeUninit<u8>>,
    operators: Vec<Operator>,
    /// The first error in the arguments.
    problem: Option<String>,
}

/// A buffer's elements, for the CPU's closure.
#[derive(Clone, Copy)]
pub(super) struct Elements<T>(*mut T, usize);

// SAFETY: it gives access only through `unsafe` calls, and the elements are `Send` and `Sync`.
unsafe impl<T: Element> Send for Elements<T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for Elements<T> {}

impl<T> Elements<T> {
    /// # Safety
    ///
    /// It must be called from the call's CPU closure, while no mutable slice of these elements exists.
    pub unsafe fn get<'a>(self) -> &'a [T] {
        // SAFETY: the runtime keeps the buffer alive, and other work away from it.
        unsafe { std::slice::from_raw_parts(self.0, self.1) }
    }

    /// # Safety
    ///
    /// It must be called from the call's CPU closure, while no other slice of these elements exists.
    /// The elements must come from [`Call::writes`].
    pub unsafe fn get_mut<'a>(self) -> &'a mut [T] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.0, self.1) }
    }
}

impl Call {
    /// Starts a call of the algorithm `name` on `len` items. In the C++, that count is `n`.
    pub fn new(name: &'static str, on: &impl AsStream, len: usize) -> Call {
        let stream = on.as_stream();
        let (task, declarations) = (Task::new(name, stream.clone()), String::new());
        let mut call = Call {
            name,
            stream,
            task,
            declarations,
            values: Vec::new(),
            operators: Vec::new(),
            problem: None,
        };
        // CUB's kernels are faster with narrow offsets.
        match i32::try_from(len) {
            Ok(len) => call.value("n", len as u32),
            Err(_) => call.value("n", len as u64),
        }
        call
    }

    /// Fails the call unless the argument called `what` has the right length.
    pub fn require_len(&mut self, what: &str, found: usize, wanted: usize) {
        if found != wanted {
            self.problem.get_or_insert(format!(
                "`{}` needs {what} of length {wanted}, not {found}",
                self.name
            ));
        }
    }

    fn declare<T: Copy>(&mut self, name: &str, ty: &str, value: T) {
        _ = writeln!(self.declarations, "    auto {name} = next<{ty}>(values);");
        self.push(value);
    }

    fn push<T: Copy>(&mut self, value: T) {
        // SAFETY: any value can be read as bytes that may be uninitialised.
        let bytes =
            unsafe { std::slice::from_raw_parts((&raw const value).cast(), size_of::<T>()) };
        self.values.extend::<&[_]>(bytes);
        // In C++, an empty struct takes one byte.
        self.values.extend(bytes.is_empty().then(MaybeUninit::uninit));
    }

    pub fn value<T: Element>(&mut self, name: &str, value: T) {
        self.declare(name, &cxx::<T>(), value);
    }

    pub fn reads<T: Element>(
        &mut self,
        name: &str,
        buffer: &Buffer<T, impl Storage>,
    ) -> Elements<T> {
        let address = self.task.reads(buffer);
        self.declare(name, &format!("const {}*", cxx::<T>()), address);
        Elements(address.cast_mut(), buffer.len())
    }

    pub fn writes<T: Element>(
        &mut self,
        name: &str,
        buffer: &mut Buffer<T, impl Mutable>,
    ) -> Elements<T> {
        let address = self.task.writes(buffer);
        self.declare(name, &format!("{}*", cxx::<T>()), address);
        Elements(address, buffer.len())
    }

    /// Declares a scratch buffer of `len` elements. It is empty on the CPU, which needs none.
    pub fn spare<T: Element>(&mut self, name: &str, len: usize) -> Result<()> {
        let len = if self.stream.device().is_gpu() { len } else { 0 };
        self.writes(name, &mut unwritten::<T>(&self.stream, len)?);
        Ok(())
    }

    pub fn unary<A: Element, R: DeviceData + Copy>(
        &mut self,
        name: &str,
        f: impl Fn(A) -> R + Closure,
    ) {
        let operator = Operator::unary(format!("closure_{}", self.operators.len()), f);
        self.closure(name, operator, f, [cxx::<R>(), cxx::<A>()].join(", "));
    }

    pub fn binary<A: Element, B: Element, R: DeviceData + Copy>(
        &mut self,
        name: &str,
        f: impl Fn(A, B) -> R + Closure,
    ) {
        let operator = Operator::binary(format!("closure_{}", self.operators.len()), f);
        self.closure(name, operator, f, [cxx::<R>(), cxx::<A>(), cxx::<B>()].join(", "));
    }

    fn closure<F: Closure>(&mut self, name: &str, operator: Operator, f: F, signature: String) {
        const { assert!(size_of::<F>() <= MAX_CAPTURES, "a closure can capture at most 1024 bytes") };
        let (index, captures) = (self.operators.len(), blob::<F>());
        _ = writeln!(
            self.declarations,
            "    Closure<{index}, {captures}, {signature}> {name}{{next<{captures}>(values), report}};"
        );
        self.push(f);
        self.operators.push(operator.reporting());
    }

    /// Queues the algorithm: the C++ statements `gpu`, or the closure `cpu`.
    ///
    /// # Safety
    ///
    /// Provided that the `require_len` checks pass, both must stay within the buffers, and write only
    /// those that were registered with `writes`.
    pub unsafe fn run(mut self, gpu: &str, cpu: impl Fn() + Closure) -> Result<()> {
        self.problem.take().map_or(Ok(()), |problem| Err(Error::Invalid(problem)))?;
        let body = format!("{}    {gpu}", self.declarations);
        if !self.stream.device().is_gpu() {
            compiled::warm(self.name, &body, &self.operators)?;
            // SAFETY: the caller's contract.
            return Ok(unsafe { self.task.on_cpu(cpu) }?);
        }
        let compiled =
            compiled::for_device(self.name, body, &self.operators, self.stream.device())?;
        let (values, mut bytes) = (self.values.as_ptr().cast::<c_char>(), 0);
        let call = |temp: *mut u8, bytes: &mut usize, stream: *mut c_void, report: *mut u8| {
            // SAFETY: the C++ was generated for these values, and the caller vouches for what it does.
            let error = unsafe { (compiled.entry)(temp, bytes, values, stream, report) };
            // SAFETY: it is null, or one of the runtime's constant strings.
            let message = (!error.is_null())
                .then(|| unsafe { CStr::from_ptr(error) }.to_string_lossy().into());
            message.map_or(Ok(()), |message| Err(Error::Cuda { algorithm: self.name, message }))
        };
        let (stream, null) = (self.stream.as_raw()?, std::ptr::null_mut());
        let queued =
            self.task.in_context(|| call(null, &mut bytes, stream, null))?.and_then(|()| {
                let temp = self.task.writes(&mut unwritten::<u8>(&self.stream, bytes.max(1))?);
                let enqueue = |stream, report| call(temp, &mut bytes, stream, report);
                // SAFETY: the work goes to that stream, and the caller vouches for the rest.
                unsafe { self.task.on_gpu(compiled.reports, enqueue) }?
            });
        // After an earlier panic, CUDA's runtime reports only a trap. Waiting for the stream gives the
        // panic itself.
        queued.map_err(|error| match self.stream.synchronize() {
            Err(cause) if cause.panic().is_some() => cause.into(),
            _ => error,
        })
    }
}
