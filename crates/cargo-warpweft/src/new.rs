//! `new`: creates a package with a working kernel and a test.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command};

use warpweft_build::internal::{Cargo, CargoArgs, quoted, write_atomically};

use crate::{cargo, flags, help, ui};

const KERNEL: &str = include_str!("../templates/kernel.rs");
const MAIN: &str = include_str!("../templates/main.rs");
const TESTS: &str = include_str!("../templates/tests.rs");
const PYTHON: &str = include_str!("../templates/python.rs");
const PYPROJECT: &str = include_str!("../templates/pyproject.toml");

/// Python's keywords that cargo would accept, and the frameworks that a module would hide.
const TAKEN_IN_PYTHON: &str = "False None True and assert class def del elif except finally from global import \
                               is lambda nonlocal not or pass raise with cupy jax numpy torch";

pub fn command() -> Command {
    let command = Command::new("new")
        .about("Create a package with a kernel")
        .after_help(help::examples(&[
            "new hello",
            "new --lib kernels --vcs none",
            "new --python my_ops",
        ]))
        .arg(
            Arg::new("python")
                .long("python")
                .action(ArgAction::SetTrue)
                .help("Make it a Python module, which `cargo warpweft wheel` builds"),
        )
        .override_usage("cargo warpweft new [--python] <PATH> [CARGO ARGUMENTS]...");
    flags::with_cargo_args(command, "new")
}

pub fn run(matches: &ArgMatches, mut args: CargoArgs) -> Result<ExitCode> {
    let is_python = matches.get_flag("python");
    ensure!(
        !(is_python && args.has("--bin")),
        "a Python module is a library, so it cannot have `--bin`"
    );
    let name = args.values("name").pop().or_else(|| Some(path(args.clone())?.file_name()?.into()));
    if let Some(name) =
        name.filter(|name| is_python && TAKEN_IN_PYTHON.split(' ').any(|taken| name == taken))
    {
        bail!("Python could not import a module named `{}`; choose another name", name.display());
    }
    if is_python && !args.has("--lib") {
        args.prepend("--lib".into());
    }
    let status =
        Cargo::plain().arg("new").args(args.options()).status().context("cannot run cargo")?;
    let Some(dir) = path(args.clone()).filter(|_| status.success()) else {
        return Ok(if status.code() == Some(1) {
            cargo::WRONG_USAGE.into()
        } else {
            ExitCode::FAILURE
        });
    };

    let file = dir.join("Cargo.toml");
    let manifest =
        fs::read_to_string(&file).with_context(|| format!("cannot read `{}`", file.display()))?;
    let mut dependencies = format!("[dependencies]\nwarpweft = {}\n", source("warpweft"));
    let (mut files, next) = if is_python {
        let python = source("warpweft-python");
        dependencies = format!(
            "[lib]\ncrate-type = [\"cdylib\"]\n\n{dependencies}warpweft-python = {python}\n"
        );
        (python_files(&manifest)?, "wheel --release")
    } else if args.has("--lib") {
        (vec![("src/lib.rs", [KERNEL, TESTS].join("\n"))], "test")
    } else {
        (vec![("src/main.rs", [KERNEL, MAIN, TESTS].join("\n"))], "run")
    };
    files.push(("Cargo.toml", manifest.replacen("[dependencies]\n", &dependencies, 1)));
    write_atomically(files.into_iter().map(|(name, text)| (dir.join(name), text)))?;
    if !args.is_quiet() {
        ui::status(
            "Created",
            format_args!("`{}`; try `cargo warpweft {next}` there", dir.display()),
        );
    }
    Ok(ExitCode::SUCCESS)
}

/// The files of a Python module, for the package with this manifest.
fn python_files(manifest: &str) -> Result<Vec<(&'static str, String)>> {
    let name = manifest.lines().find_map(|line| line.strip_prefix("name = \"")?.strip_suffix('"'));
    let name = name.context("the manifest that cargo has written has no name")?;
    let fill = |template: &str| template.replace("NAME", &name.replace('-', "_"));
    Ok(vec![("src/lib.rs", fill(PYTHON)), ("pyproject.toml", fill(PYPROJECT))])
}

/// Returns the path argument of `cargo new`: the word that is neither an option nor an option's value.
fn path(mut args: CargoArgs) -> Option<PathBuf> {
    for option in ["color", "config", "edition", "name", "registry", "vcs"] {
        args.take(option);
    }
    args.options()
        .iter()
        .rfind(|word| !word.as_encoded_bytes().starts_with(b"-"))
        .map(PathBuf::from)
}

/// The TOML dependency on the version of one of Warpweft's crates that matches this command.
fn source(name: &str) -> String {
    // `cargo install` records where each command came from in the folder above `bin`.
    let record = env::current_exe().ok().and_then(|executable| {
        fs::read_to_string(executable.parent()?.with_file_name(".crates.toml")).ok()
    });
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(name);
    if let Some((url, commit)) = record.as_deref().and_then(git_source) {
        format!("{{ git = {}, rev = {} }}", quoted(url), quoted(commit))
    } else if checkout.join("Cargo.toml").exists() {
        format!("{{ path = {} }}", quoted(&checkout.to_string_lossy()))
    } else {
        quoted(env!("CARGO_PKG_VERSION"))
    }
}

/// The repository and commit in a line such as `"cargo-warpweft 1.0.0 (git+URL?tag=v1#COMMIT)" = …`.
fn git_source(record: &str) -> Option<(&str, &str)> {
    let line = record.lines().find(|line| line.starts_with("\"cargo-warpweft "))?;
    let (address, commit) = line.split_once("(git+")?.1.rsplit_once(")\"")?.0.rsplit_once('#')?;
    Some((address.split('?').next()?, commit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_install_is_pinned_to_its_commit() {
        let record = |source| {
            format!(
                "[v1]\n\"other 1.0.0 (git+file:///other#99)\" = [\"other\"]\n\
                 \"cargo-warpweft 0.1.0 ({source})\" = [\"cargo-warpweft\"]\n"
            )
        };
        let git = record("git+file:///srv/ww?branch=main#1a2b");
        assert_eq!(git_source(&git), Some(("file:///srv/ww", "1a2b")));
        assert_eq!(git_source(&record("path+file:///srv/ww")), None);
    }
}
