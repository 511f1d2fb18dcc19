//! Kernels that were written from the manual alone, with no thought for what the compiler handles.
//!
//! Each round is a folder, with the kernels, their twins, and their cases. Neither a kernel nor a twin is
//! ever changed to move a figure.

#![forbid(unsafe_code)]

/// Lists a round's cases as `CASES`, and tests each against rustc's own code.
macro_rules! cases {
    ($($name:ident)*) => {
        pub const CASES: &[(&str, crate::race::Case)] = &[$((stringify!($name), $name)),*];

        #[cfg(test)]
        mod matches_the_cpu_device {$(
            #[test]
            #[ignore = "needs a GPU or the replay device"]
            fn $name() -> anyhow::Result<()> {
                crate::rounds::check(super::$name)
            }
        )*}
    };
}

/// Takes the setup, grid, tolerance and outputs, and then the Rust launch, the twin's call and the export's.
macro_rules! race {
    ($setup:ident, $grid:expr, $tolerance:expr, [$($output:ident),*], $rust:expr, |$call:ident| $twin:expr, $export:expr $(,)?) => {
        $setup.race($grid, Tolerance::within($tolerance), |step| match step {
            Step::Rust(launcher) => launcher.rust($rust),
            Step::Twin(launcher, $call) => launcher.foreign($twin),
            Step::Export(launcher, $call) => launcher.foreign($export),
            Step::Outputs(visit) => {
                $(visit(&mut $output)?;)*
                Ok(())
            }
        })
    };
}

pub mod round_0;
pub mod round_1;
pub mod round_10;
pub mod round_11;
pub mod round_12;
pub mod round_13;
pub mod round_14;
pub mod round_15;
pub mod round_16;
#[expect(dead_code, reason = "a kernel takes an enum, and its case uses one variant")]
pub mod round_2;
pub mod round_3;
pub mod round_4;
pub mod round_5;
pub mod round_6;
pub mod round_7;
pub mod round_8;
pub mod round_9;

/// What each round's cases need.
mod prelude {
    pub use anyhow::Result;
    pub use fastrand::Rng;
    pub use warpweft::prelude::*;
    use warpweft::{Call, Zeroable};

    pub use crate::compare::{Numbers, Tolerance};
    pub use crate::race::{Outcome, Step};
    pub use crate::setup::Setup;

    /// A size as a twin takes it.
    pub fn int(size: usize) -> i32 {
        size.try_into().expect("the sizes fit an `int`")
    }

    /// A grid along one axis, with at least this many threads.
    pub fn line(threads: usize, block: usize) -> Grid {
        Grid::new(threads.div_ceil(block), block)
    }

    /// A grid of blocks of 32 by 8 threads, with a thread for each element.
    pub fn tiles(width: usize, height: usize) -> Grid {
        Grid::new([width.div_ceil(32), height.div_ceil(8)], [32, 8])
    }

    /// A buffer of values from `make`. They repeat after a prime number of them, so the device can copy most of a long one.
    pub fn repeating<T: DeviceData + Zeroable + Copy>(
        setup: &mut Setup,
        len: usize,
        mut make: impl FnMut(&mut Rng) -> T,
    ) -> Result<Buffer<T>> {
        let period = len.min(setup.size(262_139, 1009));
        let values: Vec<T> = (0..period).map(|_| make(&mut setup.random)).collect();
        let (pattern, mut buffer) = (setup.stream.upload(&values)?, setup.zeroed(len)?);
        for start in (0..len).step_by(period) {
            let end = len.min(start + period);
            setup
                .stream
                .copy(&pattern.slice(..end - start)?, &mut buffer.slice_mut(start..end)?)?;
        }
        Ok(buffer)
    }

    /// A number from -1 up to 1.
    pub fn signed(random: &mut Rng) -> f32 {
        2.0 * random.f32() - 1.0
    }

    /// Makes the offsets of this many rows, whose lengths come from `length`.
    pub fn row_offsets(rows: usize, mut length: impl FnMut() -> u32) -> Vec<u32> {
        let mut total = 0;
        let end = || {
            total += length();
            total
        };
        std::iter::once(0).chain(std::iter::repeat_with(end).take(rows)).collect()
    }

    /// The arguments of an exported kernel, as docs/export.md lays them out.
    pub trait Exported<'a> {
        fn input<T: DeviceData>(self, buffer: &'a Buffer<T>) -> Self;
        fn output<T: DeviceData>(self, buffer: &'a mut Buffer<T>) -> Self;
        fn axes<const N: usize>(self, shape: [usize; N], strides: [usize; N]) -> Self;
    }

    impl<'a> Exported<'a> for Call<'a> {
        fn input<T: DeviceData>(self, buffer: &'a Buffer<T>) -> Self {
            self.reads(buffer).value(buffer.len())
        }

        fn output<T: DeviceData>(self, buffer: &'a mut Buffer<T>) -> Self {
            let len = buffer.len();
            self.writes(buffer).value(len)
        }

        fn axes<const N: usize>(self, shape: [usize; N], strides: [usize; N]) -> Self {
            shape.into_iter().chain(strides).fold(self, Call::value)
        }
    }
}

#[cfg(test)]
fn check(case: crate::race::Case) -> anyhow::Result<()> {
    use warpweft::Device;

    let (device, cpu) = (Device::best()?, Device::cpu()?);
    assert!(device != cpu, "the CPU would be compared with itself");
    let [found, expected] = [device, cpu].map(|device| case(&mut prelude::Setup::new(&device)?));
    let agreement = found?.agreement_with_rust_of(&expected?)?;
    assert!(agreement.is_enough, "{agreement}");
    Ok(())
}
