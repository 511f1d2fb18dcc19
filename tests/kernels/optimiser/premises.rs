//! Checks that the host takes over, for a whole grid at once. Optimised builds have those.

use fastrand::Rng;
use warpweft::Result;
use warpweft::prelude::*;

use super::cases::{LONGEST, Numbers};
use super::compare::{natively, panic_in};
use crate::collect;

/// What a shape works on: a place in an image of `width` by `height`, and the kernel's arguments.
#[derive(Clone, Copy)]
struct At<'a> {
    a: &'a [u32],
    x: usize,
    y: usize,
    width: usize,
    height: usize,
    n: usize,
    step: usize,
    word: u32,
}

#[kernel]
fn run(shape: impl Fn(At) -> u32, a: &[u32], n: usize, step: usize, word: u32, out: Out2d<u32>) {
    let (width, height) = (out.width(), out.height());
    for ((x, y), slot) in out {
        *slot = shape(At { a, x, y, width, height, n, step, word });
    }
}

fn digest(values: impl Iterator<Item = u32>) -> u32 {
    values.fold(1, |digest, value| digest.wrapping_mul(31).wrapping_add(value))
}

type Launcher<'a> =
    &'a dyn Fn(&warpweft::Slice<u32>, At, &mut Buffer<u32>, &Stream, Grid) -> Result<()>;

/// Compares a shape on random launches, each with the shortest slice that it fits and with one less.
fn check(shape: impl Fn(At) -> u32 + Copy + Send + Sync + 'static) -> Result<()> {
    check_both(&shape, &|a, At { n, step, word, width, .. }, out, stream, grid| {
        run(shape, a, n, step, word, out.as_2d(width)?).launch(stream, grid)
    })
}

fn check_both(shape: &dyn Fn(At) -> u32, launch: Launcher) -> Result<()> {
    let (device, mut random) = (Device::best()?, Rng::with_seed(3));
    let values: Vec<_> = (0..LONGEST).map(|_| random.u32(..)).collect();
    let buffer = device.upload(&values)?;
    let (mut finished, mut panicked) = (0, 0);
    for _ in 0..60 {
        let Numbers { base: n, step, start, .. } = Numbers::new(&mut random);
        let (width, height, word) = (random.usize(1..12), random.usize(1..5), start as u32);
        let at =
            |len, [x, y]: [usize; 2]| At { a: &values[..len], x, y, width, height, n, step, word };
        let expect = |len| {
            let place = |i| natively(|| shape(at(len, [i % width, i / width])));
            (0..width * height).map(place).collect::<Result<Vec<_>, _>>()
        };
        let block = [random.usize(1..6), random.usize(1..4)];
        let grid = Grid::new([width.div_ceil(block[0]), height.div_ceil(block[1])], block);

        let enough = Vec::from_iter(0..LONGEST).partition_point(|&len| expect(len).is_err());
        for len in [enough, enough.saturating_sub(1)] {
            let found = collect(&device, width * height, |out, stream| {
                launch(&buffer.slice(..len)?, at(len, [0, 0]), out, stream, grid)
            });
            let case = (len, width, height, block, n, step, word);
            match found {
                Ok(found) => assert_eq!(Ok(found), expect(len), "{case:?}"),
                Err(error) => {
                    let panic = error.panic().expect("a panic");
                    let place = [0, 1].map(|axis| {
                        panic.block[axis] as usize * block[axis] + panic.thread[axis] as usize
                    });
                    assert_eq!(
                        Err(panic_in(&error)),
                        natively(|| shape(at(len, place))),
                        "{case:?}"
                    );
                }
            }
            *if expect(len).is_ok() { &mut finished } else { &mut panicked } += 1;
        }
    }
    assert!(finished >= 10 && panicked >= 10, "{finished} finished, and {panicked} panicked");
    Ok(())
}

#[test]
fn an_index_may_have_an_offset_and_a_stride() -> Result<()> {
    check(|At { a, x, y, n, step, .. }| a[y.wrapping_mul(step).wrapping_add(x).wrapping_add(n)])
}

#[test]
fn a_guard_keeps_neighbours_inside() -> Result<()> {
    check(|At { a, x, y, width, height, .. }| {
        let i = y * width + x;
        let is_inner = x > 0 && y > 0 && x < width - 1 && y + 1 != height;
        if is_inner { a[i - 1] ^ a[i + 1] ^ a[i - width] ^ a[i + width] } else { a[x] }
    })
}

#[test]
fn a_guard_that_is_off_by_one_does_not() -> Result<()> {
    check(|At { a, x, n, step, .. }| {
        if x + 1 >= step && x <= n {
            a[(x + 2).wrapping_sub(step).wrapping_sub(n % 2)]
        } else {
            a[0]
        }
    })
}

#[test]
fn an_index_may_wrap_in_32_bits() -> Result<()> {
    check(|At { a, x, n, word, .. }| {
        a[(x as u32).wrapping_add(word) as usize] ^ a[(n.wrapping_add(x) as u8) as usize]
    })
}

#[test]
fn an_index_may_run_backwards_or_be_clamped() -> Result<()> {
    check(|At { a, x, y, n, step, .. }| {
        a[n.wrapping_sub(x)] ^ a[(x + y).min(step)] ^ a[x.saturating_sub(step).max(y)]
    })
}

#[test]
fn an_index_may_be_divided_and_masked() -> Result<()> {
    check(|At { a, x, y, n, step, .. }| {
        a[x.wrapping_add(n) / step] ^ a[(x * 5) % step] ^ a[((x << 2) & n) | y]
    })
}

#[test]
fn checked_arithmetic_still_panics() -> Result<()> {
    check(|At { a, x, n, word, .. }| {
        let product = word.checked_mul(x as u32).expect("the product");
        a[x] ^ word.checked_add(n as u32).expect("the sum") ^ product
    })
}

#[test]
fn an_assertion_may_compare_for_equality() -> Result<()> {
    check(|At { a, x, y, n, step, .. }| {
        assert!(x != n, "met");
        assert!(step > 2 || y == 0, "tall");
        if x == step { a[x + y] } else { a[y] }
    })
}

#[test]
fn counters_of_nested_loops_index() -> Result<()> {
    check(|At { a, x, y, width, height, step, .. }| {
        let row =
            |row: usize| digest((x..width).map(|k| a[row.wrapping_mul(step).wrapping_add(k)]));
        digest((y..height).map(row))
    })
}

#[test]
fn a_counter_may_wrap_past_its_start() -> Result<()> {
    check(|At { a, x, width, step, .. }| {
        let (mut k, mut sum) = (x as u32 + 1, 0);
        for _ in 0..20 {
            if k >= width as u32 + 4 {
                break;
            }
            sum ^= a[k.wrapping_sub(1) as usize];
            k = k.wrapping_add(step as u32);
        }
        sum
    })
}

#[test]
fn a_counter_may_stride() -> Result<()> {
    check(|At { a, x, width, step, .. }| {
        let (mut k, mut sum) = (x, 0u32);
        while k < 4 * width {
            sum = sum.rotate_left(1) ^ a[k];
            k += (step & 0xffff) + 1;
        }
        sum
    })
}

#[test]
fn a_kernel_without_an_out_runs_on_a_grid_of_any_shape() -> Result<()> {
    #[kernel]
    fn ranks(out: &[DeviceCell<u32>]) {
        out[thread::global_rank()].set(thread::rank() + 1);
    }

    let device = Device::best()?;
    for (blocks, threads) in [([2, 1], [6, 1]), ([2, 1], [3, 2]), ([1, 2], [6, 1])] {
        let run = |len| {
            collect::<u32>(&device, len, |out, on| {
                ranks(out).launch(on, Grid::new(blocks, threads))
            })
        };
        assert_eq!(run(12)?, [1, 2, 3, 4, 5, 6].repeat(2));
        assert!(run(11).unwrap_err().to_string().contains("the len is 11 but the index is 11"));
    }
    Ok(())
}

#[test]
fn a_usize_past_32_bits_arrives_whole() -> Result<()> {
    #[kernel]
    fn echo(n: usize, out: Out<usize>) {
        out.into_iter().for_each(|(_, slot)| *slot = n);
    }

    let device = Device::best()?;
    for n in [7, u32::MAX as usize, 1 << 32, 7, 7 + (1 << 32)] {
        assert_eq!(collect(&device, 1, |out, on| echo(n, out).launch(on, Grid::for_len(1)))?, [n]);
    }
    Ok(())
}

#[test]
fn an_index_may_be_signed() -> Result<()> {
    check(|At { a, x, y, width, height, step, .. }| {
        let (x, y, width, reach) = (x as i32, y as i32, width as i32, step as i32 % 3);
        let places = (-reach..=reach).flat_map(|down| [(x - 1, y + down), (x + reach, y + down)]);
        let inside =
            places.filter(|(x, y)| (0..width).contains(x) && (0..height as i32).contains(y));
        digest(inside.map(|(x, y)| a[(y * width + x) as usize]))
            ^ a[(x - reach).unsigned_abs() as usize]
    })
}

#[test]
fn an_index_may_be_chosen_or_go_round() -> Result<()> {
    check(|At { a, x, y, width, .. }| {
        let left = if x == 0 { width - 1 } else { x - 1 };
        a[y * width + left] ^ a[y * width + (x + 1) % width]
    })
}

#[test]
fn a_bound_may_be_a_field_of_a_closure() -> Result<()> {
    let sizes = [[1, 1], [3, 5], [9, 2]].map(std::hint::black_box);
    sizes.into_iter().try_for_each(|[count, pitch]: [usize; 2]| {
        check(move |At { a, x, .. }| digest((0..=count).map(|k| a[k * pitch + x])))
    })
}

#[test]
fn a_column_may_be_walked_in_either_direction() -> Result<()> {
    check(|At { a, x, width, step, .. }| {
        let rows = 9 + step % 8;
        digest((0..rows).map(|k| a[k * width + x]))
            ^ digest((0..rows as i32).rev().map(|k| a[(k * width as i32) as usize]))
    })
}
