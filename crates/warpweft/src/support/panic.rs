//! Stand-ins for the standard library's panic functions, with the same parameters. The last one is
//! what `#[track_caller]` passes.
//!
//! The messages match the host's. If one contains a number or two, the host fills those in, so that the
//! device need not format anything.

use std::alloc::Layout;
use std::fmt::{self, Arguments, Debug, Write};
use std::panic::Location;

use warpweft_image::report::Report;

use super::intrinsics::{formats_panics, is_exported};
use super::report::{Bytes, stop};

type Caller<'a> = &'a Location<'a>;

#[inline(always)]
fn template(text: &str, values: [usize; 2], caller: Caller<'_>) -> ! {
    stop(Report::TEMPLATE, Bytes::of(text), values, Some(caller))
}

#[inline(never)]
pub fn literal(message: &str, caller: Caller<'_>) -> ! {
    stop(Report::LITERAL, Bytes::of(message), [0; 2], Some(caller))
}

/// The start of a message whose values this build does not format.
#[inline(always)]
fn shortened(message: &str, caller: Caller<'_>) -> ! {
    stop(Report::SHORTENED, Bytes::of(message), [0; 2], Some(caller))
}

#[inline(never)]
pub fn index(index: usize, len: usize, caller: Caller<'_>) -> ! {
    template("index out of bounds: the len is \x02 but the index is \x01", [index, len], caller)
}

#[inline(never)]
pub fn range(start: usize, end: usize, len: usize, caller: Caller<'_>) -> ! {
    let (text, values) = if start > len {
        ("range start index \x01 out of range for slice of length \x02", [start, len])
    } else if end <= len && start > end {
        ("slice index starts at \x01 but ends at \x02", [start, end])
    } else {
        ("range end index \x01 out of range for slice of length \x02", [end, len])
    };
    template(text, values, caller)
}

#[inline(never)]
pub fn lengths(to: usize, from: usize, caller: Caller<'_>) -> ! {
    let text = "copy_from_slice: source slice length (\x01) does not match destination slice length (\x02)";
    template(text, [from, to], caller)
}

#[inline(never)]
pub fn misaligned(required: usize, found: usize, caller: Caller<'_>) -> ! {
    let text = "misaligned pointer dereference: address must be a multiple of \x01 but is \x02";
    template(text, [required, found], caller)
}

#[inline(never)]
pub fn unwrapped_error(message: &str, error: &dyn Debug, caller: Caller<'_>) -> ! {
    if formats() {
        in_full(format_args!("{message}: {error:?}"), caller);
    }
    shortened(message, caller)
}

/// `kind` is that of [`Report::assertion`].
#[inline(never)]
pub fn assertion(
    kind: u8,
    left: &dyn Debug,
    right: &dyn Debug,
    note: Option<Arguments<'_>>,
    caller: Caller<'_>,
) -> ! {
    let head = Report::assertion(kind);
    if formats() {
        let (colon, note) = note.map_or(("", format_args!("")), |note| (": ", note));
        in_full(format_args!("{head}{colon}{note}\n  left: {left:?}\n right: {right:?}"), caller);
    }
    let (form, note) = match note.map(Parts::of) {
        Some(Parts::Literal(text)) => (Report::ASSERTION_LITERAL, text),
        Some(Parts::Code(start)) => {
            (Report::ASSERTION_FORMAT, Bytes { start, len: code_len(start) })
        }
        Some(Parts::Unknown) | None => shortened(head, caller),
    };
    stop(form, note, [kind.into(), 0], Some(caller))
}

/// `panic_any`, whose payload has no text.
#[inline(never)]
pub fn payload(_data: *const (), _vtable: *const (), caller: Caller<'_>) -> ! {
    literal("Box<dyn Any>", caller)
}

#[inline(always)]
pub(super) fn without_location(message: &str) -> ! {
    stop(Report::LITERAL, Bytes::of(message), [0; 2], None)
}

#[inline(never)]
pub fn abort() -> ! {
    without_location("the thread aborted")
}

#[inline(never)]
pub fn cpu_extension() -> ! {
    without_location("called a function whose `#[target_feature]` only the host's processor has")
}

#[inline(never)]
pub fn foreign_extension() -> ! {
    without_location("called C or assembly for an extension that only the host's processor has")
}

#[inline(never)]
pub fn no_clock() -> ! {
    without_location("a kernel has no clock by which to wait for a deadline")
}

#[inline(never)]
pub fn out_of_heap(layout: Layout) -> ! {
    let text = "the device's heap is used up: memory allocation of \x01 bytes failed";
    stop(Report::OUT_OF_HEAP, Bytes::of(text), [layout.size(), 0], None)
}

#[inline(never)]
pub fn formatted_nounwind(message: Arguments<'_>, _no_backtrace: bool, caller: Caller<'_>) -> ! {
    formatted(message, caller)
}

#[inline(never)]
pub fn formatted(message: Arguments<'_>, caller: Caller<'_>) -> ! {
    match Parts::of(message) {
        Parts::Literal(text) => stop(Report::LITERAL, text, [0; 2], Some(caller)),
        _ if formats() => in_full(message, caller),
        Parts::Code(start) => {
            stop(Report::FORMAT, Bytes { start, len: code_len(start) }, [0; 2], Some(caller))
        }
        Parts::Unknown => shortened("a panic whose message was not formatted", caller),
    }
}

/// A message whose first `count` arguments, one or two, the compiler has seen to be `usize`s.
#[inline(never)]
pub unsafe fn with_indices(count: usize, message: Arguments<'_>, caller: Caller<'_>) -> ! {
    let (Parts::Code(start), Some((_, arguments))) = (Parts::of(message), words(message)) else {
        shortened("a panic whose message was not formatted", caller)
    };
    let code = Bytes { start, len: code_len(start) };
    let probe = 0usize;
    // SAFETY: with this layout, the second word points at the arguments, which take two words each.
    let address = |arguments: *const u8, index: usize| unsafe {
        arguments.cast::<[*const usize; 2]>().wrapping_add(index).cast::<*const usize>().read()
    };
    let starts_with_address = words(format_args!("{probe}"))
        .is_some_and(|(_, arguments)| address(arguments, 0) == &raw const probe);
    if !starts_with_address {
        stop(Report::FORMAT, code, [0; 2], Some(caller));
    }
    // SAFETY: the caller's contract.
    let value = |index: usize| unsafe { address(arguments, index).read() };
    match count {
        1 => stop(Report::FORMAT_ONE_VALUE, code, [value(0), 0], Some(caller)),
        _ => stop(Report::FORMAT_TWO_VALUES, code, [value(0), value(1)], Some(caller)),
    }
}

#[inline(always)]
fn formats() -> bool {
    formats_panics() && !is_exported()
}

/// Formats before it claims the report, since formatting may itself panic.
#[inline(never)]
fn in_full(message: Arguments<'_>, caller: Caller<'_>) -> ! {
    struct Start([u8; Report::MESSAGE_CAPACITY], usize);
    impl Write for Start {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.iter_mut().skip(self.1).zip(text.bytes()).for_each(|(slot, byte)| *slot = byte);
            self.1 = self.1.saturating_add(text.len());
            Ok(())
        }
    }
    let mut start = Start([0; _], 0);
    let _ = start.write_fmt(message);
    stop(Report::LITERAL, Bytes { start: start.0.as_ptr(), len: start.1 }, [0; 2], Some(caller))
}

/// The parts of a `format_args!` value that can be read without formatting it.
///
/// The layout is private to the standard library, so it is first checked against known values. The check
/// folds to a constant, and a toolchain with another layout only loses the text of these messages.
enum Parts {
    Literal(Bytes),
    /// Byte code: pieces of text, each after its length, between placeholders.
    Code(*const u8),
    Unknown,
}

impl Parts {
    #[inline(always)]
    fn of(message: Arguments<'_>) -> Parts {
        let Some((start, tag)) = words(message).filter(|_| layout_is_known()) else {
            return Parts::Unknown;
        };
        match tag.addr() & 1 {
            1 => Parts::Literal(Bytes { start, len: tag.addr() / 2 }),
            _ => Parts::Code(start),
        }
    }
}

#[inline(always)]
fn words(message: Arguments<'_>) -> Option<(*const u8, *const u8)> {
    if size_of::<Arguments<'_>>() != size_of::<[*const u8; 2]>() {
        return None;
    }
    // SAFETY: the value has that size, and pointers leave no padding.
    let [first, second] = unsafe { (&raw const message).cast::<[*const u8; 2]>().read() };
    Some((first, second))
}

#[inline(always)]
fn layout_is_known() -> bool {
    let argument = 0u8;
    match (words(format_args!("abc")), words(format_args!("a{argument}bcd"))) {
        // SAFETY: the first word is then not a length but the text's address, and the text has 4 bytes.
        (Some((_, tag)), Some((code, _))) if tag.addr() == 7 => unsafe {
            // Avoid calls here: a dev build would not inline them on a cold path, and the check would
            // not fold.
            matches!(*code.cast::<[u8; 4]>(), [1, b'a', 0xc0, 3])
        },
        _ => false,
    }
}

/// The length of byte code. `Report::message` decodes the same steps.
#[inline(never)]
fn code_len(start: *const u8) -> usize {
    // SAFETY: each step stays within the code, which ends in a zero.
    let byte = |at: usize| usize::from(unsafe { start.wrapping_add(at).read() });
    let mut len = 0usize;
    loop {
        let (op, next) = (byte(len), len.wrapping_add(1));
        len = next.wrapping_add(match op {
            0 => return len,
            1..0x80 => op,
            0x80 => (byte(next) | byte(next.wrapping_add(1)) << 8).wrapping_add(2),
            _ => ((op & 1) << 2).wrapping_add((op & 0b1110).count_ones().wrapping_mul(2) as usize),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(message: Arguments<'_>) -> String {
        // SAFETY: a report is integers and a pointer, for which zero is valid.
        let mut report: Report = unsafe { std::mem::zeroed() };
        let text = match Parts::of(message) {
            Parts::Literal(text) => text,
            Parts::Code(start) => {
                report.kind = Report::FORMAT;
                Bytes { start, len: code_len(start) }
            }
            Parts::Unknown => panic!("this toolchain lays out `format_args!` in a new way"),
        };
        // SAFETY: these are the bytes of a constant.
        report.message[..text.len]
            .copy_from_slice(unsafe { std::slice::from_raw_parts(text.start, text.len) });
        report.message_len = text.len as u32;
        report.message()
    }

    #[test]
    fn an_unformatted_message_keeps_its_text() {
        let (x, width) = (1.5, 3);
        assert_eq!(decoded(format_args!("plain {{}}")), "plain {}");
        assert_eq!(
            decoded(format_args!("a {x} b {x:>width$.2} ü {0:#?}", width)),
            "a {} b {} ü {}"
        );
        macro_rules! long {
            () => {
                "0123456789012345678901234567890123456789012345678901234567890123456789"
            };
        }
        assert_eq!(
            decoded(format_args!(concat!(long!(), long!(), "{}!"), x)),
            concat!(long!(), long!(), "{}!")
        );
    }
}
