//! The host's side of a [`GlobalArray`].

use std::mem::offset_of;

use bytemuck::Zeroable;

use super::{Buffer, Name, Region, layout_of};
use crate::DeviceData;
use crate::host::arguments::bytes_of;
use crate::host::backend::Space;
use crate::host::error::error;
use crate::host::order::Naming;
use crate::host::{Device, Result, Stream, lock};
use crate::kernel::statics::{ArrayHeader, GlobalArray};

/// Each of these is ordered as [`Constant::write`](crate::Constant::write) is. If one fails, the array
/// is left as it was.
impl<T: DeviceData> GlobalArray<T> {
    /// Gives it `len` zeroed elements on `device`, in place of any that it had.
    pub fn allocate(&self, device: &Device, len: usize) -> Result<()>
    where
        T: Zeroable,
    {
        // SAFETY: zeros are a `T`.
        unsafe { self.replace(device, Some(len), |stream, new, _| new.zero(stream)) }
    }

    /// Gives it a copy of `values` on `device`, in place of any elements that it had.
    pub fn upload(&self, device: &Device, values: &[T]) -> Result<()> {
        let bytes = bytes_of(values);
        // SAFETY: the values fill it.
        unsafe {
            self.replace(device, Some(values.len()), |stream, new, _| new.write(stream, bytes))
        }
    }

    /// Changes its length on `device`. It keeps the elements that fit, and new ones are zeroed.
    pub fn resize(&self, device: &Device, len: usize) -> Result<()>
    where
        T: Zeroable,
    {
        // SAFETY: each element is an old one, or zeros.
        unsafe {
            self.replace(device, Some(len), |stream, new, old| {
                let kept = old.map_or(0, Region::bytes).min(new.bytes());
                new.part(kept, new.bytes() - kept).zero(stream)?;
                old.map_or(Ok(()), |old| new.part(0, kept).copy_from(stream, &old.part(0, kept)))
            })
        }
    }

    /// Frees its elements on `device`, if it has any. Their memory lasts until the buffers from
    /// [`on`](Self::on) have been dropped too.
    pub fn free(&self, device: &Device) -> Result<()> {
        // SAFETY: there are no elements to initialise.
        unsafe { self.replace(device, None, |_, _, _| Ok(())) }
    }

    /// Its elements on `device`, as a buffer that can be read, written, sliced and passed to kernels.
    ///
    /// Using the buffer after the array was resized, replaced or freed is an error. A kernel that is
    /// given any of it for writing cannot also reach the array by name.
    pub fn on(&self, device: &Device) -> Result<Buffer<T>> {
        let (_, id, name) = self.0.locate(device, "device")?;
        let (region, len) = lock(&device.statics().arrays).get(&id).cloned().ok_or_else(|| {
            error!(
                InvalidInput,
                "the global array `{name}` is not allocated on {device}, or was freed"
            )
        })?;
        // SAFETY: it holds that many `T`s. Named memory is checked for aliases as it is used.
        Ok(unsafe { Buffer::from_region(region, len) })
    }

    /// Gives it `len` new elements, or none.
    ///
    /// # Safety
    ///
    /// `initialise`, which also gets the old elements, queues a write of a `T` to each new one.
    unsafe fn replace(
        &self,
        device: &Device,
        len: Option<usize>,
        initialise: impl FnOnce(&Stream, &Region, Option<&Region>) -> Result<()>,
    ) -> Result<()> {
        let stream = device.default_stream();
        let (variable, id, name) = self.0.locate(device, "device")?;
        let (arrays, _replacing) = (&device.statics().arrays, lock(&device.statics().replacing));
        let old = lock(arrays).get(&id).map(|(old, _)| old.clone());
        let mut header = ArrayHeader::<T>::UNALLOCATED;
        let mut new = None;
        if let Some(len) = len {
            let flag = variable.address().add(offset_of!(ArrayHeader<T>, lent));
            let name = Some(Name::array(name, flag));
            let region =
                Region::allocate_named(&stream, Space::Device, layout_of::<T>(len)?, name)?;
            initialise(&stream, &region, old.as_ref())?;
            header = ArrayHeader { ptr: region.address().0.cast(), len, lent: 0 };
            new = Some((region, len));
        }
        let elements = new.as_ref().map(|(region, _)| region.allocation.resource);
        let binds = Naming::Binds { header: variable.allocation.resource, elements };
        // SAFETY: the header describes elements that live until it is next replaced.
        unsafe { variable.repeat_with(&stream, bytes_of(&[header]), Some(binds)) }?;
        match new {
            Some(new) => lock(arrays).insert(id, new),
            None => lock(arrays).remove(&id),
        };
        old.map_or(Ok(()), |old| device.timeline().revoke(old.allocation.resource))
    }
}
