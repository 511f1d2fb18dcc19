//! The host's side of `#[constant]`, `#[device]` and `#[managed]` statics.

use std::any::TypeId;
use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use warpweft_image::MemorySpace;

use super::{HostMut, Name, Region};
use crate::DeviceData;
use crate::backend::{Address, Space, images};
use crate::error::{Result, error};
use crate::kernel::memory::statics::{Constant, Global, Managed, Variable};
use crate::runtime::arguments::bytes_of;
use crate::runtime::order::Intent;
use crate::runtime::{AsStream, Device};
use crate::sys::lock;

/// A device's copies of the statics, keyed by the `TypeId` in their records.
#[derive(Default)]
pub(crate) struct Statics {
    variables: Mutex<HashMap<TypeId, Region>>,
    /// The elements of each global array that has any, and their number.
    pub(super) arrays: Mutex<HashMap<TypeId, (Region, usize)>>,
    /// Held while a global array is replaced. `arrays` cannot be held instead, since replacing may wait
    /// for a thread that needs it.
    pub(super) replacing: Mutex<()>,
}

impl<T> Variable<T> {
    /// Finds the static's copy on `device`, with its identity and name. The error for an untagged value
    /// suggests `attribute`.
    pub(super) fn locate(
        &self,
        device: &Device,
        attribute: &str,
    ) -> Result<(Region, TypeId, &'static str)> {
        let record = self.record().ok_or_else(|| {
            error!(
                InvalidInput,
                "the host cannot reach this value on a device: make it a `static`, and tag that with \
                 `#[{attribute}]`"
            )
        })?;
        let (id, name) = (record.id, record.name.get());
        device.timeline().require_unforked()?;
        let mut variables = lock(&device.statics().variables);
        if let Some(region) = variables.get(&id) {
            return Ok((region.clone(), id, name));
        }
        let address = match size_of::<T>() {
            0 => Address(std::ptr::dangling_mut::<T>().cast()),
            _ => device.load(name, || device.backend().variable(record))?,
        };
        let space =
            if record.space == MemorySpace::Managed { Space::Managed } else { Space::Device };
        let known_as = Some(Name::variable(name));
        // SAFETY: the variable lasts as long as the process, and any use of named memory is ordered
        // against every launch.
        let region = unsafe {
            Region::adopt(device, space, address, size_of::<T>(), Box::new(()), known_as)
        }?;
        device.timeline().name(images::variable_keys(record), region.allocation.resource)?;
        Ok((variables.entry(id).or_insert(region).clone(), id, name))
    }
}

macro_rules! host_side {
    ($($type:ident $attribute:literal),*) => {$(
        impl<T: DeviceData> $type<T> {
            /// Replaces a device's copy with `value`, which is copied before this returns.
            ///
            /// The write follows every launch that is already queued on any stream of the device, and
            /// precedes every later one.
            pub fn write(&self, on: &impl AsStream, value: &T) -> Result<()> {
                let stream = on.as_stream();
                let (region, ..) = self.0.locate(stream.device(), $attribute)?;
                // SAFETY: the value is of the variable's type.
                unsafe { region.repeat(&stream, bytes_of(std::slice::from_ref(value))) }
            }

            /// A device's copy, once all the work that is queued on the device has run.
            pub fn read(&self, device: &Device) -> Result<T> {
                let (region, ..) = self.0.locate(device, $attribute)?;
                let mut value = MaybeUninit::<T>::uninit();
                // SAFETY: there is room for the value, and a read that succeeds gives a valid one.
                unsafe { region.read(value.as_mut_ptr().cast()).map(|()| value.assume_init()) }
            }
        }
    )*};
}

host_side!(Constant "constant", Global "device", Managed "managed");

impl<T: DeviceData> Managed<T> {
    /// Waits for all the work on `device`, and lends its copy to the host, in place. No kernel can be
    /// launched there while the result lives.
    pub fn host_mut(&self, device: &Device) -> Result<HostMut<'_, T>> {
        let (region, ..) = self.0.locate(device, "managed")?;
        // SAFETY: the host can reach the variable, which the device keeps for ever.
        Ok(unsafe { HostMut::new(region.address().0.cast(), region.lease(Intent::Update)?) })
    }
}
