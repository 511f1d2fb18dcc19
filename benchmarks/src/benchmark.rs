//! The kernels that the optimiser was first tuned on also state their least work, and a result from the host.

use warpweft::prelude::*;
use warpweft::{Call, Launch, Result};

use crate::compare::{Numbers, Tolerance};
use crate::limits::Work;
use crate::race::{Outcome, Step};
use crate::setup::Setup;

/// A kernel's inputs on a device, and how to give them to the kernel and to its twin.
pub trait Benchmark: Sized {
    /// An element of the one buffer that the kernel writes.
    type Output: Numbers + DeviceData;

    /// How far two right results may differ, since they round differently.
    const TOLERANCE: Tolerance;

    fn new(setup: &mut Setup) -> Result<Self>;

    fn grid(&self) -> Grid;

    /// What the output holds before the launch.
    fn initial_output(&self) -> Vec<Self::Output>;

    /// The least that it takes to compute this output.
    fn work(&self, output: &[Self::Output]) -> Work;

    fn rust<'a>(&'a self, out: &'a mut Buffer<Self::Output>) -> Result<Launch<'a>>;

    /// Adds the twin's arguments to its call.
    fn twin<'a>(&'a self, call: Call<'a>, out: &'a mut Buffer<Self::Output>) -> Call<'a>;

    /// The name of a `__constant__` array that the twin reads, and what it must hold.
    fn twin_constant(&self) -> Option<(&str, &[f32])> {
        None
    }

    /// The right output, worked out on the host.
    #[cfg(test)]
    fn reference(&self) -> Result<Vec<Self::Output>>;
}

/// A benchmark as a [`Case`](crate::race::Case).
pub fn case<B: Benchmark>(setup: &mut Setup) -> anyhow::Result<Outcome> {
    let benchmark = B::new(setup)?;
    if let (Some((name, values)), Some(twins)) = (benchmark.twin_constant(), &setup.twins) {
        // SAFETY: the twin declares it as an array of `float`.
        unsafe { twins.variable::<f32>(name) }?.write(values)?;
    }
    let mut out = setup.stream.upload(&benchmark.initial_output())?;
    let outcome = setup.race(benchmark.grid(), B::TOLERANCE, |step| match step {
        Step::Rust(launcher) => launcher.rust(benchmark.rust(&mut out)?),
        Step::Twin(launcher, call) => launcher.foreign(benchmark.twin(call, &mut out)),
        Step::Export(..) => unreachable!("this set has no exports"),
        Step::Outputs(visit) => visit(&mut out),
    })?;
    Ok(outcome.with_work(benchmark.work(&out.to_vec()?)))
}
