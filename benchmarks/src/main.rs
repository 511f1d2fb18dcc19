//! Times kernels in safe Rust beside nvcc's build of their twins in CUDA C++, and compares results.
//!
//! Run it with `cargo warpweft run --release -p warpweft-benchmarks`. Arguments pick kernels by name,
//! and `--chart FILE` also draws the speeds as an SVG.

mod benchmark;
mod chart;
mod compare;
mod kernels;
mod limits;
mod nvcc;
mod race;
mod timing;

use std::{env, fs};

use anyhow::{Context, Result, ensure};
use warpweft::Device;

use race::Track;

#[derive(Default)]
struct Options {
    /// With none, all of them run.
    kernels: Vec<String>,
    chart: Option<String>,
}

impl Options {
    fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self> {
        let names: Vec<_> = kernels::ALL.iter().map(|(name, _)| *name).collect();
        let mut options = Options::default();
        while let Some(argument) = arguments.next() {
            if argument == "--chart" {
                options.chart = Some(arguments.next().context("`--chart` needs a file name")?);
                continue;
            }
            ensure!(
                names.contains(&&*argument),
                "no kernel is called `{argument}`; there are {}",
                names.join(", ")
            );
            options.kernels.push(argument);
        }
        Ok(options)
    }

    fn wants(&self, name: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|wanted| wanted == name)
    }
}

fn main() -> Result<()> {
    let options = Options::parse(env::args().skip(1))?;
    let device = Device::best()?;
    let track = Track::new(&device)?;
    let (card, limits) = (&device.properties().name, track.limits());

    println!("{card}: {limits}. Each time is the median of {} runs.\n", timing::RUNS);
    println!(
        "| Kernel | Rust (ms) | nvcc (ms) | Speed, as a share of nvcc's | Rust reaches | Results |"
    );
    println!("|---|--:|--:|--:|--:|---|");
    let (mut speeds, mut all_agree) = (Vec::new(), true);
    for &(name, race) in kernels::ALL.iter().filter(|(name, _)| options.wants(name)) {
        let outcome = race(&track, name).with_context(|| format!("`{name}` failed"))?;
        let [rust, twin] = [outcome.rust, outcome.twin].map(|time| time.as_secs_f64() * 1e3);
        let (speed, agreement) = (outcome.speed(), &outcome.agreement);
        let reached = limits.reached(outcome.work, outcome.rust);
        println!("| `{name}` | {rust:.3} | {twin:.3} | {speed:.2} | {reached} | {agreement} |");
        speeds.push((name, speed));
        all_agree &= agreement.is_enough;
    }
    let mean =
        (speeds.iter().map(|(_, speed)| speed.ln()).sum::<f64>() / speeds.len() as f64).exp();
    println!("| Geometric mean | | | {mean:.2} | | |");
    ensure!(all_agree, "some results differ");

    if let Some(file) = options.chart {
        speeds.push(("geometric mean", mean));
        fs::write(&file, chart::svg(card, &speeds))
            .with_context(|| format!("cannot write {file}"))?;
    }
    Ok(())
}
