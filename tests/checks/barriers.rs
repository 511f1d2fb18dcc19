//! Barriers and shuffles that some threads never reach.

use std::sync::atomic::Ordering::{Acquire, Release};

use warpweft::ErrorKind::{Divergence, Race};
use warpweft::Result;
use warpweft::block::Barrier;
use warpweft::prelude::*;
use warpweft_tests::Child;

use crate::{found, run, run_with_atomics, wait_until};

fn at(line: u32) -> String {
    format!("at {}:{line}:", file!())
}

#[test]
fn a_deadlock_lists_each_call_at_which_threads_wait() {
    const LINE: u32 = line!();
    let result = run(Grid::new(1, 96), |me, _| match me {
        0..4 => _ = warp::shuffle(1u64, 0),
        4..7 => _ = warp::reduce(1, u32::max),
        7..64 => block::sync(),
        _ => Barrier::new(1, 2).sync(),
    });
    let lines = [2, 3, 4, 5].map(|offset| at(LINE + offset));
    found(
        result,
        Divergence,
        &[&lines[0], &lines[1], &lines[2], &lines[3], "57 thread(s), from rank 7"],
    );
}

#[test]
fn a_thread_that_spins_for_those_at_a_barrier_is_an_error() {
    const LINE: u32 = line!();
    let result = run_with_atomics(Grid::new(1, 8), 1, |me, _, flag| {
        if me == 3 {
            wait_until(|| flag[0].load(Acquire) == 1);
        }
        block::sync();
        flag[0].store(1, Release);
    });
    found(result, Divergence, &["only spun", "7 of 8 threads", &at(LINE + 5)]);
}

#[test]
fn a_thread_that_skips_a_barrier_races_with_those_that_reach_it() {
    let result = run(Grid::new(1, 64), |me, cells| {
        cells[me].set(1);
        if me < 32 {
            block::sync();
        }
        cells[63 - me].get();
    });
    found(result, Race, &[]);
}

#[test]
fn a_count_of_votes_cannot_meet_a_plain_barrier() {
    let result = run(Grid::new(1, 64), |me, _| match me {
        0..32 => _ = block::sync_count(true),
        _ => block::sync(),
    });
    found(result, Divergence, &["others count votes"]);
}

/// Kernels that are defined, but in which not all threads make the same call.
fn uneven() -> [(Result<Vec<u32>>, &'static str); 4] {
    let each = |body: fn(usize)| run(Grid::new(1, 40), move |me, _| body(me));
    #[allow(clippy::if_same_then_else, reason = "the calls are to differ")]
    let apart = |me| if me < 9 { block::sync() } else { block::sync() };
    [
        (each(|me| _ = (me > 0).then(block::sync)), "some threads have ended"),
        (each(|me| _ = (me < 39).then(block::sync)), "some threads have ended"),
        (each(apart), "at different calls"),
        (each(|me| _ = (me < 38).then(|| warp::shuffle(me, 0))), "lanes 0x000000c0 of warp 1"),
    ]
}

#[test]
fn threads_may_end_early_or_meet_at_different_calls() -> Result<()> {
    uneven().into_iter().try_for_each(|(result, _)| result.map(drop))
}

#[test]
fn strict_checks_want_every_thread_at_the_same_call() -> Result<()> {
    Child::new().env("WARPWEFT_CHECK", "strict").run(|| {
        for (result, cause) in uneven() {
            found(result, Divergence, &["strict", cause]);
        }
        let even = |me: usize, _: &_| _ = block::reduce(warp::shuffle(me, 0), usize::max);
        run(Grid::new(3, 40), even).map(drop)
    })
}
