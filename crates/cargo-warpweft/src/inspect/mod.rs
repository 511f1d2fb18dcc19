//! `inspect`: describes the device code in a file or a program.

mod diff;
mod show;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use warpweft_build::internal::inspect;
use warpweft_build::{Arch, Kind};
use warpweft_compiler::inspect::{Inspection, Kernel, Report};

use crate::{help, ui};

pub fn command() -> Command {
    let switch = |name, help| Arg::new(name).long(name).help(help).action(ArgAction::SetTrue);
    let option = |name, value, help| Arg::new(name).long(name).value_name(value).help(help);
    Command::new("inspect")
        .about("Describe the kernels and variables in device code or in a built program")
        .after_help(help::examples(&[
            "inspect target/warpweft/release/hello",
            "inspect hello.cubin --sass --kernel saxpy",
            "inspect old.cubin --diff new.cubin --json",
        ]))
        .arg(
            Arg::new("file")
                .value_name("FILE")
                .help("PTX, a cubin, a fatbin, LTO-IR, bitcode, LLVM IR, or a program")
                .value_parser(value_parser!(PathBuf))
                .required(true),
        )
        .arg(switch("json", "Print JSON"))
        .arg(switch("ptx", "List the PTX, with source lines if it was built with --lineinfo"))
        .arg(switch("sass", "List the machine code, likewise").conflicts_with("ptx"))
        .arg(
            option("diff", "NEWER", "Show what differs in another build")
                .value_parser(value_parser!(PathBuf))
                .conflicts_with_all(["ptx", "sass"]),
        )
        .arg(option("kernel", "NAME", "Only the kernels with this name or symbol"))
        .arg(
            option(
                "arch",
                "ARCH",
                "The architecture to describe [default: the newest in the file]",
            )
            .value_parser(|text: &str| text.parse::<Arch>()),
        )
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let report = read(matches, matches.get_one("file").expect("it is required"))?;
    let newer = matches.get_one("diff").map(|file| read(matches, file)).transpose()?;
    let text = match (newer.map(|newer| diff::changes(&report, &newer)), matches.get_flag("json")) {
        (Some(changes), true) => format!("{:#}\n", diff::to_json(&changes)),
        (Some(changes), false) => diff::to_text(&changes),
        (None, true) => serde_json::to_string_pretty(&report)? + "\n",
        (None, false) if matches.get_flag("ptx") || matches.get_flag("sass") => {
            show::listing(&report)
        }
        (None, false) => show::summary(&report),
    };
    ui::print(&text).map(|()| ExitCode::SUCCESS)
}

fn read(matches: &ArgMatches, file: &PathBuf) -> Result<Report> {
    let listings = [("ptx", Kind::Ptx), ("sass", Kind::Cubin)];
    let listing = listings.into_iter().find(|pair| matches.get_flag(pair.0)).map(|pair| pair.1);
    let arch = matches.get_one("arch").copied();
    let mut report = inspect(Inspection { file: file.into(), arch, listing, sysroot: None })?;
    if let Some(wanted) = matches.get_one::<String>("kernel") {
        let all: Vec<_> = report.kernels.iter().map(|kernel| kernel.symbol.clone()).collect();
        let is_wanted = |kernel: &Kernel| [&kernel.name, &kernel.symbol].contains(&wanted);
        report.kernels.retain(is_wanted);
        report.fast_entries.retain(is_wanted);
        let (file, all) = (&report.file, all.join(", "));
        ensure!(!report.kernels.is_empty(), "`{file}` has no kernel `{wanted}`; it has {all}");
        let kept = || report.kernels.iter().chain(&report.fast_entries);
        report.listing.retain(|(symbol, _)| kept().any(|kernel| kernel.symbol == *symbol));
    }
    Ok(report)
}
