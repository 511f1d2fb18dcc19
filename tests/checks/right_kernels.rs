//! Kernels that order their accesses, each in another way, and so raise no alarm.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, fence};

use warpweft::Result;
use warpweft::atomic::DeviceScope;
use warpweft::block::Barrier;
use warpweft::prelude::*;
use warpweft_tests::Child;

use crate::{run, run_with_atomics, wait_until};

/// Makes a test of each kernel, and one that runs them all under several seeds.
macro_rules! right_kernels {
    ($(fn $name:ident() $body:block)*) => {
        $(
            #[test]
            fn $name() -> Result<()> {
                $body;
                Ok(())
            }
        )*

        #[test]
        fn no_order_of_threads_raises_an_alarm() -> Result<()> {
            let all = || [$($name),*].into_iter().try_for_each(|test: fn() -> _| test());
            let under = |seed| Child::new().env("WARPWEFT_SEED", seed).run(all);
            // A child has one seed, and runs them once.
            let seeds = if std::env::var_os("WARPWEFT_SEED").is_some() { 1 } else { 3 };
            ["1", "2", "3"].into_iter().take(seeds).try_for_each(under)
        }
    };
}

fn with_lock(lock: &AtomicU32, action: impl FnOnce()) {
    wait_until(|| lock.swap(1, Acquire) == 0);
    action();
    lock.store(0, Release);
}

right_kernels! {
    fn neighbouring_bytes_and_a_threads_own_cells_are_apart() {
        run(Grid::new(3, 70), |me, _| {
            shared!([u8; 70])[thread::rank() as usize].set(me as u8);
            DeviceCell::new(0).set(me);
            std::hint::black_box(Box::new(DeviceCell::new(0))).set(me);
        })?
    }

    fn threads_may_all_write_one_value() {
        run(Grid::new(3, 70), |_, cells| cells[0].set(1))?
    }

    fn a_later_launch_follows_an_earlier_one() {
        #[kernel]
        fn bump(shift: usize, cells: &[DeviceCell<u32>]) {
            cells[(thread::global_rank() + shift) % cells.len()].update(|n| n + 1);
        }

        let stream = Device::cpu()?.stream()?;
        let mut cells = stream.zeroed::<u32>(64)?;
        (0..3).try_for_each(|shift| bump(shift, &mut cells).launch(&stream, Grid::new(2, 32)))?;
        assert_eq!(cells.to_vec()?, [3; 64])
    }

    fn a_barrier_publishes_what_ended_threads_wrote() {
        for meet in [block::sync, warp::sync, cluster::sync] {
            run(Grid::new(1, 32), move |me, cells| {
                cells[me].set(1);
                if me % 2 == 0 {
                    meet();
                    assert_eq!(cells[me + 1].get(), 1);
                }
            })?;
        }
    }

    fn order_passes_through_a_chain_of_different_meetings() {
        run(Grid::new(2, 64).cooperative(), |me, cells| {
            cells[me].set(1);
            warp::any(true);
            if me % 64 < 32 { Barrier::new(1, 2).arrive() } else { Barrier::new(1, 2).sync() }
            if me % 64 >= 32 {
                cells[me - 32].update(|n| n + 1);
            }
            grid::sync();
            assert_eq!(cells[(me + 64) % 128 / 64 * 64].get(), 2);
        })?
    }

    fn a_flag_in_a_buffer_hands_over_shared_and_global_cells() {
        // The second buffer is too large to be watched.
        for atomics in [8, 100_000] {
            let out = run_with_atomics(Grid::new(8, 40), atomics, |_, cells, flags| {
                let (letter, block) = (shared!(u32), block::rank());
                if thread::rank() == 0 {
                    letter.set(5);
                    flags[block].store(1, Release);
                } else if thread::rank() == 39 {
                    wait_until(|| flags[block].load(Acquire) == 1);
                    let before = block.checked_sub(1).map_or(0, |before| {
                        wait_until(|| flags[before].load(Acquire) == 2);
                        cells[before].get()
                    });
                    cells[block].set(before + letter.get());
                    flags[block].store(2, Release);
                }
            })?;
            assert_eq!(out[7], 40);
        }
    }

    fn a_lock_that_is_free_again_after_each_turn_orders_its_holders() {
        let out = run_with_atomics(Grid::new(6, 33), 1, |_, cells, lock| {
            let count = shared!(u32);
            count.set(0);
            block::sync();
            with_lock(&lock[0], || count.update(|n| n + 1));
            with_lock(&lock[0], || cells[0].update(|n| n + 1));
        })?;
        assert_eq!(out[0], 198)
    }

    fn a_lock_may_be_in_shared_memory_or_in_a_cell() {
        run(Grid::new(3, 33), |_, cells| {
            let (lock, count) = (shared!(AtomicU32), shared!(u32));
            lock.store(0, Relaxed);
            count.set(0);
            block::sync();
            with_lock(lock, || count.update(|n| n + 1));
            block::sync();
            assert_eq!(count.get(), 33);
            with_lock(cells[0].as_atomic(), || cells[1].update(|n| n + 1));
        })?
    }

    fn a_lock_may_be_a_tagged_static() {
        #[device]
        static LOCK: Global<Mutex<()>> = Global::new(Mutex::new(()));

        let out = run(Grid::new(3, 33), |_, cells| {
            LOCK.with(|lock| lock.lock().map(|_held| cells[0].update(|n| n + 1)).is_ok());
        })?;
        assert_eq!(out[0], 99)
    }

    fn the_last_block_to_finish_reads_what_all_wrote() {
        let out = run_with_atomics(Grid::new(6, 40), 1, |me, cells, done| {
            cells[me].set(1);
            block::sync();
            if thread::rank() == 0 && done[0].fetch_add(1, AcqRel) == 5 {
                cells[255].set(cells[..240].iter().map(DeviceCell::get).sum());
            }
        })?;
        assert_eq!(out[255], 240)
    }

    fn a_relaxed_scoped_atomic_may_have_cores_fences_beside_it() {
        run(Grid::new(5, 3), |me, cells| {
            cells[me + 1].set(1);
            fence(Release);
            if cells[0].atomic(DeviceScope).fetch_add(1, Relaxed) == 14 {
                fence(Acquire);
                cells[0].set(cells[1..16].iter().map(DeviceCell::get).sum());
            }
        })?
    }

    fn a_flag_may_be_a_scoped_atomic_on_one_side_and_cores_on_the_other() {
        run(Grid::new(3, 1), |me, cells| {
            let flag = &cells[0];
            match me {
                0 => {}
                1 => wait_until(|| flag.as_atomic().load(Acquire) == 1),
                _ => wait_until(|| flag.atomic(DeviceScope).load(Acquire) == 2),
            }
            cells[1].update(|n| n + 1);
            match me {
                1 => flag.as_atomic().store(2, Release),
                _ => flag.atomic(DeviceScope).store(1, Release),
            }
        })?
    }

    fn the_blocks_of_a_resident_grid_may_wait_for_later_ones() {
        // One way of waiting only spins, and the other gives no sign of it.
        for spins in [true, false] {
            run_with_atomics(Grid::resident().with_block(1), 1, move |me, cells, arrived| {
                let count = grid::block_count();
                cells[me % 256].set(1);
                arrived[0].fetch_add(1, Release);
                while arrived[0].load(Acquire) < count as u32 {
                    if spins { thread::spin_loop() } else { block::sync() }
                }
                assert_eq!(cells[(me + 1) % count % 256].get(), 1);
            })?;
        }
    }
}
