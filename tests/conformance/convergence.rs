//! Barriers and shuffles where an optimiser is tempted to copy, move or look through them.

use std::hint::black_box;

use warpweft::Result;
use warpweft::prelude::*;

use crate::harness::{collect, samples};

const THREADS: usize = 128;

/// Runs one block, whose threads each give `step` their input and their rank.
fn run(step: impl Fn(u32, usize) -> u32 + Copy + Send + Sync + 'static) -> Result<[Vec<u32>; 2]> {
    #[kernel]
    fn each(step: impl Fn(u32, usize) -> u32, input: &[u32], out: Out<u32>) {
        for (i, slot) in out {
            *slot = step(input[i], i);
        }
    }

    let input = samples(THREADS);
    let buffer = Device::best()?.upload(&input)?;
    let grid = Grid::new(1, THREADS as u32);
    Ok([input, collect(THREADS, |out, stream| each(step, &buffer, out).launch(stream, grid))?])
}

fn each(value: impl Fn(usize) -> u32) -> Vec<u32> {
    (0..THREADS).map(value).collect()
}

/// rustc's jump threading copies what lies between two tests of one condition into both arms.
#[test]
fn a_barrier_between_two_tests_of_a_divergent_condition() -> Result<()> {
    let [input, found] = run(|x, me| {
        let tile = shared!([u32; THREADS]);
        tile[me].set(x);
        let choice = if x % 2 == 0 { Some(x / 2) } else { None };
        block::sync();
        match choice {
            Some(half) => half ^ tile[THREADS - 1 - me].get(),
            None => !tile[me ^ 33].get(),
        }
    })?;
    let expected = |me: usize| match input[me] % 2 {
        0 => (input[me] / 2) ^ input[THREADS - 1 - me],
        _ => !input[me ^ 33],
    };
    assert_eq!(found, each(expected));
    Ok(())
}

#[test]
fn a_shuffle_between_two_tests_of_a_divergent_condition() -> Result<()> {
    let [input, found] = run(|x, _| {
        let choice = if x % 2 == 0 { Some(x / 2) } else { None };
        let other = warp::shuffle_xor(x, 5);
        match choice {
            Some(half) => half ^ other,
            None => !other,
        }
    })?;
    let expected = |me: usize| input[me ^ 5] ^ if input[me] % 2 == 0 { input[me] / 2 } else { !0 };
    assert_eq!(found, each(expected));
    Ok(())
}

#[test]
fn a_barrier_two_calls_deep_and_behind_a_pointer() -> Result<()> {
    #[inline(never)]
    fn inner() {
        block::sync();
    }
    #[inline(never)]
    fn exchange(x: u32, me: usize, wait: fn()) -> u32 {
        let tile = shared!([u32; THREADS]);
        tile[me].set(x);
        inner();
        let theirs = tile[(me + 40) % THREADS].get();
        wait();
        theirs
    }

    let [input, found] = run(|x, me| exchange(exchange(x, me, black_box(inner)), me, inner))?;
    assert_eq!(found, each(|me| input[(me + 80) % THREADS]));
    Ok(())
}

#[test]
fn a_value_is_read_again_after_a_barrier() -> Result<()> {
    let [input, found] = run(|x, me| {
        let tile = shared!([u32; THREADS]);
        tile[me].set(x);
        block::sync();
        let before = tile[me].get();
        block::sync();
        tile[me ^ 64].set(!x);
        block::sync();
        before.wrapping_sub(tile[me].get())
    })?;
    assert_eq!(found, each(|me| input[me].wrapping_sub(!input[me ^ 64])));
    Ok(())
}

/// Unlike a barrier or a shuffle, `activemask` tells whether the warp is at one copy of it.
#[test]
fn a_whole_warp_reaches_ptx_between_two_tests_of_a_divergent_condition() -> Result<()> {
    #[inline(never)]
    fn active() -> u32 {
        let mask;
        // SAFETY: it only reads which lanes are here.
        unsafe { ptx!("activemask.b32 {};", out(u32) mask, options(nomem), cpu = { mask = !0 }) };
        mask
    }

    let [input, found] = run(|x, _| {
        let choice = if x % 2 == 0 { Some(x / 2) } else { None };
        let mask = active();
        match choice {
            Some(half) => half ^ mask,
            None => mask.count_ones(),
        }
    })?;
    assert_eq!(found, each(|me| if input[me] % 2 == 0 { !(input[me] / 2) } else { 32 }));
    Ok(())
}
