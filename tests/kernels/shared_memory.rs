//! `shared!`.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use warpweft::Result;
use warpweft::prelude::*;

use crate::collect;

#[test]
fn a_tile_is_indexed_like_an_array_and_each_block_has_its_own() -> Result<()> {
    #[kernel]
    fn transpose_tiles(out: Out2d<[u16; 2]>) {
        let tile = shared!([[[u16; 2]; 8]; 8]);
        let (column, row) = (thread::index().x as usize, thread::index().y as usize);
        for ((x, y), slot) in out {
            tile[row][column].set([x as u16, y as u16]);
            block::sync();
            *slot = tile[column][row].get();
        }
    }

    let found = collect::<[u16; 2]>(&Device::best()?, 24 * 16, |out, stream| {
        transpose_tiles(out.as_2d(24)?).launch(stream, Grid::new([3, 2], [8, 8]))
    })?;
    let expected =
        (0..16).flat_map(|y| (0..24).map(move |x| [x / 8 * 8 + y % 8, y / 8 * 8 + x % 8]));
    assert_eq!(found, expected.collect::<Vec<_>>());
    Ok(())
}

#[test]
fn each_site_and_each_generic_instance_is_one_allocation() -> Result<()> {
    fn swap<const INSTANCE: u32>(value: u32) -> u32 {
        let cell = shared!(u32);
        let old = warpweft::without_checks(|| cell.get());
        cell.set(value);
        old
    }

    #[kernel]
    fn sites(out: Out<[u32; 4]>) {
        let (first, second) = (shared!(u32), shared!(u32));
        first.set(1);
        second.set(2);
        swap::<0>(3);
        swap::<1>(4);
        for (_, slot) in out {
            *slot = [first.get(), second.get(), swap::<0>(0), swap::<1>(0)];
        }
    }

    let found =
        collect(&Device::best()?, 1, |out, stream| sites(out).launch(stream, Grid::new(1, 1)))?;
    assert_eq!(found, [[1, 2, 3, 4]]);
    Ok(())
}

#[test]
fn its_type_may_be_generic_and_is_aligned() -> Result<()> {
    #[kernel]
    fn broadcast<T: warpweft::Pod, const N: usize>(values: [T; N], out: Out<(T, usize)>) {
        shared!(u8).set(1);
        let cells = shared!([T; N]);
        if thread::rank() == 0 {
            cells.set(values);
        }
        block::sync();
        for (i, slot) in out {
            *slot = (cells[i % N].get(), cells.as_ptr().addr() % align_of::<T>());
        }
    }

    let found = collect(&Device::best()?, 3, |out, stream| {
        broadcast([u128::MAX, 5], out).launch(stream, Grid::new(1, 3))
    })?;
    assert_eq!(found, [(u128::MAX, 0), (5, 0), (u128::MAX, 0)]);
    Ok(())
}

#[test]
fn it_holds_atomics_and_cells_act_as_atomics() -> Result<()> {
    #[kernel]
    fn count(out: Out<(u32, i64)>) {
        let (bins, total) = (shared!([AtomicU32; 3]), shared!(i64));
        if thread::rank() == 0 {
            bins.iter().for_each(|bin| bin.store(0, Relaxed));
            total.set(0);
        }
        block::sync();
        bins[thread::rank() as usize % 3].fetch_add(1, Relaxed);
        total.as_atomic().fetch_sub(1, Relaxed);
        block::sync();
        for (i, slot) in out {
            *slot = (bins[i].load(Relaxed), total.get());
        }
    }

    let found =
        collect(&Device::best()?, 3, |out, stream| count(out).launch(stream, Grid::new(4, 100)))?;
    assert_eq!(found, [(34, -100), (33, -100), (33, -100)]);
    Ok(())
}
