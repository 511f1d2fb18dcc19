//! The kernels, a file each. To add one, write its twin and its file, and name it in the list here.

#![forbid(unsafe_code)]

use crate::race::{Outcome, Track};

/// What each file needs.
mod prelude {
    pub use warpweft::prelude::*;
    pub use warpweft::{Call, Launch, Result};

    pub use crate::benchmark::{Benchmark, Float4, Setup};
    pub use crate::compare::Tolerance;

    /// The size of a one-dimensional block.
    pub const THREADS: usize = 256;

    /// A grid with one thread for each of `len` elements.
    pub fn covering(len: usize) -> Grid {
        Grid::new(len.div_ceil(THREADS), THREADS)
    }
}

mod black_scholes;
mod histogram;
mod mandelbrot;
mod matmul;
mod nbody;
mod reduce;
mod saxpy;

type Race = fn(&Track, &str) -> anyhow::Result<Outcome>;

macro_rules! benchmarks {
    ($($name:ident: $benchmark:ty,)*) => {
        /// Each benchmark, under its twin's name.
        pub const ALL: &[(&str, Race)] = &[$((stringify!($name), Track::race::<$benchmark>)),*];

        #[cfg(test)]
        mod matches_the_host {
            use super::*;
            $(
                #[test]
                fn $name() -> warpweft::Result<()> {
                    check::<$benchmark>()
                }
            )*
        }
    };
}

benchmarks! {
    saxpy: saxpy::Saxpy,
    reduce: reduce::Reduce,
    nbody: nbody::Nbody,
    histogram: histogram::Histogram,
    mandelbrot: mandelbrot::Mandelbrot,
    black_scholes: black_scholes::BlackScholes,
    matmul_tiled: matmul::Matmul<true>,
    matmul_naive: matmul::Matmul<false>,
}

#[cfg(test)]
fn check<B: prelude::Benchmark>() -> warpweft::Result<()> {
    let device = warpweft::Device::best()?;
    let benchmark = B::new(&mut prelude::Setup::new(&device))?;
    let mut out = device.upload(&benchmark.initial_output())?;
    benchmark.rust(&mut out)?.launch(&device, benchmark.grid())?;
    let agreement =
        crate::compare::Agreement::of(&out.to_vec()?, &benchmark.reference()?, B::TOLERANCE);
    assert!(agreement.is_enough, "{agreement}");
    Ok(())
}
