//! The block barrier.

use warpweft::Result;
use warpweft::prelude::*;

use crate::{SHAPES, collect, volume};

#[test]
fn a_barrier_orders_writes_before_reads_in_every_shape_of_block() -> Result<()> {
    #[inline(never)]
    fn pass_on(ring: &[DeviceCell<usize>], value: usize) -> usize {
        let (me, count) = (thread::rank() as usize, block::thread_count() as usize);
        ring[me].set(value);
        block::sync();
        let value = ring[(me + 1) % count].get();
        block::sync();
        value
    }

    #[kernel]
    fn rotate(steps: u32, out: Out<usize>) {
        let ring = shared!([usize; 1024]);
        for (i, slot) in out {
            *slot = (0..steps).fold(i, |value, _| pass_on(&ring[..], value));
        }
    }

    let device = Device::best()?;
    for (blocks, threads) in SHAPES {
        let (size, len) = (volume(threads), volume(blocks) * volume(threads));
        let found = collect(&device, len, |out, stream| {
            rotate(3, out).launch(stream, Grid::new(blocks, threads))
        })?;
        assert_eq!(found, (0..len).map(|i| i / size * size + (i + 3) % size).collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn threads_that_have_ended_do_not_hold_up_a_barrier() -> Result<()> {
    #[kernel]
    fn tree_sum(sums: &[DeviceCell<u32>]) {
        let partial = shared!([u32; 128]);
        let me = thread::rank() as usize;
        partial[me].set(me as u32);
        for half in [64, 32, 16, 8, 4, 2, 1] {
            block::sync();
            if me >= half {
                return;
            }
            partial[me].update(|sum| sum + partial[me + half].get());
        }
        sums[block::rank()].set(partial[0].get());
    }

    let found = collect::<u32>(&Device::best()?, 3, |out, stream| {
        tree_sum(out).launch(stream, Grid::new(3, 128))
    })?;
    assert_eq!(found, [128 * 127 / 2; 3]);
    Ok(())
}

#[test]
fn threads_may_meet_at_different_calls() -> Result<()> {
    #[kernel]
    fn hand_over(out: Out<u32>) {
        let letters = shared!([u32; 32]);
        let letter = &letters[thread::rank() as usize / 2];
        for (i, slot) in out {
            if i % 2 == 1 {
                letter.set(i as u32);
                block::sync();
            } else {
                block::sync();
                *slot = letter.get();
            }
        }
    }

    let found = collect(&Device::best()?, 64, |out, stream| {
        hand_over(out).launch(stream, Grid::new(1, 64))
    })?;
    assert_eq!(found, (0..32).flat_map(|pair| [pair * 2 + 1, 0]).collect::<Vec<_>>());
    Ok(())
}
