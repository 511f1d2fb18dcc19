//! Warp shuffles.

use std::fmt::Debug;

use warpweft::prelude::*;
use warpweft::{Pod, Result};

use crate::collect;

#[test]
fn each_kind_reads_the_right_lane_for_each_operand() -> Result<()> {
    #[kernel]
    fn shuffle_ranks(out: Out<[u32; 4]>) {
        let (me, by) = (thread::rank(), block::index().x);
        for (_, slot) in out {
            *slot = [
                warp::shuffle(me, me + by),
                warp::shuffle_up(me, by),
                warp::shuffle_down(me, by),
                warp::shuffle_xor(me, by),
            ];
        }
    }

    let found = collect(&Device::best()?, 40 * 64, |out, stream| {
        shuffle_ranks(out).launch(stream, Grid::new(40, [4, 8, 2]))
    })?;
    for (i, found) in (0u32..).zip(found) {
        let (by, first, lane) = (i / 64 % 32, i % 64 / 32 * 32, i % 32);
        let up = lane.checked_sub(by).unwrap_or(lane);
        let down = if lane + by < 32 { lane + by } else { lane };
        assert_eq!(found, [(lane + by) % 32, up, down, lane ^ by].map(|lane| first + lane), "{i}");
    }
    Ok(())
}

#[test]
fn values_of_any_size_arrive_whole() -> Result<()> {
    #[kernel]
    fn swap_pairs<T: Pod>(values: Out<T>) {
        for (_, value) in values {
            *value = warp::shuffle_xor(*value, 1);
        }
    }

    fn check<T: Pod + DeviceData + PartialEq + Debug>(make: fn(u8) -> T) -> Result<()> {
        let device = Device::best()?;
        let mut values = device.upload(&(0..32).map(make).collect::<Vec<_>>())?;
        swap_pairs(&mut values).launch(&device, Grid::new(1, 32))?;
        assert_eq!(values.to_vec()?, (0..32).map(|lane| make(lane ^ 1)).collect::<Vec<_>>());
        Ok(())
    }

    check(|lane| -(lane as i8))?;
    check(|lane| f32::from(lane) / 3.0)?;
    check(|lane| f64::from(lane) / 3.0)?;
    check(|lane| u128::from(lane) << 120 | u128::from(lane))?;
    check(|lane| [1, 2, 3, 4, 5, 6, 7].map(|byte| byte * lane))
}

#[test]
fn lanes_that_are_missing_or_have_ended_do_not_hold_up_a_shuffle() -> Result<()> {
    #[kernel]
    fn running_sum(active: u32, out: Out<u32>) {
        if warp::lane() >= active {
            return;
        }
        let mut sum = 1;
        for delta in [1, 2, 4, 8, 16] {
            let below = warp::shuffle_up(sum, delta);
            sum += if warp::lane() >= delta { below } else { 0 };
        }
        for (_, slot) in out {
            *slot = sum;
        }
    }

    let found = collect(&Device::best()?, 45, |out, stream| {
        running_sum(20, out).launch(stream, Grid::new(1, 45))
    })?;
    assert_eq!(found, (1..=20).chain([0; 12]).chain(1..=13).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn one_warp_shuffles_while_the_others_wait_at_a_barrier() -> Result<()> {
    #[kernel]
    fn block_sum(out: Out<u32>) {
        let warp_sum = |value| {
            [16, 8, 4, 2, 1]
                .into_iter()
                .fold(value, |sum: u32, mask| sum + warp::shuffle_xor(sum, mask))
        };
        let (sums, total) = (shared!([u32; 32]), shared!(u32));
        let (me, sum) = (thread::rank(), warp_sum(thread::rank()));
        if warp::lane() == 0 {
            sums[(me / warp::SIZE) as usize].set(sum);
        }
        block::sync();
        if me < warp::SIZE {
            let sum = warp_sum(sums[me as usize].get());
            if me == 0 {
                total.set(sum);
            }
        }
        block::sync();
        for (_, slot) in out {
            *slot = total.get();
        }
    }

    let found = collect(&Device::best()?, 1024, |out, stream| {
        block_sum(out).launch(stream, Grid::new(1, 1024))
    })?;
    assert_eq!(found, [1024 * 1023 / 2; 1024]);
    Ok(())
}
