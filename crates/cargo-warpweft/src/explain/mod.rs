//! `explain`: lists what slows a package's kernels down, by source line.

mod show;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Arg, ArgMatches, Command};
use warpweft_build::internal::{Cargo, CargoArgs, explain};
use warpweft_compiler::explain::Explanation;

use crate::{cargo, flags, help, ui};

pub fn command() -> Command {
    let command = Command::new("explain")
        .about("List what slows kernels down: checks in loops, local memory, calls, and what the fast entry needs")
        .after_help(help::examples(&[
            "explain --release",
            "explain --release --example blur horizontal",
            "explain --release --arch sm_90 filters::median",
        ]))
        .arg(
            Arg::new("kernel")
                .value_name("KERNEL")
                .help("Only the kernels with this name or path, or in this module"),
        );
    flags::with_settings(flags::with_cargo_args(command, "build"))
}

pub fn run(matches: &ArgMatches, mut args: CargoArgs) -> Result<ExitCode> {
    let wanted = args.take_positional();
    if let Some(code) = cargo::wrong_usage("build", &args) {
        return Ok(code);
    }
    let mut kernels = explain(&Cargo::new(args)?, &flags::overrides(matches))?;
    ensure!(
        !kernels.is_empty(),
        "there are no kernels in what was built; a program has only those that it launches"
    );
    if let Some(wanted) = wanted.as_ref().map(|wanted| wanted.to_string_lossy()) {
        let all = Vec::from_iter(kernels.iter().map(|each| format!("\n  {}", each.kernel.path)));
        kernels.retain(|kernel| is_named(kernel, &wanted));
        ensure!(
            !kernels.is_empty(),
            "no kernel is called `{wanted}`; the kernels are{}",
            all.concat()
        );
    }
    ui::print(&show::all(&kernels)).map(|()| ExitCode::SUCCESS)
}

/// Whether `wanted` matches whole consecutive segments of the kernel's path, with or without its
/// generic arguments.
fn is_named(Explanation { kernel, .. }: &Explanation, wanted: &str) -> bool {
    let plain = kernel.path.split('<').next().unwrap_or_default();
    [plain, &kernel.path]
        .iter()
        .any(|path| format!("::{path}::").contains(&format!("::{wanted}::")))
}
