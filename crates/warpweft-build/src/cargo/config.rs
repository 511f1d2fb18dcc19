//! Finds the user's rustc wrapper and rustdoc in cargo's configuration. Warpweft's tools replace them,
//! and must call them in turn.
//!
//! Stable cargo cannot print its configuration, so this follows its order of precedence: the program's
//! own variable, `--config`, the `CARGO_BUILD_` variable, the files from the working folder upwards,
//! and the file in cargo's home. Each is followed by the files that it includes, from the last to the first.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::CargoArgs;

/// The program that `build.<key>` names, such as `rustc-wrapper`.
pub(super) fn program(key: &str, args: &CargoArgs) -> Option<PathBuf> {
    let here = env::current_dir().unwrap_or_default();
    let variable = key.to_uppercase().replace('-', "_");
    let from_env = |name: &str| Some(anchor(&env::var(name).ok()?, &here));
    from_env(&variable)
        .or_else(|| Layers::of_flags(&here, &args.values("config")).program(key))
        .or_else(|| from_env(&format!("CARGO_BUILD_{variable}")))
        .or_else(|| Layers::of_folders(&here).program(key))
        .filter(|program| !program.as_os_str().is_empty())
}

/// The files that configure a cargo which runs in `dir` with these values of `--config`.
pub(crate) fn files(dir: &Path, flags: &[OsString]) -> impl Iterator<Item = PathBuf> + use<> {
    Layers::of_flags(dir, flags).files.into_iter().chain(Layers::of_folders(dir).files)
}

/// Pieces of configuration, of which an earlier one overrides a later one.
#[derive(Default)]
struct Layers {
    /// Each piece's TOML, and the folder that the paths of its programs start from.
    texts: Vec<(String, PathBuf)>,
    files: Vec<PathBuf>,
}

impl Layers {
    fn of_flags(dir: &Path, flags: &[OsString]) -> Self {
        let mut layers = Layers::default();
        for value in flags.iter().rev() {
            match dir.join(value) {
                file if file.is_file() => layers.add_file(&file),
                _ => layers.add(value.to_string_lossy().into(), dir, dir),
            }
        }
        layers
    }

    fn of_folders(dir: &Path) -> Self {
        let home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")));
        let mut layers = Layers::default();
        for folder in dir.ancestors().map(|dir| dir.join(".cargo")).chain(home) {
            let names = ["config", "config.toml"].map(|name| folder.join(name));
            names
                .iter()
                .filter(|file| file.is_file())
                .take(1)
                .for_each(|file| layers.add_file(file));
        }
        layers
    }

    /// Adds a file once. Cargo itself reports a cycle, a missing file and invalid TOML.
    fn add_file(&mut self, file: &Path) {
        let real = file.canonicalize().ok();
        if self.files.iter().all(|known| known.canonicalize().ok() != real)
            && let Ok(text) = fs::read_to_string(file)
        {
            self.files.push(file.into());
            let dir = file.parent().unwrap_or(file);
            self.add(text, dir, dir.parent().unwrap_or(dir));
        }
    }

    /// Adds TOML whose included files are relative to `dir`, and whose programs are relative to `base`.
    fn add(&mut self, text: String, dir: &Path, base: &Path) {
        let included = includes(&text).unwrap_or_default();
        self.texts.push((text, base.into()));
        included.iter().rev().for_each(|file| self.add_file(&normalise(&dir.join(file))));
    }

    fn program(&self, key: &str) -> Option<PathBuf> {
        self.texts.iter().find_map(|(text, base)| {
            let table = DeTable::parse(text).ok()?;
            Some(anchor(
                table.get_ref().get("build")?.get_ref().get(key)?.get_ref().as_str()?,
                base,
            ))
        })
    }
}

/// The paths under the key `include`. Each is a string, or a table with the key `path`.
fn includes(text: &str) -> Option<Vec<PathBuf>> {
    let table = DeTable::parse(text).ok()?;
    let path = |entry: &DeValue| {
        entry.get("path").map_or(entry, |path| path.get_ref()).as_str().map(PathBuf::from)
    };
    let entries = table.get_ref().get("include")?.get_ref().as_array()?;
    Some(entries.iter().filter_map(|entry| path(entry.get_ref())).collect())
}

/// Removes each `..` with the name before it, without following links, as cargo does.
fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path {
        if part != ".." || !normal.pop() {
            normal.push(part);
        }
    }
    normal
}

/// Resolves a relative path from `base`. A bare name stays as it is, to be looked up in `PATH`.
fn anchor(program: &str, base: &Path) -> PathBuf {
    if program.contains('/') { base.join(program) } else { program.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_overrides_what_it_includes_and_a_later_include_an_earlier_one() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path();
        fs::create_dir_all(root.join(".cargo/more")).unwrap();
        let main =
            "include = ['a.toml', { path = 'more/b.toml' }, { path = 'no.toml', optional = true }]";
        for (file, text) in [
            ("config.toml", format!("{main}\nbuild.rustdoc = 'own'")),
            ("a.toml", "build = { rustdoc = 'a', rustc-wrapper = 'a', rustc = 'a' }".into()),
            ("more/b.toml", "include = ['c.toml', '../config.toml']".into()),
            ("more/c.toml", "build.rustc-wrapper = 'bin/c'".into()),
        ] {
            fs::write(root.join(".cargo").join(file), text).unwrap();
        }
        let layers = Layers::of_folders(root);
        let programs =
            ["rustdoc", "rustc", "rustc-wrapper"].map(|key| layers.program(key).unwrap());
        assert_eq!(programs, ["own".into(), "a".into(), root.join(".cargo/bin/c")]);
        assert!(files(root, &[]).any(|file| file.ends_with("more/c.toml")));

        let flags = Layers::of_flags(root, &["include = ['.cargo/a.toml']".into()]);
        assert_eq!(flags.program("rustc-wrapper").unwrap(), Path::new("a"));
    }
}
