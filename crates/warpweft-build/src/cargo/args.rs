//! The arguments that are passed on to cargo.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{IsTerminal, stderr};

/// The arguments of a cargo subcommand, including those for the program that it runs.
#[derive(Clone, Debug, Default)]
pub struct CargoArgs {
    /// The arguments before `--`.
    options: Vec<OsString>,
    /// `--` and the arguments after it.
    trailing: Vec<OsString>,
}

impl CargoArgs {
    /// Splits the arguments at the first `--`.
    pub fn new(mut options: Vec<OsString>) -> Self {
        let end = options.iter().position(|word| word == "--").unwrap_or(options.len());
        CargoArgs { trailing: options.split_off(end), options }
    }

    /// The arguments for cargo itself.
    pub fn options(&self) -> &[OsString] {
        &self.options
    }

    pub(crate) fn trailing(&self) -> &[OsString] {
        &self.trailing
    }

    /// Removes each `--name VALUE` and `--name=VALUE`, and returns the values. A `--name` with
    /// nothing after it gives an empty one.
    pub fn take(&mut self, name: &str) -> Vec<OsString> {
        let mut values = Vec::new();
        let mut words = std::mem::take(&mut self.options).into_iter();
        while let Some(word) = words.next() {
            match word.to_str().and_then(|word| word.strip_prefix("--")?.strip_prefix(name)) {
                Some("") => values.push(words.next().unwrap_or_default()),
                Some(rest) if rest.starts_with('=') => values.push(rest[1..].into()),
                _ => self.options.push(word),
            }
        }
        values
    }

    /// Removes each `--name`, and says whether there was one.
    pub fn take_flag(&mut self, name: &str) -> bool {
        let flag = format!("--{name}");
        self.options.extract_if(.., |word| *word == *flag).count() > 0
    }

    /// Removes the first argument if it is `word`, and says whether it was.
    pub fn take_first(&mut self, word: &str) -> bool {
        let is_first = self.options.first().is_some_and(|first| first == word);
        self.options.drain(..usize::from(is_first));
        is_first
    }

    /// Removes and returns the first argument that is neither an option of `cargo build` nor the value of one.
    pub fn take_positional(&mut self) -> Option<OsString> {
        const VALUED: [&str; 17] = [
            "package",
            "exclude",
            "bin",
            "example",
            "test",
            "bench",
            "features",
            "profile",
            "target",
            "target-dir",
            "artifact-dir",
            "manifest-path",
            "lockfile-path",
            "message-format",
            "color",
            "config",
            "jobs",
        ];
        let mut words = self.options.iter().map(|word| word.to_string_lossy()).enumerate();
        loop {
            let (place, word) = words.next()?;
            let Some(option) = word.strip_prefix('-') else {
                return Some(self.options.remove(place));
            };
            let takes_next = match option.strip_prefix('-') {
                Some(name) => VALUED.contains(&name),
                None => matches!(option.trim_start_matches(['r', 'q', 'v']), "p" | "F" | "j" | "Z"),
            };
            if takes_next {
                words.next();
            }
        }
    }

    /// Adds an option at the front, where `cargo run` cannot mistake it for an argument of the program.
    pub fn prepend(&mut self, option: String) {
        self.options.insert(0, option.into());
    }

    /// The values that [`take`](Self::take) would give.
    pub fn values(&self, name: &str) -> Vec<OsString> {
        self.clone().take(name)
    }

    /// Whether cargo is asked not to report progress.
    pub fn is_quiet(&self) -> bool {
        self.has("-q") || self.has("--quiet")
    }

    /// Whether `--color`, cargo's variable or else the terminal asks for coloured messages.
    pub(crate) fn wants_colour(&self) -> bool {
        match self.values("color").pop().or(env::var_os("CARGO_TERM_COLOR")) {
            Some(choice) if choice != "auto" => choice == "always",
            _ => stderr().is_terminal(),
        }
    }

    /// Whether a profile is chosen.
    pub fn names_profile(&self) -> bool {
        self.has("-r") || self.has("--release") || !self.values("profile").is_empty()
    }

    /// Whether `flag` is among the arguments for cargo itself.
    pub fn has(&self, flag: &str) -> bool {
        self.options.iter().any(|word| word == OsStr::new(flag))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_of_an_option_is_not_positional() {
        let positional = |line: &str| {
            CargoArgs::new(line.split(' ').map(OsString::from).collect()).take_positional()
        };
        for line in ["k -p a", "--release k", "-rp a --bin b --example=c -pd k", "-j 2 -q k -- x"] {
            assert_eq!(positional(line).unwrap(), "k", "{line}");
        }
        assert_eq!(positional("-r --example k -- x"), None);
    }

    #[test]
    fn an_option_is_taken_in_both_spellings_but_never_from_the_program() {
        let words = "--arch a --archive --arch=b -r -- --arch c".split(' ');
        let mut args = CargoArgs::new(words.map(OsString::from).collect());
        assert_eq!(args.take("arch"), ["a", "b"]);
        assert_eq!(args.options(), ["--archive", "-r"]);
        assert_eq!(args.trailing(), ["--", "--arch", "c"]);
    }
}
