//! Measures the portable transcendental functions: their speed beside libdevice's, and their
//! distance from the host's results.
//!
//! Run it with `cargo warpweft run --release -p warpweft-benchmarks --bin maths`. `--speed` or
//! `--accuracy` picks one of the two, `--exhaustive` tries every `f32`, and `--only exp,sin` picks
//! functions.

mod accuracy;
#[path = "../src/nvcc.rs"]
mod nvcc;
mod speed;
#[path = "../src/timing.rs"]
mod timing;

use std::cell::RefCell;

use anyhow::{Context, Result, bail, ensure};
use warpweft::Device;

fn main() -> Result<()> {
    let (mut speed, mut accuracy, mut exhaustive, mut only) = (true, true, false, None);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match &*argument {
            "--speed" => accuracy = false,
            "--accuracy" => speed = false,
            "--exhaustive" => exhaustive = true,
            "--only" => {
                only = Some(arguments.next().context("`--only` needs a list of functions")?)
            }
            // Plain words pick among the kernels of the main benchmark.
            word if !word.starts_with('-') => return Ok(()),
            flag => bail!("`{flag}` is not `--speed`, `--accuracy`, `--exhaustive` or `--only`"),
        }
    }
    let names: Vec<_> = only.iter().flat_map(|list| list.split(',')).collect();
    let unmet = RefCell::new(names.clone());
    let is_wanted = |name: &str| {
        unmet.borrow_mut().retain(|&wanted| wanted != name);
        names.is_empty() || names.contains(&name)
    };
    let device = Device::best()?;
    println!("{}", device.properties().name);
    if speed {
        speed::report(&device, &is_wanted)?;
    }
    if accuracy {
        accuracy::report(&device, &is_wanted, exhaustive)?;
    }
    let unmet = unmet.into_inner();
    ensure!(unmet.is_empty(), "no measured function is called `{}`", unmet.join("` or `"));
    Ok(())
}
