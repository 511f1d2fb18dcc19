//! Runs a kernel and its twin on the same inputs, compares their outputs, and times them.

use std::time::Duration;

use anyhow::{Context, Result};
use warpweft::{Buffer, Device, Module, Stream};

use crate::benchmark::{Benchmark, Setup};
use crate::compare::Agreement;
use crate::limits::{Limits, Work};
use crate::nvcc;
use crate::timing::median_times;

const SOURCES: [(&str, &str); 3] = [
    ("twins.cu", include_str!("../twins.cu")),
    ("more_twins.cu", include_str!("../more_twins.cu")),
    ("limits.cu", include_str!("../limits.cu")),
];

/// Where the races are run.
pub struct Track {
    device: Device,
    stream: Stream,
    twins: Module,
    limits: Limits,
}

/// The median times of a kernel and its twin.
pub struct Outcome {
    pub rust: Duration,
    pub twin: Duration,
    pub work: Work,
    pub agreement: Agreement,
}

impl Outcome {
    /// The kernel's speed, where its twin's is 1.
    pub fn speed(&self) -> f64 {
        self.twin.div_duration_f64(self.rust)
    }
}

impl Track {
    pub fn new(device: &Device) -> Result<Self> {
        let capability = device.properties().compute_capability;
        let (major, minor) =
            capability.context("the benchmark needs an NVIDIA GPU, and found none")?;
        let load = |source| -> Result<Module> {
            let cubin = nvcc::build(&SOURCES, source, major * 10 + minor)?;
            // SAFETY: nvcc has just built it from our own source.
            Ok(unsafe { Module::load(device, &cubin) }?)
        };
        let (stream, twins) = (device.stream()?, load("more_twins.cu")?);
        let limits = Limits::measure(&stream, &load("limits.cu")?)?;
        Ok(Track { device: device.clone(), stream, twins, limits })
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Races a kernel against the twin called `name`.
    pub fn race<B: Benchmark>(&self, name: &str) -> Result<Outcome> {
        let Track { device, stream, twins, .. } = self;
        let benchmark = B::new(&mut Setup::new(device))?;
        if let Some((name, values)) = benchmark.twin_constant() {
            // SAFETY: the twin declares it as an array of `float`.
            unsafe { twins.variable::<f32>(name) }?.write(values)?;
        }
        let (function, grid) = (twins.function(name)?, benchmark.grid());
        let rust = |out: &mut Buffer<B::Output>| benchmark.rust(out)?.launch(stream, grid);
        // SAFETY: each benchmark gives its twin the arguments and the grid that its source asks for.
        let twin =
            |out: &mut _| unsafe { benchmark.twin(function.call(), out).launch(stream, grid) };

        let initial = benchmark.initial_output();
        let mut out = device.upload(&initial)?;
        rust(&mut out)?;
        let found = out.to_vec()?;
        out.write(&initial)?;
        twin(&mut out)?;
        let agreement = Agreement::of(&found, &out.to_vec()?, B::TOLERANCE);

        // Both use the same buffers, so both meet the same addresses.
        let [rust, twin] =
            median_times(stream, |side| if side == 0 { rust(&mut out) } else { twin(&mut out) })?;
        Ok(Outcome { rust, twin, work: benchmark.work(&found), agreement })
    }
}
