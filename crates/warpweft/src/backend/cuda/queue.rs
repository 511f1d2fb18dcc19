//! Implements queues and fences with the driver's streams and events.

use std::any::Any;
use std::ffi::c_void;
use std::time::Duration;

use warpweft_nvidia::driver::{Event, Graph, Stream};

use super::code::{CudaCode, grouped};
use super::{Cuda, Pooled, place};
use crate::abi::Shape;
use crate::backend::{Address, Code, Fence, Owner, Queue, Side, Slot, downcast};
use crate::error::{DriverResult, Result};

pub(crate) struct CudaQueue(pub(super) Stream);

impl CudaQueue {
    pub fn as_raw(&self) -> *mut c_void {
        self.0.as_raw()
    }

    /// Calls `action` on one of the driver's threads, once the graph that is being captured is gone.
    pub fn after_captured_graph(&self, action: impl FnOnce() + Send + 'static) -> Result<()> {
        self.0.after_captured_graph(Box::new(action)).lift()
    }

    /// Queues a copy from the memory of another GPU.
    ///
    /// # Safety
    ///
    /// The contract of [`Queue::copy`] applies.
    pub unsafe fn copy_from_peer(
        &self,
        to: Address,
        peer: &Cuda,
        from: Address,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.0.copy_from_peer(to.0, peer.context, from.0, bytes) }.lift()
    }
}

impl Queue for CudaQueue {
    unsafe fn launch(
        &self,
        code: &dyn Code,
        shape: &Shape,
        params: &[*const u8],
        _: Option<&'static Slot>,
    ) -> Result<()> {
        let function = downcast::<CudaCode>(code).function;
        if shape.is_grouped() {
            // SAFETY: the caller's contract.
            return unsafe { self.0.launch_grouped(function, &grouped(shape), params) }.lift();
        }
        let shared = shape.dynamic_shared as u32;
        // SAFETY: the caller's contract.
        unsafe { self.0.launch(function, shape.grid, shape.block, shared, params) }.lift()
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.0.copy(to.0, from.0, bytes) }.lift()
    }

    unsafe fn fill(&self, to: Address, pattern: &[u8], count: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.0.fill(to.0, pattern, count) }.lift()
    }

    unsafe fn prefetch(&self, at: Address, bytes: usize, to: Side) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.0.prefetch(at.0, bytes, place(to)) }.lift()
    }

    unsafe fn release(&self, owner: Owner) -> Option<Owner> {
        let Some(Pooled(address)) = owner.downcast_ref() else { return Some(owner) };
        // This fails only where the context is lost, which the next call reports.
        // SAFETY: the caller's contract.
        _ = unsafe { self.0.free(address.0) };
        None
    }

    fn record(&self, fence: &dyn Fence) -> Result<()> {
        self.0.record(downcast(fence)).lift()
    }

    fn wait(&self, fence: &dyn Fence) -> Result<()> {
        self.0.wait(downcast(fence)).lift()
    }

    fn begin_capture(&self) -> Result<()> {
        self.0.begin_capture().lift()
    }

    fn is_capturing(&self) -> Result<bool> {
        self.0.is_capturing().lift()
    }

    fn end_capture(&self) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(self.0.end_capture().lift()?))
    }

    unsafe fn replay(&self, commands: &dyn Any) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.0.launch_graph(downcast::<Graph>(commands)) }.lift()
    }
}

impl Fence for Event {
    fn is_done(&self) -> Result<bool> {
        Event::is_done(self).lift()
    }

    fn wait(&self) -> Result<()> {
        self.synchronize().lift()
    }

    fn since(&self, start: &dyn Fence) -> Result<Duration> {
        let milliseconds = Event::since(self, downcast(start)).lift()?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}
