//! `link`: files of device code into one.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use warpweft_build::Linker;

use crate::{flags, ui};

pub fn command() -> Command {
    let command = Command::new("link")
        .about("Link bitcode, LLVM IR, PTX, LTO-IR, cubins and fatbins")
        .arg(
            Arg::new("inputs")
                .value_name("INPUT")
                .help("The files to link")
                .num_args(1..)
                .value_parser(value_parser!(PathBuf))
                .required(true),
        )
        .arg(
            Arg::new("emit")
                .long("emit")
                .value_name("KIND")
                .help("The form of the result")
                .value_parser(flags::kinds())
                .required(true),
        )
        .arg(
            Arg::new("output")
                .short('o')
                .long("output")
                .value_name("FILE")
                .help("The file to write")
                .value_parser(value_parser!(PathBuf))
                .required(true),
        )
        .arg(
            Arg::new("relocatable")
                .long("relocatable")
                .help("For a later link: keep every device function, and allow undefined symbols in PTX")
                .action(ArgAction::SetTrue),
        );
    flags::with_settings_but(command, &["embed", "link", "maths", "panic-messages"])
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let linker = Linker::new()
        .overrides(flags::overrides(matches))
        .relocatable(matches.get_flag("relocatable"));
    let linker =
        matches.get_many::<PathBuf>("inputs").into_iter().flatten().fold(linker, Linker::input);
    let output = matches.get_one::<PathBuf>("output").expect("it is required");
    linker.write(*matches.get_one("emit").expect("it is required"), output)?;
    ui::status("Linked", output.display());
    Ok(ExitCode::SUCCESS)
}
