//! Sixteen threads of the host at once.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use warpweft::Result;
use warpweft::prelude::*;

use crate::growth::repeat;
use crate::{advance, alone, mix, share};

const THREADS: usize = 16;
/// What the streams' logs and reports can come to, at their peak.
const POOLS: isize = 16 << 20;

/// Has each thread do `work` with its number, in every round.
fn together(device: &Device, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let work = &work;
    repeat(device, POOLS, || {
        std::thread::scope(|scope| {
            let threads: [_; THREADS] = std::array::from_fn(|me| scope.spawn(move || work(me)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    })
}

/// How many steps each thread takes in a round.
fn steps(device: &Device) -> u32 {
    share(if device.is_gpu() { 2000 } else { 300 }).max(4) as u32
}

#[kernel]
fn count(counter: &AtomicU32) {
    counter.fetch_add(1, Relaxed);
}

#[test]
fn own_buffers_keep_their_order_across_shared_and_separate_streams() -> Result<()> {
    alone(|device| {
        let (shared, steps) = ([device.default_stream(), device.stream()?], steps(device));
        together(device, |me| {
            let (own, mut values) = (device.stream()?, device.filled(3, me as u32)?);
            let mut random = fastrand::Rng::with_seed(me as u64);
            for step in 0..steps {
                let stream = [&own, &own, &shared[0], &shared[1]][random.usize(..4)];
                advance(step, &mut values).launch(stream, Grid::new(1, 3))?;
            }
            assert_eq!(values.to_vec()?, [(0..steps).fold(me as u32, mix); 3]);
            Ok(())
        })
    })
}

#[test]
fn shared_buffers_take_every_streams_launches_in_the_order_of_the_calls() -> Result<()> {
    alone(|device| {
        let (counter, steps) = (device.zeroed::<AtomicU32>(1)?, steps(device));
        // The buffer, what it should hold, and how many launches there have been.
        let state = Mutex::new((device.zeroed::<u32>(1)?, 0, 0));
        together(device, |me| {
            let stream = device.stream()?;
            for step in 0..steps {
                count(&counter).launch(&stream, Grid::new(1, 2))?;
                let (value, expected, launches) = &mut *state.lock().unwrap();
                advance(me as u32, value).launch(&stream, Grid::new(1, 1))?;
                (*expected, *launches) = (mix(*expected, me as u32), *launches + 1);
                if step % 16 == me as u32 {
                    assert_eq!(value.to_vec()?, [*expected]);
                }
            }
            Ok(())
        })?;
        let (value, expected, launches) = state.into_inner().unwrap();
        assert_eq!(value.to_vec()?, [expected]);
        assert_eq!(counter.to_vec()?[0].load(Relaxed), 2 * launches);
        Ok(())
    })
}

#[test]
fn buffers_streams_events_and_graphs_come_and_go() -> Result<()> {
    alone(|device| {
        // On a GPU they are large enough for a leak to show in its free memory.
        let (len, grid) = (if device.is_gpu() { 1 << 18 } else { 4 }, Grid::new(1, 4));
        let grid = if device.is_gpu() { Grid::for_len(len) } else { grid };
        together(device, |me| {
            for step in 0..3 {
                let (first, second) = (device.stream()?, device.stream()?);
                let mut values = first.filled(len, me as u32)?;
                let graph =
                    device.capture(|stream| advance(step, &mut values).launch(stream, grid))?;
                graph.launch(&first)?;
                second.wait_for(&first.record()?)?;
                graph.launch(&second)?;
                let mut copy = first.zeroed(len)?;
                first.copy(&values, &mut copy)?;
                // Their work may still be in flight.
                drop((values, graph, second));
                assert_eq!(copy.slice(len - 1..)?.to_vec()?, [mix(mix(me as u32, step), step)]);
            }
            Ok(())
        })
    })
}

#[test]
fn each_launch_sees_a_whole_constant_while_other_threads_write_it() -> Result<()> {
    #[constant]
    static SAME: Constant<[u32; 16]> = Constant::new([0; 16]);

    #[kernel]
    fn compare(torn: Out<u32>) {
        for (_, torn) in torn {
            *torn |= SAME.with(|same| same.iter().fold(0, |bits, it| bits | (it ^ same[0])));
        }
    }

    alone(|device| {
        let steps = steps(device) / 4;
        together(device, |me| {
            let (stream, mut torn) = (device.stream()?, device.zeroed::<u32>(1)?);
            for step in 0..steps {
                SAME.write(&stream, &[mix(me as u32, step); 16])?;
                compare(&mut torn).launch(&stream, Grid::new(1, 1))?;
            }
            assert_eq!(torn.to_vec()?, [0]);
            Ok(())
        })
    })
}
