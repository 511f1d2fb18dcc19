//! The tensor memory accelerator: one thread has the hardware copy a range of bytes, or a tile of an
//! array, between global and shared memory. It needs `sm_90`.
//!
//! A load reports its bytes to an [`Mbarrier`]. Stores are [`commit`]ted in groups, and the thread that
//! started them [`wait`]s for those.
//!
//! # Safety
//!
//! The copies share one contract. Their memory stays valid until they are known to have finished, so
//! a block must not end before that. Until then nothing writes the source, or touches the target. Each
//! barrier is used as its own contract says.

mod map;

pub use map::{OutTensorMap, TensorMap};

use bytemuck::Pod;

use crate::kernel::emulate::needs_gpu;
use crate::kernel::intrinsics::shared_address;
pub use crate::runtime::memory::tiled::{Tiled, Tiling};
use crate::{Mbarrier, ptx};

/// How a tile's 16-byte units are permuted in shared memory, so that the units of a column lie in
/// different banks. The number is the length of the tile's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Swizzle {
    /// No permutation.
    #[default]
    None = 0,
    /// Rows of 32 bytes.
    Bytes32 = 1,
    /// Rows of 64 bytes.
    Bytes64 = 2,
    /// Rows of 128 bytes.
    Bytes128 = 3,
}

impl Swizzle {
    /// The length of a row in bytes, or 16 without a swizzle.
    #[inline(always)]
    pub(crate) const fn row_bytes(self) -> u32 {
        16 << self as u32
    }

    /// Where the byte at `offset` in a tile lies, if the tile is aligned to 1024 bytes.
    #[inline(always)]
    pub const fn apply(self, offset: u32) -> u32 {
        offset ^ (offset >> 3 & self.row_bytes().wrapping_sub(16))
    }
}

/// Runs one of this module's instructions.
macro_rules! run {
    ($($ptx:tt)*) => {
        // SAFETY: the caller's contract, if the function has one. Otherwise it touches no memory.
        unsafe {
            ptx!($($ptx)*, options(nowait), arch = "sm_90", isa = 80, cpu = { needs_gpu!("a bulk copy") })
        }
    };
}

use run;

#[inline(always)]
fn bytes<T>(count: u32) -> u32 {
    count.wrapping_mul(size_of::<T>() as u32)
}

/// Starts to copy `count` values from global to shared memory.
///
/// # Safety
///
/// See the [module](self). Both addresses and the size are multiples of 16 bytes.
#[inline(always)]
pub unsafe fn load<T: Pod>(to: *mut T, from: *const T, count: u32, barrier: &Mbarrier) {
    run!(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{}], [{}], {}, [{}];",
        in(u32) shared_address(to.cast()), in(*const T) from, in(u32) bytes::<T>(count),
        in(u32) barrier.address()
    )
}

/// Like [`load`], to the same place in each block of the cluster whose rank is a bit of `blocks`. Each
/// block's copy of the barrier gets the bytes.
///
/// # Safety
///
/// The contract of `load` applies in each of those blocks.
#[inline(always)]
pub unsafe fn multicast<T: Pod>(
    to: *mut T,
    from: *const T,
    count: u32,
    barrier: &Mbarrier,
    blocks: u16,
) {
    run!(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster",
        "[{}], [{}], {}, [{}], {};",
        in(u32) shared_address(to.cast()), in(*const T) from, in(u32) bytes::<T>(count),
        in(u32) barrier.address(), in(u16) blocks
    )
}

/// Starts to copy `count` values from shared to global memory.
///
/// # Safety
///
/// See the [module](self). Both addresses and the size are multiples of 16 bytes, and the source has
/// been [`fence`]d.
#[inline(always)]
pub unsafe fn store<T: Pod>(to: *mut T, from: *const T, count: u32) {
    run!(
        "cp.async.bulk.global.shared::cta.bulk_group [{}], [{}], {};",
        in(*mut T) to, in(u32) shared_address(from.cast()), in(u32) bytes::<T>(count)
    )
}

/// Lets bulk copies and [`wgmma`](crate::wgmma) see what this thread has written to shared memory.
/// Each writer calls it, and then meets the thread that starts the work at a barrier.
#[inline(always)]
pub fn fence() {
    run!("fence.proxy.async.shared::cta;")
}

/// Commits, as one group, the stores that this thread has started since its last commit.
#[inline(always)]
pub fn commit() {
    run!("cp.async.bulk.commit_group;")
}

/// Waits until all this thread's groups except the latest `PENDING` have finished.
#[inline(always)]
pub fn wait<const PENDING: u32>() {
    run!("cp.async.bulk.wait_group {};", const PENDING)
}

/// Like [`wait`], but only until they have read their shared memory, which is then free.
#[inline(always)]
pub fn wait_read<const PENDING: u32>() {
    run!("cp.async.bulk.wait_group.read {};", const PENDING)
}
