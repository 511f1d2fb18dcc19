//! What a function knows of its caller: the device, the stream and the allocator.

use std::cell::RefCell;
use std::fmt;

use smallvec::SmallVec;
use warpweft::{AsStream, BorrowedStream, Device, RawArray, Stream};

use crate::element::Dtype;
use crate::value::row_major;
use crate::{Element, Error, Result, TensorMut, ensure};

/// Makes the tensors of one call.
///
/// # Safety
///
/// Each address leads to a new, contiguous tensor on the call's device. It stays valid for the work that the call
/// queues on its stream.
pub(crate) unsafe trait Allocator {
    fn allocate(&self, stream: &Stream, dtype: Dtype, shape: &[usize]) -> Result<usize>;
}

/// The caller of a Python function, which may take `&Caller` as its first parameter.
///
/// It stands for the caller's stream in a launch, and makes tensors of the framework of the call's first tensor. A call
/// without tensors runs on the CPU, and makes NumPy arrays.
pub struct Caller<'a> {
    stream: &'a BorrowedStream,
    allocator: &'a dyn Allocator,
    made: RefCell<SmallVec<[Made; 2]>>,
}

/// A tensor that the call has made.
struct Made {
    address: usize,
    dtype: Dtype,
    shape: SmallVec<[usize; 4]>,
    is_returned: bool,
}

impl<'a> Caller<'a> {
    pub(crate) fn new(stream: &'a BorrowedStream, allocator: &'a dyn Allocator) -> Self {
        Caller { stream, allocator, made: RefCell::default() }
    }

    pub(crate) fn borrowed(&self) -> &'a BorrowedStream {
        self.stream
    }

    /// The device of the call's tensors.
    pub fn device(&self) -> &'a Device {
        self.stream().device()
    }

    /// The caller's current stream. During the call, it is also the device's default stream on this thread.
    pub fn stream(&self) -> &'a Stream {
        self.stream.stream()
    }

    /// A new, contiguous tensor from the framework's allocator. Its values are unspecified, as in `torch.empty`.
    pub fn empty<T: Element, const N: usize>(
        &self,
        shape: [usize; N],
    ) -> Result<TensorMut<'a, T, N>> {
        let bytes =
            shape.iter().try_fold(size_of::<T>(), |bytes, &size| bytes.checked_mul(size.max(1)));
        ensure!(
            bytes.is_some_and(|bytes| isize::try_from(bytes).is_ok()),
            "the shape {shape:?} is too large"
        );
        let address = self.allocator.allocate(self.stream(), T::DTYPE, &shape)?;
        let (first, strides) =
            (std::ptr::with_exposed_provenance_mut::<T>(address), row_major(&shape));
        let strides = std::array::from_fn(|axis| strides[axis]);
        // SAFETY: the allocator's contract.
        let tensor = unsafe {
            self.stream.array_mut(RawArray { name: "a new tensor", first, shape, strides })
        }?;
        let address = tensor.as_raw().addr();
        self.made.borrow_mut().push(Made {
            address,
            dtype: T::DTYPE,
            shape: shape[..].into(),
            is_returned: false,
        });
        Ok(tensor)
    }

    /// Like [`empty`](Self::empty), filled with zeros.
    pub fn zeros<T: Element, const N: usize>(
        &self,
        shape: [usize; N],
    ) -> Result<TensorMut<'a, T, N>> {
        let mut tensor = self.empty(shape)?;
        tensor.as_slice_mut()?.fill(T::zeroed())?;
        Ok(tensor)
    }

    /// Finds a result among the tensors that the call has made, and returns its place in their order.
    pub(crate) fn claim<T: Element, const N: usize>(
        &self,
        tensor: &TensorMut<T, N>,
    ) -> Result<usize> {
        let mut made = self.made.borrow_mut();
        let is_it = |made: &Made| {
            let is_same = (made.address, made.dtype) == (tensor.as_raw().addr(), T::DTYPE);
            is_same && *made.shape == tensor.shape() && tensor.is_contiguous() && !made.is_returned
        };
        let index = made.iter().position(is_it).ok_or_else(|| {
            Error::other(
                "a function can return only a tensor from `caller.empty` or `caller.zeros`, as it was \
                 made; to work on it in another shape, use `view_mut()`",
            )
        })?;
        made[index].is_returned = true;
        Ok(index)
    }
}

impl AsStream for Caller<'_> {
    #[inline]
    fn as_stream(&self) -> Stream {
        self.stream().clone()
    }
}

impl fmt::Debug for Caller<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Caller").field(self.stream()).finish()
    }
}
