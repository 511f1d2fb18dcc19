//! Allocations and pools.

use std::ffi::c_int;

use super::api::{Api, PoolProperties};
use super::context::{Destroy, Owned};
use super::{Context, Result, Stream};

/// An allocation, which is freed on drop. It is aligned to 256 bytes.
pub struct Memory(Owned);

impl Memory {
    const FREE: Destroy = |api, address| {
        // SAFETY: only `Owned` calls this, once, with an allocation's address.
        unsafe { api.cuMemFree_v2(address.cast()) }
    };

    /// Allocates on the GPU.
    pub fn device(context: Context, bytes: usize) -> Result<Memory> {
        // SAFETY: the pointer is valid, and `FREE` frees such memory.
        unsafe { Owned::new(context, Self::FREE, |api, to| api.cuMemAlloc_v2(to.cast(), bytes)) }
            .map(Memory)
    }

    /// Allocates memory that moves between the host and the GPU.
    pub fn managed(context: Context, bytes: usize) -> Result<Memory> {
        const ATTACH_GLOBAL: u32 = 1;
        // SAFETY: the pointer is valid, and `FREE` frees such memory.
        let owned = unsafe {
            Owned::new(context, Self::FREE, |api, to| {
                api.cuMemAllocManaged(to.cast(), bytes, ATTACH_GLOBAL)
            })
        };
        owned.map(Memory)
    }

    /// Allocates page-locked host memory, which every GPU reaches at the same address.
    pub fn pinned(context: Context, bytes: usize) -> Result<Memory> {
        const PORTABLE_AND_MAPPED: u32 = 1 | 2;
        // SAFETY: the pointer is valid, and `cuMemFreeHost` frees such memory.
        let owned = unsafe {
            Owned::new(
                context,
                |api, address| api.cuMemFreeHost(address.cast()),
                |api, to| api.cuMemHostAlloc(to.cast(), bytes, PORTABLE_AND_MAPPED),
            )
        };
        owned.map(Memory)
    }

    /// The allocation's address.
    pub fn address(&self) -> *mut u8 {
        self.0.raw.cast()
    }
}

/// A possible location of managed memory.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// In the host's memory.
    Host,
    /// On the context's GPU.
    Gpu,
}

impl Place {
    pub(super) fn id(self, context: Context) -> c_int {
        match self {
            Place::Host => -1,
            Place::Gpu => context.gpu.id,
        }
    }
}

/// A `CUmem_advise`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names are those of cuda.h")]
pub enum Advice {
    SetReadMostly = 1,
    UnsetReadMostly = 2,
    SetPreferredLocation = 3,
    UnsetPreferredLocation = 4,
}

impl Context {
    /// Tells the driver how a range of managed memory will be used.
    ///
    /// # Safety
    ///
    /// The range must lie in a managed allocation.
    pub unsafe fn advise(self, at: *const u8, bytes: usize, what: Advice, to: Place) -> Result<()> {
        // SAFETY: the caller's promise.
        self.call(|api| unsafe { api.cuMemAdvise(at, bytes, what as c_int, to.id(self)) })
    }
}

/// A pool of GPU memory, which is allocated and freed in the order of a stream.
pub struct Pool(pub(super) Owned);

impl Pool {
    /// A pool that keeps up to `keep` bytes for reuse when a stream is waited for.
    pub fn new(context: Context, mut keep: u64) -> Result<Pool> {
        const PINNED: c_int = 1;
        const ON_DEVICE: c_int = 1;
        const RELEASE_THRESHOLD: c_int = 4;
        let properties = PoolProperties {
            allocation_type: PINNED,
            handle_types: 0,
            location_type: ON_DEVICE,
            location_id: context.gpu.id,
            reserved: [0; 9],
        };
        // SAFETY: the pointers are valid, and that attribute is a 64-bit integer.
        unsafe {
            let pool = Owned::new(context, Api::cuMemPoolDestroy, |api, pool| {
                api.cuMemPoolCreate(pool, &properties)
            })?;
            pool.call(|api, pool| api.cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &mut keep))?;
            Ok(Pool(pool))
        }
    }

    /// Allocates memory, aligned to 256 bytes, that later work on `stream` can use.
    /// [`Stream::free`] gives it back.
    pub fn allocate(&self, bytes: usize, stream: &Stream) -> Result<*mut u8> {
        // SAFETY: the pointer is valid and the handles are alive.
        self.0.context.get(|api, address| unsafe {
            api.cuMemAllocFromPoolAsync(address, bytes, self.0.raw, stream.as_raw())
        })
    }

    /// Returns the memory that the pool does not use to the system.
    pub fn trim(&self) -> Result<()> {
        // SAFETY: the pool is alive.
        self.0.call(|api, pool| unsafe { api.cuMemPoolTrimTo(pool, 0) })
    }
}
