//! Our flags, and telling them from cargo's.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Command};
use warpweft_build::internal::{CargoArgs, Overrides, SETTINGS};

const CARGO_ARGS: &str = "cargo-args";

/// Adds a flag for each setting.
pub fn with_settings(command: Command) -> Command {
    command.args(SETTINGS.iter().map(|setting| {
        Arg::new(setting.name)
            .long(setting.name)
            .value_name(setting.value)
            .help(setting.help)
            .help_heading("Settings")
            .action(ArgAction::Append)
            .value_parser(|text: &str| setting.check(text).map(|()| text.to_owned()))
    }))
}

/// Makes `command` pass what it does not know to `cargo SUBCOMMAND`.
pub fn with_cargo_args(command: Command, subcommand: &str) -> Command {
    let help = format!("Passed on to `cargo {subcommand}`");
    command.arg(Arg::new(CARGO_ARGS).value_name("CARGO ARGUMENTS").num_args(0..).help(help))
}

/// The settings of the environment, and then those of the flags.
pub fn overrides(matches: &ArgMatches) -> Overrides {
    let mut overrides = Overrides::from_env();
    for setting in SETTINGS {
        let values: Vec<_> =
            matches.get_many::<String>(setting.name).into_iter().flatten().cloned().collect();
        let value =
            if setting.value == "LIST" { Some(values.join(",")) } else { values.last().cloned() };
        if let Some(value) = value.filter(|_| !values.is_empty()) {
            overrides.set(setting, value, format!("--{}", setting.name));
        }
    }
    overrides
}

/// Parses the command line, in which our flags and cargo's may come in any order. Exits on wrong
/// usage.
pub fn parse(cli: Command, mut words: Vec<OsString>) -> (ArgMatches, CargoArgs) {
    let subcommand = words.get(1).and_then(|name| cli.find_subcommand(name));
    let passes_on = |it: &&Command| it.get_arguments().any(|arg| arg.get_id() == CARGO_ARGS);
    let mut cargo_args = CargoArgs::default();
    if let Some(subcommand) = subcommand.filter(passes_on) {
        cargo_args = CargoArgs::new(words.split_off(2));
        words.extend(
            ["-h", "--help"].into_iter().filter(|it| cargo_args.has(it)).map(OsString::from),
        );
        for arg in subcommand.get_arguments() {
            let Some(name) = arg.get_long() else { continue };
            if !arg.get_action().takes_values() {
                words.extend(cargo_args.take_flag(name).then(|| format!("--{name}").into()));
            }
            for value in cargo_args.take(name) {
                words.extend([format!("--{name}").into(), value]);
            }
        }
    }
    (cli.get_matches_from(words), cargo_args)
}
