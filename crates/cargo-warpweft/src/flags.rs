//! Declares Warpweft's flags, and separates them from the arguments for cargo.

use std::ffi::OsString;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use warpweft_build::Kind;
use warpweft_build::internal::{CargoArgs, Overrides, SETTINGS, Setting};

const CARGO_ARGS: &str = "cargo-args";

/// Adds a flag for each setting.
pub fn with_settings(command: Command) -> Command {
    with_settings_but(command, &[])
}

/// Adds a flag for each setting that is not among `unused`.
pub fn with_settings_but(command: Command, unused: &[&str]) -> Command {
    command.args(SETTINGS.iter().filter(|setting| !unused.contains(&setting.name)).map(|setting| {
        let flag =
            Arg::new(setting.name).long(setting.name).help(setting.help).help_heading("Settings");
        if setting.value == Setting::SWITCH {
            return flag.action(ArgAction::SetTrue);
        }
        flag.value_name(setting.value)
            .action(ArgAction::Append)
            .value_parser(|text: &str| setting.check(text).map(|()| text.to_owned()))
    }))
}

/// Reads the name of a kind of device code.
pub fn kinds() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(Kind::ALL.iter().map(|kind| kind.name())).try_map(|name| name.parse())
}

/// Makes `command` pass unrecognised arguments to `cargo SUBCOMMAND`.
pub fn with_cargo_args(command: Command, subcommand: &str) -> Command {
    let help = format!("Passed on to `cargo {subcommand}`");
    command.arg(Arg::new(CARGO_ARGS).value_name("CARGO ARGUMENTS").num_args(0..).help(help))
}

/// The settings from the environment, overridden by those from the flags.
pub fn overrides(matches: &ArgMatches) -> Overrides {
    let mut overrides = Overrides::from_env();
    for setting in SETTINGS {
        let given = matches.try_get_raw(setting.name).ok().flatten();
        let Some(values) =
            given.filter(|_| matches.value_source(setting.name) == Some(ValueSource::CommandLine))
        else {
            continue;
        };
        let texts = values.map(|value| value.to_string_lossy().into());
        overrides.set(setting, texts, format!("--{}", setting.name));
    }
    overrides
}

/// Parses the command line, in which Warpweft's flags and cargo's may come in any order. Exits on wrong
/// usage.
pub fn parse(cli: Command, mut words: Vec<OsString>) -> (ArgMatches, CargoArgs) {
    let subcommand = words.get(1).and_then(|name| cli.find_subcommand(name));
    let passes_on =
        |command: &&Command| command.get_arguments().any(|arg| arg.get_id() == CARGO_ARGS);
    let mut cargo_args = CargoArgs::default();
    if let Some(subcommand) = subcommand.filter(passes_on) {
        cargo_args = CargoArgs::new(words.split_off(2));
        words.extend(
            ["-h", "--help"].into_iter().filter(|flag| cargo_args.has(flag)).map(OsString::from),
        );
        for arg in subcommand.get_arguments() {
            let Some(name) = arg.get_long() else { continue };
            // Cargo has this flag too, and both act on it.
            if name == "timings" {
                words.extend(cargo_args.has("--timings").then(|| "--timings".into()));
                continue;
            }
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
