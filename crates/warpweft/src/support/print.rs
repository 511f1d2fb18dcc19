//! `print!` and `eprint!`. Each call's text reaches the host in one piece.

use std::fmt::{self, Arguments, Write};

use super::intrinsics::{is_exported, vprintf};
use super::report::{Bytes, console};

#[inline(never)]
pub fn print(message: Arguments<'_>) {
    format(message, false);
}

#[inline(never)]
pub fn eprint(message: Arguments<'_>) {
    format(message, true);
}

#[inline(always)]
fn format(message: Arguments<'_>, to_stderr: bool) {
    match message.as_str() {
        Some(text) => write(text.as_bytes(), to_stderr),
        None => format_and_write(message, to_stderr),
    }
}

#[inline(never)]
fn format_and_write(message: Arguments<'_>, to_stderr: bool) {
    let mut line = Line { short: [0; _], len: 0, long: Vec::new() };
    if line.write_fmt(message).is_err() {
        panic!(
            "a formatting trait implementation returned an error when the underlying stream did not"
        );
    }
    write(line.short.get(..line.len).unwrap_or(&line.long), to_stderr);
}

/// Text on the stack, or on the heap once it is too long. Many threads may print at once.
struct Line {
    short: [u8; 256],
    len: usize,
    long: Vec<u8>,
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let end = self.len.saturating_add(text.len());
        if let Some(room) = self.short.get_mut(self.len..end) {
            room.iter_mut().zip(text.bytes()).for_each(|(slot, byte)| *slot = byte);
        } else {
            self.long.extend_from_slice(self.short.get(..self.len).unwrap_or_default());
            self.long.extend_from_slice(text.as_bytes());
        }
        self.len = end;
        Ok(())
    }
}

#[inline(always)]
pub(super) fn write(text: &[u8], to_stderr: bool) {
    if is_exported() {
        through_driver(text);
    } else {
        console(Bytes { start: text.as_ptr(), len: text.len() }, to_stderr);
    }
}

/// Prints through the driver's `printf`, which has only standard output and needs a NUL after the text.
#[inline(never)]
fn through_driver(text: &[u8]) {
    for piece in text.chunks(255) {
        let mut terminated = [0; 256];
        terminated.iter_mut().zip(piece).for_each(|(slot, &byte)| *slot = byte);
        let arguments = [terminated.as_ptr()];
        vprintf(c"%s".as_ptr().cast(), arguments.as_ptr().cast());
    }
}
