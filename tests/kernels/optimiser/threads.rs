//! Loops whose threads differ in whether their checks can be left out.

use fastrand::Rng;
use warpweft::Result;
use warpweft::prelude::*;

use super::compare::{natively, panic_in};
use crate::collect;

#[test]
fn a_grid_stride_walk_panics_at_a_threads_first_bad_index() -> Result<()> {
    fn sum(indices: impl Iterator<Item = usize>, values: &[u32], stride: usize) -> u32 {
        indices.fold(0, |sum, i| sum.rotate_left(3) ^ values[i * stride])
    }

    #[kernel]
    fn sums(len: usize, values: &[u32], stride: usize, out: Out<u32>) {
        for (_, slot) in out {
            *slot = sum(grid::indices(len), values, stride);
        }
    }

    let (device, mut random) = (Device::best()?, Rng::with_seed(1));
    for _ in 0..100 {
        let (blocks, threads) = (random.usize(1..4), random.usize(1..6));
        let (count, len, stride) = (blocks * threads, random.usize(1..200), random.usize(..4));
        let missing = [0, 1, random.usize(..50)][random.usize(..3)];
        let enough = (len - 1) * stride + 1;
        let values: Vec<_> = (missing..enough).map(|_| random.u32(..)).collect();
        let expected = |rank| natively(|| sum((rank..len).step_by(count), &values, stride));

        let input = device.upload(&values)?;
        let found = collect(&device, count, |out, stream| {
            sums(len, &input, stride, out).launch(stream, Grid::new(blocks, threads))
        });
        match found {
            Ok(found) => assert_eq!(Ok(found), (0..count).map(expected).collect()),
            Err(error) => {
                let panic = error.panic().expect("a panic");
                let rank = panic.block[0] as usize * threads + panic.thread[0] as usize;
                assert_eq!(Err(panic_in(&error)), expected(rank));
            }
        }
    }
    Ok(())
}

const THREADS: usize = 64;

/// For late threads the loop's range runs past the slice, though the guard keeps them from panicking.
#[inline(always)]
fn guarded(values: &[u32], limit: usize, round: usize, rank: usize) -> u32 {
    let i = round * 3 + rank;
    if i < limit { values[i] } else { 1 }
}

#[test]
fn threads_that_disagree_on_a_loops_range_still_meet_at_its_barriers_and_shuffles() -> Result<()> {
    #[kernel]
    fn exchange(values: &[u32], limit: usize, rounds: usize, out: Out<u32>) {
        let (tile, rank) = (shared!([u32; THREADS]), thread::rank() as usize);
        let mut digest = 0u32;
        for round in 0..rounds {
            tile[rank].set(guarded(values, limit, round, rank));
            block::sync();
            digest = digest.rotate_left(3) ^ warp::shuffle_xor(tile[THREADS - 1 - rank].get(), 21);
            block::sync();
        }
        out.into_iter().for_each(|(_, slot)| *slot = digest);
    }

    let (device, mut random) = (Device::best()?, Rng::with_seed(2));
    for _ in 0..30 {
        let (len, rounds) = (random.usize(..110), random.usize(..12));
        let values: Vec<_> = (0..len).map(|_| random.u32(..)).collect();
        let input = device.upload(&values)?;
        let found = collect(&device, THREADS, |out, stream| {
            exchange(&input, len, rounds, out).launch(stream, Grid::new(1, THREADS))
        })?;
        let expected = (0..THREADS).map(|rank| {
            let seen =
                (0..rounds).map(|round| guarded(&values, len, round, THREADS - 1 - (rank ^ 21)));
            seen.fold(0u32, |digest, value| digest.rotate_left(3) ^ value)
        });
        assert_eq!(found, expected.collect::<Vec<_>>(), "{len} values, {rounds} rounds");
    }
    Ok(())
}

#[test]
fn the_one_thread_that_overruns_in_a_loop_with_barriers_is_reported() -> Result<()> {
    #[kernel]
    fn overrun(values: &[u32], rounds: usize, out: Out<u32>) {
        let mut sum = 0;
        for round in 0..rounds {
            sum ^= values[round * 3 + thread::rank() as usize];
            block::sync();
        }
        out.into_iter().for_each(|(_, slot)| *slot = sum);
    }

    warpweft_tests::Child::new().run(|| {
        let device = Device::best()?;
        let values = device.zeroed::<u32>(90)?;
        let error = collect(&device, THREADS, |out, stream| {
            overrun(&values, 10, out).launch(stream, Grid::new(1, THREADS))
        })
        .unwrap_err();
        assert_eq!(panic_in(&error).0, "index out of bounds: the len is 90 but the index is 90");
        assert_eq!(error.panic().map(|panic| panic.thread), Some([63, 0, 0]));
        Ok(())
    })
}
