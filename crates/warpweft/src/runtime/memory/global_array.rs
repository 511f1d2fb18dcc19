//! The host's side of a [`GlobalArray`].

use std::mem::offset_of;
use std::sync::Arc;

use bytemuck::Zeroable;

use super::{Buffer, Name, Region, layout_of};
use crate::DeviceData;
use crate::backend::{Address, Space};
use crate::error::{Result, error};
use crate::kernel::memory::statics::{ArrayHeader, GlobalArray};
use crate::runtime::arguments::{Bytes, bytes_of};
use crate::runtime::order::{StaticAccess, Use, Work};
use crate::runtime::{Device, Stream};
use crate::sys::lock;

/// Each of these methods is ordered as [`Constant::write`](crate::Constant::write) is. If one fails, the
/// array is left as it was.
impl<T: DeviceData> GlobalArray<T> {
    /// Allocates `len` zeroed elements on `device`, replacing any that the array had.
    pub fn allocate(&self, device: &Device, len: usize) -> Result<()>
    where
        T: Zeroable,
    {
        // SAFETY: zeros are a `T`.
        unsafe { self.replace(device, Some(len), false, |stream, new| new.zero(stream)) }
    }

    /// Uploads `values` to `device`, replacing any elements that the array had.
    pub fn upload(&self, device: &Device, values: &[T]) -> Result<()> {
        let bytes = bytes_of(values);
        // SAFETY: the values fill it.
        unsafe {
            self.replace(device, Some(values.len()), false, |stream, new| new.write(stream, bytes))
        }
    }

    /// Changes the array's length on `device`. It keeps the elements that fit, and new ones are zeroed.
    pub fn resize(&self, device: &Device, len: usize) -> Result<()>
    where
        T: Zeroable,
    {
        // SAFETY: zeros are a `T`.
        unsafe { self.replace(device, Some(len), true, |stream, rest| rest.zero(stream)) }
    }

    /// Frees the array's elements on `device`, if it has any. Their memory lasts until the buffers from
    /// [`on`](Self::on) have been dropped too.
    pub fn free(&self, device: &Device) -> Result<()> {
        // SAFETY: there are no elements to initialise.
        unsafe { self.replace(device, None, false, |_, _| Ok(())) }
    }

    /// The array's elements on `device`, as a buffer that can be read, written, sliced and passed to
    /// kernels.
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

    /// Replaces the array's elements with `len` new ones, or with none. With `keeps`, the old elements
    /// that fit are copied to the start.
    ///
    /// # Safety
    ///
    /// `initialise` queues a write of a `T` to each element that is not copied.
    unsafe fn replace(
        &self,
        device: &Device,
        len: Option<usize>,
        keeps: bool,
        initialise: impl FnOnce(&Stream, &Region) -> Result<()>,
    ) -> Result<()> {
        let stream = device.default_stream();
        let (variable, id, name) = self.0.locate(device, "device")?;
        let (arrays, _replacing) = (&device.statics().arrays, lock(&device.statics().replacing));
        let old = lock(arrays).get(&id).map(|(old, _)| old.clone());
        let mut header = ArrayHeader::<T>::UNALLOCATED;
        let (mut new, mut kept) = (None, None);
        if let Some(len) = len {
            let flag = variable.address().add(offset_of!(ArrayHeader<T>, lent));
            let name = Some(Name::array(name, flag));
            let region =
                Region::allocate_named(&stream, Space::Device, layout_of::<T>(len)?, name)?;
            let source = old.as_ref().filter(|_| keeps);
            let bytes = source.map_or(0, Region::bytes).min(region.bytes());
            initialise(&stream, &region.part(bytes, region.bytes() - bytes))?;
            kept = source.map(|old| (region.part(0, bytes), old.part(0, bytes)));
            header = ArrayHeader { ptr: region.address().0.cast(), len, lent: 0 };
            new = Some((region, len));
        }
        let binds = StaticAccess::Binds {
            header: variable.allocation.resource,
            elements: new.as_ref().map(|(region, _)| region.allocation.resource),
            replaced: old.as_ref().map(|region| region.allocation.resource),
        };
        // SAFETY: the header describes elements that live until it is next replaced.
        unsafe { rebind(&stream, &variable, bytes_of(&[header]), kept, binds) }?;
        match new {
            Some(new) => lock(arrays).insert(id, new),
            None => lock(arrays).remove(&id),
        };
        Ok(())
    }
}

/// Copies the `kept` elements to their new place and writes the header, as one piece of work. A kernel
/// that another thread launched between the two would write to the old elements, and its writes would be
/// lost.
///
/// # Safety
///
/// `header` is a value for `variable`, and the two regions of `kept` have one length and type.
unsafe fn rebind(
    stream: &Stream,
    variable: &Region,
    header: &Bytes,
    kept: Option<(Region, Region)>,
    binds: StaticAccess,
) -> Result<()> {
    let staged = Arc::new(header.to_vec());
    let value = Address(staged.as_ptr().cast_mut().cast());
    let mut uses = vec![Use::replacing(variable)];
    uses.extend(kept.iter().flat_map(|(to, from)| [Use::replacing(to), Use::reading(from)]));
    let work = Work { static_access: Some(binds), keep: Some(staged), ..Work::using(&uses) };
    // SAFETY: the work keeps every place alive, and each copy stays within its two.
    stream.submit(work, |queue, _| unsafe {
        if let Some((to, from)) = kept.as_ref().filter(|(to, _)| to.bytes() > 0) {
            queue.copy(to.address(), from.address(), to.bytes())?;
        }
        queue.copy(variable.address(), value, header.len())
    })
}
