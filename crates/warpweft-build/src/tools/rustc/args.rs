//! rustc's command line, most of which rustdoc shares.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use warpweft_compiler::log::OrLog;

use crate::message::Style;
use crate::session::Session;
use crate::sidecar::{Crate, Sidecar};
use crate::toolchain::Rustc;

/// The options that are read or changed here and that take a value.
const VALUED: [&str; 12] = [
    "-C",
    "-L",
    "--cfg",
    "--crate-name",
    "--crate-type",
    "--emit",
    "--error-format",
    "--extern",
    "--json",
    "--out-dir",
    "--sysroot",
    "--target",
];

/// A parsed command line, in which each of the [`VALUED`] options is normalised to one spelling.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Args(Vec<Arg>);

#[derive(Clone, Debug, PartialEq)]
enum Arg {
    Valued(&'static str, String),
    Other(String),
}

impl Args {
    /// Returns `None` if an argument is not Unicode, which never happens with cargo, if an `@file`
    /// cannot be read, or if the line is incomplete.
    pub fn parse(raw: &[OsString]) -> Option<Self> {
        let mut words = Vec::new();
        for word in raw {
            match word.to_str()?.strip_prefix('@') {
                Some(file) => {
                    let text = fs::read_to_string(file).or_log(format_args!(
                        "cannot read `@{file}`, so the arguments are passed on unchanged"
                    ))?;
                    words.extend(text.lines().map(String::from));
                }
                None => words.push(word.to_str()?.into()),
            }
        }
        let mut words = words.into_iter();
        let mut args = Vec::new();
        while let Some(word) = words.next() {
            let word = match word.as_str() {
                "-O" => "-Copt-level=3".into(),
                "-g" => "-Cdebuginfo=2".into(),
                "--codegen" => "-C".into(),
                other => other
                    .strip_prefix("--codegen=")
                    .map_or(word.clone(), |setting| format!("-C{setting}")),
            };
            let joined = |name: &'static str| {
                let rest = word.strip_prefix(name)?;
                let value = if name.starts_with("--") { rest.strip_prefix('=')? } else { rest };
                Some(Arg::Valued(name, value.into()))
            };
            args.push(match VALUED.into_iter().find(|name| *name == word) {
                Some(name) => Arg::Valued(name, words.next()?),
                None => VALUED.into_iter().find_map(joined).unwrap_or(Arg::Other(word)),
            });
        }
        Some(Args(args))
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .flat_map(|arg| match arg {
                Arg::Valued(name, value) => [Some(*name), Some(value.as_str())],
                Arg::Other(word) => [Some(word.as_str()), None],
            })
            .flatten()
    }

    pub fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|arg| matches!(arg, Arg::Other(word) if word == flag))
    }

    pub fn values(&self, option: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(move |arg| match arg {
            Arg::Valued(name, value) if *name == option => Some(value.as_str()),
            _ => None,
        })
    }

    pub fn value(&self, option: &str) -> Option<&str> {
        self.values(option).last()
    }

    /// Whether one of the option's comma-separated lists has `item`.
    pub fn lists(&self, option: &str, item: &str) -> bool {
        self.values(option).flat_map(|list| list.split(',')).any(|listed| listed == item)
    }

    /// The last value of a `-C` option. It is empty if the option was given without one.
    pub fn codegen(&self, key: &str) -> Option<&str> {
        self.values("-C").filter_map(|setting| codegen_value(setting, key)).last()
    }

    /// Whether a `-C` option that is off by default is on.
    pub fn enables(&self, key: &str) -> bool {
        self.codegen(key)
            .is_some_and(|value| !["0", "n", "no", "none", "off", "false"].contains(&value))
    }

    /// Replaces each value of `option`, or removes it where `change` gives `None`.
    pub fn rewrite(&mut self, option: &str, mut change: impl FnMut(&str) -> Option<String>) {
        self.0.retain_mut(|arg| match arg {
            Arg::Valued(name, value) if *name == option => {
                change(value).map(|changed| *value = changed).is_some()
            }
            _ => true,
        });
    }

    pub fn remove_codegen(&mut self, key: &str) {
        self.rewrite("-C", |setting| codegen_value(setting, key).is_none().then(|| setting.into()));
    }

    pub fn extend(&mut self, words: impl IntoIterator<Item = impl Into<String>>) {
        self.0.extend(words.into_iter().map(|word| Arg::Other(word.into())));
    }

    /// The options that make rustc save the bitcode of `krate`, with lines for diagnostics to point at. A crate that
    /// can launch kernels also describes its types, from which the compiler learns what a closure has captured.
    pub fn bitcode_options(&self, krate: &Crate) -> impl Iterator<Item = &'static str> + use<> {
        let debug = match krate.can_launch() {
            true => Some("-Cdebuginfo=2"),
            false => (!self.enables("debuginfo")).then_some("-Cdebuginfo=line-tables-only"),
        };
        ["-Csave-temps"].into_iter().chain(debug)
    }

    /// Returns the style in which cargo wants diagnostics rendered.
    pub fn style(&self) -> Style {
        Style {
            colour: self.lists("--json", "diagnostic-rendered-ansi"),
            short: self.lists("--json", "diagnostic-short"),
        }
    }

    /// The crate that `rustc` compiles with these arguments.
    pub fn krate(&self, rustc: PathBuf, session: &Session) -> Option<Crate> {
        let externs = self.values("--extern").filter_map(|spec| {
            let file = Path::new(spec.split_once('=')?.1);
            let sidecar = Sidecar::of(file).filter(|_| file.starts_with(&session.build_dir))?;
            // A shared library without a sidecar is a procedural macro.
            (file.extension()? != "so" || sidecar.exists()).then_some(sidecar)
        });
        Some(Crate {
            name: self.value("--crate-name")?.into(),
            rustc: Rustc {
                program: rustc,
                target: self.value("--target").map(String::from),
                sysroot: self.value("--sysroot").map(PathBuf::from),
            },
            dev: !self.enables("opt-level") || self.enables("debug-assertions"),
            externs: externs.collect(),
        })
    }
}

/// The value in `setting`, if it sets `key`. rustc accepts `_` for `-` in a key.
fn codegen_value<'a>(setting: &'a str, key: &str) -> Option<&'a str> {
    let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
    (name.replace('_', "-") == key).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Args {
        Args::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn every_spelling_of_an_option_is_read_and_the_last_wins() {
        for line in [
            "-Ctarget-cpu=a -C target-cpu=b",
            "--codegen target-cpu=a --codegen=target-cpu=b",
            "-Ctarget_cpu=b",
        ] {
            let mut args = parse(line);
            assert_eq!(args.codegen("target-cpu"), Some("b"), "{line}");
            args.remove_codegen("target-cpu");
            assert_eq!(args.words().count(), 0, "{line}");
        }
    }

    #[test]
    fn line_tables_are_added_only_where_there_is_no_debug_information() {
        for (line, added) in [("a.rs", true), ("-g -Cdebuginfo=0", true), ("-g", false)] {
            let rustc = Rustc { program: PathBuf::new(), target: None, sysroot: None };
            let krate = Crate { name: "a".into(), rustc, dev: true, externs: Vec::new() };
            let count = parse(line).bitcode_options(&krate).count();
            assert_eq!(count, 1 + usize::from(added), "{line}");
        }
    }
}
