//! `cargo warpweft`: the command line.
//!
//! Each subcommand is a module, with a `command` function that declares its arguments and a `run`
//! function.

mod cargo;
mod check;
mod completions;
mod doctor;
mod explain;
mod export;
mod flags;
mod help;
mod inspect;
mod link;
mod new;
mod pip;
mod releases;
mod setup;
mod sys;
mod tools;
mod ui;
mod wheel;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Command;

const EXAMPLES: &[&str] = &[
    "new hello",
    "run --release",
    "test --arch sm_90 -- --nocapture",
    "explain --release saxpy",
    "sanitize test",
    "export --release --emit ptx --out-dir kernels",
    "inspect kernels/hello.ptx",
];

fn cli() -> Command {
    Command::new("cargo-warpweft")
        .bin_name("cargo warpweft")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(help::examples(EXAMPLES))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(new::command())
        .subcommands(cargo::commands())
        .subcommands(check::commands())
        .subcommands(tools::TOOLS.map(|tool| tool.command()))
        .subcommand(explain::command())
        .subcommand(export::command())
        .subcommand(wheel::command())
        .subcommand(link::command())
        .subcommand(inspect::command())
        .subcommand(doctor::command())
        .subcommand(setup::command())
        .subcommand(completions::command())
}

fn main() -> ExitCode {
    warpweft_compiler::log::install(std::io::stderr());
    // Cargo starts an installed subcommand with that subcommand's name first.
    let mut words: Vec<OsString> = env::args_os().collect();
    if words.get(1).is_some_and(|word| word == "warpweft") {
        words.remove(1);
    }
    if let Some(code) = tools::gpu::answer_if_asked(&words) {
        return code;
    }
    tools::sanitizer_parent::run_if_asked(&words).unwrap_or_else(|| run(words)).unwrap_or_else(
        |error| {
            ui::error(format_args!("{error:#}"));
            ExitCode::FAILURE
        },
    )
}

fn run(words: Vec<OsString>) -> Result<ExitCode> {
    let (matches, cargo_args) = flags::parse(cli(), words);
    match matches.subcommand().expect("a subcommand is required") {
        ("new", matches) => new::run(matches, cargo_args),
        (name @ ("check" | "clippy"), matches) => check::run(name, matches, cargo_args),
        ("link", matches) => link::run(matches),
        ("inspect", matches) => inspect::run(matches),
        ("doctor", _) => Ok(doctor::run()),
        ("setup", matches) => setup::run(matches),
        ("explain", matches) => explain::run(matches, cargo_args),
        ("export", matches) => export::run(matches, cargo_args),
        ("wheel", matches) => wheel::run(matches, cargo_args),
        ("completions", matches) => completions::run(matches, cli()),
        (name, matches) => match tools::named(name) {
            Some(tool) => tool.run(matches, cargo_args),
            None => cargo::run(name, &flags::overrides(matches), cargo_args, &[]),
        },
    }
}
