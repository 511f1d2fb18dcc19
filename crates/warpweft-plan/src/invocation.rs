//! Finds the cargo that started this process, and runs it again to get its unit graph.

use std::env;
use std::ffi::OsString;
use std::io::{self, Error};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::Plan;
use crate::sys::Process;

/// The subcommands that print their plan, and build nothing, when they are given `--unit-graph`.
const PLANNING: [&str; 7] = ["bench", "build", "check", "doc", "run", "rustc", "test"];

/// The options that may come before the subcommand and take the next word as their value.
const VALUED: [&str; 4] = ["--color", "--config", "-C", "-Z"];

/// How many aliases in a row are followed. Cargo refuses a cycle before it builds.
const LONGEST_ALIAS_CHAIN: usize = 8;

/// A run of cargo.
#[derive(Clone, Debug)]
pub struct Invocation {
    program: PathBuf,
    /// Its working folder, from which it looks for its configuration.
    pub dir: PathBuf,
    /// The environment that it was started with.
    pub env: Vec<(OsString, OsString)>,
    args: Vec<OsString>,
}

impl Invocation {
    /// Finds the cargo whose build this process is writing `out_dir` for. That is normally the nearest
    /// ancestor that is cargo. If a compiler cache's server started this process, it is the cargo that
    /// holds a lock above `out_dir`.
    pub fn running(out_dir: &Path) -> io::Result<Invocation> {
        let program = env::var_os("CARGO").ok_or_else(|| Error::other("CARGO is not set"))?;
        let program = Path::new(&program).canonicalize()?;
        let is_cargo = |process: &Process| process.runs(&program);
        let cargo = Process::ancestors().find(is_cargo).or_else(|| {
            let cargos = Process::all().filter(is_cargo);
            // With nested builds, the inner cargo is the one that locks the deeper folder.
            let locks = cargos.filter_map(|cargo| Some((cargo.locked_dir(out_dir)?, cargo)));
            locks.max().map(|(_, cargo)| cargo)
        });
        let cargo = cargo.ok_or_else(|| Error::other("the process of cargo was not found"))?;
        Ok(Invocation {
            program,
            dir: cargo.working_dir()?,
            env: cargo.env()?,
            args: cargo.args()?,
        })
    }

    /// Its arguments after the program's name.
    pub fn args(&self) -> &[OsString] {
        &self.args
    }

    /// The same cargo, with other arguments.
    pub fn with_args(&self, args: Vec<OsString>) -> Invocation {
        Invocation { args, ..self.clone() }
    }

    /// Gets the unit graph. Fails if cargo cannot print one, as when it installs from a
    /// registry or from git.
    pub fn plan(&self) -> io::Result<Plan> {
        let unsupported = || Error::other(format!("cargo has no unit graph for {:?}", self.args));
        let mut args = self.args.clone();
        for _ in 0..LONGEST_ALIAS_CHAIN {
            let at = subcommand_index(&args).ok_or_else(unsupported)?;
            let name = args[at].to_string_lossy();
            if PLANNING.contains(&&*name) {
                args.splice(at + 1..at + 1, ["--unit-graph".into(), "-Zunstable-options".into()]);
                let Output { stdout, stderr, .. } = self.ask(&args)?;
                return serde_json::from_slice(&stdout).map_err(|why| {
                    Error::other(format!("{why}\n{}", String::from_utf8_lossy(&stderr)))
                });
            }
            if name == "install" {
                args = install_as_build(&args).ok_or_else(unsupported)?;
            } else {
                let expansion = self.alias(&name)?.ok_or_else(unsupported)?;
                args.splice(at..=at, expansion);
            }
        }
        Err(unsupported())
    }

    fn alias(&self, name: &str) -> io::Result<Option<Vec<OsString>>> {
        let list = self.ask(&["--list".into(), "--color=never".into()])?.stdout;
        Ok(String::from_utf8_lossy(&list).lines().find_map(|line| {
            let expansion =
                line.trim_start().strip_prefix(name)?.trim_start().strip_prefix("alias:")?;
            Some(expansion.split_whitespace().map(OsString::from).collect())
        }))
    }

    /// Runs cargo, and returns its output. Callers ignore the exit status, because `cargo run`
    /// prints its unit graph and then fails for lack of a program.
    fn ask(&self, args: &[OsString]) -> io::Result<Output> {
        let mut cargo = Command::new(&self.program);
        cargo.args(args).current_dir(&self.dir).env_clear().envs(self.env.iter().cloned());
        // `--unit-graph` is unstable. What rustc reports under `RUSTC_BOOTSTRAP` must not enter cargo's
        // cache.
        cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_CACHE_RUSTC_INFO", "0");
        // These variables name jobserver descriptors that this process does not have.
        cargo.env_remove("CARGO_MAKEFLAGS").env_remove("MAKEFLAGS");
        cargo.stdin(Stdio::null()).output()
    }
}

/// Translates `cargo install --path`, which cannot print a unit graph, to the equivalent `cargo build`.
fn install_as_build(args: &[OsString]) -> Option<Vec<OsString>> {
    let (mut build, mut manifest, mut profile) = (vec!["build".into()], None, "release");
    let mut words = args.iter().map_while(|word| word.to_str());
    while let Some(word) = words.next() {
        let (name, joined) =
            word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let mut value = || joined.or_else(|| words.next());
        match name {
            "--path" => manifest = Some(Path::new(value()?).join("Cargo.toml")),
            "--debug" => profile = "dev",
            "--profile" => profile = value()?,
            "--features" | "-F" | "--config" | "--target" => {
                build.extend([name.into(), value()?.into()])
            }
            "--all-features" | "--no-default-features" | "--offline" => build.push(word.into()),
            _ => {}
        }
    }
    build.extend(["--profile".into(), profile.into(), "--manifest-path".into(), manifest?.into()]);
    Some(build)
}

fn subcommand_index(args: &[OsString]) -> Option<usize> {
    let mut index = 0;
    while args.get(index)?.as_encoded_bytes().starts_with(b"-") {
        index += if VALUED.iter().any(|option| args[index] == **option) { 2 } else { 1 };
    }
    Some(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_of_an_option_is_not_the_subcommand() {
        let index = |line: &str| subcommand_index(&Vec::from_iter(line.split(' ').map(Into::into)));
        assert_eq!(index("run --config a"), Some(0));
        assert_eq!(index("-v --config build --color=never test"), Some(4));
        assert_eq!(index("--config build"), None);
    }

    #[test]
    fn an_installation_from_a_folder_is_planned_as_a_build() {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        let build = words("build --features a --profile release --manifest-path app/Cargo.toml");
        assert_eq!(
            install_as_build(&words("install --root r --features=a --path app")),
            Some(build)
        );
        assert_eq!(install_as_build(&words("install app")), None);
    }
}
