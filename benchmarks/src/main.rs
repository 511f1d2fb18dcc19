//! Times kernels in safe Rust beside nvcc's build of their twins in `twins.cu`, and compares results.
//!
//! Run it with `cargo warpweft run --release -p warpweft-benchmarks`. Arguments pick kernels by name.

mod benchmark;
mod compare;
mod kernels;
mod nvcc;
mod race;

use anyhow::{Context, Result, ensure};
use warpweft::Device;

use race::{Outcome, Track};

fn main() -> Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<_> = kernels::ALL.iter().map(|(name, _)| *name).collect();
    for name in &wanted {
        ensure!(
            names.contains(&&**name),
            "no kernel is called `{name}`; there are {}",
            names.join(", ")
        );
    }
    let device = Device::best()?;
    let track = Track::new(&device)?;

    println!("{}, median of {} runs\n", device.properties().name, race::RUNS);
    println!("| Kernel | Rust (ms) | nvcc (ms) | Speed, as a share of nvcc's | Results |");
    println!("|---|--:|--:|--:|---|");
    let mut outcomes = Vec::new();
    for &(name, race) in kernels::ALL {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            let outcome = race(&track, name).with_context(|| format!("`{name}` failed"))?;
            let [rust, twin] = [outcome.rust, outcome.twin].map(|time| time.as_secs_f64() * 1e3);
            let (speed, agreement) = (outcome.speed(), &outcome.agreement);
            println!("| `{name}` | {rust:.3} | {twin:.3} | {speed:.2} | {agreement} |");
            outcomes.push(outcome);
        }
    }
    let logarithms = outcomes.iter().map(Outcome::speed).map(f64::ln);
    println!(
        "| Geometric mean | | | {:.2} | |",
        (logarithms.sum::<f64>() / outcomes.len() as f64).exp()
    );
    ensure!(outcomes.iter().all(|outcome| outcome.agreement.is_enough), "some results differ");
    Ok(())
}
