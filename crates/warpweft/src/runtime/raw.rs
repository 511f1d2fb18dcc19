//! Converts to and from the driver's raw handles, for libraries such as cuBLAS and NCCL.

use std::ffi::c_void;
use std::fmt;

use super::memory::{Region, layout_of};
use super::order::{Effect, Use, Work};
use super::storage::{Mutable, Storage};
use super::{Buffer, Device, Stream};
use crate::DeviceData;
use crate::backend::cuda::CudaQueue;
use crate::backend::{Address, Space, downcast};
use crate::error::{DriverResult, Result, ensure};
use crate::log::log;

impl Device {
    /// The `CUcontext` of a GPU: its primary context, which the CUDA runtime uses too.
    pub fn as_raw(&self) -> Result<*mut c_void> {
        Ok(self.require_gpu("a raw context")?.context().as_raw())
    }
}

impl Stream {
    /// The `CUstream`, which is valid while this stream lives. To queue work on it that uses buffers,
    /// see [`with_raw`](Self::with_raw).
    pub fn as_raw(&self) -> Result<*mut c_void> {
        self.device().require_gpu("a raw stream")?;
        Ok(downcast::<CudaQueue>(&*self.device().timeline().queue(self.id())?).as_raw())
    }

    /// Uses a `CUstream` that something else owns, in the primary context of `device`.
    ///
    /// # Safety
    ///
    /// `raw` must be a stream, or null for the legacy default stream, that outlives the result, its
    /// clones and its events. It must not be the per-thread default stream, nor be capturing.
    pub unsafe fn from_raw(device: &Device, raw: *mut c_void) -> Result<Stream> {
        // SAFETY: the caller's promise.
        Stream::open(device, unsafe { device.require_gpu("a raw stream")?.borrow_queue(raw) }?)
    }

    /// Lets another library queue work on this stream, with the device's context current.
    ///
    /// The buffers that `queue` declares through its argument are treated like a kernel's: they are
    /// ordered against other streams, kept alive, and poisoned by earlier panics.
    ///
    /// # Safety
    ///
    /// The work must go to this stream, use buffers only as they were declared, and leave valid values
    /// in them. Once it has declared a buffer, `queue` must not use it through Warpweft.
    pub unsafe fn with_raw<R>(&self, queue: impl FnOnce(&mut RawWork<'_>) -> R) -> Result<R> {
        let context = self.device().require_gpu("a raw stream")?.context();
        let mut work = RawWork { stream: self, raw: self.as_raw()?, uses: Vec::new() };
        let result = context.enter(|| queue(&mut work)).lift()?;
        work.finish().map(|()| result)
    }
}

/// Declares the buffers that another library's work uses: see [`Stream::with_raw`].
pub struct RawWork<'a> {
    stream: &'a Stream,
    raw: *mut c_void,
    uses: Vec<Use>,
}

impl RawWork<'_> {
    /// The `CUstream`.
    pub fn stream(&self) -> *mut c_void {
        self.raw
    }

    /// The device address of a buffer that the work reads.
    pub fn reads<T: DeviceData, S: Storage>(&mut self, buffer: &Buffer<T, S>) -> Result<*const T> {
        self.name(buffer.region(), Effect::sharing::<T>()).map(|()| buffer.as_raw().cast_const())
    }

    /// The device address of a buffer that the work writes, and may read too.
    pub fn writes<T: DeviceData, S: Mutable>(
        &mut self,
        buffer: &mut Buffer<T, S>,
    ) -> Result<*mut T> {
        self.name(buffer.region(), Effect::Exclusive).map(|()| buffer.as_raw())
    }

    /// Makes the stream wait for the earlier uses of `region`.
    fn name(&mut self, region: &Region, effect: Effect) -> Result<()> {
        let used = [Use { region: region.clone(), effect }];
        self.stream.submit(Work::using(&used), |_, _| Ok(()))?;
        self.uses.extend(used);
        Ok(())
    }

    /// Makes later uses of the buffers wait for the library's work.
    fn finish(&mut self) -> Result<()> {
        let uses = std::mem::take(&mut self.uses);
        if uses.is_empty() { Ok(()) } else { self.stream.submit(Work::using(&uses), |_, _| Ok(())) }
    }
}

impl Drop for RawWork<'_> {
    fn drop(&mut self) {
        if let Err(why) = self.finish() {
            log!(DEBUG, "later work is not ordered after a library's use of its buffers: {why}");
        }
    }
}

impl fmt::Debug for RawWork<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RawWork").field(self.stream).finish()
    }
}

impl<T: DeviceData, S: Storage> Buffer<T, S> {
    /// The buffer's device address. Warpweft does not track accesses through it, unless they are
    /// declared with [`Stream::with_raw`].
    pub fn as_raw(&self) -> *mut T {
        self.region().address().0.cast()
    }
}

impl<T: DeviceData> Buffer<T> {
    /// Uses `len` elements of GPU memory that something else allocated. `owner` is dropped after the
    /// buffer is dropped and the work that uses it has run.
    ///
    /// # Safety
    ///
    /// The memory must be on `device`, hold valid values and live as long as `owner`. Other uses of it
    /// must have finished, and later ones must be ordered against the buffer's.
    pub unsafe fn from_raw(
        device: &Device,
        address: *mut T,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer<T>> {
        device.require_gpu("a raw buffer")?;
        ensure!(
            !address.is_null() && address.is_aligned(),
            InvalidInput,
            "{address:p} is not the address of a `{}`",
            std::any::type_name::<T>()
        );
        let (address, bytes) = (Address(address.cast()), layout_of::<T>(len)?.size());
        // SAFETY: the caller's promise.
        unsafe {
            let region =
                Region::adopt(device, Space::Device, address, bytes, Box::new(owner), None)?;
            Ok(Buffer::from_region(region, len))
        }
    }
}
