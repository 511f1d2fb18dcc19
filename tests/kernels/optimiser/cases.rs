//! Random numbers for a shape to loop and index with, which favour the values where arithmetic wraps.

use fastrand::Rng;
use warpweft::DeviceData;

/// The most elements in a slice.
pub const LONGEST: usize = 300;

#[derive(Clone, Copy, Debug, DeviceData)]
pub struct Numbers {
    pub start: usize,
    /// At most 40 past `start`, modulo any width, so a loop between them is short.
    pub end: usize,
    /// At least 1, in 32 bits too.
    pub step: usize,
    pub stride: usize,
    pub base: usize,
    pub limit: usize,
}

impl Numbers {
    pub fn new(random: &mut Rng) -> Self {
        let start = number(random, 20);
        let count = if random.bool() { random.usize(..10) } else { random.usize(..=40) };
        let step = number(random, 6);
        Numbers {
            start,
            end: start.wrapping_add(count),
            step: if step as u32 == 0 { step + 1 } else { step },
            stride: number(random, 6),
            base: number(random, 60),
            limit: number(random, 80),
        }
    }
}

/// Mostly a number below `usual`. Otherwise one near a power of two, or a small negative one.
fn number(random: &mut Rng, usual: usize) -> usize {
    match random.u8(..16) {
        0 => random.usize(1..12).wrapping_neg(),
        1 | 2 => near_an_edge(random),
        _ => random.usize(..usual),
    }
}

/// A number within three of where some type's arithmetic wraps.
pub fn near_an_edge(random: &mut Rng) -> usize {
    const EDGES: [usize; 8] = [0, 1 << 8, 1 << 16, 1 << 31, 1 << 32, 1 << 61, 1 << 62, 1 << 63];
    EDGES[random.usize(..EDGES.len())].wrapping_add_signed(random.isize(-3..=3))
}

/// The slices that a shape gets are windows on larger buffers.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub numbers: Numbers,
    /// For `a`, `b` and `out`. They give every misalignment.
    pub offsets: [usize; 3],
    pub lens: [usize; 3],
}

impl Case {
    /// The length of a buffer that holds any window.
    pub const BUFFER: usize = LONGEST + 4;

    pub fn new(random: &mut Rng) -> Self {
        let offsets = [(); 3].map(|()| if random.bool() { 0 } else { random.usize(..4) });
        Case { numbers: Numbers::new(random), offsets, lens: [LONGEST; 3] }
    }

    pub fn with_len(mut self, slice: usize, len: usize) -> Self {
        self.lens[slice] = len;
        self
    }

    pub fn windows(&self) -> [std::ops::Range<usize>; 3] {
        [0, 1, 2].map(|slice| self.offsets[slice]..self.offsets[slice] + self.lens[slice])
    }
}
