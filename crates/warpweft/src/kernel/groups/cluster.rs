//! The running block's cluster: blocks that run together, and can access each other's shared memory.
//!
//! [`Grid::with_cluster`](crate::Grid::with_cluster) sets its size. Without that, each block is a
//! cluster of its own. All of this needs `sm_90`.

use bytemuck::Pod;

use super::collective::{self, Scan, collectives};
use super::{block, grid, thread};
use crate::abi::Request;
use crate::kernel::check::note;
use crate::kernel::dim::Dim3;
use crate::kernel::emulate::ask;
use crate::kernel::memory::cell::DeviceCell;
use crate::kernel::target::Target;
use crate::ptx;
use crate::support::waits;

macro_rules! register {
    ($name:expr, $cpu:expr) => {{
        let value;
        // SAFETY: it reads a register that never changes.
        unsafe {
            ptx!(
                concat!("mov.u32 {}, %", $name, ";"), out(u32) value,
                options(pure, nomem), arch = "sm_90", cpu = { value = $cpu },
            );
        }
        value
    }};
}

macro_rules! registers {
    ($name:literal, $cpu:expr) => {
        Dim3 {
            x: register!(concat!($name, ".x"), $cpu.x),
            y: register!(concat!($name, ".y"), $cpu.y),
            z: register!(concat!($name, ".z"), $cpu.z),
        }
    };
}

/// Applies `op` to `blocks` and the cluster's size, along each axis.
fn by_size(blocks: Dim3, op: fn(u32, u32) -> u32) -> Dim3 {
    let [x, y, z] = ask!(Request::ClusterSize([0; 3]), Request::ClusterSize(size) => size);
    Dim3 { x: op(blocks.x, x), y: op(blocks.y, y), z: op(blocks.z, z) }
}

#[inline(always)]
fn ravel(index: Dim3, size: Dim3) -> u32 {
    index.z.wrapping_mul(size.y).wrapping_add(index.y).wrapping_mul(size.x).wrapping_add(index.x)
}

/// The cluster's size in blocks.
#[inline(always)]
pub fn size() -> Dim3 {
    registers!("cluster_nctaid", by_size(Dim3::default(), |_, size| size))
}

/// How many blocks the cluster has.
#[inline(always)]
pub fn block_count() -> u32 {
    register!("cluster_nctarank", <[u32; 3]>::from(size()).iter().product())
}

/// The block's index in the cluster.
#[inline(always)]
pub fn block_index() -> Dim3 {
    registers!("cluster_ctaid", by_size(block::index(), |index, size| index % size))
}

/// The block's number in the cluster, counting along `x` first.
#[inline(always)]
pub fn block_rank() -> u32 {
    register!("cluster_ctarank", ravel(block_index(), size()))
}

/// The cluster's index in the grid.
#[inline(always)]
pub fn index() -> Dim3 {
    registers!("clusterid", by_size(block::index(), |index, size| index / size))
}

/// The grid's size in clusters.
#[inline(always)]
pub fn grid_size() -> Dim3 {
    registers!("nclusterid", by_size(grid::size(), |blocks, size| blocks / size))
}

/// Waits until each thread of the cluster has called it, or has ended. Afterwards, each thread sees what
/// the others wrote before the barrier.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub fn sync() {
    // SAFETY: the two are a pair.
    unsafe {
        arrive();
        wait();
    }
}

/// The first half of [`sync`]: arrives at the barrier without waiting.
///
/// # Safety
///
/// The thread's next use of the cluster's barrier is [`wait`].
#[inline(always)]
pub unsafe fn arrive() {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "barrier.cluster.arrive;",
            options(nohang),
            arch = "sm_90",
            cpu = { ask!(Request::ClusterArrive) },
        );
    }
}

/// The second half of [`sync`].
///
/// # Safety
///
/// The thread's last use of the cluster's barrier was [`arrive`].
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub unsafe fn wait() {
    note!(Waits);
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "barrier.cluster.wait;",
            options(nohang),
            arch = "sm_90",
            cpu = { ask!(Request::ClusterWait) },
        );
    }
}

/// The body of [`map`], with these options for its PTX.
macro_rules! mapped {
    ($own:expr, $rank:expr, $($option:ident),*) => {{
        let (mut address, rank) = (std::ptr::from_ref($own).cast_mut().cast::<u8>(), $rank);
        ptx!(
            "mapa.u64 {0}, {0}, {1};", inout(*mut u8) address, in(u32) rank,
            options($($option),*), arch = "sm_90",
            cpu = {
                address = ask!(Request::Map { address, rank }, Request::Map { address, .. } => address);
                assert!(!address.is_null(), "only shared memory can be mapped, to a block of the cluster");
            },
        );
        &*address.cast()
    }};
}

/// Maps a value in this block's shared memory to its counterpart in the cluster's block `rank`.
///
/// A block that panics could not keep the contract below, so a panic in a kernel that calls this is
/// [fatal](crate::Error::is_fatal).
///
/// # Safety
///
/// `own` is in shared memory, and `rank` is below [`block_count`]. The other block is running whenever
/// the result is used: put a [`sync`] before the first use, and another after the last.
#[inline(always)]
pub unsafe fn map<T>(own: &T, rank: u32) -> &T {
    // SAFETY: the caller's contract. Whatever is in shared memory is valid for any bits.
    unsafe { mapped!(own, rank, pure, nomem) }
}

/// Combines the `total`s of the first `count` blocks.
///
/// Reading the memory of a block that has ended is a fault. So nothing that can end a thread, such as
/// `op`, runs between the two barriers, and nothing is read if a thread has ended before them.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
fn fold<T: Pod>(total: T, count: u32, op: &impl Fn(T, T) -> T) -> Option<T> {
    /// The most blocks that any GPU allows in a cluster.
    const MOST: u32 = 16;
    let (cell, totals) = (crate::shared!(T), crate::shared!([T; MOST as usize]));
    let (rank, threads) = (thread::rank(), block::thread_count());
    if rank == 0 {
        cell.set(total);
    }
    sync();
    // SAFETY: on a GPU it does nothing.
    unsafe {
        ptx!(
            "",
            options(nomem, nohang),
            cpu = {
                let is_whole =
                    ask!(Request::ClusterIsWhole(false), Request::ClusterIsWhole(is) => is);
                assert!(
                    is_whole,
                    "every block of the cluster must take part in this, and one has ended"
                );
            },
        );
    }
    let has_failed = rank < count && Target::current().is_gpu() && waits::has_failed();
    if rank < count && !has_failed {
        for turn in 0..MOST {
            let other = turn.wrapping_mul(threads).wrapping_add(rank);
            let Some(copy) = totals[..].get(other as usize).filter(|_| other < count) else {
                break;
            };
            // SAFETY: the rank is that of one of the cluster's blocks, which are between the two
            // barriers. If one has returned instead, a GPU faults.
            let theirs: &DeviceCell<T> = unsafe { mapped!(cell, other, pure, nomem, nohang) };
            copy.set(theirs.get());
        }
    }
    sync();
    if has_failed {
        waits::give_up();
    }
    collective::fold(count, |rank| totals[(rank % MOST) as usize].get(), op)
}

collectives!(
    "cluster",
    "Every thread of the cluster must call it, or the launch fails. It is a barrier too.",
    (),
    fold,
    block_rank(),
    block_count()
);
