//! Finds the user's rustc wrapper and rustdoc in cargo's configuration. Warpweft's tools replace them,
//! and must call them in turn.
//!
//! Stable cargo cannot print its configuration, so this follows its order of precedence: the program's
//! own variable, `--config`, the `CARGO_BUILD_` variable, the files from the working folder upwards,
//! and the file in cargo's home.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use toml::de::DeTable;

use super::CargoArgs;

/// The program that `build.<key>` names, such as `rustc-wrapper`.
pub(super) fn program(key: &str, args: &CargoArgs) -> Option<PathBuf> {
    let here = env::current_dir().unwrap_or_default();
    let variable = key.to_uppercase().replace('-', "_");
    let from_env = |name: &str| Some(anchor(&env::var(name).ok()?, &here));
    let from_flag = || {
        args.values("config").iter().rev().find_map(|value| {
            from_file(&here.join(value), key).or_else(|| from_text(value.to_str()?, key, &here))
        })
    };
    let from_files = || files(&here).find_map(|file| from_file(&file, key));
    from_env(&variable)
        .or_else(from_flag)
        .or_else(|| from_env(&format!("CARGO_BUILD_{variable}")))
        .or_else(from_files)
        .filter(|program| !program.as_os_str().is_empty())
}

/// Where a cargo that runs in `dir` looks for its configuration, nearest first.
pub(crate) fn files(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let folders = dir.ancestors().map(|dir| dir.join(".cargo")).chain(home);
    folders.flat_map(|dir| [dir.join("config"), dir.join("config.toml")])
}

fn from_file(file: &Path, key: &str) -> Option<PathBuf> {
    from_text(&fs::read_to_string(file).ok()?, key, file.parent()?.parent()?)
}

/// Reads `build.<key>` from TOML. Invalid TOML gives `None`, and cargo then reports the error.
fn from_text(text: &str, key: &str, base: &Path) -> Option<PathBuf> {
    let table = DeTable::parse(text).ok()?;
    Some(anchor(table.get_ref().get("build")?.get_ref().get(key)?.get_ref().as_str()?, base))
}

/// Resolves a relative path from `base`. A bare name stays as it is, to be looked up in `PATH`.
fn anchor(program: &str, base: &Path) -> PathBuf {
    if program.contains('/') { base.join(program) } else { program.into() }
}
