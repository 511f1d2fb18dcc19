//! Blocks, clusters and cooperative grids.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use warpweft::block::Barrier;
use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
use warpweft_tests::Child;

use crate::{Affine, affine, collectives, compose, noise, run};

#[test]
fn a_block_of_any_shape_reduces_and_scans_in_order() -> Result<()> {
    for shape in [[1, 1, 1], [31, 1, 1], [33, 1, 1], [5, 7, 3], [1000, 1, 1], [32, 32, 1]] {
        let size: u32 = shape.iter().product();
        let found = run(Grid::new(2, shape), 2 * size as usize, |rank| {
            let (value, before) = (affine(rank), block::exclusive_scan(affine(rank), compose));
            Some([
                block::reduce(value, compose),
                block::scan(value, compose),
                before.unwrap_or_default(),
            ])
        })?;
        assert_eq!(
            found,
            [collectives(0..size), collectives(size..2 * size)].concat(),
            "{shape:?}"
        );
    }
    Ok(())
}

#[test]
fn a_barrier_counts_votes() -> Result<()> {
    let found = run(Grid::new(1, 77), 77, |rank| {
        Some([block::sync_count(rank % 3 == 0), block::sync_count(false)])
    })?;
    assert_eq!(found, [[26, 0]; 77]);
    Ok(())
}

#[test]
fn a_block_that_lacks_a_thread_refuses_to_reduce() -> Result<()> {
    Child::new().run(|| {
        let sum = |rank| (rank < 50).then(|| block::reduce(rank, u32::wrapping_add));
        let error = run(Grid::new(1, 96), 96, sum).unwrap_err();
        assert!(error.to_string().contains("some have ended"), "{error}");
        assert!(error.panic().unwrap().source.as_ref().unwrap().file.ends_with("groups.rs"));
        Ok(())
    })
}

#[test]
fn named_barriers_pass_values_between_two_warps_while_a_third_waits() -> Result<()> {
    let found = run(Grid::new(1, 96), 96, |rank| {
        let (full, empty) = (Barrier::new(1, 2), Barrier::new(2, 2));
        let (slots, lane, mut seen) = (shared!([u32; 32]), rank as usize % 32, 0u32);
        for round in 0..5 {
            if rank / 32 == 2 {
                slots[lane].set(noise(round + rank));
                full.arrive();
                empty.sync();
            } else if rank / 32 == 0 {
                full.sync();
                seen = seen.rotate_left(3) ^ slots[31 - lane].get();
                empty.sync();
            }
        }
        block::sync();
        Some(seen)
    })?;
    let seen =
        |rank: u32| (0..5).fold(0u32, |seen, round| seen.rotate_left(3) ^ noise(round + 95 - rank));
    assert_eq!(found[..32], Vec::from_iter((0..32).map(seen)));
    Ok(())
}

#[test]
fn a_block_knows_its_place_in_its_cluster() -> Result<()> {
    let found = run(Grid::new([4, 2, 6], 1).with_cluster([2, 1, 3]), 48, |_| {
        let sizes =
            [cluster::size(), cluster::grid_size(), cluster::block_index(), cluster::index()];
        let [a, b, c, d] = sizes.map(<[u32; 3]>::from);
        Some([a, b, c, d, [cluster::block_count(), cluster::block_rank(), 0]])
    })?;
    for (rank, found) in (0..).zip(found) {
        let (x, y, z) = (rank % 4, rank / 4 % 2, rank / 8);
        let within = [6, x % 2 + z % 3 * 2, 0];
        assert_eq!(found, [[2, 1, 3], [2, 2, 2], [x % 2, 0, z % 3], [x / 2, y, z / 3], within]);
    }
    Ok(())
}

#[test]
fn a_clusters_blocks_reach_each_others_shared_memory() -> Result<()> {
    #[kernel]
    fn exchange(dynamic: DynamicShared<u32>, out: Out<[u32; 3]>) {
        let (fixed, count) = (shared!([u32; 40]), shared!(AtomicU32));
        let (me, next) = (thread::rank() as usize, (cluster::block_rank() + 1) % 4);
        for (rank, slot) in out {
            fixed[me].set(noise(rank as u32));
            count.store(0, Relaxed);
            // SAFETY: every block is running between the two barriers.
            unsafe {
                cluster::sync();
                cluster::map(&dynamic[me], next).set(rank as u32);
                cluster::map(count, 0).fetch_add(1, Relaxed);
                let theirs = cluster::map(fixed, next)[39 - me].get();
                cluster::arrive();
                cluster::wait();
                *slot = [theirs, dynamic[me].get(), count.load(Relaxed)];
            }
        }
    }

    let stream = Device::best()?.stream()?;
    let mut out = stream.zeroed(480)?;
    exchange(40, &mut out).launch(&stream, Grid::new(12, 40).with_cluster(4))?;
    for (rank, found) in (0..).zip(out.to_vec()?) {
        let (first, block, me) = (rank / 160 * 160, rank / 40 % 4, rank % 40);
        let (next, previous) = (first + (block + 1) % 4 * 40, first + (block + 3) % 4 * 40);
        assert_eq!(found, [noise(next + 39 - me), previous + me, if block == 0 { 160 } else { 0 }]);
    }
    Ok(())
}

#[test]
fn a_cluster_reduces_and_scans_in_order() -> Result<()> {
    for (blocks, threads) in [(1, 64), (8, 3), (3, 100)] {
        let (size, grid) = (blocks * threads, Grid::new(2 * blocks, threads).with_cluster(blocks));
        let found = run(grid, 2 * size as usize, |rank| {
            let (value, before) = (affine(rank), cluster::exclusive_scan(affine(rank), compose));
            Some([
                cluster::reduce(value, compose),
                cluster::scan(value, compose),
                before.unwrap_or_default(),
            ])
        })?;
        assert_eq!(found, [collectives(0..size), collectives(size..2 * size)].concat());
    }
    Ok(())
}

#[kernel]
fn across_the_grid(scratch: &[DeviceCell<Affine>], out: &[DeviceCell<[Affine; 3]>]) {
    let rank = thread::global_rank();
    let value = affine(rank as u32);
    let before = grid::exclusive_scan(scratch, value, compose).unwrap_or_default();
    out[rank].set([
        grid::reduce(scratch, value, compose),
        grid::scan(scratch, value, compose),
        before,
    ]);
}

#[test]
fn a_cooperative_grid_reduces_and_scans_in_order() -> Result<()> {
    let stream = Device::best()?.stream()?;
    for (blocks, threads) in [([1, 1], 64), ([10, 7], 33), ([5, 1], 2)] {
        let len = blocks[0] * blocks[1] * threads;
        let (mut scratch, mut out) =
            (stream.zeroed::<Affine>(70)?, stream.zeroed::<[Affine; 3]>(len as usize)?);
        across_the_grid(&mut scratch, &mut out)
            .launch(&stream, Grid::new(blocks, threads).cooperative())?;
        assert_eq!(out.to_vec()?, collectives(0..len));
    }
    Ok(())
}

#[test]
fn a_partial_warp_rounds_a_groups_sum_as_the_others_do() -> Result<()> {
    #[kernel]
    fn sums(scratch: &[DeviceCell<f32>], out: &[DeviceCell<u32>]) {
        let rank = thread::global_rank();
        let value = noise(rank as u32) as i32 as f32;
        out[rank].set(grid::reduce(scratch, value, |a, b| a + b).to_bits());
    }

    let stream = Device::best()?.stream()?;
    for (blocks, threads) in [(20, 40), (50, 33), (70, 35)] {
        let (mut scratch, mut out) =
            (stream.zeroed::<f32>(70)?, stream.zeroed::<u32>(blocks * threads)?);
        sums(&mut scratch, &mut out).launch(&stream, Grid::new(blocks, threads).cooperative())?;
        let mut found = out.to_vec()?;
        found.dedup();
        assert_eq!(found.len(), 1, "{blocks} blocks of {threads}");
    }
    Ok(())
}

#[test]
fn the_cpu_names_a_block_that_its_cluster_lacks() -> Result<()> {
    #[kernel]
    fn lacking() {
        if block::rank() == 0 {
            cluster::reduce(1, u32::max);
        }
    }

    let stream = Device::cpu()?.stream()?;
    lacking().launch(&stream, Grid::new(2, 32).with_cluster(2))?;
    let error = stream.synchronize().unwrap_err().to_string();
    assert!(error.contains("every block of the cluster must take part"), "{error}");
    Ok(())
}

#[test]
fn a_resident_grid_meets_again_and_again_also_in_a_graph() -> Result<()> {
    #[kernel]
    fn rotate(rounds: usize, values: &[DeviceCell<u32>]) {
        let half = values.len() / 2;
        for round in 0..rounds {
            let (from, to) = (round % 2 * half, (round + 1) % 2 * half);
            grid::indices(half)
                .for_each(|i| values[to + (i + 777) % half].set(values[from + i].get()));
            grid::sync();
        }
    }

    let device = Device::best()?;
    let mut expected = Vec::from_iter((0..5000).map(noise));
    let mut values = device.upload(&expected.repeat(2))?;
    let grid = Grid::resident().cooperative();
    rotate(4, &mut values).launch(&device, grid)?;
    device.capture(|stream| rotate(2, &mut values).launch(stream, grid))?.launch(&device)?;
    expected.rotate_right(6 * 777);
    assert_eq!(values.to_vec()?[..5000], expected);
    Ok(())
}

fn meet(grid: Grid, blocks_that_come: usize) -> Result<Vec<u32>> {
    run(grid, 1, move |_| (block::rank() < blocks_that_come).then(grid::sync).map(|()| 1))
}

#[test]
fn the_grid_cannot_meet_in_an_ordinary_launch() -> Result<()> {
    Child::new().run(|| {
        let error = meet(Grid::new(2, 32), 2).unwrap_err();
        assert!(error.to_string().contains("`Grid::cooperative`"), "{error}");
        Ok(())
    })
}

#[test]
fn the_cpu_names_a_barrier_that_never_opens() -> Result<()> {
    #[kernel]
    fn stuck(named: bool) {
        match block::rank() {
            1 if named => Barrier::new(3, 2).sync(),
            1 => grid::sync(),
            _ => {}
        }
    }

    let stream = Device::cpu()?.stream()?;
    for (named, cause) in [(true, "barrier 3"), (false, "the grid's barrier")] {
        stuck(named).launch(&stream, Grid::new(2, 32).cooperative())?;
        let error = stream.synchronize().unwrap_err().to_string();
        let expected = format!("in block (1, 0, 0), 32 of 64 threads have reached {cause}");
        assert!(error.contains(&expected), "{error}");
    }
    Ok(())
}

#[test]
fn grids_are_fitted_to_their_clusters() -> Result<()> {
    let size = |grid| run(grid, 1, |_| Some(<[u32; 3]>::from(grid::size()))).map(|sizes| sizes[0]);
    assert_eq!(size(Grid::for_len(100).with_block(32).with_cluster(3))?, [6, 1, 1]);
    let [x, y, z] = size(Grid::resident().with_block(64).with_cluster([2, 2]))?;
    assert!(x > 0 && x % 2 == 0 && (y, z) == (2, 1), "{x} {y} {z}");
    Ok(())
}

#[test]
fn a_grid_that_cannot_run_together_is_an_error() {
    for (grid, kind, cause) in [
        (Grid::new(1 << 20, 32).cooperative(), ErrorKind::Limit, "that can run at once"),
        (
            Grid::new(6, 32).with_cluster(4),
            ErrorKind::InvalidInput,
            "not a whole number of clusters",
        ),
        (Grid::new([4, 4], 32).with_cluster([4, 4]), ErrorKind::Limit, "limit of 8 in a cluster"),
        (Grid::new(4, 32).with_cluster(0), ErrorKind::InvalidInput, "at least one block"),
        (Grid::new(4, 32).with_cluster(-2), ErrorKind::InvalidInput, "cannot have -2 blocks"),
    ] {
        let error = meet(grid, 0).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(cause), "{error}");
    }
}
