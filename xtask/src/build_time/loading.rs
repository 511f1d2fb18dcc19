//! `cargo xtask loading`: programs that time the first launch of one small kernel, by itself and beside other code.

use std::fs;

use anyhow::Result;

use super::scratch::Scratch;
use crate::project::{self, Project};

const HEAVY_KERNELS: usize = 30;
const TABLE_BYTES: usize = 50_000_000;

/// The timed launch comes first. The program then launches each `other`, so that all its code is live and tested.
const TIMED: &str = r#"
use warpweft::prelude::*;

#[kernel]
fn small(out: Out<u64>) {
    out.into_iter().for_each(|(i, slot)| *slot = i as u64 + 1);
}

#[kernel]
fn other(value: impl Fn(u64) -> u64, out: Out<u64>) {
    out.into_iter().for_each(|(_, slot)| *slot = value(*slot));
}

fn check(device: &Device, value: impl Fn(u64) -> u64 + Copy + Send + Sync + 'static) -> warpweft::Result<()> {
    let mut out = device.upload(&[12345])?;
    other(value, &mut out).launch(device, Grid::for_len(1))?;
    Ok(assert_eq!(out.to_vec()?, [value(12345)]))
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let mut out = device.zeroed(1)?;
    device.synchronize()?;
    let start = std::time::Instant::now();
    small(&mut out).launch(&device, Grid::for_len(1))?;
    assert_eq!(out.to_vec()?, [1]);
    println!("the first launch took {:.3} s", start.elapsed().as_secs_f64());
    check(&device, |x| x + 1)?;
"#;

pub fn run(project: &Project) -> Result<()> {
    let cli = project.set_up(project.cargo().args(["build", "--package", "cargo-warpweft"]))?;
    let (scratch, dir) = (Scratch::create(project)?, project.target_dir.join("loading"));
    let heavy = |number| {
        let value = format!(
            r#"format!("{{:.2e}}", x as f64 / {number}.5).parse::<f64>().unwrap().to_bits()"#
        );
        format!("    check(&device, |x| {value})?;\n")
    };
    let table = format!(
        "    static TABLE: [u8; {TABLE_BYTES}] = *include_bytes!(\"../table\");\n    \
         check(&device, |x| TABLE[x as usize * 4000].into())?;\n"
    );
    scratch
        .write("loading/src/table", Vec::from_iter((0..TABLE_BYTES).map(|i| (i % 251) as u8)))?;
    let heavy = (0..HEAVY_KERNELS).map(heavy).collect();
    for (name, rest) in [("alone", String::new()), ("heavy", heavy), ("table", table)] {
        scratch.write(
            &format!("loading/src/bin/{name}.rs"),
            format!("{TIMED}{rest}    Ok(())\n}}\n"),
        )?;
    }

    fs::create_dir_all(&dir)?;
    let mut build = scratch.command(project, &cli, "build --release --package loading --bins");
    for program in project::executables(&mut build)? {
        let bytes = fs::copy(&program.path, dir.join(&program.name))?;
        println!("{} has {:.1} MB", dir.join(&program.name).display(), bytes as f64 / 1e6);
    }
    println!("Run each on a GPU machine, with `WARPWEFT_DEVICE=cuda CUDA_CACHE_DISABLE=1`.");
    Ok(())
}
