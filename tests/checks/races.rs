//! Races that are found.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

use warpweft::ErrorKind::Race;
use warpweft::atomic::{BlockScope, ClusterScope, DeviceScope};
use warpweft::block::Barrier;
use warpweft::prelude::*;
use warpweft::{Result, async_copy, mma};

use crate::{found, run, run_with_atomics};

#[test]
fn a_race_names_both_lines_and_both_threads() {
    const LINE: u32 = line!();
    let result = run(Grid::new([1, 2], [8, 8]), |_, _| {
        let tile = shared!([u32; 4]);
        match (block::index().y, thread::rank()) {
            (1, 9) => tile[2].set(1),
            (1, 42) => _ = tile[2].get(),
            _ => {}
        }
    });
    let write = format!("write at {}:{}:", file!(), LINE + 4);
    let error = found(result, Race, &["`each`", "byte 8 of", "shared memory", &write, "[2, 5, 0]"]);
    let sides = error
        .accesses()
        .iter()
        .map(|access| (access.writes, access.source.line, access.block, access.thread));
    assert_eq!(
        Vec::from_iter(sides),
        [(true, LINE + 4, [0, 1, 0], [1, 1, 0]), (false, LINE + 5, [0, 1, 0], [2, 5, 0])]
    );
}

#[test]
fn a_write_races_with_the_reads_since_the_last_barrier() {
    let result = run(Grid::new(1, 64), |me, out| {
        let tile = shared!([u32; 64]);
        for round in 0..2 {
            tile[me].set(round);
            block::sync();
            out[me].set(tile[63 - me].get());
        }
    });
    found(result, Race, &["read at", "write at"]);
}

#[test]
fn one_of_many_readers_races_with_a_writer_that_met_only_its_own_warp() {
    let result = run(Grid::new(1, 256), |me, cells| {
        cells[0].get();
        warp::sync();
        if me == 255 {
            cells[0].set(1);
        }
    });
    found(result, Race, &["a buffer"]);
}

#[test]
fn dynamic_shared_memory_is_checked() -> Result<()> {
    #[kernel]
    fn collide(tile: DynamicShared<u16>) {
        tile[thread::rank() as usize % 3].set(thread::rank() as u16);
    }

    let stream = Device::cpu()?.stream()?;
    collide(3).launch(&stream, Grid::new(1, 3))?;
    stream.synchronize()?;
    collide(3).launch(&stream, Grid::new(1, 4))?;
    found(stream.synchronize(), Race, &["shared memory"]);
    Ok(())
}

#[test]
fn another_blocks_shared_memory_needs_the_clusters_barrier() {
    let result = run(Grid::new(2, 1).with_cluster(2), |me, out| {
        let own = shared!(u32);
        own.set(1);
        cluster::sync();
        own.set(2);
        block::sync();
        // SAFETY: both blocks are running between the cluster's barriers.
        out[me].set(unsafe { cluster::map(own, 1 - me as u32) }.get());
        cluster::sync();
    });
    found(result, Race, &["shared memory", "block [0, 0, 0]", "block [1, 0, 0]"]);
}

#[test]
fn a_blocks_barrier_does_not_order_blocks() {
    let result = run(Grid::new(40, 2), |me, cells| {
        if me == 0 {
            cells[7].set(1);
        }
        block::sync();
        if me == 79 {
            cells[7].get();
        }
    });
    found(result, Race, &["byte 28 of a buffer", "block [39, 0, 0]", "only one block's"]);
}

#[test]
fn an_update_is_no_atomic() {
    let result = run(Grid::new(1, 2), |_, cells| cells[0].update(|count| count + 1));
    let error = found(result, Race, &[]);
    assert!(error.accesses().iter().all(|access| access.source.file == file!()), "{error}");
}

#[test]
fn a_whole_array_races_with_one_element() {
    let result = run(Grid::new(1, 2), |me, _| {
        let bytes = shared!([u8; 7]);
        if me == 0 { bytes.set([0; 7]) } else { bytes[5].set(1) }
    });
    found(result, Race, &["byte 5 of"]);
}

#[test]
fn cells_in_statics_are_checked() -> Result<()> {
    #[device]
    static CELL: Global<DeviceCell<u32>> = Global::new(DeviceCell::new(0));
    #[device]
    static CELLS: GlobalArray<DeviceCell<u32>> = GlobalArray::new();

    found(run(Grid::new(2, 1), |me, _| CELL.with(|cell| cell.set(me as u32 + 1))), Race, &[]);
    CELLS.allocate(&Device::cpu()?, 1)?;
    found(run(Grid::new(2, 1), |me, _| CELLS.with(|cells| cells[0].set(me as u32))), Race, &[]);
    Ok(())
}

#[test]
fn a_barrier_orders_only_the_threads_that_take_part() {
    let barriers: [fn(); 3] = [
        || warp::tile::<8>().sync(),
        || warp::sync(),
        || Barrier::new(1 + thread::rank() / 64, 2).sync(),
    ];
    for (sync, size) in barriers.into_iter().zip([8, 32, 64]) {
        let exchange = |distance: usize| {
            run(Grid::new(1, 128), move |me, cells| {
                cells[me].set(1);
                sync();
                cells[me ^ distance].get();
            })
        };
        exchange(size / 2).unwrap();
        found(exchange(size), Race, &[]);
    }
}

#[test]
fn what_follows_an_arrival_is_not_published() {
    let result = run(Grid::new(1, 64), |me, cells| {
        if me < 32 {
            Barrier::new(1, 2).arrive();
            cells[me].set(1);
        } else {
            Barrier::new(1, 2).sync();
            cells[me - 32].get();
        }
    });
    found(result, Race, &[]);
}

#[test]
fn a_scope_must_hold_both_threads() -> Result<()> {
    let clusters = |count: u32| Grid::new(2 * count, 3).with_cluster(2);
    let in_block = |_, cells: &crate::Cells| cells[0].atomic(BlockScope).accumulate(1);
    let in_cluster = |_, cells: &crate::Cells| cells[0].atomic(ClusterScope).accumulate(1);
    run(Grid::new(1, 3), in_block).and(run(clusters(1), in_cluster))?;
    found(run(clusters(1), in_block), Race, &["not in a scope"]);
    found(run(clusters(2), in_cluster), Race, &["not in a scope"]);
    Ok(())
}

#[test]
fn a_plain_write_races_with_an_atomic() {
    let result = run(Grid::new(1, 2), |me, cells| {
        if me == 0 {
            cells[0].set(0);
        }
        cells[0].atomic(DeviceScope).fetch_add(1, Relaxed);
    });
    found(result, Race, &[]);
}

#[test]
fn atomics_that_hand_nothing_over_hide_no_race() {
    let result = run_with_atomics(Grid::new(8, 64), 1, |me, _, total| {
        let (sums, own) = (shared!([u32; 64]), thread::rank() as usize);
        sums[own].set(1);
        block::sync();
        for half in [32, 16, 8, 4, 2, 1] {
            if own < half {
                sums[own].update(|sum| sum + sums[own + half].get());
            }
            if me < 7 * 64 || half != 4 {
                block::sync();
            }
        }
        if own == 0 {
            total[0].fetch_add(sums[0].get(), Relaxed);
        }
    });
    found(result, Race, &["block [7, 0, 0]"]);
}

#[test]
fn a_write_after_the_flag_is_not_handed_over() {
    let result = run(Grid::new(1, 2), |me, cells| {
        let flag = shared!(AtomicU32);
        if me == 0 {
            flag.store(1, Release);
            cells[0].set(1);
        } else {
            cells[0].get();
        }
    });
    found(result, Race, &[]);
}

#[test]
fn a_copy_lasts_until_its_thread_has_waited_for_it() -> Result<()> {
    let read = |group: usize, meets: bool| {
        run(Grid::new(1, 2), move |me, cells| {
            let tile = shared!([[u32; 2]; 2]);
            for row in tile.iter() {
                // SAFETY: nothing writes the source, and the thread waits for the copy.
                unsafe { async_copy::start(row[me].as_ptr(), cells[me].as_ptr()) };
                async_copy::commit();
            }
            if !meets {
                block::sync();
            }
            async_copy::wait::<1>();
            if meets {
                block::sync();
            }
            tile[group][1 - me].get();
            async_copy::wait::<0>();
        })
    };
    read(0, true)?;
    found(read(1, true), Race, &["has not waited for it"]);
    found(read(0, false), Race, &[]);
    Ok(())
}

#[test]
fn a_load_of_matrices_reads_their_rows() {
    let result = run(Grid::new(1, 64), |me, _| {
        let rows = shared!([u128; 8]);
        match me {
            0..8 => rows[me].set(1),
            // SAFETY: the whole second warp does it, with aligned rows.
            32.. => _ = unsafe { mma::load::<u8, 1>(rows[me % 8].as_ptr().cast()) },
            _ => {}
        }
    });
    found(result, Race, &["thread [32, 0, 0]"]);
}

#[test]
fn a_race_is_waived_only_inside_without_checks() -> Result<()> {
    let waived =
        |me: usize, cells: &crate::Cells| warpweft::without_checks(|| cells[0].set(me as u32));
    run(Grid::new(3, 5), waived)?;
    let result = run(Grid::new(3, 5), move |me, cells| {
        waived(me, cells);
        cells[1].set(me as u32);
    });
    found(result, Race, &["byte 4 of"]);
    Ok(())
}
