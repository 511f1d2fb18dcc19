//! Runs independent pieces of work on all cores.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, panic, thread};

use super::worker::STACK_SIZE;
use crate::log::OrLog;

/// A parallel map that keeps the order. Items are also started in order.
pub(super) fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        Vec::from_iter(indices.map_while(|index| Some((index, work(items.get(index)?)))))
    };
    let mut results = thread::scope(|scope| {
        let start = |_| {
            thread::Builder::new()
                .stack_size(STACK_SIZE)
                .spawn_scoped(scope, take_turns)
                .or_log("the other threads do this one's share")
        };
        let helpers = Vec::from_iter((1..count().min(items.len())).filter_map(start));
        let mut results = take_turns();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// One thread for each core, or as many as cargo's variables allow.
fn count() -> usize {
    let limit = |name| env::var(name).ok()?.parse().ok();
    let jobs = limit("CARGO_BUILD_JOBS").or_else(|| limit("NUM_JOBS"));
    jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get)
}
