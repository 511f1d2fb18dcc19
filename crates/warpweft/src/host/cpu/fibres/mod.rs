//! Runs a grid on the CPU as a GPU would.
//!
//! Each worker of a rayon pool takes the next block, and runs that block's threads as fibres. A thread
//! keeps the worker until it ends or waits: at a barrier, in a shuffle, or with a spin hint. A thread
//! that never waits hands its fibre on to the next, so a kernel without barriers switches stacks only
//! once a block.

pub(crate) mod current;
mod panics;
mod schedule;
mod shared;
mod stacks;
#[cfg(test)]
mod tests;
mod worker;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};
use warpweft_image::Source;

pub(crate) use current::{Caller, hooks, in_kernel};
pub(crate) use schedule::Shuffle;
pub(crate) use shared::SharedId;

/// The geometry of a launch. A block has at most 1024 threads, and the grid at most 2<sup>63</sup>.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// In bytes.
    pub dynamic_shared: usize,
    /// The bytes of stack that a thread needs at least.
    pub stack_size: usize,
}

/// Why a launch ended early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// A thread's host code panicked.
    Panicked { message: String, source: Option<Source>, block: [u32; 3], thread: [u32; 3] },
    /// Replay code trapped. Its report says why.
    Trapped,
    /// The threads of a block wait for each other. The text says where.
    Deadlock(String),
    /// The launch needs something that the CPU device cannot give. The text says what.
    Exhausted(String),
}

/// Calls `thread` once for each thread of the grid, and returns when none is running.
///
/// # Safety
///
/// Where `thread` runs replay code, its frames hold nothing that has to be dropped: the hooks abandon
/// them without unwinding.
pub(crate) unsafe fn run_grid(shape: &Shape, thread: &(dyn Fn() + Sync)) -> Result<(), Stop> {
    let (blocks, threads) = (volume(shape.grid), volume(shape.block));
    if blocks == 0 || threads == 0 {
        return Ok(());
    }
    if in_kernel() {
        return Err(Stop::Exhausted("a kernel cannot launch another kernel".into()));
    }
    panics::install_hook();
    let pool = pool()?;
    let run = Run {
        shape,
        thread,
        next_block: AtomicU64::new(0),
        stopped: AtomicBool::new(false),
        stop: Mutex::new(None),
    };
    let workers = blocks.min(pool.current_num_threads() as u64).min(stacks::BUDGET / threads);
    pool.scope(|scope| {
        for _ in 1..workers {
            scope.spawn(|_| worker::work(&run));
        }
        worker::work(&run);
    });
    let stop = run.stop.into_inner().unwrap_or_else(PoisonError::into_inner);
    stop.map_or(Ok(()), |(_, stop)| Err(stop))
}

/// What the workers of one launch share.
struct Run<'a> {
    shape: &'a Shape,
    thread: &'a (dyn Fn() + Sync),
    next_block: AtomicU64,
    stopped: AtomicBool,
    /// The earliest block that stopped, and why.
    stop: Mutex<Option<(u64, Stop)>>,
}

impl Run<'_> {
    /// The next block to run. They start in order, so one may wait for those before it.
    fn take_block(&self) -> Option<u64> {
        if self.is_stopped() {
            return None;
        }
        Some(self.next_block.fetch_add(1, Relaxed)).filter(|&rank| rank < volume(self.shape.grid))
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    fn stop(&self, block: u64, why: Stop) {
        let mut stop = self.stop.lock().unwrap_or_else(PoisonError::into_inner);
        if stop.as_ref().is_none_or(|(earliest, _)| block < *earliest) {
            *stop = Some((block, why));
        }
        self.stopped.store(true, Relaxed);
    }
}

/// A pool apart from the program's own, whose jobs may be the ones that wait for a launch.
fn pool() -> Result<&'static ThreadPool, Stop> {
    static POOL: OnceLock<ThreadPool> = OnceLock::new();
    if let Some(pool) = POOL.get() {
        return Ok(pool);
    }
    let pool =
        ThreadPoolBuilder::new().thread_name(|index| format!("warpweft-cpu-{index}")).build();
    let pool = pool.map_err(|error| Stop::Exhausted(format!("cannot start threads: {error}")))?;
    Ok(POOL.get_or_init(|| pool))
}

fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).product()
}

/// The index whose rank, counting along `x` first, is `rank`.
fn unravel(rank: u64, [width, height, _]: [u32; 3]) -> [u32; 3] {
    let (width, height) = (u64::from(width), u64::from(height));
    if rank < width {
        return [rank as u32, 0, 0];
    }
    let row = rank / width;
    [(rank % width) as u32, (row % height) as u32, (row / height) as u32]
}
