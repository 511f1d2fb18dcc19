//! Times kernels in safe Rust beside nvcc's build of their twins in CUDA C++, and compares results.
//!
//! Run it with `cargo warpweft run --release -p warpweft-benchmarks`. Arguments pick kernels or sets by
//! name. `--export FILE` also times the entries of an export of this program, and `--chart FILE` draws
//! the speeds as an SVG.

mod benchmark;
mod chart;
mod compare;
mod entry;
mod kernels;
mod limits;
mod nvcc;
mod outputs;
mod parts;
mod race;
#[cfg(feature = "rounds")]
mod rounds;
mod setup;
mod table;
mod timing;

use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use warpweft::{Device, Module};

use limits::Limits;
use race::{Case, Export, Rivals};
use setup::Setup;
use table::Table;

/// Kernels whose twins are in one file.
struct Set {
    name: &'static str,
    cases: &'static [(&'static str, Case)],
    /// The name of that file among the [`SOURCES`].
    twins: &'static str,
    /// Whether its cases can call exported entries.
    has_exports: bool,
}

/// Lists the twins' files as `SOURCES`, and the tuned kernels and these rounds as `SETS`.
macro_rules! sets {
    ($($round:ident)*) => {
        const SOURCES: &[(&str, &str)] = &[
            ("limits.cu", include_str!("../limits.cu")),
            ("twins.cu", include_str!("../twins.cu")),
            ("more_twins.cu", include_str!("../more_twins.cu")),
            $((
                concat!(stringify!($round), ".cu"),
                include_str!(concat!("rounds/", stringify!($round), "/twins.cu")),
            ),)*
        ];

        const SETS: &[Set] = &[
            Set { name: "tuned", cases: kernels::CASES, twins: "more_twins.cu", has_exports: false },
            $(#[cfg(feature = "rounds")]
            Set {
                name: stringify!($round),
                cases: rounds::$round::CASES,
                twins: concat!(stringify!($round), ".cu"),
                has_exports: true,
            },)*
        ];
    };
}

sets! {
    round_0 round_1 round_2 round_3 round_4 round_5 round_6 round_7 round_8 round_9 round_10 round_11
    round_12 round_13 round_14 round_15 round_16
}

#[derive(Default)]
struct Options {
    /// The kernels and sets to run. With none, all of them run.
    names: Vec<String>,
    export: Option<String>,
    chart: Option<String>,
}

impl Options {
    fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self> {
        let kernels = SETS.iter().flat_map(|set| set.cases).map(|(name, _)| *name);
        let names = Vec::from_iter(SETS.iter().map(|set| set.name).chain(kernels));
        let mut options = Options::default();
        while let Some(argument) = arguments.next() {
            let mut file =
                || arguments.next().with_context(|| format!("`{argument}` needs a file name"));
            match argument.as_str() {
                "--chart" => options.chart = Some(file()?),
                "--export" => options.export = Some(file()?),
                name => {
                    let all = names.join(", ");
                    ensure!(names.contains(&name), "nothing is called `{name}`; there are {all}");
                    options.names.push(argument);
                }
            }
        }
        Ok(options)
    }

    fn cases(&self, set: &Set) -> Vec<(&'static str, Case)> {
        let is_named = |name: &str| self.names.iter().any(|wanted| wanted == name);
        let wants = |name| self.names.is_empty() || is_named(set.name) || is_named(name);
        set.cases.iter().copied().filter(|(name, _)| wants(name)).collect()
    }
}

fn main() -> Result<()> {
    let (options, device) = (Options::parse(env::args().skip(1))?, Device::best()?);
    let capability = device.properties().compute_capability;
    let (major, minor) = capability.context("the benchmark needs an NVIDIA GPU, and found none")?;
    // SAFETY: the code is nvcc's build of our own source, or an export of this program.
    let load = |code: Vec<u8>| anyhow::Ok(unsafe { Module::load(&device, code) }?);
    let build = |source| load(nvcc::build(SOURCES, source, major * 10 + minor)?);

    let sets = Vec::from_iter(SETS.iter().filter(|set| !options.cases(set).is_empty()));
    let twins = sets.par_iter().map(|set| build(set.twins)).collect::<Result<Vec<_>>>()?;
    let read = |file: &String| fs::read(file).with_context(|| format!("cannot read {file}"));
    let exports = options.export.as_ref().map(|file| load(read(file)?)).transpose()?;
    let probes = build("limits.cu")?;
    let limits = race::take_turn().and_then(|_turn| Limits::measure(&device.stream()?, &probes))?;
    let card = &device.properties().name;
    println!("{card}: {limits}. Each time is the median of {} runs.\n", timing::RUNS);

    let mut table = Table::start(limits);
    for (set, twins) in sets.into_iter().zip(twins) {
        let exports = exports.as_ref().filter(|_| set.has_exports);
        for (name, case) in options.cases(set) {
            let rivals = Rivals {
                twin: Some(twins.function(name)?),
                export: exports.map(|module| Export { module: module.clone(), name }),
            };
            let mut setup = Setup { rivals, twins: Some(twins.clone()), ..Setup::new(&device)? };
            let row = case(&mut setup).and_then(|outcome| table.add(name, &outcome));
            row.unwrap_or_else(|error| table.add_failure(name, &error));
        }
        table.end_set(set.name);
    }
    let speeds = table.finish()?;
    if let Some(file) = options.chart {
        fs::write(&file, chart::svg(card, &speeds))
            .with_context(|| format!("cannot write {file}"))?;
    }
    Ok(())
}
