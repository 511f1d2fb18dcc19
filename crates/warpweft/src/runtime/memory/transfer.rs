//! Copies and fills.

use std::alloc::Layout;
use std::sync::Arc;

use super::create::create;
use super::storage::{Mutable, Storage};
use super::{Buffer, Region};
use crate::DeviceData;
use crate::backend::{Address, Space};
use crate::error::{Result, ensure, error};
use crate::runtime::arguments::{Bytes, bytes_of};
use crate::runtime::order::{Intent, Use, Work};
use crate::runtime::{Device, Stream};

/// A write of up to this many bytes is staged in a host copy, so that it need not wait for the device.
const STAGING_LIMIT: usize = 64 << 10;

/// The `unsafe` methods here must leave the region with values of the type that it is read as.
impl Region {
    /// New device memory with a copy of `bytes`. The host does not wait.
    pub(crate) fn staged(stream: &Stream, bytes: &Bytes, align: usize) -> Result<Region> {
        let layout = Layout::from_size_align(bytes.len(), align).expect("it is a value's layout");
        let stream = stream.immediate()?;
        let region = Region::allocate(&stream, Space::Device, layout)?;
        // SAFETY: the region has no type yet.
        unsafe { region.repeat(&stream, bytes) }.map(|()| region)
    }

    /// Queues a fill with copies of `value`, whose length divides the region's.
    pub(super) unsafe fn repeat(&self, stream: &Stream, value: &Bytes) -> Result<()> {
        let (to, bytes) = (self.address(), self.bytes());
        let staged = Arc::new(value.to_vec());
        let from = Address(staged.as_ptr().cast_mut().cast());
        let uses = [Use::replacing(self)];
        stream.submit(Work { keep: Some(staged), ..Work::using(&uses) }, |queue, _| {
            let mut done = 0;
            while done < bytes {
                // The first copy is of the value, and each later one doubles what is there.
                let (from, len) = if done == 0 { (from, value.len()) } else { (to, done) };
                // SAFETY: the work keeps both places alive, and the copy stays within them.
                unsafe { queue.copy(to.add(done), from, len.min(bytes - done)) }?;
                done += len;
            }
            Ok(())
        })
    }

    /// Queues a fill with `pattern`, which has 1, 2 or 4 bytes.
    unsafe fn set(&self, stream: &Stream, pattern: &[u8]) -> Result<()> {
        let count = self.bytes() / pattern.len();
        stream.submit(Work::using(&[Use::replacing(self)]), |queue, _| match count {
            0 => Ok(()),
            // SAFETY: the work keeps the region alive, and it is aligned for its elements.
            _ => unsafe { queue.fill(self.address(), pattern, count) },
        })
    }

    pub(crate) unsafe fn zero(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.set(stream, &[0]) }
    }

    pub(super) unsafe fn fill<T: DeviceData>(&self, stream: &Stream, value: T) -> Result<()> {
        let bytes = bytes_of(std::slice::from_ref(&value));
        let word = matches!(bytes.len(), 1 | 2 | 4) && align_of::<T>() == bytes.len();
        // SAFETY: the caller's contract. Only a primitive, which has no padding, is read as bytes.
        unsafe {
            match word && !T::PRIMITIVE.is_empty() {
                true => self.set(stream, bytes.assume_init_ref()),
                false => self.repeat(stream, bytes),
            }
        }
    }

    /// Replaces the contents with `bytes`, of the same length, which are copied before this returns.
    pub(super) unsafe fn write(&self, stream: &Stream, bytes: &Bytes) -> Result<()> {
        let from = Address(bytes.as_ptr().cast_mut().cast());
        let is_staged =
            bytes.len() <= STAGING_LIMIT || stream.device().timeline().is_capturing(stream.id())?;
        if !is_staged {
            stream.require_recorded()?;
        }
        // SAFETY: the caller's contract.
        unsafe {
            match is_staged {
                true => self.repeat(stream, bytes),
                false => self.replace(|to| self.device().backend().copy(to, from, bytes.len())),
            }
        }
    }

    /// Waits for the work that uses the region, and lets `copy` replace its contents.
    unsafe fn replace(&self, copy: impl FnOnce(Address) -> Result<()>) -> Result<()> {
        let lease = self.lease(Intent::Overwrite)?;
        if self.bytes() > 0 {
            self.device().timeline().checked(copy(self.address()))?;
        }
        if self.is_whole() {
            lease.overwritten();
        }
        Ok(())
    }

    /// Copies the contents to `to`, which has room for them.
    pub(super) unsafe fn read(&self, to: *mut u8) -> Result<()> {
        let (device, _lease) = (self.device(), self.lease(Intent::Download)?);
        match self.bytes() {
            0 => Ok(()),
            // SAFETY: the caller's contract, and the lease keeps writers away.
            bytes => device
                .timeline()
                .checked(unsafe { device.backend().copy(Address(to), self.address(), bytes) }),
        }
    }

    /// Queues a copy from a region of the same length.
    pub(crate) unsafe fn copy_from(&self, stream: &Stream, source: &Region) -> Result<()> {
        let uses = [Use::replacing(self), Use::reading(source)];
        stream.submit(Work::using(&uses), |queue, _| match self.bytes() {
            0 => Ok(()),
            // SAFETY: the work keeps both alive, and has been checked for overlaps.
            bytes => unsafe { queue.copy(self.address(), source.address(), bytes) },
        })
    }

    /// Copies from a region of `T`s of the same length on any device, and waits if that is neither this one nor a peer.
    unsafe fn copy_across<T: DeviceData>(&self, stream: &Stream, source: &Region) -> Result<()> {
        let (own, other) = (self.device().backend(), source.device().backend());
        if self.device() == source.device() {
            // SAFETY: the caller's contract.
            return unsafe { self.copy_from(stream, source) };
        }
        if self.can_copy_from_peer::<T>(source) {
            // SAFETY: the caller's contract.
            return unsafe { self.copy_from_peer(stream, source) };
        }
        stream.require_recorded()?;
        let (from, bytes, _lease) =
            (source.address(), self.bytes(), source.lease(Intent::Download)?);
        let on_gpus = self.space() == Space::Device && source.space() == Space::Device;
        // SAFETY: the caller's contract, and both regions are leased. Memory that is not a GPU's own
        // is host memory to any GPU.
        unsafe {
            self.replace(|to| match (own.as_cuda(), other.as_cuda()) {
                (Some(own), Some(peer)) if on_gpus => own.copy_from_peer(to, peer, from, bytes),
                (Some(_), _) if self.space() == Space::Device => own.copy(to, from, bytes),
                (_, Some(_)) => other.copy(to, from, bytes),
                (_, None) => own.copy(to, from, bytes),
            })
        }
    }
}

fn require_same_len(from: usize, to: usize) -> Result<()> {
    ensure!(from == to, InvalidInput, "cannot copy {from} elements to a place for {to}");
    Ok(())
}

impl<T: DeviceData, S: Storage> Buffer<T, S> {
    /// Copies the contents to the host. This waits for the stream that last wrote the buffer.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let (mut values, len) = (Vec::<T>::new(), self.len());
        values.try_reserve_exact(len).map_err(|_| {
            error!(OutOfMemory, "out of memory: the host has no room for {len} elements")
        })?;
        // SAFETY: there is room for the elements, and a read that succeeds gives valid ones.
        unsafe {
            self.region().read(values.as_mut_ptr().cast())?;
            values.set_len(len);
        }
        Ok(values)
    }

    /// Copies the contents to `values`, of the same length. This waits as [`to_vec`](Self::to_vec) does.
    pub fn read(&self, values: &mut [T]) -> Result<()>
    where
        T: bytemuck::AnyBitPattern,
    {
        require_same_len(self.len(), values.len())?;
        // SAFETY: there is room for the elements, which are valid even if the copy stops halfway.
        unsafe { self.region().read(values.as_mut_ptr().cast()) }
    }

    /// Copies the buffer to any device.
    pub fn to_device(&self, device: &Device) -> Result<Buffer<T>> {
        let stream = device.default_stream();
        let is_borrowed = self.region().allocation.borrow.is_some();
        // SAFETY: the copy writes each element, and zeros are a value of any type that is borrowed.
        unsafe {
            create(&stream, Space::Device, self.len(), |on, to| {
                // Under a capture, borrowed memory need not exist until the graph runs.
                match is_borrowed && on.id() != stream.id() {
                    true => to.zero(on),
                    false => to.copy_across::<T>(on, self.region()),
                }
            })
        }
    }
}

impl<T: DeviceData, S: Mutable> Buffer<T, S> {
    /// Replaces the contents with `values`, of the same length, which are copied before this returns.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        require_same_len(values.len(), self.len())?;
        // SAFETY: the values are of the buffer's type.
        unsafe { self.region().write(&self.device().default_stream(), bytes_of(values)) }
    }

    /// Sets each element to `value`, on the default stream.
    pub fn fill(&mut self, value: T) -> Result<()>
    where
        T: Copy,
    {
        self.device().default_stream().fill(self, value)
    }

    /// Replaces the contents with those of `source`, of the same length, on any device.
    ///
    /// Within a device, and between two GPUs, this is queued on the default stream. Otherwise the host waits for it.
    pub fn copy_from(&mut self, source: &Buffer<T, impl Storage>) -> Result<()> {
        require_same_len(source.len(), self.len())?;
        // SAFETY: both have the same type.
        unsafe { self.region().copy_across::<T>(&self.device().default_stream(), source.region()) }
    }
}

impl Stream {
    /// Queues a copy between two buffers of the same length. `to` is on this device, and `from` may be on another GPU.
    ///
    /// With a [`PinnedBuffer`](crate::PinnedBuffer) on one side, this is an upload or a download that
    /// the host does not wait for.
    pub fn copy<T: DeviceData>(
        &self,
        from: &Buffer<T, impl Storage>,
        to: &mut Buffer<T, impl Mutable>,
    ) -> Result<()> {
        require_same_len(from.len(), to.len())?;
        // SAFETY: both have the same type.
        unsafe {
            match to.region().can_copy_from_peer::<T>(from.region()) {
                true => to.region().copy_from_peer(self, from.region()),
                false => to.region().copy_from(self, from.region()),
            }
        }
    }

    /// Queues a write of `value` to each element of `buffer`.
    pub fn fill<T>(&self, buffer: &mut Buffer<T, impl Mutable>, value: T) -> Result<()>
    where
        T: DeviceData + Copy,
    {
        // SAFETY: the value is of the buffer's type.
        unsafe { buffer.region().fill(self, value) }
    }
}
