//! The kernels that the optimiser was first tuned on, a file each. To add one, write its twin and its file, and name it in the list here.

#![forbid(unsafe_code)]

use crate::benchmark::case;
use crate::race::Case;

/// What each file needs.
mod prelude {
    pub use warpweft::prelude::*;
    pub use warpweft::{Call, Launch, Result};

    pub use crate::benchmark::Benchmark;
    pub use crate::compare::Tolerance;
    pub use crate::limits::Work;
    pub use crate::setup::{Float4, Setup};

    /// The size of a one-dimensional block.
    pub const THREADS: usize = 256;
    pub const WARP: usize = warp::SIZE as usize;
    pub const WARPS: usize = THREADS / WARP;

    /// A grid with one thread for each of `len` elements.
    pub fn covering(len: usize) -> Grid {
        Grid::new(len.div_ceil(THREADS), THREADS)
    }

    /// A grid with one thread for each point of a square.
    pub fn covering_square(side: usize) -> Grid {
        Grid::new([side.div_ceil(WARP), side.div_ceil(WARPS)], [WARP, WARPS])
    }

    pub fn bytes<T: DeviceData>(buffer: &Buffer<T>) -> usize {
        buffer.len() * size_of::<T>()
    }
}

mod black_scholes;
mod block_scan;
mod convolution;
mod csr_product;
mod histogram;
mod mandelbrot;
mod matmul;
mod nbody;
mod path_tracer;
mod reduce;
mod saxpy;
mod sha256;
mod softmax;
mod stencil;
mod transpose;

macro_rules! benchmarks {
    ($($name:ident: $benchmark:ty,)*) => {
        /// Each benchmark, under its twin's name.
        pub const CASES: &[(&str, Case)] = &[$((stringify!($name), case::<$benchmark>)),*];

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
    stencil: stencil::Stencil,
    convolution: convolution::Convolution,
    transpose: transpose::Transpose,
    csr_product: csr_product::CsrProduct,
    softmax: softmax::Softmax,
    block_scan: block_scan::BlockScan,
    sha256: sha256::Sha256,
    path_tracer: path_tracer::PathTracer,
}

#[cfg(test)]
fn check<B: prelude::Benchmark>() -> warpweft::Result<()> {
    let device = warpweft::Device::best()?;
    let benchmark = B::new(&mut prelude::Setup::new(&device)?)?;
    let mut out = device.upload(&benchmark.initial_output())?;
    benchmark.rust(&mut out)?.launch(&device, benchmark.grid())?;
    let agreement =
        crate::compare::Agreement::of(&out.to_vec()?, &benchmark.reference()?, B::TOLERANCE);
    assert!(agreement.is_enough, "{agreement}");
    Ok(())
}
