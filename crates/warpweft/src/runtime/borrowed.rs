//! Runs work on another library's stream and memory, for the length of one call.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::thread::{self, ThreadId};
use std::{fmt, ptr};

use bytemuck::Pod;

use super::memory::{BorrowedArrays, RawArray};
use super::storage::{Borrowed, BorrowedMut};
use super::{Array, AsStream, Device, Stream};
use crate::DeviceData;
use crate::error::{DriverResult, Result, ensure};
use crate::sys::lock;

/// The `CUstream` that stands for a different stream on each thread.
const PER_THREAD_STREAM: usize = 2;

/// A stream that another library has lent: see [`Device::borrow_stream`].
pub struct BorrowedStream {
    stream: Stream,
    is_capturing: bool,
    arrays: RefCell<BorrowedArrays>,
}

thread_local! {
    /// The stream of this thread's innermost borrow, or null.
    static CURRENT: Cell<*const Stream> = const { Cell::new(ptr::null()) };
}

/// The stream of `device` that this thread is borrowing, if any.
#[inline]
pub(super) fn current(device: &Device) -> Option<Stream> {
    // SAFETY: a borrow puts the earlier pointer back before its stream goes.
    unsafe { CURRENT.get().as_ref() }.filter(|stream| stream.device() == device).cloned()
}

/// What tells one lent stream from another. A `CUstream` would not, since its address can be used again.
#[derive(Clone, Copy, PartialEq)]
enum Identity {
    Cuda(u64),
    Thread(ThreadId),
}

/// The streams that a device has borrowed before, whose work may still be in flight.
#[derive(Default)]
pub(super) struct KnownStreams(Mutex<Vec<(Identity, Stream)>>);

impl KnownStreams {
    /// Past this many streams, the idle ones are forgotten.
    const USUAL: usize = 16;

    fn get(&self, identity: Identity, open: impl FnOnce() -> Result<Stream>) -> Result<Stream> {
        let mut known = lock(&self.0);
        if let Some((_, stream)) = known.iter().find(|(other, _)| *other == identity) {
            return Ok(stream.clone());
        }
        if known.len() >= Self::USUAL {
            known.retain(|(_, stream)| {
                !(stream.is_unique()
                    && matches!(stream.device().timeline().is_idle(stream.id()), Ok(true)))
            });
        }
        open().inspect(|stream| known.push((identity, stream.clone())))
    }
}

impl Device {
    /// Calls `body` with a `CUstream` that another library owns, and whose memory it can then
    /// [use as arrays](BorrowedStream::array). Null is the legacy default stream.
    ///
    /// During the call the stream is this thread's [default stream](Self::default_stream), so iterators and new buffers
    /// use it too. Afterwards its clones return errors, and the library may destroy it. The host does not wait for the
    /// work, not even in an iterator's `for_each` or a sort. A kernel's panic is returned by a later [`poll`](Self::poll) or [`synchronize`](Self::synchronize).
    ///
    /// The stream may be capturing. Each launch of that graph then repeats all the work of `body`, including the filling
    /// of new buffers, and the graph keeps the buffers that it uses. Waiting for a result is then an error.
    ///
    /// On the CPU and replay devices `raw` must be null, and stands for the calling thread. There this returns once the
    /// work has run, with its panic if it had one.
    ///
    /// ```
    /// # use warpweft::prelude::*;
    /// use warpweft::RawArray;
    ///
    /// let mut theirs = [1.0f32, 2.0, 3.0, 4.0];
    /// let odd = RawArray { name: "odd", first: theirs.as_mut_ptr(), shape: [2], strides: [2] };
    /// // SAFETY: nothing else uses the values during the call.
    /// unsafe {
    ///     Device::cpu()?.borrow_stream(std::ptr::null_mut(), |stream| {
    ///         stream.array_mut(odd)?.par_iter_mut().for_each(|value| *value *= 10.0)
    ///     })??
    /// };
    /// assert_eq!(theirs, [10.0, 2.0, 30.0, 4.0]);
    /// # Ok::<(), warpweft::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// The stream must live until this returns, and must not start or stop capturing meanwhile. If it is capturing, the
    /// caller must order the graph's launches against later uses of the buffers and statics that `body` has used, and
    /// against [`synchronize`](Self::synchronize). The host's accesses to those buffers wait for the launches before them.
    pub unsafe fn borrow_stream<R>(
        &self,
        raw: *mut c_void,
        body: impl FnOnce(&BorrowedStream) -> R,
    ) -> Result<R> {
        self.timeline().require_unforked()?;
        let Some(cuda) = self.backend().as_cuda() else {
            ensure!(
                raw.is_null(),
                Unsupported,
                "a raw stream needs a GPU, and the device is {self}"
            );
            let identity = Identity::Thread(thread::current().id());
            let stream = self.known_streams().get(identity, || self.stream())?;
            return BorrowedStream::lend(stream, false, body).and_then(resume);
        };
        ensure!(
            raw.addr() != PER_THREAD_STREAM,
            Unsupported,
            "the per-thread default stream cannot be borrowed; use any other stream"
        );
        let context = cuda.context();
        let borrow = || {
            // SAFETY: the caller's promise. The runtime uses the queue only while the stream is borrowed.
            let open =
                || Stream::open(self, self.timeline().checked(unsafe { cuda.borrow_queue(raw) })?);
            // SAFETY: the caller's promise.
            match self.timeline().checked(unsafe { context.id_unless_capturing(raw) }.lift())? {
                Some(id) => BorrowedStream::lend(
                    self.known_streams().get(Identity::Cuda(id), open)?,
                    false,
                    body,
                ),
                None => BorrowedStream::lend(open()?, true, body),
            }
        };
        self.timeline().checked(context.beside_captures(borrow).lift())?.and_then(resume)
    }
}

fn resume<R>(outcome: thread::Result<R>) -> Result<R> {
    Ok(outcome.unwrap_or_else(|payload| panic::resume_unwind(payload)))
}

impl BorrowedStream {
    /// Calls `body` between borrowing the stream and giving it back, which happens even if that panics.
    fn lend<R>(
        stream: Stream,
        is_capturing: bool,
        body: impl FnOnce(&BorrowedStream) -> R,
    ) -> Result<thread::Result<R>> {
        let (timeline, id) = (stream.device().timeline(), stream.id());
        timeline.borrow(id, is_capturing)?;
        let borrowed = BorrowedStream { stream, is_capturing, arrays: RefCell::default() };
        let outer = CURRENT.replace(&borrowed.stream);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(&borrowed)));
        CURRENT.set(outer);

        let BorrowedStream { stream, arrays, .. } = borrowed;
        let mut ended = timeline.join(id, arrays.borrow().resources());
        if !stream.device().is_gpu() {
            // Work on another stream has passed its failure to the arrays that it wrote.
            ended = ended.and(stream.synchronize()).and_then(|()| arrays.borrow().wait());
        }
        drop(arrays);
        let ended = ended.and(timeline.give_back(id));
        if outcome.is_ok() { ended.map(|()| outcome) } else { Ok(outcome) }
    }

    /// The stream, as any other.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Whether the work goes into a graph of the library's.
    pub fn is_capturing(&self) -> bool {
        self.is_capturing
    }

    /// Uses the library's memory as an array, for reading. Work that is already in the stream may still be writing it.
    ///
    /// It is an error if the memory is misaligned, or if it shares an element with a writable array of this borrow.
    ///
    /// # Safety
    ///
    /// The elements must be in the device's memory, and stay there for the work that is queued on the stream until the
    /// borrow ends. Any other write of them must be ordered before or after that work. The memory between them must be
    /// readable.
    pub unsafe fn array<T: DeviceData + Pod, const N: usize>(
        &self,
        raw: RawArray<T, N>,
    ) -> Result<Array<T, N, Borrowed<'_>>> {
        // SAFETY: the caller's promise, and the array borrows this value.
        unsafe { self.arrays.borrow_mut().add(&self.stream, raw, false) }
    }

    /// Like [`array`](Self::array), for writing. It is an error if two indices lead to one element, or if the array
    /// shares an element with any other of this borrow.
    ///
    /// # Safety
    ///
    /// The contract of `array` applies, to reads of the elements too.
    pub unsafe fn array_mut<T: DeviceData + Pod, const N: usize>(
        &self,
        raw: RawArray<T, N>,
    ) -> Result<Array<T, N, BorrowedMut<'_>>> {
        // SAFETY: the caller's promise, and the array borrows this value.
        unsafe { self.arrays.borrow_mut().add(&self.stream, raw, true) }
    }
}

impl AsStream for BorrowedStream {
    #[inline]
    fn as_stream(&self) -> Stream {
        self.stream.clone()
    }
}

impl fmt::Debug for BorrowedStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BorrowedStream").field(&self.stream).finish()
    }
}
