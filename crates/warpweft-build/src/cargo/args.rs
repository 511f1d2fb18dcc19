//! The arguments that are passed on to cargo.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{IsTerminal, stderr};

/// The short options that take no value. They can share a dash with each other, and with one that does.
const SHORT_FLAGS: [char; 3] = ['r', 'q', 'v'];

/// The arguments of a cargo subcommand, including those for the program that it runs.
#[derive(Clone, Debug, Default)]
pub struct CargoArgs {
    /// The arguments before `--`.
    options: Vec<OsString>,
    /// The arguments for the program, with any `--` before them.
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
        Some(self.options.remove(self.first_positional()?))
    }

    /// Leaves the first positional argument, and all after it, to the program, as `cargo run` does.
    pub fn end_at_positional(&mut self) {
        let end = self.first_positional().unwrap_or(self.options.len());
        self.trailing.splice(..0, self.options.split_off(end));
    }

    fn first_positional(&self) -> Option<usize> {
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
            let Some(option) = word.strip_prefix('-') else { return Some(place) };
            let takes_next = match option.strip_prefix('-') {
                Some(name) => VALUED.contains(&name),
                None => {
                    matches!(option.trim_start_matches(SHORT_FLAGS), "p" | "F" | "j" | "m" | "Z")
                }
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

    /// The values of an option, in its long or short form.
    pub fn values(&self, name: &str) -> Vec<OsString> {
        self.spelled_out().take(name)
    }

    /// Like [`take`](Self::take), for an option in its long or short form.
    pub(crate) fn take_values(&mut self, name: &str) -> Vec<OsString> {
        self.options = self.spelled_out().options;
        self.take(name)
    }

    /// The options, with a word for each short flag, and with `-m` and `-p` in their long forms.
    fn spelled_out(&self) -> CargoArgs {
        let mut options = Vec::new();
        for word in &self.options {
            let Some(letters) = word.to_str().and_then(|word| word.strip_prefix('-')) else {
                options.push(word.clone());
                continue;
            };
            let rest = letters.trim_start_matches(SHORT_FLAGS);
            let flags = letters[..letters.len() - rest.len()].chars();
            options.extend(flags.map(|flag| format!("-{flag}").into()));
            let long = |(short, long)| Some((long, rest.strip_prefix(short)?));
            options.extend(
                match [('m', "manifest-path"), ('p', "package")].into_iter().find_map(long) {
                    Some((long, "")) => Some(format!("--{long}").into()),
                    Some((long, value)) => Some(
                        format!("--{long}={}", value.strip_prefix('=').unwrap_or(value)).into(),
                    ),
                    None => (!rest.is_empty()).then(|| format!("-{rest}").into()),
                },
            );
        }
        CargoArgs { options, trailing: Vec::new() }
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
        self.spelled_out().options.iter().any(|word| word == OsStr::new(flag))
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
    fn a_manifest_path_is_read_in_every_spelling_but_never_from_the_program() {
        let parse = |line: &str| CargoArgs::new(line.split(' ').map(OsString::from).collect());
        for line in ["-m a", "-ma", "-m=a", "-qrm a", "-vma -p m", "--manifest-path a -- -m b"] {
            assert_eq!(parse(line).values("manifest-path"), ["a"], "{line}");
        }
        assert!(parse("-qrm a").names_profile() && parse("-qrm a").is_quiet());

        let mut run = parse("-m a input -m b -- c");
        run.end_at_positional();
        assert_eq!(run.values("manifest-path"), ["a"]);
        assert_eq!(run.trailing(), ["input", "-m", "b", "--", "c"]);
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
