//! The protocol by which a running kernel sends its panic and its printed output to the host.
//!
//! Each launch that can do either gets a [`Report`] of its own in mapped host memory, which stays
//! readable after a trap has taken the device's memory with it.

use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::Source;

/// One launch's report. The host fills in the first five fields; the first thread to panic, the rest.
#[repr(C)]
pub struct Report {
    /// One of the state constants, such as [`Report::CLEAR`].
    pub state: AtomicU32,
    /// Non-zero if a panic must stop the whole device.
    pub trap: u16,
    /// Non-zero if a thread that ends early may hold one of the standard library's locks.
    pub locks: u16,
    /// The buffer that the launch prints to, or null if it never prints.
    pub console: *mut Console,
    /// The size of the buffer that follows the console's header.
    pub console_capacity: u64,
    /// The values that replace the bytes 0x01 and 0x02 in a message that is a template.
    pub values: [u64; 2],
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub line: u32,
    pub column: u32,
    /// One of the message kinds, such as [`Report::LITERAL`].
    pub kind: u32,
    /// Zero if the location is unknown.
    pub file_len: u32,
    /// The whole message's length, which may be more than was kept.
    pub message_len: u32,
    /// The end of the file's name.
    pub file: [u8; Report::FILE_CAPACITY],
    /// The start of the message.
    pub message: [u8; Report::MESSAGE_CAPACITY],
}

// On another host this would fail before `warpweft-nvidia` says which are supported.
#[cfg(target_pointer_width = "64")]
const _: () = assert!(size_of::<Report>() == 1024);

impl Report {
    pub const FILE_CAPACITY: usize = 252;
    pub const MESSAGE_CAPACITY: usize = 688;

    /// No thread has panicked.
    pub const CLEAR: u32 = 0;
    /// A thread has panicked and is writing.
    pub const CLAIMED: u32 = 1;
    /// The report is complete.
    pub const WRITTEN: u32 = 2;
    /// The host asks the launch to end, because it depends on the results of a failed launch.
    pub const CANCELLED: u32 = 3;
    /// A thread has ended because the launch was cancelled.
    pub const GAVE_UP: u32 = 4;

    /// The message is plain text.
    pub const LITERAL: u32 = 0;
    /// The message has placeholders for [`Report::values`].
    pub const TEMPLATE: u32 = 1;
    /// A template that says that the heap is used up.
    pub const OUT_OF_HEAP: u32 = 2;
    /// A template that says that the thread's stack is used up.
    pub const OUT_OF_STACK: u32 = 3;
    /// The message is the byte code of a `format_args!`, whose arguments were not kept.
    pub const FORMAT: u32 = 4;
    /// Like [`Report::FORMAT`], but the first argument is in [`Report::values`].
    pub const FORMAT_ONE_VALUE: u32 = 5;
    /// Like [`Report::FORMAT`], but the first two arguments are in [`Report::values`].
    pub const FORMAT_TWO_VALUES: u32 = 6;
    /// The message is cut off where it would start to show values.
    pub const SHORTENED: u32 = 7;
    /// The message is the plain text that the program gave an assertion. The first value is the assertion's kind.
    pub const ASSERTION_LITERAL: u32 = 8;
    /// Like [`Report::ASSERTION_LITERAL`], but the message is byte code, as for [`Report::FORMAT`].
    pub const ASSERTION_FORMAT: u32 = 9;

    /// The start of a failed assertion's message. `kind` is 0 for `assert_eq!`, 1 for `assert_ne!` and 2 for
    /// `assert_matches!`.
    #[inline(always)]
    pub const fn assertion(kind: u8) -> &'static str {
        match kind {
            0 => "assertion `left == right` failed",
            1 => "assertion `left != right` failed",
            _ => "assertion `left matches right` failed",
        }
    }

    /// The panic's message.
    pub fn message(&self) -> String {
        self.decode().0
    }

    /// Whether the message lacks values that a build which formats its panics would show.
    pub fn omits_values(&self) -> bool {
        self.decode().1
    }

    fn decode(&self) -> (String, bool) {
        let len = self.message_len as usize;
        let bytes = &self.message[..len.min(self.message.len())];
        let text = String::from_utf8_lossy(bytes);
        let end = if bytes.len() < len { "…" } else { "" };
        let [first, second] = self.values.map(|value| value.to_string());
        let asserted =
            |note: &str| (format!("{}: {note}", Self::assertion(self.values[0] as u8)), true);
        match self.kind {
            Self::ASSERTION_LITERAL => asserted(&format!("{text}{end}")),
            Self::ASSERTION_FORMAT => asserted(&fill_in(bytes, &[]).0),
            Self::FORMAT..=Self::FORMAT_TWO_VALUES => {
                fill_in(bytes, &self.values[..(self.kind - Self::FORMAT) as usize])
            }
            Self::LITERAL | Self::SHORTENED => {
                (format!("{text}{end}"), self.kind == Self::SHORTENED)
            }
            _ => (text.replace('\x01', &first).replace('\x02', &second), false),
        }
    }

    /// Returns the panic's source location, if that is known.
    pub fn source(&self) -> Option<Source> {
        let file = self.file.get(..self.file_len as usize).filter(|file| !file.is_empty())?;
        Some(Source::new(String::from_utf8_lossy(file), self.line, self.column))
    }
}

/// A module's summary of failed launches, in device memory, so that waiting threads seldom have to read their
/// report from host memory. It starts as zeros, and only device code uses it.
#[repr(C)]
pub struct Failures {
    /// How many threads have ended early.
    pub ended: u64,
    /// Non-zero if a thread that ended early may have held a lock.
    pub locks_lost: u64,
    /// A cache of recent checks. Each entry hashes a report's address with the moment at which it was found
    /// clear.
    pub found_clear: [u64; Failures::PLACES],
}

impl Failures {
    /// In a module that shares its device's table with others, the variable that holds the table's address.
    pub const SYMBOL: &str = "warpweft$failures";
    pub const PLACES: usize = 64;
    /// The most iterations that a loop which may wait runs between two polls of this summary.
    pub const POLL_PERIOD: u32 = 4096;
}

/// Decodes `format_args!`'s byte code to its text, with `values` for its first arguments and `{}` for
/// the others. It also says whether there were others.
fn fill_in(mut code: &[u8], values: &[u64]) -> (String, bool) {
    let (mut text, mut values, mut has_holes) = (Vec::new(), values.iter(), false);
    while let Some(&op) = code.split_off_first() {
        let len = match op {
            0 => break,
            1..0x80 => usize::from(op),
            0x80 => {
                code.split_off(..2).map_or(0, |len| usize::from(len[0]) | usize::from(len[1]) << 8)
            }
            _ => {
                let fields = [(1, 4), (2, 2), (4, 2), (8, 2)].into_iter();
                let skip = fields.filter(|(bit, _)| op & bit != 0).map(|(_, len)| len).sum();
                code = code.get(skip..).unwrap_or_default();
                // A placeholder with options may name any argument.
                let value = values.next().filter(|_| skip == 0);
                has_holes |= value.is_none();
                text.extend(value.map_or("{}".into(), u64::to_string).bytes());
                continue;
            }
        };
        let (piece, rest) = code.split_at(len.min(code.len()));
        text.extend(piece);
        code = rest;
    }
    (String::from_utf8_lossy(&text).into_owned(), has_holes)
}

/// The header of a launch's printed output. Entries follow it: a little-endian `u32` that is the length times
/// two, plus one for standard error, and then that many bytes.
#[repr(C)]
pub struct Console {
    /// The bytes that threads have reserved. An entry that would overflow the capacity is dropped, and leaves
    /// [`Console::END`] in place of its header if that fits.
    pub used: AtomicU64,
}

/// One `print!` or `eprint!`.
#[derive(Debug, PartialEq, Eq)]
pub struct Printed<'a> {
    pub to_stderr: bool,
    pub bytes: &'a [u8],
}

impl Console {
    /// The entry header that marks where output started to be dropped.
    pub const END: u32 = u32::MAX;

    /// The entries in the used part of a console.
    pub fn entries(mut bytes: &[u8]) -> impl Iterator<Item = Printed<'_>> {
        std::iter::from_fn(move || {
            let head = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
            let text = bytes.split_off(..head as usize / 2).filter(|_| head != Self::END)?;
            Some(Printed { to_stderr: head % 2 == 1, bytes: text })
        })
        .fuse()
    }
}
