//! Each kind of output on the grids that cover it, where optimised builds take the fast entry, and on
//! those that just fail to.

use warpweft::prelude::*;
use warpweft::{Result, Slice};
use warpweft_tests::Child;

use super::compare::panic_in;
use super::entries::has_fast_entries;
use crate::collect;

const WIDTH: usize = 37;
const HEIGHT: usize = 9;
const DEPTH: usize = 3;
const LEN: usize = WIDTH * HEIGHT * DEPTH;

#[kernel]
fn volume(input: &[u32], out: Out3d<u32>) {
    let (width, height) = (out.width(), out.height());
    for ((x, y, z), slot) in out {
        *slot += input[(z * height + y) * width + x];
    }
}

#[kernel]
fn zipped(input: &[u32], out: Out<u32>, other: Out<u32>) {
    for (i, (slot, other)) in (out, other).zipped() {
        *other += input[i];
        *slot += *other;
    }
}

/// The fast entry covers the output with more axes, and the other keeps its loop.
#[kernel]
fn mixed(input: &[u32], plane: Out2d<u32>, line: Out<u32>) {
    for ((x, y), slot) in plane {
        *slot += input[y * 5 + x];
    }
    line.into_iter().for_each(|(i, slot)| *slot += input[i]);
}

#[kernel]
fn warps(input: &[u32], out: WarpRows<u32>) {
    for (y, row) in out {
        let start = y * row.width();
        row.into_iter().for_each(|(x, slot)| *slot += input[start + x]);
        warp::sync();
    }
}

#[kernel]
fn blocks(input: &[u32], out: BlockRows<u32>) {
    for (y, row) in out {
        let start = y * row.width();
        row.into_iter().for_each(|(x, slot)| *slot += input[start + x]);
        block::sync();
    }
}

/// Its block has two axes, which it names, and its grid has one.
#[kernel]
fn flat_blocks(input: &[u32], out: BlockRows<u32>) {
    let (index, size) = (thread::index(), block::size());
    for (y, mut row) in out {
        let (start, step) = (y * row.width(), (size.x * size.y) as usize);
        for x in ((index.y * size.x + index.x) as usize..row.width()).step_by(step) {
            *row.get_mut(x).unwrap() += input[start + x];
        }
    }
}

#[kernel(threads = [16, 4])]
fn stacked_warps(input: &[u32], out: WarpRows<u32>) {
    for (y, row) in out {
        let start = y * row.width();
        row.into_iter().for_each(|(x, slot)| *slot += input[start + x]);
    }
}

type Launcher = fn(&Slice<u32>, &mut Buffer<u32>, &Stream, Grid) -> Result<()>;

/// Each kernel's name and launch, with grids that fall short of covering its output in one way each.
fn kernels() -> [(&'static str, Launcher, Vec<Grid>); 5] {
    [
        (
            "volume",
            |input, out, on, grid| volume(input, out.as_3d(WIDTH, HEIGHT)?).launch(on, grid),
            [[36, 9, 3], [37, 8, 3], [37, 9, 2]].map(|blocks| Grid::new(blocks, 1)).into(),
        ),
        (
            "zipped",
            |input, out, on, grid| zipped(input, out, &mut on.zeroed(LEN)?).launch(on, grid),
            vec![Grid::new(2, LEN / 2)],
        ),
        (
            "mixed",
            |input, out, on, grid| mixed(input, on.zeroed(15)?.as_2d(5)?, out).launch(on, grid),
            vec![Grid::new(1, [5, 3]), Grid::new(1, [5, 2])],
        ),
        (
            "warps",
            |input, out, on, grid| warps(input, out.as_2d(WIDTH)?).launch(on, grid),
            vec![Grid::new(13, 64), Grid::new(30, 48), Grid::new(60, 16), Grid::new(27, [32, 2])],
        ),
        (
            "blocks",
            |input, out, on, grid| blocks(input, out.as_2d(WIDTH)?).launch(on, grid),
            vec![Grid::new(26, 64), Grid::new(27, [8, 2]), Grid::new([27, 1, 2], 8)],
        ),
    ]
}

#[test]
fn either_entry_gives_the_same_values_and_the_same_panic() -> Result<()> {
    let device = Device::best()?;
    let values = Vec::from_iter(1..=LEN as u32);
    let input = device.upload(&values)?;
    for (name, launch, short_grids) in kernels() {
        for grid in short_grids.into_iter().chain([Grid::auto(), Grid::auto().with_block(32)]) {
            let run =
                |len| collect(&device, LEN, |out, on| launch(&input.slice(..len)?, out, on, grid));
            assert_eq!(run(LEN)?, values, "{name} on {grid:?}");
            let (message, ..) = panic_in(&run(LEN - 1).unwrap_err());
            assert!(message.ends_with("the len is 998 but the index is 998"), "{name}: {message}");
        }
    }
    Ok(())
}

#[test]
fn an_automatic_grid_takes_the_fast_entry() -> Result<()> {
    let device = Device::best()?;
    let launch_all = || {
        let input = device.zeroed(LEN)?;
        kernels().into_iter().try_for_each(|(_, launch, _)| {
            collect(&device, LEN, |out, on| launch(&input.slice(..)?, out, on, Grid::auto()))
                .map(drop)
        })
    };
    let Some([_, log]) = Child::new().env("WARPWEFT_LOG", "1").output(launch_all)? else {
        return Ok(());
    };
    let has_fast_entries = has_fast_entries(&device)?;
    assert!(!log.contains("general entry"), "{log}");
    for (name, ..) in kernels() {
        assert!(
            !has_fast_entries || log.contains(&format!("`{name}` takes its fast entry")),
            "{log}"
        );
    }
    Ok(())
}

#[test]
fn rows_take_the_fast_entry_with_a_block_of_two_axes() -> Result<()> {
    let device = Device::best()?;
    let launch_all = || {
        let values = Vec::from_iter(1..=LEN as u32);
        let (input, rows) = (device.upload(&values)?, LEN / WIDTH);
        // The second grid of each kernel is too small for its fast entry.
        for blocks in [rows, rows - 1] {
            let found = collect(&device, LEN, |out, on| {
                flat_blocks(&input, out.as_2d(WIDTH)?).launch(on, Grid::new(blocks, [5, 3]))
            })?;
            assert_eq!(found, values);
            let found = collect(&device, LEN, |out, on| {
                let grid = Grid::new(blocks.div_ceil(2), [16, 4]);
                stacked_warps(&input, out.as_2d(WIDTH)?).launch(on, grid)
            })?;
            assert_eq!(found, values);
        }
        Ok(())
    };
    let Some([_, log]) = Child::new().env("WARPWEFT_LOG", "1").output(launch_all)? else {
        return Ok(());
    };
    let expected = usize::from(has_fast_entries(&device)?);
    for name in ["flat_blocks", "stacked_warps"] {
        let fast = format!("`{name}` takes its fast entry");
        assert_eq!(log.matches(&fast).count(), expected, "{log}");
    }
    Ok(())
}
