//! The ways to make a buffer. Each initialises it, in the order of a stream.

use bytemuck::Zeroable;

use super::storage::Storage;
use super::{Buffer, ManagedBuffer, PinnedBuffer, Region, layout_of};
use crate::DeviceData;
use crate::backend::Space;
use crate::error::{Result, ensure};
use crate::runtime::arguments::bytes_of;
use crate::runtime::{Device, Stream};

/// A buffer of `len` elements in `space`.
///
/// # Safety
///
/// `S` describes that space, and `initialise` queues a write of a `T` to each element.
pub(super) unsafe fn create<T: DeviceData, S: Storage>(
    stream: &Stream,
    space: Space,
    len: usize,
    initialise: impl Fn(&Stream, &Region) -> Result<()>,
) -> Result<Buffer<T, S>> {
    let immediate = stream.immediate()?;
    let region = Region::allocate(&immediate, space, layout_of::<T>(len)?)?;
    initialise(&immediate, &region)?;
    // The borrower does not know that it is being captured, so each launch of the graph must do all that it did.
    if immediate.id() != stream.id()
        && stream.device().timeline().captures_for_lender(stream.id())?
    {
        initialise(stream, &region)?;
    }
    // SAFETY: the caller's contract.
    Ok(unsafe { Buffer::from_region(region, len) })
}

/// # Safety
///
/// `S` describes `space`.
unsafe fn zeroed<T, S>(stream: &Stream, space: Space, len: usize) -> Result<Buffer<T, S>>
where
    T: DeviceData + Zeroable,
    S: Storage,
{
    // SAFETY: the caller's contract, and zeros are a `T`.
    unsafe { create(stream, space, len, |stream, region| region.zero(stream)) }
}

impl Stream {
    /// A buffer with a copy of `values`. As with [`zeroed`](Self::zeroed) and [`filled`](Self::filled),
    /// the allocation is stream-ordered, so the memory of dropped buffers is reused without a wait.
    pub fn upload<T: DeviceData>(&self, values: &[T]) -> Result<Buffer<T>> {
        // SAFETY: the values fill the buffer.
        unsafe {
            create(self, Space::Device, values.len(), |stream, to| {
                to.write(stream, bytes_of(values))
            })
        }
    }

    /// A buffer of `len` values whose bytes are zero.
    pub fn zeroed<T: DeviceData + Zeroable>(&self, len: usize) -> Result<Buffer<T>> {
        // SAFETY: the storage is that of device memory.
        unsafe { zeroed(self, Space::Device, len) }
    }

    /// A buffer of `len` copies of `value`.
    pub fn filled<T: DeviceData + Copy>(&self, len: usize, value: T) -> Result<Buffer<T>> {
        // SAFETY: the fill writes each element.
        unsafe { create(self, Space::Device, len, |stream, to| to.fill(stream, value)) }
    }
}

impl Device {
    /// A buffer with a copy of `values`, which are copied before this returns.
    pub fn upload<T: DeviceData>(&self, values: &[T]) -> Result<Buffer<T>> {
        self.default_stream().upload(values)
    }

    /// A buffer of `len` values whose bytes are zero.
    pub fn zeroed<T: DeviceData + Zeroable>(&self, len: usize) -> Result<Buffer<T>> {
        self.default_stream().zeroed(len)
    }

    /// A buffer of `len` copies of `value`.
    pub fn filled<T: DeviceData + Copy>(&self, len: usize, value: T) -> Result<Buffer<T>> {
        self.default_stream().filled(len, value)
    }

    /// A zeroed buffer in page-locked host memory.
    pub fn pinned<T: DeviceData + Zeroable>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        // SAFETY: the storage is that of pinned memory.
        unsafe { zeroed(&self.default_stream(), Space::Pinned, len) }
    }

    /// A zeroed buffer in managed memory. It must fit in the device's free memory.
    pub fn managed<T: DeviceData + Zeroable>(&self, len: usize) -> Result<ManagedBuffer<T>> {
        let (bytes, mut free) = (layout_of::<T>(len)?.size(), self.free_memory()?);
        if bytes > free {
            // Buffers that were dropped keep their memory until their work is seen to have run.
            self.timeline().settle_all()?;
            free = self.free_memory()?;
        }
        ensure!(
            bytes <= free,
            OutOfMemory,
            "out of memory: {bytes} bytes of managed memory are more than the {free} that are free on \
             {self}; `Device::managed_oversubscribed` allows that"
        );
        self.managed_oversubscribed(len)
    }

    /// A zeroed buffer in managed memory, which may be larger than the device's free memory. Paging
    /// can then make kernels very slow, and stall every user of the GPU.
    pub fn managed_oversubscribed<T>(&self, len: usize) -> Result<ManagedBuffer<T>>
    where
        T: DeviceData + Zeroable,
    {
        // SAFETY: the storage is that of managed memory.
        unsafe { zeroed(&self.default_stream(), Space::Managed, len) }
    }
}
