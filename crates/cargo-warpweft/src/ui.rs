//! Messages in cargo's style.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::builder::styling::{AnsiColor, Style};

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Prints a command's result. A closed pipe, as from `head`, is not an error.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

// A closed stream is no reason to fail, so these ignore errors.

pub fn status(verb: &str, text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{GOOD}{verb:>12}{GOOD:#} {text}");
}

pub fn warning(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{WARN}warning{WARN:#}: {text}");
}

pub fn error(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{BAD}error{BAD:#}: {text}");
}
