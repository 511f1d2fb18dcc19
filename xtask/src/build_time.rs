//! `cargo xtask build-time`: how long an edit takes to become a cubin, for a kernel that uses
//! `format!` and for one that uses sha2.

use std::fs::File;
use std::path::Path;
use std::time::{Instant, SystemTime};

use anyhow::{Result, ensure};

use crate::project::{self, Project};
use crate::ptx;

const KERNELS: [&str; 2] = ["format", "sha2"];
const RUNS: usize = 5;
const LIMIT: f64 = 3.0;

pub fn run(project: &Project) -> Result<()> {
    let cli = project.set_up(project.cargo().args(["build", "--package", "cargo-warpweft"]))?;
    let mut times = [Vec::new(), Vec::new()];
    // The first round also builds the dependencies, and does not count.
    for round in 0..=RUNS {
        for (kernel, times) in KERNELS.into_iter().zip(&mut times) {
            let time = build(project, &cli, kernel)?;
            times.extend((round > 0).then_some(time));
        }
    }
    let [format, sha2] = times.map(|mut times| {
        times.sort_by(|a, b| f64::total_cmp(&(a[0] + a[1]), &(b[0] + b[1])));
        times[RUNS / 2]
    });
    for (kernel, [to_ptx, to_cubin]) in KERNELS.into_iter().zip([format, sha2]) {
        println!("{kernel:>6}: {to_ptx:.2} s to PTX, {to_cubin:.2} s in ptxas");
    }
    let ratio = (format[0] + format[1]) / (sha2[0] + sha2[1]);
    println!(" ratio: {ratio:.2}");
    ensure!(ratio < LIMIT, "the `format!` kernel takes {LIMIT} times as long, or more");
    Ok(())
}

/// The seconds that cargo takes after an edit, and then ptxas.
fn build(project: &Project, cli: &Path, kernel: &str) -> Result<[f64; 2]> {
    let source = project.root.join(format!("benchmarks/build-time/{kernel}.rs"));
    File::options().append(true).open(source)?.set_modified(SystemTime::now())?;
    let mut command = project.command(cli);
    command
        .args(["build", "--quiet", "--release", "--arch", "sm_90"])
        .env_remove("WARPWEFT_DEVICE");
    command.args(["--package", "warpweft-build-time", "--bin", &format!("with-{kernel}")]);
    let start = Instant::now();
    let programs = project::executables(&mut command)?;
    let built = Instant::now();
    ptx::assemble(project, &programs)?;
    Ok([built - start, built.elapsed()].map(|time| time.as_secs_f64()))
}
