//! Direct access from the host to managed and pinned buffers.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::storage::HostVisible;
use super::{Buffer, ManagedBuffer};
use crate::DeviceData;
use crate::backend::{Advice, Side};
use crate::error::Result;
use crate::runtime::AsStream;
use crate::runtime::order::{Intent, Lease, Use, Work};

/// Shared access, on the host, to memory of a device.
///
/// While it lives, work that would conflict with it cannot be queued: this thread gets an error, and
/// other threads wait.
pub struct HostRef<'a, T: ?Sized> {
    value: *mut T,
    _lease: Lease,
    borrow: PhantomData<&'a T>,
}

/// Exclusive access, on the host, to memory of a device. It blocks conflicting work as a [`HostRef`]
/// does.
pub struct HostMut<'a, T: ?Sized>(HostRef<'a, T>, PhantomData<&'a mut T>);

impl<T: ?Sized> HostMut<'_, T> {
    /// # Safety
    ///
    /// `value` is valid on the host for the result's lifetime, and `lease` allows updating it.
    pub(super) unsafe fn new(value: *mut T, lease: Lease) -> Self {
        HostMut(HostRef { value, _lease: lease, borrow: PhantomData }, PhantomData)
    }
}

// This makes the borrow last until the guard is dropped. Otherwise the buffer could go first, and the
// guard would then end the lease of whichever allocation took its place.
impl<T: ?Sized> Drop for HostRef<'_, T> {
    fn drop(&mut self) {}
}

impl<T: ?Sized> Deref for HostRef<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the memory outlives the borrow, and the lease keeps other writers away.
        unsafe { &*self.value }
    }
}

impl<T: ?Sized> Deref for HostMut<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> DerefMut for HostMut<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the memory outlives the borrow, and the lease keeps all others away.
        unsafe { &mut *self.0.value }
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for HostRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for HostMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: DeviceData, S: HostVisible> Buffer<T, S> {
    /// Waits for the work that writes this buffer, and lends its elements to the host.
    ///
    /// For managed memory on a device without
    /// [concurrent access](crate::Properties::concurrent_managed_access), it waits for all work, and no
    /// kernel can be launched while the result lives.
    pub fn host(&self) -> Result<HostRef<'_, [T]>> {
        let intent = if T::INTERIOR_MUTABLE { Intent::Update } else { Intent::Read };
        let lease = self.region().lease(intent)?;
        Ok(HostRef { value: self.elements(), _lease: lease, borrow: PhantomData })
    }

    /// Like [`host`](Self::host), for writing. It also waits for the work that reads this buffer.
    pub fn host_mut(&mut self) -> Result<HostMut<'_, [T]>> {
        // SAFETY: the host can reach the elements, which the result borrows.
        Ok(unsafe { HostMut::new(self.elements(), self.region().lease(Intent::Update)?) })
    }

    fn elements(&self) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(self.as_raw(), self.len())
    }
}

/// These methods are hints, which change only speed. A device without concurrent access ignores them.
impl<T: DeviceData> ManagedBuffer<T> {
    /// Queues the migration of the buffer's pages to one side, so that they need not move one page fault
    /// at a time.
    pub fn prefetch(&self, on: &impl AsStream, to: Side) -> Result<()> {
        let (stream, region) = (on.as_stream().immediate()?, self.region());
        stream.submit(Work::using(&[Use::reading(region)]), |queue, _| match self.takes_hints() {
            // SAFETY: the work keeps the memory alive, and the move does not change it.
            true => unsafe { queue.prefetch(region.address(), region.bytes(), to) },
            false => Ok(()),
        })
    }

    /// Tells the driver how the buffer will be used.
    pub fn advise(&self, advice: Advice) -> Result<()> {
        let (device, region) = (self.device(), self.region());
        if !self.takes_hints() {
            return Ok(());
        }
        // SAFETY: the region is managed memory.
        let advised = unsafe { device.backend().advise(region.address(), region.bytes(), advice) };
        device.timeline().checked(advised)
    }

    fn takes_hints(&self) -> bool {
        self.region().bytes() > 0 && self.device().properties().concurrent_managed_access
    }
}
