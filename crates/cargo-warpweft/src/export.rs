//! `export`: writes a crate's kernels to files.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use warpweft_build::internal::{Cargo, CargoArgs, Export};

use crate::{cargo, flags, help, ui};

pub fn command() -> Command {
    let command = Command::new("export")
        .about("Write a package's kernels to files, with their manifest and a C header")
        .after_help(help::examples(&[
            "export --release --out-dir kernels",
            "export --release --emit ptx,fatbin --arch sm_80,sm_90 --out-dir kernels",
        ]))
        .arg(
            Arg::new("emit")
                .long("emit")
                .value_name("LIST")
                .help("The forms of device code")
                .action(ArgAction::Append)
                .value_delimiter(',')
                .value_parser(flags::kinds())
                .default_value("ptx"),
        )
        .arg(
            Arg::new("out-dir")
                .long("out-dir")
                .value_name("DIR")
                .help("The folder for the files")
                .value_parser(value_parser!(PathBuf))
                .required(true),
        );
    flags::with_settings(flags::with_cargo_args(command, "build"))
}

pub fn run(matches: &ArgMatches, args: CargoArgs) -> Result<ExitCode> {
    if let Some(code) = cargo::wrong_usage("build", &args) {
        return Ok(code);
    }
    let export = Export {
        emit: matches.get_many("emit").into_iter().flatten().copied().collect(),
        out_dir: matches.get_one::<PathBuf>("out-dir").expect("it is required").clone(),
        overrides: flags::overrides(matches),
    };
    let quiet = args.is_quiet();
    for file in export.run(&Cargo::new(args)?)?.iter().filter(|_| !quiet) {
        ui::status("Exported", file.display());
    }
    Ok(ExitCode::SUCCESS)
}
