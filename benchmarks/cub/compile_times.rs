//! How long a reduce takes to become a library, each time in a new process.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use warpweft::Device;
use warpweft_cxx::algorithms::{Closure, Element, reduce};
use warpweft_nvidia::toolkit::Toolkit;

use crate::{median, nvcc};

/// Starts the arguments of a process that times one case.
pub const CHILD: &str = "--time-one";

pub fn child(case: &str) -> Result<()> {
    fn time<T: Element>(op: impl Fn(T, T) -> T + Closure) -> Result<()> {
        let device = Device::cpu()?;
        let (input, start) = (device.zeroed::<T>(1)?, Instant::now());
        reduce(&device, &input, T::zeroed(), op)?;
        println!("{}", start.elapsed().as_nanos());
        Ok(())
    }
    match case {
        "add" => time(|a: u32, b: u32| a.wrapping_add(b)),
        "xor" => time(|a: u32, b: u32| a ^ b),
        "max" => time(u32::max),
        "mul" => time(u32::wrapping_mul),
        "i32" => time(i32::wrapping_add),
        "f32" => time(|a: f32, b: f32| a + b),
        "u64" => time(u64::wrapping_add),
        _ => bail!("there is no case `{case}`"),
    }
}

pub fn run(toolkit: &Toolkit, arch: &str) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let build = |_| nvcc(toolkit, arch, &["-DONLY_REDUCE"], &dir.path().join("reduce.so"));
    let baseline = median((0..3).map(build).collect::<Result<_>>()?);
    println!("\n| A reduce for {arch}, median of 3 | Time | Of nvcc's |\n|---|---|---|");
    let row = |name: &str, time: Duration| {
        println!("| {name} | {time:.3?} | {:.4} |", time.div_duration_f64(baseline))
    };
    row("nvcc", baseline);

    let time = |cache: Option<&Path>, cases: &[&str]| -> Result<Duration> {
        let one = |case: &&str| {
            let mut command = Command::new(env::current_exe()?);
            command.args([CHILD, case]).env("WARPWEFT_WARM", arch).env("CUDA_HOME", toolkit.root());
            let output = command.envs(cache.map(|dir| ("WARPWEFT_CACHE_DIR", dir))).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(Duration::from_nanos(String::from_utf8(output.stdout)?.trim().parse()?))
        };
        cases.iter().map(one).collect::<Result<_>>().map(median)
    };
    let cache = warpweft_cxx::internal::find_clang().is_ok().then(|| dir.path());
    if cache.is_some() {
        row("An empty cache (one run)", time(cache, &["add"])?);
        row(
            "A new operator and element type, headers precompiled",
            time(cache, &["i32", "f32", "u64"])?,
        );
        row("A new operator", time(cache, &["xor", "max", "mul"])?);
    }
    row("A cache hit", time(cache, &["add"; 3])?);
    Ok(())
}
