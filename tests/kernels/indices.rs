//! Where a thread is.

use warpweft::Result;
use warpweft::prelude::*;

use crate::{SHAPES, collect, volume};

/// Every index of a box of this size, counting along `x` first.
fn every_index([x, y, z]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..z).flat_map(move |z| (0..y).flat_map(move |y| (0..x).map(move |x| [x, y, z])))
}

#[test]
fn each_thread_knows_its_indices_and_the_sizes() -> Result<()> {
    #[kernel]
    fn locate(out: Out<[[u32; 3]; 6]>) {
        let narrow = |dim: Dim3<usize>| [dim.x as u32, dim.y as u32, dim.z as u32];
        for (_, slot) in out {
            *slot = [
                thread::index().into(),
                block::index().into(),
                block::size().into(),
                grid::size().into(),
                narrow(thread::global_index()),
                narrow(grid::global_size()),
            ];
        }
    }

    let device = Device::best()?;
    for (blocks, threads) in SHAPES {
        let places = every_index(blocks).flat_map(|block| {
            every_index(threads).map(move |thread| {
                let global = [0, 1, 2].map(|axis| block[axis] * threads[axis] + thread[axis]);
                let size = [0, 1, 2].map(|axis| blocks[axis] * threads[axis]);
                [thread, block, threads, blocks, global, size]
            })
        });
        let expected: Vec<_> = places.collect();
        let found = collect(&device, expected.len(), |out, stream| {
            locate(out).launch(stream, Grid::new(blocks, threads))
        })?;
        assert_eq!(found, expected);
    }
    Ok(())
}

#[test]
fn ranks_count_along_x_first() -> Result<()> {
    #[kernel]
    fn ranks(out: Out<[usize; 7]>) {
        for (_, slot) in out {
            *slot = [
                thread::global_rank(),
                block::rank(),
                thread::rank() as usize,
                warp::lane() as usize,
                block::thread_count() as usize,
                grid::block_count(),
                grid::thread_count(),
            ];
        }
    }

    let device = Device::best()?;
    for (grid, block) in SHAPES {
        let (blocks, threads) = (volume(grid), volume(block));
        let all = blocks * threads;
        let found =
            collect(&device, all, |out, stream| ranks(out).launch(stream, Grid::new(grid, block)))?;
        for (i, found) in found.into_iter().enumerate() {
            assert_eq!(
                found,
                [i, i / threads, i % threads, i % threads % 32, threads, blocks, all]
            );
        }
    }
    Ok(())
}

#[test]
fn a_kernel_knows_where_it_runs() -> Result<()> {
    #[kernel]
    fn architecture(out: Out<u32>) {
        for (_, slot) in out {
            *slot = match Target::current() {
                Target::Gpu { sm, .. } => sm,
                Target::Replay => 2,
                _ => 1,
            };
        }
    }

    let device = Device::best()?;
    let found =
        collect(&device, 1, |out, stream| architecture(out).launch(stream, Grid::for_len(1)))?[0];
    if device.is_gpu() {
        assert!(found >= 75, "{found}");
    } else {
        assert_eq!(found, if device == Device::cpu()? { 1 } else { 2 });
    }
    assert_eq!(Target::current(), Target::Host);
    Ok(())
}

#[test]
#[should_panic = "can only be used inside a kernel"]
fn the_host_has_no_thread_index() {
    thread::index();
}
