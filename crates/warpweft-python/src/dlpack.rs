//! Reads tensors by DLPack, from a capsule or through a type's table of C functions.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::element::Dtype;
use crate::value::{Descriptor, Place, row_major};

const MAJOR_VERSION: u32 = 1;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

/// `DLTensor`, with which the unversioned `DLManagedTensor` starts too.
#[repr(C)]
struct RawTensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    dtype: Dtype,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: RawTensor,
}

/// `DLPackExchangeAPI`.
#[repr(C)]
struct Table {
    version: [u32; 2],
    previous: *const c_void,
    managed_functions: [*const c_void; 3],
    tensor_from_object: Option<unsafe extern "C" fn(*mut c_void, *mut RawTensor) -> c_int>,
    current_stream: unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int,
}

impl RawTensor {
    /// # Safety
    ///
    /// A producer has filled in the struct, and its arrays are still valid.
    unsafe fn describe(&self, is_read_only: bool) -> PyResult<Descriptor> {
        let place = match self.device_type {
            CPU | CUDA_HOST => Place::Host,
            CUDA | CUDA_MANAGED => Place::Gpu(self.device_id as usize),
            other => {
                let why = format!(
                    "it is on neither the CPU nor an NVIDIA GPU, but on DLPack's device type {other}"
                );
                return Err(PyBufferError::new_err(why));
            }
        };
        let address = self.data.expose_provenance().wrapping_add(self.byte_offset as usize);
        let (shape, strides) = Default::default();
        let mut tensor =
            Descriptor { address, dtype: self.dtype, shape, strides, place, is_read_only };
        // CuPy 14 divides a negative stride in bytes as if it had no sign, which leaves zeros in its top bits.
        let lost_bits = self.dtype.bytes().max(1).trailing_zeros();
        for axis in 0..self.rank as usize {
            // SAFETY: each array that is not null has an item for each axis.
            unsafe {
                tensor.shape.push(self.shape.add(axis).read() as usize);
                if !self.strides.is_null() {
                    tensor
                        .strides
                        .push((self.strides.add(axis).read() as isize) << lost_bits >> lost_bits);
                }
            }
        }
        if self.strides.is_null() {
            tensor.strides = row_major(&tensor.shape);
        }
        Ok(tensor)
    }
}

/// Describes the tensor in the result of `__dlpack__`. The capsule is left unconsumed, and so keeps the memory alive.
pub(crate) fn read_capsule(capsule: &Bound<PyAny>) -> PyResult<Descriptor> {
    let (capsule, versioned) = (capsule.cast::<PyCapsule>()?, Some(c"dltensor_versioned"));
    // SAFETY: DLPack gives a capsule of each name its struct, and every version starts with its number.
    unsafe {
        if !capsule.is_valid_checked(versioned) {
            return capsule
                .pointer_checked(Some(c"dltensor"))?
                .cast::<RawTensor>()
                .as_ref()
                .describe(false);
        }
        let managed = capsule.pointer_checked(versioned)?;
        let major = managed.cast::<u32>().read();
        if major != MAJOR_VERSION {
            return Err(PyBufferError::new_err(format!("it comes in version {major} of DLPack")));
        }
        let Versioned { flags, tensor, .. } = managed.cast().as_ref();
        // A write to a copy would be lost.
        tensor.describe(flags & (READ_ONLY | IS_COPIED) != 0)
    }
}

/// The C functions with which a type of tensor spares a consumer the call of `__dlpack__`.
#[derive(Clone, Copy)]
pub(crate) struct Exchange(NonNull<Table>);

// SAFETY: the table is constant, and lives as long as the process.
unsafe impl Send for Exchange {}
// SAFETY: as above.
unsafe impl Sync for Exchange {}

impl Exchange {
    /// The table in a type's `__dlpack_c_exchange_api__`, if it has the functions that are used here.
    pub fn new(capsule: &Bound<PyAny>) -> Option<Exchange> {
        let table =
            capsule.cast::<PyCapsule>().ok()?.pointer_checked(Some(c"dlpack_exchange_api")).ok()?;
        // SAFETY: a capsule of that name has a table, and every version starts with its number.
        let is_usable = unsafe {
            table.cast::<u32>().read() == MAJOR_VERSION
                && table.cast::<Table>().as_ref().tensor_from_object.is_some()
        };
        is_usable.then_some(Exchange(table.cast()))
    }

    fn table(&self) -> &Table {
        // SAFETY: `new` has checked it.
        unsafe { self.0.as_ref() }
    }

    /// Describes a tensor, whose memory stays valid while the object lives.
    ///
    /// # Safety
    ///
    /// The object is of the table's type.
    pub unsafe fn read(&self, tensor: &Bound<PyAny>) -> PyResult<Descriptor> {
        let (read, mut raw) =
            (self.table().tensor_from_object.expect("`new` checks it"), MaybeUninit::uninit());
        // SAFETY: the caller's contract, and the function fills in the struct unless it fails.
        unsafe {
            match read(tensor.as_ptr().cast(), raw.as_mut_ptr()) {
                0 => raw.assume_init().describe(false),
                _ => Err(PyErr::fetch(tensor.py())),
            }
        }
    }

    /// The framework's current `CUstream` on a GPU.
    pub fn current_stream(&self, py: Python, gpu: usize) -> PyResult<usize> {
        let mut stream = ptr::null_mut();
        // SAFETY: the pointer is valid.
        match unsafe { (self.table().current_stream)(CUDA, gpu as i32, &mut stream) } {
            0 => Ok(stream.expose_provenance()),
            _ => Err(PyErr::fetch(py)),
        }
    }
}
