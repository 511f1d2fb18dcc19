//! `WarpRows` and `BlockRows`.

use warpweft::Result;
use warpweft::prelude::*;

use crate::{SHAPES, collect, volume};

/// Widths and heights.
const SIZES: [(usize, usize); 5] = [(1, 1), (1, 45), (31, 3), (70, 11), (1100, 2)];

/// Defines the same tests for each owner, given its reduction and how many threads of a block it has.
macro_rules! row_tests {
    ($module:ident: $rows:ident, $reduce:path, |$threads:ident| $sharers:expr) => {
        mod $module {
            use super::*;

            #[test]
            fn any_grid_gives_each_element_to_one_thread_of_its_rows_owner() -> Result<()> {
                #[kernel(max_threads = 1024)]
                fn visit(out: $rows<[usize; 6]>) {
                    let height = out.height();
                    for (y, mut row) in out {
                        let (width, sharers) = (row.width(), $reduce(1, usize::wrapping_add));
                        for (x, slot) in &mut row {
                            *slot = [slot[0] + 1, x, y, width, height, sharers];
                        }
                        for x in 0..width + 40 {
                            row.get_mut(x).into_iter().for_each(|slot| slot[0] += 10);
                        }
                        assert!(row.columns().eq(row.into_iter().map(|(x, _)| x)));
                    }
                }

                let device = Device::best()?;
                for (blocks, threads) in SHAPES {
                    let $threads = volume(threads);
                    for (width, height) in SIZES {
                        let found = collect(&device, width * height, |out, stream| {
                            visit(out.as_2d(width)?).launch(stream, Grid::new(blocks, threads))
                        })?;
                        let expected = (0..width * height)
                            .map(|i| [11, i % width, i / width, width, height, $sharers]);
                        assert_eq!(found, Vec::from_iter(expected), "{blocks:?} of {threads:?}");
                    }
                }
                Ok(())
            }

            #[test]
            fn rows_are_zipped_with_a_result_for_each_and_with_each_other() -> Result<()> {
                #[kernel]
                fn spread<T: Copy + From<u32>>(
                    input: &[u32],
                    differences: $rows<u32>,
                    copies: $rows<T>,
                    sums: $rows<u32>,
                ) {
                    let width = copies.width();
                    for (y, (difference, copy, mut result)) in (differences, copies, sums).zipped()
                    {
                        let input = &input[y * width..][..width];
                        let own = result.columns_of(width).map(|x| input[x]).sum();
                        let sum = $reduce(own, u32::wrapping_add);
                        result.fill(sum);
                        for (x, (difference, copy)) in (difference, copy).zipped() {
                            (*difference, *copy) = (sum - input[x], input[x].into());
                        }
                    }
                }

                let stream = Device::best()?.stream()?;
                let shapes = SHAPES.map(|(blocks, threads)| Grid::new(blocks, threads));
                for grid in shapes.into_iter().chain([Grid::auto(), Grid::auto().with_block(96)]) {
                    for (width, height) in SIZES {
                        let input =
                            Vec::from_iter((0..width * height).map(|i| (i * i % 101) as u32));
                        let mut differences = stream.zeroed(input.len())?;
                        let (mut copies, mut sums) =
                            (stream.zeroed(input.len())?, stream.zeroed(height)?);
                        let (first, second) = (differences.as_2d(width)?, copies.as_2d(width)?);
                        spread::<u64>(&stream.upload(&input)?, first, second, sums.as_2d(1)?)
                            .launch(&stream, grid)?;

                        let expected: Vec<u32> =
                            input.chunks(width).map(|row| row.iter().sum()).collect();
                        let difference = |(i, value): (usize, &u32)| expected[i / width] - value;
                        assert_eq!(sums.to_vec()?, expected, "{grid:?}");
                        assert!(
                            copies
                                .to_vec()?
                                .into_iter()
                                .eq(input.iter().map(|&value| u64::from(value)))
                        );
                        assert!(
                            differences
                                .to_vec()?
                                .into_iter()
                                .eq(input.iter().enumerate().map(difference))
                        );
                    }
                }
                Ok(())
            }
        }
    };
}

row_tests!(warps: WarpRows, warp::reduce, |threads| threads.min(32));
row_tests!(blocks: BlockRows, block::reduce, |threads| threads);

#[test]
fn zipped_rows_must_be_equally_many_and_equally_wide() -> Result<()> {
    #[kernel]
    fn pair(first: WarpRows<u32>, second: WarpRows<u32>) {
        for (_, rows) in (first, second).zipped() {
            rows.zipped().for_each(|(_, (first, second))| *first = *second);
        }
    }

    for (len, width) in [(8, 4), (6, 2)] {
        let error = collect(&Device::best()?, 12, |first, stream| {
            pair(first.as_2d(4)?, stream.zeroed(len)?.as_2d(width)?).launch(stream, Grid::auto())
        })
        .unwrap_err();
        assert!(error.to_string().contains("differ in length or shape"), "{error}");
    }
    Ok(())
}

#[test]
fn a_block_passes_each_of_its_rows_through_shared_memory() -> Result<()> {
    #[kernel]
    fn reverse(rows: BlockRows<u32>, scratch: DynamicShared<u32>) {
        for (_, mut row) in rows {
            row.iter_mut().for_each(|(x, value)| scratch[x].set(*value));
            block::sync();
            row.into_iter().for_each(|(x, value)| *value = scratch[scratch.len() - 1 - x].get());
            block::sync();
        }
    }

    let stream = Device::best()?.stream()?;
    let shapes = SHAPES.map(|(blocks, threads)| Grid::new(blocks, threads));
    for grid in shapes.into_iter().chain([Grid::auto()]) {
        let mut rows = stream.upload(&Vec::from_iter(0..300 * 7))?;
        reverse(rows.as_2d(300)?, 300).launch(&stream, grid)?;
        let expected = (0..300 * 7).map(|i| i / 300 * 300 + 299 - i % 300);
        assert_eq!(rows.to_vec()?, Vec::from_iter(expected), "{grid:?}");
    }
    Ok(())
}
