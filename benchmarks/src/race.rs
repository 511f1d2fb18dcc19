//! Runs a kernel and its twin on the same inputs, compares their outputs, and times them.

use std::time::Duration;

use anyhow::{Context, Result};
use warpweft::{Buffer, Device, Module, Stream};

use crate::benchmark::{Benchmark, Setup};
use crate::compare::Agreement;
use crate::nvcc;

const WARM_UP_RUNS: usize = 5;
pub const RUNS: usize = 21;

/// Where the races are run.
pub struct Track {
    device: Device,
    stream: Stream,
    twins: Module,
}

/// The median times of a kernel and its twin.
pub struct Outcome {
    pub rust: Duration,
    pub twin: Duration,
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
        let cubin = nvcc::build_twins(major * 10 + minor)?;
        // SAFETY: nvcc has just built it from our own source.
        let twins = unsafe { Module::load(device, &cubin) }?;
        Ok(Track { device: device.clone(), stream: device.stream()?, twins })
    }

    /// Races a kernel against the twin called `name`.
    pub fn race<B: Benchmark>(&self, name: &str) -> Result<Outcome> {
        let Track { device, stream, twins } = self;
        let benchmark = B::new(&mut Setup::new(device))?;
        let (function, grid) = (twins.function(name)?, benchmark.grid());
        let rust = |out: &mut Buffer<B::Output>| benchmark.rust(out)?.launch(stream, grid);
        // SAFETY: each benchmark gives its twin the arguments and the grid that `twins.cu` asks for.
        let twin =
            |out: &mut _| unsafe { benchmark.twin(function.call(), out).launch(stream, grid) };

        let initial = benchmark.initial_output();
        let mut out = device.upload(&initial)?;
        rust(&mut out)?;
        let found = out.to_vec()?;
        out.write(&initial)?;
        twin(&mut out)?;
        let agreement = Agreement::of(&found, &out.to_vec()?, B::TOLERANCE);

        // The two take turns on the same buffers, so both meet the same clocks and addresses. All runs
        // are queued before any is awaited, so no time includes the host's.
        let mut runs = Vec::new();
        for _ in 0..WARM_UP_RUNS + RUNS {
            let start = stream.record()?;
            rust(&mut out)?;
            let middle = stream.record()?;
            twin(&mut out)?;
            runs.push([start, middle, stream.record()?]);
        }
        let median = |side: usize| -> Result<Duration> {
            let times =
                runs[WARM_UP_RUNS..].iter().map(|events| events[side + 1].since(&events[side]));
            let mut times = times.collect::<warpweft::Result<Vec<_>>>()?;
            Ok(*times.select_nth_unstable(RUNS / 2).1)
        };
        Ok(Outcome { rust: median(0)?, twin: median(1)?, agreement })
    }
}
