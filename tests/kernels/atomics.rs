//! `core`'s atomics, and waiting on them.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use warpweft::Result;
use warpweft::prelude::*;

use crate::collect;

#[test]
fn atomics_lose_no_update() -> Result<()> {
    #[kernel]
    fn tally(len: usize, totals: &[AtomicU64]) {
        for i in grid::indices(len) {
            totals[0].fetch_add(i as u64, Relaxed);
            totals[1].fetch_max(i as u64, Relaxed);
            totals[2].update(Relaxed, Relaxed, |count| count + 2);
        }
    }

    let found = collect::<u64>(&Device::best()?, 3, |out, stream| {
        tally(5000, out).launch(stream, Grid::new(16, 64))
    })?;
    assert_eq!(found, [5000 * 4999 / 2, 4999, 10_000]);
    Ok(())
}

#[test]
fn a_thread_can_wait_for_a_later_one_of_its_block() -> Result<()> {
    #[kernel]
    fn last_goes_first(turn: &[AtomicU32], out: Out<u32>) {
        let turn = &turn[0];
        let mine = block::thread_count() - 1 - thread::rank();
        while turn.load(Acquire) != mine {
            thread::spin_loop();
        }
        for (_, slot) in out {
            *slot = turn.fetch_add(1, Release);
        }
    }

    let device = Device::best()?;
    let mut turn = device.zeroed::<u32>(1)?;
    let found = collect(&device, 70, |out, stream| {
        last_goes_first(&mut turn, out).launch(stream, Grid::new(1, 70))
    })?;
    assert_eq!(found, (0..70).rev().collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_block_can_wait_for_the_one_before() -> Result<()> {
    #[kernel]
    fn chain(sums: &[AtomicU32]) {
        let rank = block::rank();
        let before = loop {
            match rank.checked_sub(1).map(|before| sums[before].load(Acquire)) {
                None => break 0,
                Some(0) => thread::spin_loop(),
                Some(sum) => break sum,
            }
        };
        sums[rank].store(before + 3, Release);
    }

    let found = collect::<u32>(&Device::best()?, 50, |out, stream| {
        chain(out).launch(stream, Grid::new(50, 1))
    })?;
    assert_eq!(found, (1..=50).map(|count| count * 3).collect::<Vec<_>>());
    Ok(())
}
