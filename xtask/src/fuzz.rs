//! `cargo xtask fuzz`: generated kernels in bulk, for a GPU machine or on the replay device.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::project::{self, Project};

pub const PACKAGE: &str = "warpweft-fuzz";

/// The kernels in one program.
const BATCH: u64 = 250;

/// Batches take turns at these, since each gives the device compiler the source in another shape.
const SETTINGS: [&[&str]; 3] =
    [&["opt-level=1"], &["opt-level=3"], &["opt-level=0", "overflow-checks=true"]];

/// Writes `target/fuzz/`, with each kernel on both routes.
pub fn build(project: &Project, seeds: &str) -> Result<()> {
    let (batches, cli) = (batches(seeds)?, optimised_cli(project)?);
    let dir = project.target_dir.join("fuzz");
    project::remove(&dir)?;
    fs::create_dir_all(&dir)?;
    fs::copy(project.root.join("xtask/fuzz/run-fuzz"), dir.join("run-fuzz"))?;
    for batch in batches {
        for route in ["llvm", "nvvm-lto"] {
            let mut tests = tests(project, &cli, &batch);
            tests.args(["--no-run", "--embed=ptx", "--route", route]).env_remove("WARPWEFT_DEVICE");
            for test in project::executables(&mut tests)? {
                let copy = dir.join(format!("{}-{}-{route}", batch.start, batch.end));
                project::run(project.command("strip").arg("-o").arg(&copy).arg(test.path))?;
                project::run(project.command("xz").arg(copy))?;
            }
        }
    }
    eprintln!("wrote {}", dir.display());
    Ok(())
}

/// Runs the kernels on the replay device.
pub fn replay(project: &Project, seeds: &str) -> Result<()> {
    let (batches, cli) = (batches(seeds)?, optimised_cli(project)?);
    let fails = |batch: &Range<u64>| {
        let mut tests = tests(project, &cli, batch);
        tests.args(["--", "--include-ignored", "--quiet"]).env("WARPWEFT_DEVICE", "replay");
        project::run(&mut tests).is_err()
    };
    let failed: Vec<_> = batches.into_iter().filter(fails).collect();
    ensure!(failed.is_empty(), "there are failures among the seeds {failed:?}");
    Ok(())
}

fn optimised_cli(project: &Project) -> Result<PathBuf> {
    project.set_up(project.cargo().args(["build", "--release", "--package", "cargo-warpweft"]))
}

/// Splits `FIRST..END` at the multiples of [`BATCH`], so that a seed's settings are always the same.
fn batches(seeds: &str) -> Result<Vec<Range<u64>>> {
    let ends = seeds.split_once("..").and_then(|(a, b)| Some((a.parse().ok()?, b.parse().ok()?)));
    let ends: Option<(u32, u32)> = ends.filter(|(first, end)| first < end);
    let (first, end) = ends.with_context(|| format!("`{seeds}` is no range, such as 0..1000"))?;
    let (first, end) = (u64::from(first), u64::from(end));
    let batch = |index: u64| (index * BATCH).max(first)..((index + 1) * BATCH).min(end);
    Ok((first / BATCH..end.div_ceil(BATCH)).map(batch).collect())
}

fn tests(project: &Project, cli: &Path, batch: &Range<u64>) -> Command {
    let mut command = project.command(cli);
    command.args(["test", "--release", "--package", PACKAGE]);
    for setting in SETTINGS[(batch.start / BATCH) as usize % SETTINGS.len()] {
        command.arg(format!("--config=profile.release.package.{PACKAGE}.{setting}"));
    }
    command.env("WARPWEFT_FUZZ", format!("{batch:?}"));
    command
}

#[test]
fn seeds_split_at_whole_batches_and_bad_ranges_are_refused() {
    assert_eq!(batches("200..520").unwrap(), [200..250, 250..500, 500..520]);
    assert!(["7", "5..5", "a..9", "-1..3"].into_iter().all(|text| batches(text).is_err()));
}
