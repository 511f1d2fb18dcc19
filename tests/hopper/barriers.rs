//! Barriers in shared memory, and the bulk copies that report to them.

use std::sync::atomic::Ordering::AcqRel;

use warpweft::atomic::{self, ClusterScope};
use warpweft::prelude::*;
use warpweft::{Mbarrier, Result, async_copy, tma};

use crate::{start, stream};

#[test]
#[ignore = "needs a Hopper GPU"]
fn phases_end_when_all_have_arrived() -> Result<()> {
    #[kernel]
    fn rotate(out: Out<[u32; 3]>) {
        let (barrier, slots) = (shared!(Mbarrier), shared!([[u32; 96]; 2]));
        start(barrier, 96);
        for (i, slot) in out {
            // SAFETY: it has been started.
            let at_first = [!0, 0].map(|phase| unsafe { barrier.has_ended(phase) });
            let mut value = i as u32;
            for phase in 0..5 {
                slots[phase % 2][i].set(value);
                // SAFETY: each thread arrives once in each phase.
                unsafe {
                    barrier.arrive();
                    barrier.wait(phase as u32);
                }
                value = slots[phase % 2][(i + 35) % 96].get();
            }
            *slot = [value, at_first[0].into(), at_first[1].into()];
        }
    }

    let stream = stream()?;
    let mut out = stream.zeroed(96)?;
    rotate(&mut out).launch(&stream, Grid::new(1, 96))?;
    assert_eq!(out.to_vec()?, Vec::from_iter((0..96).map(|i| [(i + 5 * 35) % 96, 1, 0])));
    Ok(())
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn a_barrier_hears_from_another_block_and_from_asynchronous_copies() -> Result<()> {
    #[kernel]
    fn gather(from: &[u32], out: Out<[u32; 2]>) {
        let (barrier, copied, sent) = (shared!(Mbarrier), shared!([u32; 32]), shared!([u32; 32]));
        start(barrier, 64);
        let (me, other) = (thread::rank() as usize, cluster::block_rank() ^ 1);
        for (i, slot) in out {
            // SAFETY: 32 threads of each block arrive once, and both blocks run until the last barrier.
            unsafe {
                async_copy::start(copied[me].as_ptr(), &from[i]);
                barrier.arrive_after_copies();
                cluster::map(sent, other)[me].set(i as u32);
                atomic::fence(ClusterScope, AcqRel);
                barrier.arrive_in(other);
                barrier.wait(0);
            }
            atomic::fence(ClusterScope, AcqRel);
            *slot = [copied[31 - me].get(), sent[31 - me].get()];
        }
        cluster::sync();
    }

    let stream = stream()?;
    let (from, mut out) = (stream.upload(&Vec::from_iter(100..164))?, stream.zeroed(64)?);
    gather(&from, &mut out).launch(&stream, Grid::new(2, 32).with_cluster(2))?;
    assert_eq!(out.to_vec()?, Vec::from_iter((0..64).map(|i| [100 + (i ^ 31), i ^ 63])));
    Ok(())
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn bulk_copies_load_multicast_and_store() -> Result<()> {
    /// Each block adds a row of its own to the first, which one of them loads for all.
    #[kernel]
    fn add_first(rows: &[[u32; 128]], out: &[DeviceCell<[u32; 128]>]) {
        let (barrier, tiles) = (shared!(Mbarrier), shared!([[u32; 128]; 2]));
        start(barrier, 1);
        let (me, row) = (thread::rank() as usize, block::rank());
        // SAFETY: the rows are aligned, and every copy is waited for.
        unsafe {
            if me == 0 {
                barrier.expect(512);
                barrier.arrive_expecting(512);
                tma::load(tiles[0].as_ptr(), &rows[row], 1, barrier);
                if row == 2 {
                    tma::multicast(tiles[1].as_ptr().cast(), rows[0].as_ptr(), 128, barrier, 0b111);
                }
            }
            barrier.wait(0);
            tiles[0][me].update(|own| own.wrapping_add(tiles[1][127 - me].get()));
            tma::fence();
            cluster::sync();
            if me == 0 {
                tma::store(out[row].as_ptr(), tiles[0].as_ptr(), 1);
                tma::commit();
                tma::wait::<0>();
            }
        }
    }

    let rows: [[u32; 128]; 3] =
        [1, 1000, 70_000].map(|scale| std::array::from_fn(|i| scale * i as u32));
    let stream = stream()?;
    let mut out = stream.zeroed::<[u32; 128]>(3)?;
    add_first(&stream.upload(&rows)?, &mut out)
        .launch(&stream, Grid::new(3, 128).with_cluster(3))?;
    assert_eq!(out.to_vec()?, rows.map(|row| std::array::from_fn(|i| row[i] + 127 - i as u32)));
    Ok(())
}
