//! The shapes that grids get, and the limits on them.

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::{add, refused};

#[kernel(max_threads = 96)]
fn measure(out: Out<[[u32; 3]; 2]>) {
    for (_, shape) in out {
        *shape = [grid::size().into(), block::size().into()];
    }
}

fn shape_of(grid: Grid) -> Result<[[u32; 3]; 2]> {
    let device = Device::best()?;
    let mut out = device.zeroed(1)?;
    measure(&mut out).launch(&device, grid)?;
    Ok(out.to_vec()?[0])
}

#[test]
fn grids_cover_their_size_within_the_launch_bound() -> Result<()> {
    assert_eq!(shape_of(Grid::for_len(97))?, [[2, 1, 1], [96, 1, 1]]);
    assert_eq!(shape_of(Grid::for_size([33, 7]))?, [[2, 3, 1], [32, 3, 1]]);
    assert_eq!(shape_of(Grid::for_size((9, 9, 9)).with_block([4, 4, 4]))?, [[3; 3], [4; 3]]);
    assert_eq!(shape_of(Grid::new([2, 3], 5))?, [[2, 3, 1], [5, 1, 1]]);
    Ok(())
}

#[test]
fn a_resident_grid_fills_each_multiprocessor() -> Result<()> {
    let device = Device::best()?;
    let [[blocks, ..], [threads, ..]] = shape_of(Grid::resident())?;
    let each = measure(&mut device.zeroed(1)?).occupancy(&device, threads)?;
    assert!(each > 0 && threads <= 96);
    assert_eq!(blocks, each * device.properties().multiprocessors);
    Ok(())
}

#[test]
fn an_empty_grid_does_nothing_and_is_refused_if_there_is_an_output() -> Result<()> {
    #[kernel]
    fn each_kind(_rows: Out2d<u32>, _chunks: OutChunks<u32, 2>, _view: OutView<u32, 1>) {}
    #[kernel]
    fn gather(_input: &[u32], _counts: &[DeviceCell<u32>]) {}

    let device = Device::best()?;
    for grid in [Grid::for_len(0), Grid::for_size([5, 0]), Grid::new(0, 32), Grid::new(4, [8, 0])] {
        refused(shape_of(grid), ErrorKind::InvalidInput, &["`measure`", "no threads", "`out`"]);
        let launch = |lens: [usize; 3]| {
            let [mut rows, mut chunks, mut view] = lens.map(|len| device.zeroed(len).unwrap());
            each_kind(rows.as_2d(2)?, &mut chunks, view.view_mut([lens[2]])?).launch(&device, grid)
        };
        launch([0; 3])?;
        for (lens, name) in
            [([2, 0, 0], "`_rows`"), ([0, 2, 0], "`_chunks`"), ([0, 0, 2], "`_view`")]
        {
            refused(launch(lens), ErrorKind::InvalidInput, &[name]);
        }
        gather(&device.zeroed(0)?, &mut device.zeroed::<u32>(4)?).launch(&device, grid)?;
    }
    let (input, mut counts) = (device.zeroed(200)?, device.zeroed::<u32>(4)?);
    gather(&input, &mut counts).launch(&device, Grid::for_len(0))?;
    let rounded_down = gather(&input, &mut counts).launch(&device, Grid::new(200 / 256, 256));
    refused(rounded_down, ErrorKind::InvalidInput, &["`_counts`"]);
    Ok(())
}

#[test]
fn a_kernel_with_threads_gets_that_block_and_no_other() -> Result<()> {
    #[kernel(threads = WARPS * 32, min_blocks = 1)]
    fn row<const WARPS: u32>(out: Out<[u32; 3]>) {
        out.into_iter().for_each(|(_, size)| *size = block::size().into());
    }
    #[kernel(threads = [8, 4])]
    fn tile(out: Out<[u32; 3]>) {
        out.into_iter().for_each(|(_, size)| *size = block::size().into());
    }

    let device = Device::best()?;
    let mut out = device.zeroed(1)?;
    for grid in [Grid::for_len(1000), Grid::for_size([9, 9]), Grid::resident()] {
        row::<12>(&mut out).launch(&device, grid)?;
        assert_eq!(out.to_vec()?, [[384, 1, 1]]);
        tile(&mut out).launch(&device, grid)?;
        assert_eq!(out.to_vec()?, [[8, 4, 1]]);
    }
    row::<12>(&mut out).launch(&device, Grid::new(2, 384))?;
    assert!(tile(&mut out).occupancy(&device, 32)? > 0);
    for grid in [Grid::new(1, 64), Grid::new(1, [192, 2]), Grid::resident().with_block(512)] {
        let launched = row::<12>(&mut out).launch(&device, grid);
        refused(launched, ErrorKind::InvalidInput, &["`threads`", "[384, 1, 1]"]);
    }
    Ok(())
}

#[test]
fn empty_blocks_cannot_make_up_a_grid_that_needs_threads() -> Result<()> {
    for grid in [Grid::for_len(5), Grid::resident()] {
        refused(shape_of(grid.with_block(0)), ErrorKind::InvalidInput, &["[0, 1, 1] threads"]);
    }
    let device = Device::best()?;
    measure(&mut device.zeroed(0)?).launch(&device, Grid::for_len(0).with_block(0))
}

#[test]
fn a_launch_past_a_limit_names_the_limit() -> Result<()> {
    let device = Device::best()?;
    let mut values = device.upload(&[1])?;
    let cases: [(Grid, &[&str]); 6] = [
        (Grid::new(1, 2048), &["2048 threads", "1024"]),
        (Grid::new(1, [64, 32]), &["2048 threads", "1024 threads per block"]),
        (Grid::new(1, [1, 1, 65]), &["along z", "64"]),
        (Grid::new([1, 70_000], 1), &["70000 blocks", "along y", "65535"]),
        (Grid::for_len(usize::MAX), &["along x", "2147483647"]),
        (Grid::new([i32::MAX, 65_535, 65_535], 2), &["2^63"]),
    ];
    for (grid, words) in cases {
        let error = refused(add(1, &mut values).launch(&device, grid), ErrorKind::Limit, words);
        assert!(error.to_string().starts_with("cannot launch `add`"));
    }
    refused(shape_of(Grid::new(1, 97)), ErrorKind::Limit, &["97", "`max_threads` of 96"]);
    refused(shape_of(Grid::new(-1, 1)), ErrorKind::InvalidInput, &["-1 blocks"]);
    assert_eq!(values.to_vec()?, [1]);
    Ok(())
}
