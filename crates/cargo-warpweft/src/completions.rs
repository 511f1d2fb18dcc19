//! `completions`: scripts that complete `cargo warpweft` in a shell.
//!
//! A shell chooses a completion by the first word, which is `cargo`. So each script has to extend
//! cargo's own completion, in that shell's way, without disturbing the rest of it.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgMatches, Command};
use clap_complete::{Shell, generate};

use crate::{help, ui};

const PROGRAM: &str = "cargo-warpweft";

pub fn command() -> Command {
    Command::new("completions")
        .about("Print a script that completes `cargo warpweft` in a shell")
        .after_help(help::examples(&[
            "completions bash > ~/.warpweft.bash   # and source that file in ~/.bashrc",
            "completions zsh > ~/.zfunc/_cargo-warpweft   # in a folder of $fpath",
            "completions fish > ~/.config/fish/conf.d/cargo-warpweft.fish",
        ]))
        .arg(
            Arg::new("shell")
                .value_name("SHELL")
                .help("The shell")
                .value_parser(["bash", "zsh", "fish"])
                .required(true),
        )
}

pub fn run(matches: &ArgMatches, cli: Command) -> Result<ExitCode> {
    let script = match matches.get_one::<String>("shell").expect("it is required").as_str() {
        "bash" => {
            // clap mangles a hyphen in the program's name inconsistently, so its script would match no
            // subcommand.
            script(Shell::Bash, cli, "cargo_warpweft")
                .replace(" cargo_warpweft\n", " cargo-warpweft\n")
                + include_str!("../templates/completions.bash")
        }
        // Cargo's script calls the function `_cargo-warpweft`.
        "zsh" => script(Shell::Zsh, cli, PROGRAM),
        // Fish combines all the rules for a command, but a helper function would replace cargo's of the
        // same name.
        _ => {
            let cargo = Command::new("cargo").disable_help_flag(true).disable_help_subcommand(true);
            script(Shell::Fish, cargo.subcommand(cli.name("warpweft")), "cargo")
                .replace("__fish_cargo_", "__fish_cargo_warpweft_")
        }
    };
    ui::print(&script).map(|()| ExitCode::SUCCESS)
}

fn script(shell: Shell, mut command: Command, name: &str) -> String {
    let mut bytes = Vec::new();
    generate(shell, &mut command, name, &mut bytes);
    String::from_utf8_lossy(&bytes).into()
}
