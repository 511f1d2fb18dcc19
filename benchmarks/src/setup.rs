//! Makes a case's inputs, the same each time.

use fastrand::Rng;
use warpweft::prelude::*;
use warpweft::{Module, Result, Zeroable};

use crate::parts::in_parts;
use crate::race::Rivals;

/// Where one case runs.
pub struct Setup {
    pub stream: Stream,
    pub random: Rng,
    pub rivals: Rivals,
    /// The module that holds the twin, for its variables.
    pub twins: Option<Module>,
}

impl Setup {
    /// For a test, which has no rivals.
    pub fn new(device: &Device) -> Result<Self> {
        let (stream, random) = (device.stream()?, Rng::with_seed(1));
        Ok(Setup { stream, random, rivals: Rivals::default(), twins: None })
    }

    /// A problem's size: `full` when it is timed, and `small` when it is tested.
    pub fn size(&self, full: usize, small: usize) -> usize {
        if cfg!(test) { small } else { full }
    }

    /// How many blocks fill the device, for a kernel whose threads each walk many elements.
    pub fn resident_blocks(&self) -> usize {
        self.size(8 * self.stream.device().properties().multiprocessors as usize, 3)
    }

    /// A buffer of values from `make`.
    pub fn random<T: DeviceData + Copy>(
        &mut self,
        len: usize,
        make: impl Fn(&mut Rng) -> T + Sync,
    ) -> Result<Buffer<T>> {
        self.stream.upload(&values(self.random.u64(..), len, &make))
    }

    /// A buffer of numbers from `low` up to `high`.
    pub fn between(&mut self, len: usize, low: f32, high: f32) -> Result<Buffer<f32>> {
        self.random(len, |random| low + (high - low) * random.f32())
    }

    /// A buffer of numbers in `[0.5, 1.5)`.
    pub fn floats(&mut self, len: usize) -> Result<Buffer<f32>> {
        self.between(len, 0.5, 1.5)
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

    pub fn zeroed<T: DeviceData + Zeroable>(&self, len: usize) -> Result<Buffer<T>> {
        self.stream.zeroed(len)
    }
}

/// Each value has a seed of its own, so they do not depend on the number of cores.
fn values<T: Send>(seed: u64, len: usize, make: &(dyn Fn(&mut Rng) -> T + Sync)) -> Vec<T> {
    let value = |i| make(&mut Rng::with_seed(seed.wrapping_add(i as u64)).fork());
    in_parts(len, &|part| part.map(value).collect::<Vec<_>>()).into_iter().flatten().collect()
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
