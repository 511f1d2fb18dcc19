//! `Grid::auto`.

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::collect;

/// A grid's blocks, and its block.
type Shape = [[u32; 3]; 2];

fn shape() -> Shape {
    [grid::size().into(), block::size().into()]
}

/// The shape that a launch writes to each of `len` elements.
fn shape_of(
    len: usize,
    launch: impl FnOnce(&mut Buffer<Shape>, &Stream) -> Result<()>,
) -> Result<Shape> {
    let found = collect(&Device::best()?, len, launch)?;
    assert!(found.iter().all(|&shape| shape == found[0]), "an element was left out");
    Ok(found[0])
}

#[kernel]
fn line(out: Out<Shape>) {
    out.into_iter().for_each(|(_, slot)| *slot = shape());
}

#[kernel]
fn image(out: Out2d<Shape>) {
    out.into_iter().for_each(|(_, slot)| *slot = shape());
}

#[kernel(max_threads = 100)]
fn warps(out: WarpRows<Shape>) {
    out.into_iter().for_each(|(_, mut row)| row.fill(shape()));
}

#[test]
fn each_kind_of_output_gets_an_owner_for_each_element_or_row() -> Result<()> {
    #[kernel]
    fn chunks(out: OutChunks<Shape, 4>) {
        let (whole, tail) = out.split();
        whole.into_iter().for_each(|(_, chunk)| *chunk = [shape(); 4]);
        tail.into_iter().for_each(|(_, slot)| *slot = shape());
    }
    #[kernel]
    fn view(out: OutView<Shape, 2>) {
        out.into_iter().for_each(|(_, slot)| *slot = shape());
    }
    #[kernel]
    fn volume(out: Out3d<Shape>) {
        out.into_iter().for_each(|(_, slot)| *slot = shape());
    }
    #[kernel]
    fn blocks(out: BlockRows<Shape>) {
        out.into_iter().for_each(|(_, mut row)| row.fill(shape()));
    }

    let auto = Grid::auto();
    let found = [
        shape_of(513, |out, on| line(out).launch(on, auto))?,
        shape_of(1030, |out, on| chunks(out).launch(on, auto))?,
        shape_of(3, |out, on| chunks(out).launch(on, auto))?,
        shape_of(600, |out, on| view(out.view_mut([20, 30])?).launch(on, auto))?,
        shape_of(40 * 17, |out, on| image(out.as_2d(40)?).launch(on, auto))?,
        shape_of(40 * 9 * 3, |out, on| volume(out.as_3d(40, 9)?).launch(on, auto))?,
        shape_of(5 * 10, |out, on| warps(out.as_2d(5)?).launch(on, auto))?,
        shape_of(300 * 7, |out, on| blocks(out.as_2d(300)?).launch(on, auto))?,
    ];
    let expected = [
        [[3, 1, 1], [256, 1, 1]],
        [[2, 1, 1], [256, 1, 1]],
        [[1, 1, 1], [256, 1, 1]],
        [[3, 1, 1], [256, 1, 1]],
        [[2, 3, 1], [32, 8, 1]],
        [[2, 2, 3], [32, 8, 1]],
        [[4, 1, 1], [96, 1, 1]],
        [[7, 1, 1], [256, 1, 1]],
    ];
    assert_eq!(found, expected);
    Ok(())
}

#[test]
fn a_given_block_is_kept_and_the_largest_output_decides() -> Result<()> {
    #[kernel(threads = [8, 4])]
    fn both(first: Out<Shape>, _second: Out<u8>) {
        first.into_iter().for_each(|(_, slot)| *slot = shape());
    }

    let auto = Grid::auto();
    for (len, blocks) in [(0, 2), (100, 4)] {
        let found = shape_of(33, |out, on| both(out, &mut on.zeroed(len)?).launch(on, auto))?;
        assert_eq!(found, [[blocks, 1, 1], [8, 4, 1]]);
    }
    let found = shape_of(10, |out, on| warps(out.as_2d(1)?).launch(on, auto.with_block(70)))?;
    assert_eq!(found, [[5, 1, 1], [70, 1, 1]]);
    for (threads, kind) in [(0, ErrorKind::InvalidInput), (128, ErrorKind::Limit)] {
        let launched =
            shape_of(1, |out, on| warps(out.as_2d(1)?).launch(on, auto.with_block(threads)));
        assert_eq!(launched.unwrap_err().kind(), kind);
    }
    Ok(())
}

#[test]
fn a_grid_shrinks_to_the_limit_of_an_axis_or_of_a_cooperative_launch() -> Result<()> {
    let single = Grid::auto().with_block(1);
    let found = shape_of(70_000, |out, on| image(out.as_2d(1)?).launch(on, single))?;
    assert_eq!(found[0], [1, 65_535, 1]);
    let found = shape_of(20_000, |out, on| line(out).launch(on, single.cooperative()))?;
    assert!((2..20_000).contains(&found[0][0]), "{found:?}");
    Ok(())
}

#[test]
fn a_graph_keeps_the_grid_that_was_chosen() -> Result<()> {
    let found = shape_of(300, |out, on| {
        let graph = on.device().capture(|stream| line(out).launch(stream, Grid::auto()))?;
        graph.launch(on)
    })?;
    assert_eq!(found, [[2, 1, 1], [256, 1, 1]]);
    Ok(())
}

#[test]
fn empty_outputs_run_no_thread_and_a_kernel_without_outputs_is_refused() -> Result<()> {
    #[kernel]
    fn never(_line: Out<u8>, _volume: Out3d<u8>, _rows: BlockRows<u8>, ran: &DeviceCell<u32>) {
        ran.set(1);
    }
    #[kernel]
    fn cells(_cells: &[DeviceCell<u32>]) {}

    let device = Device::best()?;
    let ran = collect::<u32>(&device, 1, |ran, on| {
        let (mut line, mut volume, mut rows) = (on.zeroed(0)?, on.zeroed(0)?, on.zeroed(0)?);
        never(&mut line, volume.as_3d(4, 4)?, rows.as_2d(9)?, ran).launch(on, Grid::auto())
    })?;
    assert_eq!(ran, [0]);

    let error =
        collect::<u32>(&device, 4, |out, on| cells(out).launch(on, Grid::auto())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().starts_with("cannot launch `cells`: `Grid::auto()`"), "{error}");
    Ok(())
}
