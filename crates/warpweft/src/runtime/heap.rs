//! A device's heap: the single allocation that the allocator in `support::heap` manages.
//!
//! It is made for the first launch of a kernel that allocates, and lasts as long as the process,
//! since statics and graphs hold addresses in it.

use std::sync::{Mutex, OnceLock};

use crate::backend::{Address, Backend};
use crate::error::{Result, ensure};
use crate::log::log;
use crate::support::heap::arena::ArenaLayout;
use crate::sys::lock;

/// The default size, which allows 15 KiB for each thread that an H100 runs at once.
const DEFAULT_SIZE: usize = 4 << 30;

/// The default shrinks to what the device can spare, but not below the size of the driver's heap.
const LEAST_DEFAULT_SIZE: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Heap {
    /// The size that was set, or that the heap was made with. It is locked while the heap is made.
    size: Mutex<Option<usize>>,
    memory: OnceLock<Address>,
}

impl Heap {
    pub fn set_size(&self, backend: &dyn Backend, bytes: usize) -> Result<()> {
        let mut size = lock(&self.size);
        if *size != Some(bytes) {
            ensure!(
                self.memory.get().is_none(),
                InvalidInput,
                "cannot make the heap {bytes} bytes: its size must be set before any kernel that \
                 allocates is launched"
            );
            backend.set_heap_size(bytes)?;
        }
        *size = Some(bytes);
        Ok(())
    }

    /// The heap's address, which a kernel that allocates takes as its last parameter.
    #[inline]
    pub fn address(&self, backend: &dyn Backend) -> Result<Address> {
        self.memory.get().map_or_else(|| self.make(backend), |&address| Ok(address))
    }

    #[cold]
    fn make(&self, backend: &dyn Backend) -> Result<Address> {
        let mut size = lock(&self.size);
        if let Some(&address) = self.memory.get() {
            return Ok(address);
        }
        let bytes = match *size {
            Some(bytes) => bytes,
            None if backend.as_cuda().is_none() => DEFAULT_SIZE,
            None => (backend.free_memory()? / 4).clamp(LEAST_DEFAULT_SIZE, DEFAULT_SIZE),
        };
        let memory = allocate(backend, bytes)
            .map_err(|why| why.context(format_args!("cannot make a heap of {bytes} bytes")))?;
        log!(DEBUG, "allocated a heap of {bytes} bytes for kernels");
        *size = Some(bytes);
        Ok(*self.memory.get_or_init(|| memory))
    }
}

/// Makes an empty heap with room for `bytes` bytes of blocks.
fn allocate(backend: &dyn Backend, bytes: usize) -> Result<Address> {
    let layout = ArenaLayout::new(bytes.min(ArenaLayout::MAX_LEN));
    let base = backend.allocate_heap(layout.size(), layout.tables_len())?;
    let (arena, top) = (layout.arena(base.0), layout.empty_top());
    let host = |value: *const u8| Address(value.cast_mut());
    // SAFETY: the memory is new, and the layout has room for both at these places.
    unsafe {
        backend.copy(base, host((&raw const arena).cast()), size_of_val(&arena))?;
        backend.copy(base.add(ArenaLayout::WORDS_AT), host(top.as_ptr().cast()), 4 * top.len())?;
    }
    Ok(base)
}
