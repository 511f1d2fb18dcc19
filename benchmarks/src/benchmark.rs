//! What a benchmark is, and the inputs that it gets.

use rayon::prelude::*;
use warpweft::prelude::*;
use warpweft::{Call, Launch, Result};

use crate::compare::{Numbers, Tolerance};
use crate::limits::Work;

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

/// CUDA's `float4`.
#[derive(Clone, Copy, Debug, Default, DeviceData)]
#[repr(C, align(16))]
pub struct Float4 {
    pub x: f32,
    pub y: f32,
    pub z: f32,
    pub w: f32,
}

/// Makes a benchmark's inputs, the same each time.
pub struct Setup {
    device: Device,
    random: fastrand::Rng,
}

impl Setup {
    pub fn new(device: &Device) -> Self {
        Setup { device: device.clone(), random: fastrand::Rng::with_seed(1) }
    }

    /// A problem's size: `full` when it is timed, and `small` when it is tested.
    pub fn size(&self, full: usize, small: usize) -> usize {
        if cfg!(test) { small } else { full }
    }

    /// How many blocks fill the device, for a kernel whose threads each walk many elements.
    pub fn resident_blocks(&self) -> usize {
        self.size(8 * self.device.properties().multiprocessors as usize, 3)
    }

    /// A buffer of values from `make`.
    pub fn random<T: DeviceData + Copy>(
        &mut self,
        len: usize,
        make: impl Fn(&mut fastrand::Rng) -> T + Sync,
    ) -> Result<Buffer<T>> {
        // Each element has a seed of its own, so the values do not depend on the number of cores.
        let first = self.random.u64(..);
        let value = |i| make(&mut fastrand::Rng::with_seed(first.wrapping_add(i as u64)).fork());
        self.device.upload(&(0..len).into_par_iter().map(value).collect::<Vec<_>>())
    }

    /// A buffer of numbers in `[0.5, 1.5)`.
    pub fn floats(&mut self, len: usize) -> Result<Buffer<f32>> {
        self.random(len, |random| random.f32() + 0.5)
    }

    /// A buffer of vectors whose parts are in `[0, 1)`.
    pub fn vectors(&mut self, len: usize) -> Result<Buffer<Float4>> {
        self.random(len, |random| Float4 {
            x: random.f32(),
            y: random.f32(),
            z: random.f32(),
            w: random.f32(),
        })
    }
}
