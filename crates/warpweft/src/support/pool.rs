//! Stand-ins that make rayon, and libraries that count the processors, do their work on the calling thread.
//!
//! A parallel iterator is told not to split, so it is a plain loop. What still needs a pool, such as `join` or
//! `scope`, gets one whose only worker is the calling thread. That pool is in the thread's private part of
//! the heap, which is freed when the thread ends.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::num::NonZero;

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{intrinsics, panic};

// rayon's own function returns a reference to an `Arc` of the registry, which is a pool's only field.
const _: () = assert!(size_of::<ThreadPool>() == size_of::<std::sync::Arc<()>>());

#[inline(never)]
pub fn global_registry() -> &'static ThreadPool {
    thread_local!(static POOL: Cell<Option<&'static ThreadPool>> = const { Cell::new(None) });
    let pool = POOL.get().unwrap_or_else(create);
    POOL.set(Some(pool));
    pool
}

#[inline(never)]
fn create() -> &'static ThreadPool {
    let builder = ThreadPoolBuilder::new().num_threads(1).use_current_thread();
    match builder.spawn_handler(|_| Err(ErrorKind::Unsupported.into())).build() {
        Ok(pool) => Box::leak(Box::new(pool)),
        Err(_) => panic::without_location("rayon could not make the calling thread its worker"),
    }
}

#[inline(never)]
pub fn threads() -> usize {
    1
}

/// A library that sizes its work by the number of processors then takes its path for one thread.
#[inline(never)]
pub fn parallelism() -> io::Result<NonZero<usize>> {
    Ok(NonZero::<usize>::MIN)
}

/// How many times a parallel iterator splits its work.
#[inline(never)]
pub fn splits() -> usize {
    0
}

/// No other thread would run a task that nothing waits for, so the compiler refuses each call that remains.
#[inline(never)]
pub fn detach_task() {
    intrinsics::system_call();
}
