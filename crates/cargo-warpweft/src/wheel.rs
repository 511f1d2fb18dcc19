//! `wheel`: builds a Python module with maturin, with its device code and its type stubs.

use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, Command, value_parser};
use warpweft_build::internal::{Cargo, CargoArgs};

use crate::{cargo, flags, help, pip, setup, ui};

/// The release that is installed where the user has none.
const MATURIN: &str = "1.17.3";

const ADD_STUBS: &str = include_str!("add_stubs.py");

pub fn command() -> Command {
    let command = Command::new("wheel")
        .about("Build a Python module's wheel, with its kernels")
        .after_help(help::examples(&[
            "wheel --release",
            "wheel --release -p my_ops --out-dir wheels",
        ]))
        .arg(
            Arg::new("out-dir")
                .long("out-dir")
                .value_name("DIR")
                .value_parser(value_parser!(PathBuf))
                .default_value("dist")
                .help("The folder for the wheel"),
        );
    flags::with_settings(flags::with_cargo_args(command, "build"))
}

pub fn run(matches: &ArgMatches, mut args: CargoArgs) -> Result<ExitCode> {
    let out_dir: &PathBuf = matches.get_one("out-dir").expect("it has a default");
    let is_quiet = args.is_quiet();
    // A wheel is always of the library, and maturin does not take this flag.
    args.take_flag("lib");
    let mut cargo = Cargo::new(args)?;

    // A wheel appears in the user's folder only once it is complete.
    let cannot_write = || format!("cannot write in `{}`", out_dir.display());
    fs::create_dir_all(out_dir).with_context(cannot_write)?;
    let scratch =
        tempfile::Builder::new().prefix(".wheel").tempdir_in(out_dir).with_context(cannot_write)?;

    let mut build = cargo.maturin(&maturin()?, &flags::overrides(matches))?;
    let status =
        build.env("MATURIN_NO_INSTALL_RUST", "1").args(["--out"]).arg(scratch.path()).status();
    match status.context("cannot run maturin")?.code() {
        Some(0) => {}
        Some(2) => return Ok(cargo::WRONG_USAGE.into()),
        _ => return Ok(ExitCode::FAILURE),
    }
    for entry in fs::read_dir(scratch.path())?.collect::<Result<Vec<_>, _>>()? {
        if entry.path().extension().is_some_and(|extension| extension == "whl") {
            add_stubs(&entry.path())?;
        }
        let finished = out_dir.join(entry.file_name());
        fs::rename(entry.path(), &finished).with_context(cannot_write)?;
        if !is_quiet {
            ui::status("Wrote", finished.display());
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The user's own maturin, or else one in the cache, which is installed on first use.
fn maturin() -> Result<PathBuf> {
    if process::Command::new("maturin")
        .arg("--version")
        .output()
        .is_ok_and(|output| output.status.success())
    {
        return Ok("maturin".into());
    }
    let (cache, _lock) = setup::lock_cache()?;
    let dir = cache.join(format!("maturin-{MATURIN}"));
    if !dir.exists() {
        let scratch = tempfile::tempdir_in(&cache)?;
        pip::install(
            "maturin",
            [format!("maturin=={MATURIN}")],
            scratch.path(),
            "put maturin on the PATH",
        )?;
        fs::rename(scratch.path(), &dir)
            .with_context(|| format!("cannot create `{}`", dir.display()))?;
    }
    Ok(dir.join("bin/maturin"))
}

/// The module writes its own stubs, so this imports it.
fn add_stubs(wheel: &Path) -> Result<()> {
    let python = env::var_os("PYO3_PYTHON").unwrap_or("python3".into());
    let advice = "the type stubs need Python 3.10 or later, as `python3` or in PYO3_PYTHON";
    let status = process::Command::new(&python).args(["-I", "-c", ADD_STUBS]).arg(wheel).status();
    let status = status.with_context(|| format!("cannot run `{}`; {advice}", python.display()))?;
    ensure!(status.success(), "cannot write the wheel's type stubs");
    Ok(())
}
