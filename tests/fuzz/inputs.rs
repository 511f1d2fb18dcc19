//! A launch's arguments, the same on each device.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::ops::Range;

use fastrand::Rng;
use warpweft::prelude::*;
use warpweft::{Pod, Result, Slice};

use crate::sample::{Sample, samples};
use crate::support::{MOST_THREADS, Mix, Tame};

/// Slices this long have every index that is not a risky one.
pub const LONG: usize = 4096;

pub trait Number: Sample + Mix + Pod + Send + Sync {
    /// Rust leaves open what a signalling NaN does.
    fn quiet(self) -> Self {
        self
    }

    /// A small number, or for an unsigned type its magnitude.
    fn small(number: i8) -> Self;
}

/// A buffer of each type, on one device.
pub struct Buffers {
    pub device: Device,
    by_type: HashMap<TypeId, Box<dyn Any + Send + Sync>>,
}

macro_rules! numbers {
    ($($integer:ty)*; $($float:ty)*) => {
        $(impl Number for $integer {
            fn small(number: i8) -> Self {
                number.try_into().unwrap_or(number.unsigned_abs() as Self)
            }
        })*
        $(impl Number for $float {
            fn quiet(self) -> Self {
                self.tame()
            }

            fn small(number: i8) -> Self {
                number.into()
            }
        })*

        impl Buffers {
            pub fn new(device: Device) -> Result<Buffers> {
                let all = [$(Self::one::<$integer>(&device)?,)* $(Self::one::<$float>(&device)?,)*];
                Ok(Buffers { device, by_type: all.into() })
            }
        }
    };
}

numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize; f32 f64);

impl Buffers {
    fn one<T: Number>(device: &Device) -> Result<(TypeId, Box<dyn Any + Send + Sync>)> {
        let values: Vec<T> = samples(2 * LONG).into_iter().map(T::quiet).collect();
        Ok((TypeId::of::<T>(), Box::new(device.upload(&values)?)))
    }
}

/// What differs between the launches of a kernel.
#[derive(Clone, Debug)]
pub struct Setting {
    pub n: usize,
    pub m: usize,
    pub blocks: u32,
    pub threads: [u32; 2],
    /// The length of the output.
    pub len: usize,
    windows: [Range<usize>; 2],
    seed: u64,
    /// Whether the two numbers are small enough to index with.
    is_small: bool,
}

impl Setting {
    pub const COUNT: u64 = 16;

    /// Threads that wait for each other come in whole warps, and each has one element.
    pub fn new(kernel: u64, round: u64, waits: bool) -> Setting {
        let mut rng = Rng::with_seed(kernel.wrapping_mul(Self::COUNT).wrapping_add(round));
        let whole = [[32, 1], [64, 1], [MOST_THREADS as u32, 1], [16, 4]];
        let threads = match waits || rng.bool() {
            true => whole[rng.usize(..whole.len())],
            false => [rng.u32(1..40), rng.u32(1..3)],
        };
        let blocks = rng.u32(1..3);
        let count = (blocks * threads[0] * threads[1]) as usize;
        let len = match round % 4 {
            _ if waits => count,
            0 => rng.usize(1..4),
            1 => rng.usize(1..200),
            _ => rng.usize(count.div_ceil(2)..=count),
        };
        let windows = [(); 2].map(|()| {
            let start = rng.usize(..LONG) & if round.is_multiple_of(3) { !0 } else { !15 };
            let is_short = round >= Self::COUNT * 3 / 4 && rng.u32(..3) > 0;
            start..start + if is_short { rng.usize(..2 * len + 16) } else { LONG }
        });
        let (n, m) = (rng.usize(..=12), rng.usize(..=12));
        Setting { n, m, blocks, threads, len, windows, seed: rng.u64(..), is_small: false }
    }

    /// A like launch that could take the fast entry: it has one axis, a thread for each element, aligned slices
    /// and small numbers. One slice has this many elements, and the other has plenty.
    pub fn with_len(&self, which: usize, len: usize) -> Setting {
        let window = |slice: usize| {
            let start = self.windows[slice].start & !15;
            start..start + if slice == which { len } else { LONG }
        };
        let threads = self.threads[0] * self.threads[1];
        Setting {
            threads: [threads, 1],
            len: self.len.min((self.blocks * threads) as usize),
            windows: [0, 1].map(window),
            is_small: true,
            ..self.clone()
        }
    }

    pub fn grid(&self) -> Grid {
        Grid::new(self.blocks, self.threads)
    }

    /// The first or second number.
    pub fn value<T: Number>(&self, which: u64) -> T {
        let mut rng = Rng::with_seed(self.seed ^ which);
        if self.is_small { T::small(rng.i8(-3..=12)) } else { T::sample(&mut rng).quiet() }
    }

    /// The first or second slice.
    pub fn slice<'a, T: Number>(&self, which: usize, of: &'a Buffers) -> Result<Slice<'a, T>> {
        let buffer: Option<&Buffer<T>> = of.by_type[&TypeId::of::<T>()].downcast_ref();
        buffer.expect("a buffer is under its type").slice(self.windows[which].clone())
    }
}
