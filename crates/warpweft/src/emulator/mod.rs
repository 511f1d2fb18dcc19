//! The emulator, which runs a grid on the CPU as a GPU would.
//!
//! Each worker of a rayon pool takes the next block, and runs that block's threads as fibres. A thread
//! keeps the worker until it ends or waits: at a barrier, in a shuffle, or with a spin hint. A thread
//! that never waits hands its fibre on to the next, so a kernel without barriers switches stacks only
//! once a block. Each thread still has [thread-locals](locals) of its own, yields to the others when it
//! waits for a [lock](locks), and ends the launch with an error if it [overflows](overflow) its stack.
//!
//! Blocks that must run together form a *block group*: a single block, a cluster, or all of a
//! cooperative grid. One worker runs all the threads of a group.
//!
//! With [checks](check) or a seed, a launch starts with one worker, so that it runs the same way each
//! time. The [spare workers](spare_workers) join in if its blocks turn out to share no memory, or to
//! wait for each other.

mod aborts;
mod barrier;
mod check;
pub(crate) mod current;
pub(crate) mod device_memory;
mod locals;
mod locks;
mod overflow;
mod panics;
mod run_queue;
mod schedule;
mod settings;
mod shared;
mod spare_workers;
mod spins;
mod stacks;
#[cfg(test)]
mod tests;
mod warp;
mod worker;

use std::fmt::Display;
use std::panic::Location;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use warpweft_image::Source;

pub(crate) use current::{Caller, hooks, in_kernel, note_use, use_handle};
pub(crate) use settings::{Checks, Settings};
pub(crate) use shared::SharedId;
pub(crate) use warp::Shuffle;

use self::spare_workers::SpareWorkers;
use crate::abi::{Loans, Shape, StaticCopies, StaticUses, volume};
use crate::error::{Access, ErrorKind};
use crate::log::log;
use crate::sys::{self, Hooks, lock};

/// A place in a kernel's source.
type Site = &'static Location<'static>;

/// The most blocks of this shape that a group can have, given the stacks and shared memory that they
/// need.
pub(crate) fn capacity(shape: &Shape) -> u32 {
    (stacks::BUDGET / volume(shape.block)).min(256) as u32
}

/// Why a launch ended early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// A thread's host code panicked.
    Panicked { message: String, source: Option<Source>, block: [u32; 3], thread: [u32; 3] },
    /// A thread used up its stack.
    Overflowed { block: [u32; 3], thread: [u32; 3] },
    /// Replay code trapped. Its report says why.
    Trapped,
    /// The kernel has a bug. The text describes it, and is printed after the kernel's name.
    Found { kind: ErrorKind, text: String, accesses: Vec<Access> },
    /// The launch needs something that the CPU device cannot give. The text says what.
    Exhausted(String),
}

impl Stop {
    /// Whether a thread panicked on finding a lock that another's panic had poisoned.
    fn is_consequence(&self) -> bool {
        let is_about_poison = |message: &str| {
            message.contains("PoisonError") || message.contains("previously been poisoned")
        };
        matches!(self, Stop::Panicked { message, .. } if is_about_poison(message))
    }
}

/// A kernel as rustc compiled it, as opposed to replay code.
#[derive(Clone, Copy)]
pub(crate) struct HostCode<'a> {
    /// The address of the kernel's machine code, which the race checker scans for statics.
    pub entry: usize,
    /// The device's copies of the tagged statics.
    pub statics: &'static StaticCopies,
    /// The set in which the kernel records the statics that it uses.
    pub static_uses: &'static StaticUses,
    /// Where the launch records the handles that it uses, if the runtime does not know them.
    pub loans: Option<&'a Arc<Loans>>,
}

/// Calls `thread` once for each thread of the grid, and returns when none is running.
///
/// # Safety
///
/// Where `thread` runs replay code, its frames hold nothing that has to be dropped: the hooks abandon
/// them without unwinding.
pub(crate) unsafe fn run_grid(
    shape: &Shape,
    settings: Settings,
    host_code: Option<HostCode<'_>>,
    thread: &(dyn Fn() + Sync),
) -> Result<(), Stop> {
    let (blocks, threads) = (volume(shape.grid), volume(shape.block));
    if blocks == 0 || threads == 0 {
        return Ok(());
    }
    if in_kernel() {
        return Err(Stop::Exhausted("a kernel cannot launch another kernel".into()));
    }
    panics::install_hook();
    let no_threads =
        |error: &dyn Display| Stop::Exhausted(format!("cannot start threads: {error}"));
    let pool = pool().map_err(|error| no_threads(&error))?;
    let locals =
        host_code.map(|_| locals::parts()).transpose().map_err(|error| no_threads(&error))?;
    let checked = host_code.filter(|_| settings.checks != Checks::Off);
    let run = Run {
        shape,
        settings,
        checks: checked.map(|code| Arc::new(check::Launch::new(code.entry))),
        statics: host_code.map(|code| code.statics),
        static_uses: host_code.map(|code| code.static_uses),
        loans: host_code.and_then(|code| code.loans),
        locals,
        entry: host_code.map(|code| code.entry),
        thread,
        next_block: AtomicU64::new(0),
        spare_workers: SpareWorkers::default(),
        stopped: AtomicBool::new(false),
        stop: Mutex::new(None),
    };
    let (groups, threads) = (blocks / shape.group_size(), threads * shape.group_size());
    let workers = groups.min(pool.current_num_threads() as u64).min(stacks::BUDGET / threads);
    pool.in_place_scope(|scope| {
        let start = || {
            run.spare_workers.busy.fetch_add(1, Relaxed);
            scope.spawn(|_| worker::work(&run));
        };
        start();
        if workers > 1 && (run.checks.is_some() || settings.seed.is_some()) {
            run.spare_workers.wait_until_needed(&run.next_block);
        }
        if workers > 1 && run.has_blocks() {
            run.checks.iter().for_each(|checks| checks.is_parallel.store(true, SeqCst));
            (1..workers).for_each(|_| start());
        }
    });
    if let Some(why) = run.checks.as_ref().and_then(|checks| checks.scan_failure()) {
        log!(
            TRACE,
            "the race checker could not read the program's symbols, so it ignored atomics in statics: {why}"
        );
    }
    let stop = run.stop.into_inner().unwrap_or_else(PoisonError::into_inner);
    stop.map_or(Ok(()), |(_, stop)| Err(stop))
}

/// The state that the workers of one launch share.
struct Run<'a> {
    shape: &'a Shape,
    settings: Settings,
    checks: Option<Arc<check::Launch>>,
    /// For host code: its device's statics, those that it has used, and the offsets of its thread-locals.
    statics: Option<&'static StaticCopies>,
    static_uses: Option<&'static StaticUses>,
    locals: Option<&'static locals::Parts>,
    loans: Option<&'a Arc<Loans>>,
    /// The address of host code's entry.
    entry: Option<usize>,
    thread: &'a (dyn Fn() + Sync),
    next_block: AtomicU64,
    spare_workers: SpareWorkers,
    stopped: AtomicBool,
    /// The earliest block that stopped, and why.
    stop: Mutex<Option<(u64, Stop)>>,
}

impl Run<'_> {
    /// Claims the next group, and returns its first block. Groups start in order, so one may wait for
    /// earlier ones.
    fn take_block(&self) -> Option<u64> {
        if self.is_stopped() {
            return None;
        }
        let first = self.next_block.fetch_add(self.shape.group_size(), Relaxed);
        (first < volume(self.shape.grid)).then_some(first)
    }

    fn has_blocks(&self) -> bool {
        !self.is_stopped() && self.next_block.load(Relaxed) < volume(self.shape.grid)
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    fn has_overflowed(&self) -> bool {
        self.is_stopped() && matches!(*lock(&self.stop), Some((_, Stop::Overflowed { .. })))
    }

    fn stop(&self, block: u64, why: Stop) {
        let mut stop = lock(&self.stop);
        let order = |block: u64, why: &Stop| (why.is_consequence(), block);
        if stop.as_ref().is_none_or(|(first, cause)| order(block, &why) < order(*first, cause)) {
            *stop = Some((block, why));
        }
        self.stopped.store(true, Relaxed);
    }
}

/// The emulator's own thread pool. Rayon's global pool could be full of jobs that wait for this launch.
fn pool() -> Result<&'static ThreadPool, ThreadPoolBuildError> {
    static POOL: OnceLock<ThreadPool> = OnceLock::new();
    if let Some(pool) = POOL.get() {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new().thread_name(|index| format!("warpweft-cpu-{index}"));
    let pool = pool.start_handler(|_| overflow::prepare_worker()).build()?;
    sys::hooks::install(Hooks {
        wait: locks::wait,
        keep_destructor: locals::keep_destructor,
        abort: aborts::leave,
    });
    Ok(POOL.get_or_init(|| pool))
}
