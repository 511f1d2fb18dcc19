//! `check` and `clippy`: runs cargo's command for the host code, and then the device compiler for the
//! kernels.

use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, Command};
use warpweft_build::internal::{CargoArgs, check_device_code};

use crate::cargo::{self, command};
use crate::flags;

/// The flags of `cargo clippy` that `cargo build` lacks.
const CLIPPY_ONLY: [&str; 6] =
    ["no-deps", "fix", "allow-dirty", "allow-staged", "allow-no-vcs", "broken-code"];

pub fn commands() -> [Command; 2] {
    [
        command(
            "check",
            "Check a package for errors, and its kernels for what a GPU cannot run",
            &["check", "check --workspace --all-targets --arch sm_90a"],
        )
        .alias("c"),
        command(
            "clippy",
            "Lint a package, and check its kernels for what a GPU cannot run",
            &["clippy", "clippy --all-targets -- -D warnings"],
        ),
    ]
}

pub fn run(subcommand: &str, matches: &ArgMatches, args: CargoArgs) -> Result<ExitCode> {
    let overrides = flags::overrides(matches);
    let on_host = cargo::run(subcommand, &overrides, args.clone(), &[])?;
    let only_prints = args.has("-V") || args.has("--version") || !args.values("explain").is_empty();
    if on_host != ExitCode::SUCCESS || only_prints {
        return Ok(on_host);
    }
    // The arguments after `--` are lint options, which `cargo build` does not take.
    let mut args = CargoArgs::new(args.options().into());
    CLIPPY_ONLY.into_iter().for_each(|flag| _ = args.take_flag(flag));
    Ok(if check_device_code(args, &overrides)? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
