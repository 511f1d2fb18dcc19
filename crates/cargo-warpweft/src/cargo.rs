//! `build`, `run`, `test` and `bench`: runs cargo's command of that name, and adds device code.

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, ExitCode};

use anyhow::{Context, Result};
use clap::Command;
use warpweft_build::internal::{Cargo, CargoArgs, Overrides, exit_code};

use crate::{flags, help};

pub const WRONG_USAGE: u8 = 2;

pub fn commands() -> [Command; 4] {
    let command = |name, about, examples: &[&str]| {
        let command = Command::new(name).about(about).after_help(help::examples(examples));
        flags::with_settings(flags::with_cargo_args(command, name))
    };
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
    args: CargoArgs,
    variables: &[(String, String)],
) -> Result<ExitCode> {
    let cargo = Cargo::new(args.clone());
    let mut child = match cargo.and_then(|cargo| cargo.command(subcommand, overrides)) {
        Ok(mut command) => {
            spawn(command.envs(variables.iter().cloned())).context("cannot run cargo")?
        }
        Err(error) => return wrong_usage(subcommand, &args).ok_or(error.into()),
    };
    let became_program = subcommand == "run" && !ended_as_cargo(&child);
    let status = child.wait().context("cannot wait for cargo")?;
    handle_terminal_signals(libc::SIG_DFL);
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

/// Starts cargo so that signals act as if it had replaced this process: the terminal's are left to
/// it, and it ends if we do.
fn spawn(command: &mut process::Command) -> io::Result<Child> {
    // SAFETY: `prctl` is a plain system call, which may be made between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        });
    }
    let child = command.spawn()?;
    handle_terminal_signals(libc::SIG_IGN);
    Ok(child)
}

/// Sets what the terminal's signals do to this process: `SIG_IGN` or `SIG_DFL`.
fn handle_terminal_signals(action: libc::sighandler_t) {
    for signal in [libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: no handler is installed, and this program has none to displace.
        unsafe { libc::signal(signal, action) };
    }
}

/// Waits for `cargo run` to end, and says whether it was still cargo then. It becomes the program,
/// so the status alone cannot tell a failed build from a panic.
fn ended_as_cargo(child: &Child) -> bool {
    let mut info = std::mem::MaybeUninit::uninit();
    // SAFETY: `info` has room for the result. `WNOWAIT` leaves the child for `Child::wait`.
    unsafe {
        libc::waitid(libc::P_PID, child.id(), info.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT)
    };
    fs::read_to_string(format!("/proc/{}/comm", child.id())).is_ok_and(|name| name == "cargo\n")
}
