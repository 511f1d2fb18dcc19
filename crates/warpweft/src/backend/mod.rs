//! The interface of a back end: memory, code, and queues that run commands in order. [`cuda`] implements
//! it for GPUs, and [`cpu`] for the CPU and replay devices.
//!
//! A back end validates nothing, and orders nothing across queues: the runtime does both.

pub(crate) mod cpu;
pub(crate) mod cuda;
mod fast_entry;
pub(crate) mod images;
pub(crate) mod passing;
pub(crate) mod preconditions;
mod properties;
mod slot;
pub(crate) mod stack;

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use warpweft_image::record::{KernelRecord, VariableRecord};
use warpweft_image::{Derived, Param, Template};

use crate::abi::{Shape, StaticUses};
use crate::error::Result;
use cuda::Cuda;
pub(crate) use fast_entry::FastEntry;
use passing::Passing;
pub use properties::Properties;
pub(crate) use slot::Slot;

/// A device address, which the host may not be able to dereference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Address(pub *mut u8);

// SAFETY: an address gives no access by itself.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl Address {
    /// The raw pointer. Unlike the field, this method makes a closure capture the whole `Address`, which
    /// is `Send`.
    pub fn ptr(self) -> *mut u8 {
        self.0
    }

    pub fn add(self, bytes: usize) -> Address {
        Address(self.0.wrapping_add(bytes))
    }
}

/// The memory space of an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Device,
    Managed,
    Pinned,
}

/// One of the two places where managed memory can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Side {
    /// The host's memory.
    Host,
    /// The memory of the buffer's device.
    Device,
}

/// How a managed buffer will be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// The buffer is seldom written, so each side may keep a copy.
    ReadMostly,
    /// The buffer should stay on this side, and the other side should access it there.
    Prefer(Side),
    /// Forget earlier advice.
    Default,
}

/// Owns an allocation, which is freed when the owner is dropped or passed to [`Queue::release`].
pub(crate) type Owner = Box<dyn Any + Send + Sync>;

/// The alignment of every allocation.
pub(crate) const ALIGN: usize = 256;

/// One device.
pub(crate) trait Backend: Send + Sync {
    fn properties(&self) -> &Properties;
    fn free_memory(&self) -> Result<usize>;

    /// Sizes the driver's heap, which foreign code and kernels without the runtime's heap use.
    fn set_heap_size(&self, bytes: usize) -> Result<()>;

    /// Allocates memory that is never freed, and whose first `zeroed` bytes are zero. Any work can use it.
    fn allocate_heap(&self, bytes: usize, zeroed: usize) -> Result<Address>;

    fn queue(&self) -> Result<Arc<dyn Queue>>;
    fn fence(&self, timed: bool) -> Result<Arc<dyn Fence>>;

    /// Allocates at least one byte. With a `queue`, the allocation is ordered on that queue; without
    /// one, it is usable at once.
    fn allocate(
        &self,
        space: Space,
        bytes: usize,
        queue: Option<&dyn Queue>,
    ) -> Result<(Address, Owner)>;

    /// Lets device code reach memory that another library owns, until the result is dropped.
    fn expose(&self, _at: Address, _bytes: usize) -> Option<Owner> {
        None
    }

    /// Frees the memory that the back end has cached for reuse.
    fn trim(&self) -> Result<()> {
        Ok(())
    }

    /// Copies between this device and the host, and waits for that copy only.
    ///
    /// # Safety
    ///
    /// Both ranges are valid, and nothing else conflicts with the copy.
    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()>;

    /// # Safety
    ///
    /// The range is managed memory.
    unsafe fn advise(&self, _at: Address, _bytes: usize, _advice: Advice) -> Result<()> {
        Ok(())
    }

    fn kernel(&self, record: &'static KernelRecord) -> Result<Kernel>;

    /// Compiles and loads one of a fast entry's templates, with these values for its bindings.
    fn variant(
        &self,
        fast: &FastEntry,
        template: &'static Template,
        values: &[Option<u64>],
    ) -> Result<Kernel>;

    /// Runs `action`, whose calls have nothing to do with any graph that another library may be capturing.
    fn beside_captures(&self, action: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        action()
    }

    /// The address of the device's copy of a static.
    fn variable(&self, record: &'static VariableRecord) -> Result<Address>;

    fn as_cuda(&self) -> Option<&Cuda> {
        None
    }
}

/// Runs commands in order, asynchronously to the host.
///
/// The `unsafe` methods share one contract: whatever the command uses belongs to this back end, and
/// stays valid and free of conflicting accesses until the command has run.
pub(crate) trait Queue: Any + Send + Sync {
    /// `params` has the address of each of the entry's parameters, which are copied at once.
    unsafe fn launch(
        &self,
        code: &dyn Code,
        shape: &Shape,
        params: &[*const u8],
        slot: Option<&'static Slot>,
    ) -> Result<()>;

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()>;

    /// Writes `count` aligned copies of a pattern of 1, 2 or 4 bytes.
    unsafe fn fill(&self, to: Address, pattern: &[u8], count: usize) -> Result<()>;

    unsafe fn prefetch(&self, _at: Address, _bytes: usize, _to: Side) -> Result<()> {
        Ok(())
    }

    /// Frees memory once the commands queued so far have run. Returns the owner if this queue cannot
    /// free it.
    unsafe fn release(&self, owner: Owner) -> Option<Owner>;

    /// Records `fence` after the commands queued so far.
    fn record(&self, fence: &dyn Fence) -> Result<()>;

    /// Makes later commands wait for the latest recording of `fence`.
    fn wait(&self, fence: &dyn Fence) -> Result<()>;

    /// Starts to record commands instead of running them.
    fn begin_capture(&self) -> Result<()>;

    /// Whether commands are being recorded, for this runtime or for another library.
    fn is_capturing(&self) -> Result<bool>;

    fn end_capture(&self) -> Result<Box<dyn Any + Send + Sync>>;

    /// Runs the commands that [`end_capture`](Self::end_capture) returned.
    unsafe fn replay(&self, commands: &dyn Any) -> Result<()>;
}

/// A point in a queue.
pub(crate) trait Fence: Any + Send + Sync {
    fn is_done(&self) -> Result<bool>;
    fn wait(&self) -> Result<()>;
    /// The time since `start`, or zero if `start` came later. Both fences must be timed and done.
    fn since(&self, start: &dyn Fence) -> Result<Duration>;
}

/// A kernel's loaded code.
pub(crate) trait Code: Any + Send + Sync {
    /// How many blocks of this size one multiprocessor runs at once.
    fn occupancy(&self, threads: u32, dynamic_shared: usize) -> Result<u32>;

    /// How many blocks of this shape the whole device can run at once. The shape's grid is ignored.
    fn capacity(&self, shape: &Shape, multiprocessors: u32) -> Result<u32>;

    /// Makes the device's stacks large enough for a launch. That may wait for running kernels, so the device's
    /// lock is not held: the watchdog may need it to end them.
    fn grow_stacks(&self, _shape: &Shape) -> Result<()> {
        Ok(())
    }
}

/// A kernel that is ready on one device, and how to call it.
pub(crate) struct Kernel {
    /// Borrowed for a Rust kernel, and owned for one from a foreign module.
    pub name: Cow<'static, str>,
    pub code: Box<dyn Code>,
    /// How the entry takes the source's parameters. `None` if it takes each one whole.
    pub params: Option<Passing>,
    /// The parameters as a manifest lists them, with their leaves.
    pub listed: Option<&'static [Param]>,
    /// The statics that a Rust kernel can use, if there may be any.
    pub static_uses: Option<&'static StaticUses>,
    /// Set if the kernel can fail or print.
    pub reporting: Option<Reporting>,
    /// Whether the report's address follows the parameters.
    pub takes_report: bool,
    /// Set if the entry next takes the stack size, which is multiplied by this factor.
    pub takes_stack: Option<u64>,
    /// The stack's size where the program has set none.
    pub default_stack_size: usize,
    /// Whether the heap's address comes next.
    pub takes_heap: bool,
    /// The parameters that come last, which are computed from each launch.
    pub derived: &'static [Derived],
    /// The kernel's `max_threads` option.
    pub launch_bound: Option<u32>,
    /// The kernel's `threads` option: the only block size that it accepts.
    pub block: Option<[u32; 3]>,
    /// The largest block for which the device has registers.
    pub max_threads: u32,
    pub max_dynamic_shared: usize,
    /// The kernel's fast entry, or the reason why it has none. That of a fast entry is the checked entry.
    pub fast_entry: Result<Box<FastEntry>, &'static str>,
}

/// A launch's requirements for its report.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Reporting {
    pub kernel: &'static str,
    /// Whether a panic has to stop the whole GPU.
    pub traps: bool,
    /// Whether the kernel's threads can wait for each other, and poll the report so that the host can
    /// cancel them.
    pub polls: bool,
    /// Whether they can wait in a loop for a value in memory, which a later launch may be the one to write.
    pub spins: bool,
    /// Whether the kernel can wait for one of the standard library's locks.
    pub locks: bool,
    pub prints: bool,
}

impl Reporting {
    /// The needs of work that can panic, but does not print or wait.
    pub fn plain(kernel: &'static str, traps: bool) -> Reporting {
        Reporting { kernel, traps, polls: false, spins: false, locks: false, prints: false }
    }
}

/// Downcasts one of these trait objects to the back end's concrete type.
pub(crate) fn downcast<T: Any>(object: &dyn Any) -> &T {
    object.downcast_ref().expect("objects of another device never reach a back end")
}
