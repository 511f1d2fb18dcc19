//! `build`, `run`, `test` and `bench`: runs cargo's command of that name, and adds device code.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;
use warpweft_build::internal::{Cargo, CargoArgs, Overrides, exit_code};

use crate::{flags, help, sys};

pub const WRONG_USAGE: u8 = 2;

/// A subcommand that takes the settings, and passes other arguments to cargo's subcommand of the same name.
pub fn command(name: &'static str, about: &'static str, examples: &[&str]) -> Command {
    let command = Command::new(name).about(about).after_help(help::examples(examples));
    flags::with_settings(flags::with_cargo_args(command, name))
}

pub fn commands() -> [Command; 4] {
    [
        command(
            "build",
            "Compile a package with its kernels",
            &["build --release", "build --workspace --arch sm_80,sm_90a --embed cubin"],
        )
        .alias("b"),
        command(
            "run",
            "Compile and run a binary or an example",
            &["run --release", "run --example blur --lineinfo -- input.png"],
        )
        .alias("r"),
        command(
            "test",
            "Compile and run the tests",
            &["test", "test --release saxpy -- --nocapture"],
        )
        .alias("t"),
        command(
            "bench",
            "Compile and run the benchmarks",
            &["bench", "bench --bench matmul --arch sm_90a"],
        ),
    ]
}

/// Runs `cargo SUBCOMMAND`, with `variables` added to its environment.
pub fn run(
    subcommand: &str,
    overrides: &Overrides,
    mut args: CargoArgs,
    variables: &[(String, String)],
) -> Result<ExitCode> {
    if subcommand == "run" {
        args.end_at_positional();
    }
    let prepared = Cargo::new(args.clone())
        .and_then(|cargo| Ok((cargo.command(subcommand, overrides)?, cargo)));
    let (mut command, _cargo) = match prepared {
        Ok(prepared) => prepared,
        Err(error) => return wrong_usage(subcommand, &args).ok_or(error.into()),
    };
    let ended = sys::run_in_foreground(command.envs(variables.iter().cloned()));
    let (status, last_name) = ended.context("cannot run cargo")?;
    // `cargo run` replaces itself with the program, so the status alone cannot tell a failed build from a panic.
    let became_program = subcommand == "run" && last_name != "cargo";
    Ok(match status.code() {
        Some(code) if code == 0 || became_program => ExitCode::from(code as u8),
        // Cargo gives 1 for wrong usage, but also passes on the status of a test.
        Some(1) if subcommand == "run" || refusal(subcommand, &args).is_some() => {
            WRONG_USAGE.into()
        }
        Some(_) => ExitCode::FAILURE,
        None => ExitCode::from(exit_code(status) as u8),
    })
}

/// If cargo rejects these arguments, prints its error and returns the exit status for wrong usage.
pub fn wrong_usage(subcommand: &str, args: &CargoArgs) -> Option<ExitCode> {
    anstream::eprint!("{}", refusal(subcommand, args)?);
    Some(WRONG_USAGE.into())
}

/// Cargo's usage error for these arguments, if any. Adding `--help` keeps it from building anything.
fn refusal(subcommand: &str, args: &CargoArgs) -> Option<String> {
    // `run` would pass `--help` to the program, so ask `test`, which has all of its options.
    let subcommand = if subcommand == "run" { "test" } else { subcommand };
    let output = Cargo::plain().arg(subcommand).args(args.options()).arg("--help").output().ok()?;
    (output.status.code() == Some(1)).then(|| String::from_utf8_lossy(&output.stderr).into())
}
