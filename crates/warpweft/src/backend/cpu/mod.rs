//! The back end of the CPU and replay devices, which differ only in the code that they run.

pub(crate) mod code;
mod queue;
mod replay;

use std::alloc::{self, Layout};
use std::sync::Arc;

pub(crate) use queue::CpuQueue;
use warpweft_image::Template;
use warpweft_image::record::{KernelRecord, VariableRecord};

use super::properties::concurrent_managed_allowed;
use super::{ALIGN, Address, Backend, Fence, Kernel, Owner, Properties, Queue, Space};
use crate::abi::{StaticCopies, StaticUses};
use crate::emulator::{self, device_memory};
use crate::error::{Result, ensure, error};
use crate::log::log;
use crate::sys::memory;

const MAX_THREADS: u32 = 1024;
const MAX_SHARED_MEMORY: usize = 227 << 10;

pub(crate) struct Cpu {
    properties: Properties,
    replays: bool,
    /// Set on all replay devices but the first, which alone has the statics in the replay code.
    lacks_statics: bool,
    statics: &'static StaticCopies,
}

impl Cpu {
    pub fn native() -> Result<Cpu> {
        Cpu::new(false)
    }

    pub fn replay() -> Result<Cpu> {
        replay::start().and_then(|()| Cpu::new(true))
    }

    /// One more device, for a rank. The first replay device must be open before any other.
    pub fn another(replays: bool) -> Result<Cpu> {
        Ok(Cpu { lacks_statics: replays, ..Cpu::new(replays)? })
    }

    fn require_statics(&self, user: std::fmt::Arguments<'_>) -> Result<()> {
        ensure!(
            !self.lacks_statics,
            Unsupported,
            "{user} cannot be used by a rank on the replay device, which has one copy of each tagged static \
             for the whole process; test this with WARPWEFT_DEVICE=cpu"
        );
        Ok(())
    }

    fn new(replays: bool) -> Result<Cpu> {
        emulator::Settings::get()?;
        let properties = Properties {
            name: if replays { "CPU, replaying device code" } else { "CPU" }.into(),
            compute_capability: None,
            total_memory: host_memory()[0],
            multiprocessors: std::thread::available_parallelism()
                .map_or(1, |count| count.get() as u32),
            max_threads_per_block: MAX_THREADS,
            max_block_size: [MAX_THREADS, MAX_THREADS, 64],
            max_grid_size: [i32::MAX as u32, 65_535, 65_535],
            max_shared_memory: MAX_SHARED_MEMORY,
            concurrent_managed_access: concurrent_managed_allowed(),
        };
        Ok(Cpu { properties, replays, lacks_statics: false, statics: Box::leak(Box::default()) })
    }
}

/// The host's total and available memory. If they are unknown, only the allocator sets a limit.
fn host_memory() -> [usize; 2] {
    memory::totals().unwrap_or_else(|why| {
        log!(DEBUG, "cannot read the size of the host's memory, so assuming no limit: {why}");
        [isize::MAX as usize; 2]
    })
}

/// An allocation on the host's heap.
struct Memory {
    address: Address,
    layout: Layout,
    is_replays: bool,
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.is_replays {
            device_memory::remove(self.address.0);
        }
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.address.0, self.layout) };
    }
}

impl Backend for Cpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn free_memory(&self) -> Result<usize> {
        Ok(host_memory()[1])
    }

    fn set_heap_size(&self, bytes: usize) -> Result<()> {
        if self.replays {
            replay::set_heap_size(bytes);
        }
        Ok(())
    }

    fn allocate_heap(&self, bytes: usize, _zeroed: usize) -> Result<Address> {
        replay::map_heap(bytes)
    }

    fn queue(&self) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(CpuQueue::start(self.statics)?))
    }

    fn fence(&self, _timed: bool) -> Result<Arc<dyn Fence>> {
        Ok(Arc::new(queue::CpuFence::default()))
    }

    fn allocate(&self, _: Space, bytes: usize, _: Option<&dyn Queue>) -> Result<(Address, Owner)> {
        let refused = || error!(OutOfMemory, "the host is out of memory");
        // Linux would grant more than it has, and kill the process when the pages are touched.
        let fits = bytes < 64 << 20 || bytes <= self.free_memory()?;
        let layout = Layout::from_size_align(bytes.max(1), ALIGN).ok().filter(|_| fits);
        let layout = layout.ok_or_else(refused)?;
        // SAFETY: the size is not zero.
        let address = Address(unsafe { alloc::alloc(layout) });
        if address.0.is_null() {
            return Err(refused());
        }
        if self.replays {
            device_memory::add(address.0, bytes);
        }
        Ok((address, Box::new(Memory { address, layout, is_replays: self.replays })))
    }

    fn expose(&self, at: Address, bytes: usize) -> Option<Owner> {
        self.replays.then(|| Box::new(device_memory::Exposed::new(at.0, bytes)) as Owner)
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { to.0.copy_from_nonoverlapping(from.0, bytes) };
        Ok(())
    }

    fn kernel(&self, record: &'static KernelRecord) -> Result<Kernel> {
        if self.replays {
            let kernel = replay::kernel(record)?;
            if kernel.static_uses.is_some() {
                self.require_statics(format_args!("the statics of kernel `{}`", kernel.name))?;
            }
            Ok(kernel)
        } else {
            Ok(code::native_kernel(record, StaticUses::leak(), None))
        }
    }

    fn variant(
        &self,
        fast: &super::FastEntry,
        template: &'static Template,
        _: &[Option<u64>],
    ) -> Result<Kernel> {
        replay::template(fast.entry, template)
    }

    fn variable(&self, record: &'static VariableRecord) -> Result<Address> {
        self.require_statics(format_args!("the static `{}`", record.name.get()))?;
        if self.replays { replay::variable(record) } else { Ok(Address(self.statics.of(record))) }
    }
}
