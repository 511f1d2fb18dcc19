//! The running block's cluster: blocks that run together, and reach each other's shared memory.
//!
//! [`Grid::with_cluster`](crate::Grid::with_cluster) sets its size. Without that, each block is a
//! cluster of its own. All of this needs `sm_90`.

use bytemuck::Pod;

use super::check::note;
use super::collective::{self, Scan, collectives};
use super::dim::Dim3;
use super::emulate::{Request, ask};
use super::{block, grid, thread};
use crate::ptx;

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

/// What `op` makes of a number of blocks and the cluster's size, along each axis.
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

/// Waits until each thread of the cluster has called it, or has ended. Afterwards, each sees what the
/// others wrote before.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub fn sync() {
    // SAFETY: the two are a pair.
    unsafe {
        arrive();
        wait();
    }
}

/// The first half of [`sync`]: counts the thread as having come, and goes on.
///
/// # Safety
///
/// The thread's next use of the cluster's barrier is [`wait`].
#[inline(always)]
pub unsafe fn arrive() {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!("barrier.cluster.arrive;", arch = "sm_90", cpu = { ask!(Request::ClusterArrive) })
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
    note!(Meets);
    // SAFETY: the caller's contract.
    unsafe { ptx!("barrier.cluster.wait;", arch = "sm_90", cpu = { ask!(Request::ClusterWait) }) }
}

/// The copy that the cluster's block `rank` has of something in this block's shared memory.
///
/// # Safety
///
/// `own` is in shared memory, and `rank` is below [`block_count`]. The other block is running whenever
/// the result is used: put a [`sync`] before the first use, and another after the last.
#[inline(always)]
pub unsafe fn map<T>(own: &T, rank: u32) -> &T {
    let mut address = std::ptr::from_ref(own).cast_mut().cast::<u8>();
    // SAFETY: the caller's contract. Whatever is in shared memory is valid for any bits.
    unsafe {
        ptx!(
            "mapa.u64 {0}, {0}, {1};", inout(*mut u8) address, in(u32) rank,
            options(pure, nomem), arch = "sm_90",
            cpu = {
                address = ask!(Request::Map { address, rank }, Request::Map { address, .. } => address);
                assert!(!address.is_null(), "only shared memory can be mapped, to a block of the cluster");
            },
        );
        &*address.cast()
    }
}

/// Combines the `total`s of the first `count` blocks.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
fn fold<T: Pod>(total: T, count: u32, op: &impl Fn(T, T) -> T) -> Option<T> {
    let cell = crate::shared!(T);
    if thread::rank() == 0 {
        cell.set(total);
    }
    sync();
    // SAFETY: on a GPU it does nothing.
    unsafe {
        ptx!(
            "",
            options(nomem),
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
    // SAFETY: the rank is that of one of the cluster's blocks, which are between the two barriers. If
    // one has ended instead, a GPU faults.
    let folded = collective::fold(count, |rank| unsafe { map(cell, rank) }.get(), op);
    sync();
    folded
}

collectives!(
    "cluster",
    "Every thread of the cluster must call it, or the launch fails. It is a barrier too.",
    (),
    fold,
    block_rank(),
    block_count()
);
