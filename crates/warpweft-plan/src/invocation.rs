//! Finds the cargo that started this process, and runs it again to get its unit graph.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, iter};

use crate::Plan;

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
    pub fn running(out_dir: &Path) -> Option<Invocation> {
        let program = Path::new(&env::var_os("CARGO")?).canonicalize().ok()?;
        let parent = |process: &PathBuf| {
            let status = fs::read_to_string(process.join("status")).ok()?;
            let id = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
            Some(Path::new("/proc").join(id.trim()))
        };
        let is_cargo =
            |process: &PathBuf| process.join("exe").read_link().is_ok_and(|exe| exe == program);
        let ancestor = iter::successors(Some(PathBuf::from("/proc/self")), parent).find(is_cargo);
        let process = ancestor.or_else(|| {
            let cargos = entries(Path::new("/proc")).filter(is_cargo);
            // With nested builds, the inner cargo is the one that locks the deeper folder.
            cargos
                .filter_map(|cargo| Some((locked_dir(&cargo, out_dir)?, cargo)))
                .max()
                .map(|(_, cargo)| cargo)
        })?;

        let [line, environment] = ["cmdline", "environ"].map(|file| fs::read(process.join(file)));
        let variable = |entry: &[u8]| {
            let mut parts = entry.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            Some((parts.next()?.into(), parts.next()?.into()))
        };
        Some(Invocation {
            program,
            dir: process.join("cwd").read_link().ok()?,
            env: words(&environment.ok()?).filter_map(variable).collect(),
            args: words(&line.ok()?).skip(1).map(|word| OsStr::from_bytes(word).into()).collect(),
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

    /// Gets the unit graph. Returns `None` if cargo cannot print one, as when it installs from a
    /// registry or from git.
    pub fn plan(&self) -> Option<Plan> {
        let mut args = self.args.clone();
        for _ in 0..LONGEST_ALIAS_CHAIN {
            let at = subcommand_index(&args)?;
            let name = args[at].to_str()?;
            if PLANNING.contains(&name) {
                args.splice(at + 1..at + 1, ["--unit-graph".into(), "-Zunstable-options".into()]);
                return serde_json::from_slice(&self.ask(&args)?).ok();
            }
            if name == "install" {
                args = install_as_build(&args)?;
            } else {
                let expansion = self.alias(name)?;
                args.splice(at..=at, expansion);
            }
        }
        None
    }

    fn alias(&self, name: &str) -> Option<Vec<OsString>> {
        let list = String::from_utf8(self.ask(&["--list".into(), "--color=never".into()])?).ok()?;
        let expansion = list.lines().find_map(|line| {
            line.trim_start().strip_prefix(name)?.trim_start().strip_prefix("alias:")
        })?;
        Some(expansion.split_whitespace().map(OsString::from).collect())
    }

    /// Runs cargo, and returns its standard output. The exit status is ignored, because `cargo run`
    /// prints its unit graph and then fails for lack of a program.
    fn ask(&self, args: &[OsString]) -> Option<Vec<u8>> {
        let mut cargo = Command::new(&self.program);
        cargo.args(args).current_dir(&self.dir).env_clear().envs(self.env.iter().cloned());
        // `--unit-graph` is unstable. What rustc reports under `RUSTC_BOOTSTRAP` must not enter cargo's
        // cache.
        cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_CACHE_RUSTC_INFO", "0");
        // These variables name jobserver descriptors that this process does not have.
        cargo.env_remove("CARGO_MAKEFLAGS").env_remove("MAKEFLAGS");
        Some(cargo.stdin(Stdio::null()).output().ok()?.stdout)
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The deepest folder around `inner` in which a process holds a lock on a file.
fn locked_dir(process: &Path, inner: &Path) -> Option<PathBuf> {
    let dirs = entries(&process.join("fdinfo")).filter_map(|info| {
        let file = process.join("fd").join(info.file_name()?).read_link().ok()?;
        let is_held = fs::read_to_string(info).ok()?.contains("\nlock:");
        Some(file.parent().filter(|dir| is_held && inner.starts_with(dir))?.to_owned())
    });
    dirs.max()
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

/// The words of a list in which each ends with a zero.
fn words(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.strip_suffix(b"\0").unwrap_or(list).split(|&byte| byte == 0)
}

fn subcommand_index(args: &[OsString]) -> Option<usize> {
    let mut index = 0;
    while args.get(index)?.as_bytes().starts_with(b"-") {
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

    #[test]
    fn a_process_is_found_by_the_lock_that_it_holds_and_not_by_a_file_that_it_has_open() {
        let program = env::current_exe().unwrap();
        let (file, dir) = (fs::File::open(&program).unwrap(), program.parent().unwrap());
        let locked = || locked_dir(Path::new("/proc/self"), &dir.join("out"));
        assert_eq!(locked(), None);
        file.lock_shared().unwrap();
        assert_eq!(locked().as_deref(), Some(dir));
    }
}
