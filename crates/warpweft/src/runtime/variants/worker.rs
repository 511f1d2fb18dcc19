//! The thread that compiles variants. It runs jobs in order, and exists only while there are some.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};
use std::time::Duration;
use std::{process, thread};

use crate::sys::{self, lock};

/// How long the process's exit waits for the driver to finish a compilation.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

struct Queue {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    has_thread: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { jobs: VecDeque::new(), has_thread: false });
static IDLE: Condvar = Condvar::new();
static IS_CLOSING: AtomicBool = AtomicBool::new(false);

/// The process that submitted the first job. A forked child has neither its thread nor a usable lock.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Closes the worker when the main thread ends the process, which comes before any exit handler.
struct Closer;

impl Drop for Closer {
    fn drop(&mut self) {
        close();
    }
}

thread_local! {
    static FIRST_TO_CLOSE: Closer = const { Closer };
}

/// Makes the process's exit close the worker before it tears down any library that has been loaded so far. The driver
/// loads its compiler only once it needs that.
pub(super) fn close_at_exit() {
    sys::at_exit(close);
}

pub(super) fn submit(job: impl FnOnce() + Send + 'static) {
    if OWNER.compare_exchange(0, process::id(), Relaxed, Relaxed).is_ok() {
        close_at_exit();
    }
    if thread::current().name() == Some("main") {
        _ = FIRST_TO_CLOSE.try_with(|_| ());
    }
    if OWNER.load(Relaxed) != process::id() {
        return;
    }
    let mut queue = lock(&QUEUE);
    queue.jobs.push_back(Box::new(job));
    // If no thread can be started, the job waits for the next attempt.
    queue.has_thread = queue.has_thread
        || thread::Builder::new().name("warpweft-variants".into()).spawn(run).is_ok();
}

fn run() {
    let next = || {
        let mut queue = lock(&QUEUE);
        let job = queue.jobs.pop_front();
        queue.has_thread = job.is_some();
        job
    };
    // A job logs, and that panics if the output has closed.
    std::iter::from_fn(next).for_each(|job| _ = catch_unwind(AssertUnwindSafe(job)));
    IDLE.notify_all();
}

/// Waits until every job has run.
pub(super) fn wait() {
    if OWNER.load(Relaxed) == process::id() {
        drop(IDLE.wait_while(lock(&QUEUE), |queue| queue.has_thread));
    }
}

/// Whether the process is exiting, so that no compilation may start.
pub(super) fn is_closing() -> bool {
    IS_CLOSING.load(Relaxed)
}

/// Keeps the driver from being torn down under a compilation, and lets the last choices be recorded.
extern "C" fn close() {
    if !IS_CLOSING.swap(true, Relaxed) && OWNER.load(Relaxed) == process::id() {
        drop(IDLE.wait_timeout_while(lock(&QUEUE), EXIT_TIMEOUT, |queue| queue.has_thread));
    }
}
