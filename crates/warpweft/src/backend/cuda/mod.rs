//! The back end for NVIDIA GPUs.

mod code;
mod modules;
mod queue;

use std::ffi::c_void;
use std::sync::Arc;

pub(crate) use queue::CudaQueue;
use warpweft_image::Template;
use warpweft_image::record::{KernelRecord, VariableRecord};
use warpweft_nvidia::driver::{
    self, Attribute, Context, Event, EventKind, Gpu, Limit, Memory, Place, Pool,
};

use super::properties::concurrent_managed_allowed;
use super::{
    Address, Advice, Backend, FastEntry, Fence, Kernel, Owner, Properties, Queue, Side, Space,
    downcast,
};
use crate::error::{DriverResult, Result, error};
use crate::log::log;

pub(crate) struct Cuda {
    context: Context,
    properties: Properties,
    /// `None` where the GPU or its driver has no pools.
    pool: Option<Pool>,
    /// For copies that the host waits for.
    transfers: driver::Stream,
    modules: modules::Modules,
}

/// Memory from the pool, which only a queue can free.
struct Pooled(Address);

pub(crate) fn properties(gpu: Gpu) -> Result<Properties> {
    use Attribute::*;
    let get = |attribute| gpu.attribute(attribute).lift();
    Ok(Properties {
        name: gpu.name().lift()?,
        compute_capability: Some((get(ComputeCapabilityMajor)?, get(ComputeCapabilityMinor)?)),
        total_memory: gpu.total_memory().lift()?,
        multiprocessors: get(MultiprocessorCount)?,
        max_threads_per_block: get(MaxThreadsPerBlock)?,
        max_block_size: [get(MaxBlockDimX)?, get(MaxBlockDimY)?, get(MaxBlockDimZ)?],
        max_grid_size: [get(MaxGridDimX)?, get(MaxGridDimY)?, get(MaxGridDimZ)?],
        max_shared_memory: get(MaxSharedMemoryPerBlockOptin)? as usize,
        concurrent_managed_access: get(ConcurrentManagedAccess)? != 0
            && concurrent_managed_allowed(),
    })
}

impl Cuda {
    pub fn open(gpu: Gpu) -> Result<Cuda> {
        let (context, properties) = (Context::primary(gpu).lift()?, properties(gpu)?);
        let pools = gpu.attribute(Attribute::MemoryPoolsSupported);
        let has_pools = matches!(pools, Ok(1..));
        if !has_pools {
            let why = pools.map_or_else(|why| why.to_string(), |_| "the GPU has none".into());
            log!(DEBUG, "allocating without a memory pool, which is slower: {why}");
        }
        // The pool keeps some freed memory for reuse, and leaves the rest to other libraries.
        let keep = properties.total_memory as u64 / 8;
        Ok(Cuda {
            context,
            pool: has_pools.then(|| Pool::new(context, keep)).transpose().lift()?,
            transfers: driver::Stream::new(context).lift()?,
            modules: modules::Modules::new(gpu.capability().lift()?),
            properties,
        })
    }

    pub fn context(&self) -> Context {
        self.context
    }

    /// Lets this GPU access the memory of `peer` directly, and returns whether the machine allows that.
    pub fn enable_peer_access(&self, peer: &Cuda) -> Result<bool> {
        self.context.enable_peer_access(peer.context, peer.pool.as_ref()).lift()
    }

    /// Wraps a `CUstream` that other code owns.
    ///
    /// # Safety
    ///
    /// The stream outlives the queue.
    pub unsafe fn borrow_queue(&self, raw: *mut c_void) -> Result<Arc<dyn Queue>> {
        // SAFETY: the caller's contract.
        let stream = unsafe { driver::Stream::borrow(self.context, raw) }.lift()?;
        let stream = stream.ok_or_else(|| {
            error!(WrongDevice, "the raw stream is not in this device's primary context")
        })?;
        Ok(Arc::new(CudaQueue(stream)))
    }

    /// Copies to this GPU's memory from that of `peer`, and waits for that copy only.
    ///
    /// # Safety
    ///
    /// The contract of [`Backend::copy`] applies.
    pub unsafe fn copy_from_peer(
        &self,
        to: Address,
        peer: &Cuda,
        from: Address,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's contract, and the copy has run before this returns.
        unsafe { self.transfers.copy_from_peer(to.0, peer.context, from.0, bytes) }.lift()?;
        self.transfers.synchronize().lift()
    }
}

fn place(side: Side) -> Place {
    match side {
        Side::Host => Place::Host,
        Side::Device => Place::Gpu,
    }
}

impl Backend for Cuda {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn free_memory(&self) -> Result<usize> {
        self.context.free_memory().lift()
    }

    fn set_heap_size(&self, bytes: usize) -> Result<()> {
        if self.context.limit(Limit::HeapSize).lift()? == bytes {
            return Ok(());
        }
        // SAFETY: this leaves the stack as it is.
        unsafe { self.context.set_limit(Limit::HeapSize, bytes) }.lift().map_err(|why| {
            why.context(format_args!(
                "cannot make the heap {bytes} bytes; it must fit the GPU's memory, and be set before \
                 any kernel that allocates is launched"
            ))
        })
    }

    fn allocate_heap(&self, bytes: usize, zeroed: usize) -> Result<Address> {
        let memory = Memory::device(self.context, bytes).lift()?;
        // SAFETY: the memory is new, and the fill has run before this returns.
        unsafe { self.transfers.fill(memory.address(), &[0], zeroed) }.lift()?;
        self.transfers.synchronize().lift()?;
        Ok(Address(std::mem::ManuallyDrop::new(memory).address()))
    }

    fn queue(&self) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(CudaQueue(driver::Stream::new(self.context).lift()?)))
    }

    fn fence(&self, timed: bool) -> Result<Arc<dyn Fence>> {
        let kind = if timed { EventKind::Timed } else { EventKind::Ordering };
        Ok(Arc::new(Event::new(self.context, kind).lift()?))
    }

    fn allocate(
        &self,
        space: Space,
        bytes: usize,
        queue: Option<&dyn Queue>,
    ) -> Result<(Address, Owner)> {
        let memory = match (space, self.pool.as_ref().zip(queue)) {
            (Space::Device, Some((pool, queue))) => {
                let address =
                    Address(pool.allocate(bytes, &downcast::<CudaQueue>(queue).0).lift()?);
                return Ok((address, Box::new(Pooled(address))));
            }
            (Space::Device, None) => Memory::device(self.context, bytes),
            (Space::Managed, _) => Memory::managed(self.context, bytes),
            (Space::Pinned, _) => Memory::pinned(self.context, bytes),
        };
        memory.lift().map(|memory| (Address(memory.address()), Box::new(memory) as Owner))
    }

    fn trim(&self) -> Result<()> {
        self.pool.as_ref().map_or(Ok(()), Pool::trim).lift()
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract, and the copy has run before this returns.
        unsafe { self.transfers.copy(to.0, from.0, bytes) }.lift()?;
        self.transfers.synchronize().lift()
    }

    unsafe fn advise(&self, at: Address, bytes: usize, advice: Advice) -> Result<()> {
        use driver::Advice::*;
        let steps: &[_] = match advice {
            Advice::ReadMostly => &[(SetReadMostly, Side::Device)],
            Advice::Prefer(side) => &[(SetPreferredLocation, side)],
            Advice::Default => {
                &[(UnsetReadMostly, Side::Device), (UnsetPreferredLocation, Side::Device)]
            }
        };
        steps.iter().try_for_each(|&(advice, side)| {
            // SAFETY: the caller's contract.
            unsafe { self.context.advise(at.0, bytes, advice, place(side)) }.lift()
        })
    }

    fn kernel(&self, record: &'static KernelRecord) -> Result<Kernel> {
        self.embedded_kernel(record)
    }

    fn variant(
        &self,
        fast: &FastEntry,
        template: &'static Template,
        values: &[Option<u64>],
    ) -> Result<Kernel> {
        self.context.beside_captures(|| self.bound_template(fast, template, values)).lift()?
    }

    fn beside_captures(&self, action: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.context.beside_captures(action).lift()?
    }

    fn variable(&self, record: &'static VariableRecord) -> Result<Address> {
        self.embedded_variable(record)
    }

    fn as_cuda(&self) -> Option<&Cuda> {
        Some(self)
    }
}
