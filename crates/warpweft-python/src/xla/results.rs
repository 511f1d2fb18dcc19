//! Gives a function the buffers that XLA has made for its results.
//!
//! Nothing says which of the function's tensors will be returned, or in what order. So each gets the first free result
//! of its type and shape, or else a temporary buffer, and any that ends up in the wrong place is copied.

use std::cell::RefCell;
use std::ffi::c_void;

use warpweft::{BorrowedStream, Buffer, RawArray, Stream};

use crate::caller::Allocator;
use crate::element::Dtype;
use crate::value::{Descriptor, Place, Value};
use crate::{Error, Result, ensure, function};

pub(super) struct Results {
    buffers: Vec<Descriptor>,
    made: RefCell<Vec<Made>>,
}

struct Made {
    dtype: Dtype,
    shape: Vec<usize>,
    memory: Memory,
}

enum Memory {
    Result(usize),
    Temporary(Buffer<u8>),
}

fn bytes(dtype: Dtype, shape: &[usize]) -> usize {
    dtype.bytes() * shape.iter().product::<usize>()
}

// SAFETY: each result is given out once, and `deliver` keeps each temporary buffer until the call's work has run.
unsafe impl Allocator for Results {
    fn allocate(&self, stream: &Stream, dtype: Dtype, shape: &[usize]) -> Result<usize> {
        let mut made = self.made.borrow_mut();
        let is_free = |&(index, buffer): &(usize, &Descriptor)| {
            (buffer.dtype, &*buffer.shape) == (dtype, shape)
                && !made.iter().any(|made| made.is_in(index))
        };
        let (address, memory) = match self.buffers.iter().enumerate().find(is_free) {
            Some((index, buffer)) => (buffer.address, Memory::Result(index)),
            None => {
                let buffer = stream.zeroed::<u8>(bytes(dtype, shape))?;
                (buffer.as_raw().expose_provenance(), Memory::Temporary(buffer))
            }
        };
        made.push(Made { dtype, shape: shape.into(), memory });
        Ok(address)
    }
}

impl Made {
    fn is_in(&self, result: usize) -> bool {
        matches!(self.memory, Memory::Result(index) if index == result)
    }
}

impl Results {
    pub fn new(buffers: Vec<Descriptor>) -> Results {
        Results { buffers, made: RefCell::default() }
    }

    /// Puts each tensor that the function has returned in its result.
    ///
    /// # Safety
    ///
    /// The place and the stream are those of the call, which XLA is still making.
    pub unsafe fn deliver(
        self,
        (place, stream): (Place, *mut c_void),
        value: Result<Value>,
    ) -> Result<()> {
        let misplaced = value.and_then(|value| self.misplaced(value));
        let mut made = self.made.take();
        let has_temporaries = made.iter().any(|made| matches!(made.memory, Memory::Temporary(_)));
        if !has_temporaries && !misplaced.as_ref().is_ok_and(|misplaced| !misplaced.is_empty()) {
            return misplaced.map(drop);
        }
        let finish = |stream: &BorrowedStream| {
            for made in &mut made {
                // The function used this through its address. An empty fill makes its release follow that work.
                if let Memory::Temporary(buffer) = &mut made.memory {
                    buffer.slice_mut(..0)?.fill(0)?;
                }
            }
            // SAFETY: the caller's contract.
            unsafe { self.copy(stream, &made, &misplaced?) }
        };
        // SAFETY: the caller's contract.
        unsafe { function::device(place)?.borrow_stream(stream, finish) }?
    }

    /// Checks the function's results against XLA's. Returns each tensor that is not in its result, with that result.
    fn misplaced(&self, value: Value) -> Result<Vec<(usize, usize)>> {
        let values = match value {
            Value::None => Vec::new(),
            Value::Tuple(values) => values,
            value => vec![value],
        };
        ensure!(
            values.len() == self.buffers.len(),
            "it has {} results, not {}",
            values.len(),
            self.buffers.len()
        );
        let (made, mut misplaced) = (self.made.borrow(), Vec::new());
        for (index, (value, buffer)) in values.iter().zip(&self.buffers).enumerate() {
            let &Value::New(tensor) = value else {
                return Err(Error::wrong_type("an op returns only tensors"));
            };
            let Made { dtype, shape, .. } = &made[tensor];
            ensure!(
                (*dtype, &shape[..]) == (buffer.dtype, &*buffer.shape),
                "result {index} has the shape {shape:?}, and the op's `shape` gave {:?}",
                buffer.shape
            );
            misplaced.extend((!made[tensor].is_in(index)).then_some((tensor, index)));
        }
        Ok(misplaced)
    }

    /// One result may be the source of another, so this reads them all before it writes any.
    ///
    /// # Safety
    ///
    /// The results are valid for the stream.
    unsafe fn copy(
        &self,
        stream: &BorrowedStream,
        made: &[Made],
        moves: &[(usize, usize)],
    ) -> Result<()> {
        let borrow = |buffer: &Descriptor| {
            let (first, len) = (
                std::ptr::with_exposed_provenance_mut::<u8>(buffer.address),
                bytes(buffer.dtype, &buffer.shape),
            );
            // SAFETY: the caller's contract.
            unsafe {
                stream.array_mut(RawArray { name: "a result", first, shape: [len], strides: [1] })
            }
        };
        let mut results = self.buffers.iter().map(borrow).collect::<warpweft::Result<Vec<_>>>()?;
        let save = |&(tensor, _): &(usize, usize)| match &made[tensor].memory {
            Memory::Result(index) => {
                results[*index].as_slice()?.to_device(stream.stream().device())
            }
            Memory::Temporary(buffer) => buffer.to_device(stream.stream().device()),
        };
        let saved = moves.iter().map(save).collect::<warpweft::Result<Vec<_>>>()?;
        for (saved, &(_, index)) in saved.iter().zip(moves) {
            results[index].as_slice_mut()?.copy_from(saved)?;
        }
        Ok(())
    }
}
