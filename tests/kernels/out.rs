//! The outputs whose elements threads own, alone and zipped.

use warpweft::Result;
use warpweft::prelude::*;

use crate::{SHAPES, collect};

#[test]
fn any_grid_visits_each_element_once() -> Result<()> {
    #[kernel]
    fn visit(out: Out<[usize; 3]>) {
        let len = out.len();
        for (i, slot) in out {
            *slot = [slot[0] + 1, i, len];
        }
    }

    let device = Device::best()?;
    for (blocks, threads) in SHAPES {
        for len in [0, 1, 99, 1000] {
            let found = collect(&device, len, |out, stream| {
                visit(out).launch(stream, Grid::new(blocks, threads))
            })?;
            assert_eq!(found, (0..len).map(|i| [1, i, len]).collect::<Vec<_>>());
        }
    }
    Ok(())
}

#[test]
fn any_grid_visits_each_chunk_and_the_tail_once_and_nothing_around_them() -> Result<()> {
    #[kernel]
    fn add<const N: usize>(x: &[u32], y: OutChunks<u32, N>) {
        assert_eq!((y.len(), y.is_empty()), (x.len(), x.is_empty()));
        let ((x, x_tail), (y, y_tail)) = (x.as_chunks::<N>(), y.split());
        for (i, y) in y {
            *y = std::array::from_fn(|k| y[k] + x[i][k]);
        }
        for (i, y) in y_tail {
            *y += x_tail[i];
        }
    }

    fn check<const N: usize>() -> Result<()> {
        let device = Device::best()?;
        let x = device.upload(&Vec::from_iter(1..=120))?;
        for (start, (blocks, threads)) in SHAPES.into_iter().enumerate() {
            for len in [0, 1, N - 1, N, 98, 99] {
                let range = start..start + len;
                let found = collect(&device, 120, |y, stream| {
                    add::<N>(x.slice(range.clone())?, &mut y.slice_mut(range.clone())?)
                        .launch(stream, Grid::new(blocks, threads))
                })?;
                let expected = (0..120).map(|i| if range.contains(&i) { i as u32 + 1 } else { 0 });
                assert_eq!(found, expected.collect::<Vec<_>>());
            }
        }
        Ok(())
    }

    check::<3>()?;
    check::<4>()
}

#[test]
fn any_grid_visits_each_element_of_an_image_once() -> Result<()> {
    #[kernel]
    fn visit(out: Out2d<[usize; 5]>) {
        let (width, height) = (out.width(), out.height());
        for ((x, y), slot) in out {
            *slot = [slot[0] + 1, x, y, width, height];
        }
    }

    let device = Device::best()?;
    for (blocks, threads) in SHAPES {
        for (width, height) in [(1, 1), (1, 70), (70, 1), (37, 29), (64, 64)] {
            let found = collect(&device, width * height, |out, stream| {
                visit(out.as_2d(width)?).launch(stream, Grid::new(blocks, threads))
            })?;
            let expected = (0..width * height).map(|i| [1, i % width, i / width, width, height]);
            assert_eq!(found, expected.collect::<Vec<_>>());
        }
    }
    Ok(())
}

#[test]
fn any_grid_visits_each_element_of_a_volume_once() -> Result<()> {
    #[kernel]
    fn visit(out: Out3d<[usize; 7]>) {
        let (width, height, depth) = (out.width(), out.height(), out.depth());
        for ((x, y, z), slot) in out {
            *slot = [slot[0] + 1, x, y, z, width, height, depth];
        }
    }

    let device = Device::best()?;
    for (blocks, threads) in SHAPES {
        for (width, height, depth) in [(1, 1, 1), (1, 1, 40), (1, 40, 1), (40, 1, 1), (17, 7, 19)] {
            let len = width * height * depth;
            let found = collect(&device, len, |out, stream| {
                visit(out.as_3d(width, height)?).launch(stream, Grid::new(blocks, threads))
            })?;
            let element =
                |i| [1, i % width, i / width % height, i / width / height, width, height, depth];
            assert_eq!(found, Vec::from_iter((0..len).map(element)));
        }
    }
    for (width, height) in [(2, 2), (0, 6), (usize::MAX, 2)] {
        let error = device.zeroed::<u8>(6)?.as_3d(width, height).unwrap_err().to_string();
        assert!(error.contains(&format!("layers of {width} by {height}")), "{error}");
    }
    Ok(())
}

/// Defines a test of two zipped outputs, given the arguments that a buffer of 24 elements makes in two
/// shapes, and the rank of an index in the first.
macro_rules! zip_tests {
    ($($name:ident: $kind:ident $(<$axes:literal>)?, |$buffer:ident| [$alike:expr, $unlike:expr], |$index:pat_param| $rank:expr;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            const LINE: u32 = line!();
            #[kernel]
            fn pair(mut ranks: $kind<usize $(, $axes)?>, visits: $kind<u8 $(, $axes)?>) {
                for ($index, (rank, visits)) in (&mut ranks, visits).zipped() {
                    (*rank, *visits) = ($rank, *visits + 1);
                }
                ranks.into_iter().for_each(|(_, rank)| *rank += 100);
            }

            let device = Device::best()?;
            let mut visits = device.zeroed(24)?;
            for (blocks, threads) in SHAPES {
                let ranks = collect(&device, 24, |ranks, stream| {
                    let $buffer = ranks;
                    let first = $alike;
                    let $buffer = &mut visits;
                    pair(first, $alike).launch(stream, Grid::new(blocks, threads))
                })?;
                assert_eq!(ranks, Vec::from_iter(100..124));
            }
            assert_eq!(visits.to_vec()?, [SHAPES.len() as u8; 24]);

            let error = collect(&device, 24, |ranks, stream| {
                let $buffer = ranks;
                let first = $alike;
                let $buffer = &mut visits;
                pair(first, $unlike).launch(stream, Grid::auto())
            })
            .unwrap_err();
            let panic = error.panic().expect("a panic");
            assert_eq!(panic.message, "the zipped outputs differ in length or shape");
            assert_eq!(panic.source.as_ref().map(|at| (&*at.file, at.line)), Some((file!(), LINE)));
            Ok(())
        }
    )*};
}

zip_tests! {
    zipped_lines_must_match: Out, |buffer| [buffer, &mut buffer.slice_mut(..23)?], |i| i;
    zipped_images_must_match: Out2d, |buffer| [buffer.as_2d(4)?, buffer.as_2d(6)?], |(x, y)| y * 4 + x;
    zipped_volumes_must_match: Out3d, |buffer| [buffer.as_3d(4, 3)?, buffer.as_3d(4, 2)?],
        |(x, y, z)| z * 12 + y * 4 + x;
    zipped_views_must_match: OutView<2>, |buffer| [buffer.view_mut([6, 4])?, buffer.view_mut([4, 6])?],
        |[y, x]| y * 4 + x;
}

#[test]
fn a_covering_grid_gives_each_thread_the_pixel_at_its_own_index() -> Result<()> {
    #[kernel]
    fn is_own(out: Out2d<bool>) {
        let index = thread::global_index();
        for (place, slot) in out {
            *slot = place == (index.x, index.y);
        }
    }

    let found = collect(&Device::best()?, 20 * 10, |out, stream| {
        is_own(out.as_2d(20)?).launch(stream, Grid::new([3, 3], [8, 4]))
    })?;
    assert_eq!(found, [true; 200]);
    Ok(())
}

#[test]
fn a_second_pass_sees_the_first_and_outputs_walk_in_step() -> Result<()> {
    #[kernel]
    fn passes(mut first: Out<u32>, second: Out<u32>) {
        for (_, slot) in &mut first {
            *slot *= 2;
        }
        for ((_, first), (_, second)) in first.iter_mut().zip(second) {
            *second = *first + 1;
        }
    }

    let device = Device::best()?;
    let mut first = device.upload(&[1, 2, 3, 4, 5])?;
    let second =
        collect(&device, 5, |out, stream| passes(&mut first, out).launch(stream, Grid::new(1, 2)))?;
    assert_eq!((first.to_vec()?, second), (vec![2, 4, 6, 8, 10], vec![3, 5, 7, 9, 11]));
    Ok(())
}

#[test]
fn cells_take_a_scatter_of_any_alignment() -> Result<()> {
    #[kernel]
    fn reverse<T: warpweft::Pod>(input: &[DeviceCell<T>], out: &[DeviceCell<T>]) {
        for i in grid::indices(input.len()) {
            out[input.len() - 1 - i].set(input[i].get());
        }
    }

    fn check<T>(make: fn(u8) -> T) -> Result<()>
    where
        T: warpweft::Pod + DeviceData + PartialEq + std::fmt::Debug,
    {
        let device = Device::best()?;
        let mut input = device.upload(&(0..100).map(make).collect::<Vec<_>>())?;
        let found = collect::<T>(&device, 100, |out, stream| {
            reverse::<T>(&mut input, out).launch(stream, Grid::new(2, 16))
        })?;
        assert_eq!(found, (0..100).rev().map(make).collect::<Vec<_>>());
        Ok(())
    }

    check(|i| [i, i + 1, i + 2])?;
    check(|i| -i16::from(i))?;
    check(|i| [f32::from(i), 0.5, -1.0])?;
    check(|i| u128::from(i) << 100 | 7)
}
