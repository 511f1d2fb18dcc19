//! Runs a shape on a whole grid and natively, and compares the values, the panic and the entry that ran.

use fastrand::Rng;
use warpweft::prelude::*;
use warpweft::{Result, Slice};

use super::cases::{LONGEST, Numbers, near_an_edge};
use super::compare::{natively, panic_in};
use super::entries::{Entry, has_fast_entries, note_entry, with_entry};
use crate::collect;

const LAUNCHES: usize = 60;

/// A struct among the arguments.
#[derive(Clone, Copy, Debug, DeviceData)]
pub struct Layout {
    pub pitch: usize,
    pub rows: u32,
    /// It is often negative.
    pub shift: i32,
}

/// What a shape works on: a place in an image of `width` by `height`, and the kernel's arguments.
#[derive(Clone, Copy, Debug)]
pub struct At<'a> {
    pub a: &'a [u32],
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
    pub n: usize,
    pub step: usize,
    pub word: u32,
    pub layout: Layout,
    /// In half the launches it is near a power of two, such as 2<sup>31</sup>.
    pub far: u64,
    /// It is less than 20 past `far`, modulo any width.
    pub farther: u64,
}

#[kernel]
#[allow(clippy::too_many_arguments, reason = "each kind of argument has its own preconditions")]
fn run(
    shape: impl Fn(At) -> u32,
    a: &[u32],
    n: usize,
    step: usize,
    word: u32,
    layout: Layout,
    far: u64,
    farther: u64,
    entry: &[DeviceCell<u32>],
    out: Out2d<u32>,
) {
    note_entry(entry);
    let (width, height) = (out.width(), out.height());
    for ((x, y), slot) in out {
        *slot = shape(At { a, x, y, width, height, n, step, word, layout, far, farther });
    }
}

#[inline(always)]
pub fn digest(values: impl Iterator<Item = u32>) -> u32 {
    values.fold(1, |digest, value| digest.wrapping_mul(31).wrapping_add(value))
}

/// Compares a shape on random launches, each with the shortest slice that it fits, with one element less, and with
/// the longest. Some must take the fast entry.
pub fn check(shape: impl Fn(At) -> u32 + Copy + Send + Sync + 'static) -> Result<()> {
    count_fast_panics(shape).map(drop)
}

/// Does the same for a shape whose checks all become preconditions, so that its fast entry never panics.
pub fn check_proven(shape: impl Fn(At) -> u32 + Copy + Send + Sync + 'static) -> Result<()> {
    assert_eq!(count_fast_panics(shape)?, 0, "a check is left in the fast entry");
    Ok(())
}

fn count_fast_panics(shape: impl Fn(At) -> u32 + Copy + Send + Sync + 'static) -> Result<usize> {
    check_both(&shape, &|a, at, [entry, out], stream, grid| {
        let At { n, step, word, layout, far, farther, width, .. } = at;
        run(shape, a, n, step, word, layout, far, farther, entry, out.as_2d(width)?)
            .launch(stream, grid)
    })
}

type Launcher<'a> = &'a dyn Fn(&Slice<u32>, At, [&mut Buffer<u32>; 2], &Stream, Grid) -> Result<()>;

fn check_both(shape: &dyn Fn(At) -> u32, launch: Launcher) -> Result<usize> {
    let (device, mut random) = (Device::best()?, Rng::with_seed(3));
    let values: Vec<_> = (0..LONGEST).map(|_| random.u32(..)).collect();
    let buffer = device.upload(&values)?;
    let mut ends = Vec::new();
    for _ in 0..LAUNCHES {
        let arguments = arguments(&mut random);
        let At { width, height, .. } = arguments;
        let at = |len, [x, y]: [usize; 2]| At { a: &values[..len], x, y, ..arguments };
        let expect = |len| {
            let place = |i| natively(|| shape(at(len, [i % width, i / width])));
            (0..width * height).map(place).collect::<Result<Vec<_>, _>>()
        };
        let block = [random.usize(1..6), random.usize(1..4)];
        let grid = Grid::new([width.div_ceil(block[0]), height.div_ceil(block[1])], block);

        let enough = Vec::from_iter(0..LONGEST).partition_point(|&len| expect(len).is_err());
        for len in [enough, enough.saturating_sub(1), LONGEST] {
            let (found, entry) = with_entry(&device, |entry| {
                collect(&device, width * height, |out, stream| {
                    launch(&buffer.slice(..len)?, arguments, [entry, out], stream, grid)
                })
            })?;
            let case = (len, block, entry, arguments);
            ends.push((entry == Entry::Fast, found.is_ok()));
            match found {
                Ok(found) => assert_eq!(Ok(found), expect(len), "{case:?}"),
                Err(error) => {
                    let panic = error.panic().unwrap_or_else(|| panic!("{error}"));
                    let place = [0, 1].map(|axis| {
                        panic.block[axis] as usize * block[axis] + panic.thread[axis] as usize
                    });
                    let expected = natively(|| shape(at(len, place)));
                    assert_eq!(Err(panic_in(&error)), expected, "{case:?}");
                }
            }
        }
    }
    let count = |end| ends.iter().filter(|&&own| own == end).count();
    let [finished, panicked] =
        [true, false].map(|is_ok| [true, false].map(|is_fast| count((is_fast, is_ok))));
    let tally = format!("[fast, other]: {finished:?} finished, and {panicked:?} panicked");
    assert!(finished[0] + finished[1] >= 10 && panicked[0] + panicked[1] >= 10, "{tally}");
    assert_eq!(finished[0] >= 10, has_fast_entries(&device)?, "{tally}");
    Ok(panicked[0])
}

/// Random arguments, with an empty slice.
fn arguments(random: &mut Rng) -> At<'static> {
    let Numbers { base: n, step, start, stride: pitch, .. } = Numbers::new(random);
    let (width, height, word) = (random.usize(1..12), random.usize(1..5), start as u32);
    let shift = match random.u8(..8) {
        0 => near_an_edge(random) as i32,
        _ => random.i32(-3..8),
    };
    let layout = Layout { pitch, rows: random.u32(..7), shift };
    let far = if random.bool() { near_an_edge(random) } else { random.usize(..30) } as u64;
    let far = far.wrapping_sub(random.u64(..12) * u64::from(far > 30));
    let farther = far.wrapping_add(random.u64(..20));
    At { a: &[], x: 0, y: 0, width, height, n, step, word, layout, far, farther }
}
