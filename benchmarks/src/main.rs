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

const SOURCES: &[(&str, &str)] = &[
    ("limits.cu", include_str!("../limits.cu")),
    ("twins.cu", include_str!("../twins.cu")),
    ("more_twins.cu", include_str!("../more_twins.cu")),
    ("round_0.cu", include_str!("rounds/round_0/twins.cu")),
    ("round_1.cu", include_str!("rounds/round_1/twins.cu")),
    ("round_2.cu", include_str!("rounds/round_2/twins.cu")),
    ("round_3.cu", include_str!("rounds/round_3/twins.cu")),
    ("round_4.cu", include_str!("rounds/round_4/twins.cu")),
    ("round_5.cu", include_str!("rounds/round_5/twins.cu")),
    ("round_6.cu", include_str!("rounds/round_6/twins.cu")),
    ("round_7.cu", include_str!("rounds/round_7/twins.cu")),
    ("round_8.cu", include_str!("rounds/round_8/twins.cu")),
    ("round_9.cu", include_str!("rounds/round_9/twins.cu")),
    ("round_10.cu", include_str!("rounds/round_10/twins.cu")),
    ("round_11.cu", include_str!("rounds/round_11/twins.cu")),
    ("round_12.cu", include_str!("rounds/round_12/twins.cu")),
    ("round_13.cu", include_str!("rounds/round_13/twins.cu")),
    ("round_14.cu", include_str!("rounds/round_14/twins.cu")),
    ("round_16.cu", include_str!("rounds/round_16/twins.cu")),
];

const SETS: &[Set] = &[
    Set { name: "tuned", cases: kernels::CASES, twins: "more_twins.cu", has_exports: false },
    #[cfg(feature = "rounds")]
    Set { name: "round_0", cases: rounds::round_0::CASES, twins: "round_0.cu", has_exports: true },
    #[cfg(feature = "rounds")]
    Set { name: "round_1", cases: rounds::round_1::CASES, twins: "round_1.cu", has_exports: true },
    #[cfg(feature = "rounds")]
    Set { name: "round_2", cases: rounds::round_2::CASES, twins: "round_2.cu", has_exports: true },
    #[cfg(feature = "rounds")]
    Set { name: "round_3", cases: rounds::round_3::CASES, twins: "round_3.cu", has_exports: true },
    #[cfg(feature = "rounds")]
    Set { name: "round_4", cases: rounds::round_4::CASES, twins: "round_4.cu", has_exports: true },
    #[cfg(feature = "rounds")]
    Set { name: "round_5", cases: rounds::round_5::CASES, twins: "round_5.cu", has_exports: true },
    #[cfg(feature = "rounds")]
    Set { name: "round_6", cases: rounds::round_6::CASES, twins: "round_6.cu", has_exports: true },
    #[cfg(feature = "rounds")]
    Set { name: "round_7", cases: rounds::round_7::CASES, twins: "round_7.cu", has_exports: true },
    #[cfg(feature = "rounds")]
    Set { name: "round_8", cases: rounds::round_8::CASES, twins: "round_8.cu", has_exports: true },
    #[cfg(feature = "rounds")]
    Set { name: "round_9", cases: rounds::round_9::CASES, twins: "round_9.cu", has_exports: true },
    #[cfg(feature = "rounds")]
    Set {
        name: "round_10",
        cases: rounds::round_10::CASES,
        twins: "round_10.cu",
        has_exports: true,
    },
    #[cfg(feature = "rounds")]
    Set {
        name: "round_11",
        cases: rounds::round_11::CASES,
        twins: "round_11.cu",
        has_exports: true,
    },
    #[cfg(feature = "rounds")]
    Set {
        name: "round_12",
        cases: rounds::round_12::CASES,
        twins: "round_12.cu",
        has_exports: true,
    },
    #[cfg(feature = "rounds")]
    Set {
        name: "round_13",
        cases: rounds::round_13::CASES,
        twins: "round_13.cu",
        has_exports: true,
    },
    #[cfg(feature = "rounds")]
    Set {
        name: "round_14",
        cases: rounds::round_14::CASES,
        twins: "round_14.cu",
        has_exports: true,
    },
    #[cfg(feature = "rounds")]
    Set {
        name: "round_16",
        cases: rounds::round_16::CASES,
        twins: "round_16.cu",
        has_exports: true,
    },
];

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
