//! `sanitize`, `profile` and `debug`: runs a program or its tests under one of NVIDIA's tools.
//!
//! The build records Rust source lines, and the tool is set as cargo's *runner*. So cargo still chooses
//! the programs, and sets their working folder and environment.

mod find;
pub mod gpu;
pub mod sanitizer_parent;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Arg, ArgAction, ArgMatches, Command};
use warpweft_build::internal::{CargoArgs, Rustc, Setting, quoted};

use crate::{cargo, flags, help, ui};

/// One of NVIDIA's tools, and the subcommand that runs it.
pub struct Tool {
    pub subcommand: &'static str,
    pub program: &'static str,
    about: &'static str,
    /// The tool's package name on conda-forge.
    package: &'static str,
    /// Default options. Each is dropped if the user gives it, since the tools refuse a repeated option.
    defaults: &'static [&'static str],
    examples: &'static [&'static str],
}

const SANITIZE: Tool = Tool {
    subcommand: "sanitize",
    program: "compute-sanitizer",
    about: "Check a program or its tests on the GPU with compute-sanitizer",
    package: "cuda-sanitizer-api",
    // The runtime makes driver calls that are expected to fail, and returns real failures as `Err`.
    defaults: &["--error-exitcode=1", "--report-api-errors=no"],
    examples: &[
        "sanitize --release -- input.txt",
        "sanitize test --tool racecheck",
        "sanitize --example blur --with=--leak-check=full",
    ],
};

const PROFILE: Tool = Tool {
    subcommand: "profile",
    program: "ncu",
    about: "Measure a program's kernels with Nsight Compute",
    package: "nsight-compute",
    defaults: &["--import-source=yes"],
    examples: &[
        "profile --release",
        "profile --release --with=--set=full --with=--export=report",
        "profile bench --with=--kernel-name=regex:saxpy",
    ],
};

const DEBUG: Tool = Tool {
    subcommand: "debug",
    program: "cuda-gdb",
    about: "Run a program or a test under cuda-gdb, or under gdb with WARPWEFT_DEVICE=cpu",
    package: "cuda-gdb",
    defaults: &["--quiet"],
    examples: &[
        "debug -- input.txt",
        "debug --with=--eval-command='set cuda break_on_launch application'",
        "debug test --lib saxpy_scales",
    ],
};

pub const TOOLS: [&Tool; 3] = [&SANITIZE, &PROFILE, &DEBUG];

/// The tool of a subcommand.
pub fn named(subcommand: &str) -> Option<&'static Tool> {
    TOOLS.into_iter().find(|tool| tool.subcommand == subcommand)
}

impl Tool {
    fn is(&self, other: &Tool) -> bool {
        self.subcommand == other.subcommand
    }

    pub fn command(&self) -> Command {
        let name = self.subcommand;
        let with = Arg::new("with")
            .long("with")
            .value_name("ARGUMENT")
            .help(format!("One argument for {}; repeat it for more", self.program))
            .allow_hyphen_values(true)
            .action(ArgAction::Append);
        let check = Arg::new("tool")
            .long("tool")
            .value_name("CHECK")
            .help("What to look for [default: memcheck]")
            .value_parser(["memcheck", "racecheck", "initcheck", "synccheck"]);
        let command = Command::new(name)
            .about(self.about)
            .override_usage(format!(
                "cargo warpweft {name} [run|test|bench] [OPTIONS] [CARGO ARGUMENTS]..."
            ))
            .after_help(help::examples(self.examples))
            .arg(with)
            .args(self.is(&SANITIZE).then_some(check));
        flags::with_settings(flags::with_cargo_args(command, "run`, `test` or `bench"))
    }

    pub fn run(&self, matches: &ArgMatches, mut args: CargoArgs) -> Result<ExitCode> {
        let subcommand = take_subcommand(&mut args);
        if let Some(code) = cargo::wrong_usage(subcommand, &args) {
            return Ok(code);
        }
        let mut runner = vec![self.choose_program()?];
        runner.extend(self.arguments(matches));
        if self.is(&SANITIZE) && subcommand != "run" {
            sanitizer_parent::add(&mut runner)?;
        }
        if self.is(&PROFILE) && subcommand != "bench" && !args.names_profile() {
            ui::warning("this is a dev build, whose kernels are slower; add `--release`");
        }

        let mut overrides = flags::overrides(matches);
        let lineinfo = Setting::named("lineinfo").expect("it is a setting");
        overrides.set(lineinfo, ["true".into()], self.subcommand.into());
        let variables = set_runner(&runner, &mut args)?;
        cargo::run(subcommand, &overrides, args, &variables)
    }

    /// Checks that the tool has a device to work on, and returns its path.
    fn choose_program(&self) -> Result<String> {
        let device = env::var("WARPWEFT_DEVICE").unwrap_or_default();
        let path = match device.as_str() {
            "cpu" | "replay" if self.is(&DEBUG) => (find::on_path("gdb").or(self.find()?))
                .context("`gdb` was not found; install your distribution's package of that name")?,
            "cpu" | "replay" => {
                bail!("{} needs a GPU, but WARPWEFT_DEVICE is `{device}`; unset it", self.program)
            }
            _ => {
                gpu::require().map_err(|why| self.without_gpu(&why))?;
                let missing = || format!("`{}` was not found; {}", self.program, self.how_to_get());
                self.find()?.with_context(missing)?
            }
        };
        unicode(&path)
    }

    fn without_gpu(&self, why: &str) -> anyhow::Error {
        let instead = match self.is(&DEBUG) {
            true => "With WARPWEFT_DEVICE=cpu, this command debugs kernels on the CPU",
            false => "`cargo test` runs kernels on the CPU",
        };
        let (program, how) = (self.program, gpu::HOW_TO_GET);
        anyhow::anyhow!("{program} needs a GPU, and none was found: {why}\n{how}. {instead}.")
    }

    /// The tool's arguments, which go before the program's path.
    fn arguments(&self, matches: &ArgMatches) -> Vec<String> {
        let users: Vec<String> = matches.get_many("with").into_iter().flatten().cloned().collect();
        let mut ours: Vec<_> = self.defaults.iter().map(|option| option.to_string()).collect();
        if self.is(&SANITIZE) {
            ours.extend(matches.get_one::<String>("tool").map(|check| format!("--tool={check}")));
        }
        ours.retain(|option| {
            !users.iter().any(|word| word.split('=').next() == option.split('=').next())
        });
        ours.into_iter().chain(users).chain(self.is(&DEBUG).then(|| "--args".into())).collect()
    }
}

fn unicode(path: &Path) -> Result<String> {
    let text = path.to_str().map(String::from);
    text.with_context(|| format!("the path `{}` is not Unicode", path.display()))
}

/// Removes and returns the cargo subcommand if the first argument names one. Otherwise infers it from
/// the selected targets.
fn take_subcommand(args: &mut CargoArgs) -> &'static str {
    let selects = |one: &str, others: &[&str]| {
        !args.values(one).is_empty() || others.iter().any(|flag| args.has(flag))
    };
    let implied = if selects("test", &["--tests", "--lib", "--doc", "--all-targets"]) {
        "test"
    } else if selects("bench", &["--benches"]) {
        "bench"
    } else {
        "run"
    };
    ["run", "test", "bench"].into_iter().find(|name| args.take_first(name)).unwrap_or(implied)
}

/// Makes cargo start each program through `runner`. Returns the variables that cargo needs for that.
///
/// A variable overrides any runner of the user's, but cargo splits it at spaces. `--config` takes
/// any words, but is an error if the user's runner is a string, so it is the second choice.
fn set_runner(runner: &[String], args: &mut CargoArgs) -> Result<Vec<(String, String)>> {
    let mut triples = vec![Rustc::from_env().toolchain()?.host];
    triples
        .extend(args.values("target").iter().map(|triple| triple.to_string_lossy().into_owned()));
    if runner.iter().all(|word| !word.is_empty() && !word.contains(char::is_whitespace)) {
        let name = |triple: &String| triple.to_uppercase().replace(['-', '.'], "_");
        let variable = |triple| (format!("CARGO_TARGET_{}_RUNNER", name(triple)), runner.join(" "));
        return Ok(triples.iter().map(variable).collect());
    }
    let words: Vec<_> = runner.iter().map(|word| quoted(word)).collect();
    for triple in triples {
        args.prepend(format!("--config=target.{}.runner=[{}]", quoted(&triple), words.join(",")));
    }
    Ok(Vec::new())
}
