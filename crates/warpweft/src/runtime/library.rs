//! Work that a library such as CUB runs instead of a kernel: through CUDA's runtime on a GPU, and as a
//! closure on the CPU. It is ordered and captured like a launch, and its failures spread in the same
//! way.

use std::ffi::c_void;

use bytemuck::AnyBitPattern;

use super::memory::{Region, layout_of};
use super::order::{Effect, Use, Work};
use super::storage::{Mutable, Storage};
use super::{Buffer, Device, Grid, Stream};
use crate::backend::cpu::code::native_kernel;
use crate::backend::cuda::CudaQueue;
use crate::backend::{Reporting, Space, downcast};
use crate::error::{DriverResult, Result, ensure};
use crate::{DeviceData, kernel};

/// The compiler knows this kernel by its name, `record::HOST_ONLY`, and leaves it out.
#[kernel]
fn __warpweft_on_host<F: Fn()>(f: F) {
    f();
}

/// Allocates a buffer with unspecified contents.
pub fn unwritten<T: DeviceData + AnyBitPattern>(stream: &Stream, len: usize) -> Result<Buffer<T>> {
    if !stream.device().is_gpu() {
        return stream.zeroed(len);
    }
    let region = Region::allocate(&stream.immediate()?, Space::Device, layout_of::<T>(len)?)?;
    // SAFETY: a GPU's memory always holds some bits, and any bits are a `T`.
    Ok(unsafe { Buffer::from_region(region, len) })
}

/// Fails if the stream is capturing, since the work that `name` waits for would then never run.
pub fn require_running(stream: &Stream, name: &str) -> Result<()> {
    let is_capturing = stream.device().timeline().is_capturing(stream.id())?;
    ensure!(!is_capturing, Unsupported, "`{name}` waits for its stream, and so cannot be captured");
    Ok(())
}

/// One piece of work, with the buffers that it uses.
pub struct Task {
    name: &'static str,
    stream: Stream,
    uses: Vec<Use>,
}

impl Task {
    /// Starts a task on `stream`. Panic messages refer to it as `name`.
    pub fn new(name: &'static str, stream: Stream) -> Task {
        Task { name, stream, uses: Vec::new() }
    }

    /// The address of a buffer that the work reads.
    pub fn reads<T: DeviceData>(&mut self, buffer: &Buffer<T, impl Storage>) -> *const T {
        self.uses.push(Use { region: buffer.region().clone(), effect: Effect::sharing::<T>() });
        buffer.as_raw()
    }

    /// The address of a buffer that the work writes, and may read too.
    pub fn writes<T: DeviceData>(&mut self, buffer: &mut Buffer<T, impl Mutable>) -> *mut T {
        self.uses.push(Use { region: buffer.region().clone(), effect: Effect::Exclusive });
        buffer.as_raw()
    }

    /// Runs `action` with the GPU's context current.
    pub fn in_context<R>(&self, action: impl FnOnce() -> R) -> Result<R> {
        self.stream.device().require_gpu(self.name)?.context().enter(action).lift()
    }

    /// Calls `enqueue` with the `CUstream` and with the address of a report, or null unless `reports`.
    ///
    /// # Safety
    ///
    /// The work goes to that stream, uses buffers only as `reads` and `writes` declared and leaves valid
    /// values in them. `enqueue` does not call Warpweft.
    pub unsafe fn on_gpu<R>(
        &self,
        reports: bool,
        enqueue: impl FnOnce(*mut c_void, *mut u8) -> R,
    ) -> Result<R> {
        let reporting = reports.then_some(Reporting::plain(self.name, true));
        let (work, mut result) = (Work { reporting, ..Work::using(&self.uses) }, None);
        self.stream.device().require_gpu(self.name)?;
        self.stream.submit(work, |queue, slot| {
            let report = slot.map_or(std::ptr::null_mut(), |slot| slot.address().ptr());
            result =
                Some(self.in_context(|| enqueue(downcast::<CudaQueue>(queue).as_raw(), report))?);
            Ok(())
        })?;
        Ok(result.expect("the work was queued"))
    }

    /// Queues `work`, to run once as the host's code.
    ///
    /// # Safety
    ///
    /// The device is not a GPU, and `work` uses buffers only as `reads` and `writes` declared.
    pub unsafe fn on_cpu(self, work: impl Fn() + Copy + Send + Sync + 'static) -> Result<()> {
        let mut launch = __warpweft_on_host(work);
        // The CPU device keeps one set of statics for each closure, however often that runs.
        let static_uses = Device::cpu()?.kernel(launch.record)?.kernel.static_uses;
        let mut kernel = native_kernel(
            launch.record,
            static_uses.expect("a native kernel has a set of statics"),
            None,
        );
        kernel.reporting = Some(Reporting::plain(self.name, true));
        self.uses.into_iter().for_each(|used| launch.arguments.uses(used.region, used.effect));
        // SAFETY: the caller's contract. The CPU and replay devices both run native code.
        unsafe { launch.arguments.launch(&self.stream, &kernel, None, &Grid::new(1, 1), None) }
    }
}
