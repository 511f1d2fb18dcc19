//! Times CUB with Rust closures beside CUB built by nvcc, and the JIT's compilations beside nvcc's.
//!
//! Run it with `cargo warpweft run --release -p warpweft-cub-benchmark`. The speeds need a GPU, and
//! all the compile times but that of a cache hit need clang.

mod compile_times;
mod speeds;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use warpweft::Device;
use warpweft_nvidia::toolkit::Toolkit;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match &arguments[..] {
        [flag, case] if flag == compile_times::CHILD => return compile_times::child(case),
        // Other arguments choose among the other benchmarks' kernels.
        [_, ..] if !arguments.iter().any(|argument| argument == "cub") => return Ok(()),
        _ => {}
    }
    let device = Device::best()?;
    let capability = device.properties().compute_capability;
    if capability.is_none() && env::var_os("WARPWEFT_WARM").is_some() {
        return speeds::warm(&device);
    }
    let (major, minor) = capability.unwrap_or((9, 0));
    let (arch, toolkit) =
        (format!("sm_{major}{minor}"), Toolkit::find()?.context("no CUDA toolkit was found")?);
    if device.is_gpu() {
        speeds::run(&device, &toolkit, &arch)?;
    } else {
        println!("There is no GPU, so no speed is measured.");
    }
    compile_times::run(&toolkit, &arch)
}

/// Builds `twins.cu` into `library`, and gives the time that it took.
fn nvcc(toolkit: &Toolkit, arch: &str, flags: &[&str], library: &Path) -> Result<Duration> {
    let (nvcc, source) =
        (toolkit.program("nvcc").context("the toolkit has no nvcc")?, library.with_extension("cu"));
    fs::write(&source, include_str!("twins.cu"))?;
    let mut command = Command::new(nvcc);
    command.args(["-O3", &format!("-arch={arch}"), "-shared", "-Xcompiler", "-fPIC"]).args(flags);
    command.arg("-L").arg(toolkit.root().join("lib")).arg(source).arg("-o").arg(library);
    let start = Instant::now();
    ensure!(
        command.status().context("cannot run nvcc")?.success(),
        "nvcc could not build the twins"
    );
    Ok(start.elapsed())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
