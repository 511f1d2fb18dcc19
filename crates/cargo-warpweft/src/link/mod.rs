//! `link`: links files of device code, CUDA C++ and objects into one file.

mod cxx;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use warpweft_build::Kind;
use warpweft_build::internal::{protect_inputs, write_atomically};

use self::cxx::Link;
use crate::{flags, help, ui};

/// The value of `--emit` that makes a shared library for the host.
const SHARED: &str = "shared";

pub fn command() -> Command {
    let kinds = Kind::ALL.iter().map(|kind| kind.name());
    let command = Command::new("link")
        .about("Link bitcode, LLVM IR, PTX, LTO-IR, cubins, fatbins, CUDA C++ and objects")
        .after_help(help::examples(&["link kernels.bc reduce.ltoir --arch sm_90 --emit cubin -o all.cubin", "link library.cu -I include -D TILE=32 --emit shared -o library.so"]))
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
                .value_parser(PossibleValuesParser::new(kinds.chain([SHARED])))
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
            Arg::new("include")
                .short('I')
                .value_name("DIR")
                .help("A folder of headers, for CUDA C++")
                .value_parser(value_parser!(PathBuf))
                .action(ArgAction::Append),
        )
        .arg(
            Arg::new("define")
                .short('D')
                .value_name("NAME[=V]")
                .help("A macro, for CUDA C++")
                .action(ArgAction::Append),
        )
        .arg(
            Arg::new("relocatable")
                .long("relocatable")
                .help("For a later link: keep every device function, and allow undefined symbols in PTX")
                .action(ArgAction::SetTrue),
        );
    flags::with_settings_but(command, &["embed", "link", "maths", "panic-messages", "specialise"])
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let paths = |name| matches.get_many::<PathBuf>(name).into_iter().flatten().cloned().collect();
    let link = Link {
        overrides: flags::overrides(matches),
        relocatable: matches.get_flag("relocatable"),
        include_dirs: paths("include"),
        macros: matches.get_many("define").into_iter().flatten().cloned().collect(),
    };
    let inputs: Vec<PathBuf> = paths("inputs");
    let output = matches.get_one::<PathBuf>("output").expect("it is required");
    protect_inputs(output, link.with_headers(&inputs))?;
    let bytes = match matches.get_one::<String>("emit").expect("it is required").parse() {
        Ok(kind) => link.device_code(&inputs, kind)?,
        Err(_) => link.shared_library(&inputs)?,
    };
    write_atomically([(output, bytes)])?;
    ui::status("Linked", output.display());
    Ok(ExitCode::SUCCESS)
}
