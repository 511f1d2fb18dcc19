//! Writes panics and printed text to the launch's report.
//!
//! Nothing here may panic, in any profile, or every kernel would become recursive. That rules out
//! indexing, checked arithmetic and even `*pointer`, which dev builds check for alignment.

use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use warpweft_image::report::{Console, Report};

use super::intrinsics::{exit, failures, is_exported, report, system_fence, trap};
use crate::kernel::intrinsics::special_register;

/// Bytes that stay valid until the thread stops. They are not a slice, since making one adds a check in
/// dev builds.
#[derive(Clone, Copy)]
pub(super) struct Bytes {
    pub(super) start: *const u8,
    pub(super) len: usize,
}

impl Bytes {
    #[inline(always)]
    pub(super) fn of(text: &str) -> Bytes {
        Bytes { start: text.as_ptr(), len: text.len() }
    }

    /// Copies `len` of these bytes, from `skip` on.
    #[inline(always)]
    unsafe fn copy_to(self, to: *mut u8, skip: usize, len: usize) {
        let mut done = 0;
        while done < len {
            crate::hint::unroll::<1>();
            // SAFETY: the caller has checked both ranges.
            unsafe {
                to.wrapping_add(done).write(self.start.wrapping_add(skip).wrapping_add(done).read())
            };
            done = done.wrapping_add(1);
        }
    }
}

/// Reports a panic and stops. `kind` says how the host is to read `message`.
#[inline(always)]
pub(super) fn stop(
    kind: u32,
    message: Bytes,
    values: [usize; 2],
    location: Option<&Location<'_>>,
) -> ! {
    if is_exported() {
        trap();
    }
    write_and_stop(kind, message.start, message.len as u32, values[0], values[1], location)
}

#[cold]
#[inline(never)]
fn write_and_stop(
    kind: u32,
    message: *const u8,
    len: u32,
    first: usize,
    second: usize,
    location: Option<&Location<'_>>,
) -> ! {
    let report = report();
    // A function that foreign code calls has no report.
    if report.is_null() {
        trap();
    }
    // SAFETY: the runtime gives a live report to every kernel that reaches this function. Only the
    // thread that claims it writes, and the copies are cut to the fields' sizes.
    unsafe {
        let state = AtomicU32::from_ptr((&raw mut (*report).state).cast());
        // The report is in host memory, where a read is far cheaper than an atomic update.
        let is_first = state.load(Relaxed) == Report::CLEAR
            && state.compare_exchange(Report::CLEAR, Report::CLAIMED, Relaxed, Relaxed).is_ok();
        if is_first {
            (&raw mut (*report).values).write([first as u64, second as u64]);
            (&raw mut (*report).thread).write([
                special_register(0),
                special_register(1),
                special_register(2),
            ]);
            (&raw mut (*report).block).write([
                special_register(6),
                special_register(7),
                special_register(8),
            ]);
            (&raw mut (*report).kind).write(kind);
            (&raw mut (*report).message_len).write(len);
            let message = Bytes { start: message, len: len as usize };
            message.copy_to(
                (&raw mut (*report).message).cast(),
                0,
                message.len.min(Report::MESSAGE_CAPACITY),
            );
            let mut kept = 0;
            if let Some(location) = location {
                (&raw mut (*report).line).write(location.line());
                (&raw mut (*report).column).write(location.column());
                let file = Bytes::of(location.file());
                kept = file.len.min(Report::FILE_CAPACITY);
                file.copy_to((&raw mut (*report).file).cast(), file.len.wrapping_sub(kept), kept);
            }
            (&raw mut (*report).file_len).write(kept as u32);
            system_fence();
            state.store(Report::WRITTEN, Relaxed);
            system_fence();
        }
        if (&raw const (*report).trap).read() == 0 {
            end_thread();
        }
        // Wait for the thread that is writing the report, since a trap would interrupt it.
        while state.load(Relaxed) != Report::WRITTEN {}
    }
    trap()
}

/// Ends this thread before its kernel returns, because it or another thread of the launch has failed.
/// Every such end that leaves the device usable comes through here.
#[inline(always)]
pub(super) fn end_thread() -> ! {
    let (failures, report) = (failures(), report());
    // SAFETY: the compiler defines the table, whose words are only used atomically. A launch that has
    // failed has a report.
    unsafe {
        if (&raw const (*report).locks).read() != 0 {
            AtomicU64::from_ptr(&raw mut (*failures).locks_lost).store(1, Relaxed);
        }
        let state = AtomicU32::from_ptr((&raw mut (*report).state).cast());
        if state.load(Relaxed) == Report::CANCELLED {
            state.store(Report::GAVE_UP, Relaxed);
        }
        AtomicU64::from_ptr(&raw mut (*failures).ended).fetch_add(1, Relaxed);
    }
    // A thread that passes a barrier because this one has ended must see the new count.
    system_fence();
    exit()
}

/// Adds an entry to the launch's console. The compiler treats a kernel that reaches this function as one
/// that prints.
#[inline(never)]
pub(super) fn console(text: Bytes, to_stderr: bool) {
    let report = report();
    if report.is_null() {
        return;
    }
    // SAFETY: the runtime gives a console to every kernel that reaches this function, and `used`
    // hands out each range of it once.
    unsafe {
        let (console, capacity) =
            ((&raw const (*report).console).read(), (&raw const (*report).console_capacity).read());
        let size = (text.len as u64).wrapping_add(4);
        let start = AtomicU64::from_ptr((&raw mut (*console).used).cast()).fetch_add(size, Relaxed);
        let room = capacity.saturating_sub(start);
        let entry = console.wrapping_add(1).cast::<u8>().wrapping_add(start as usize);
        if room >= size {
            entry
                .cast::<[u8; 4]>()
                .write(((text.len as u32).wrapping_mul(2) | u32::from(to_stderr)).to_le_bytes());
            text.copy_to(entry.wrapping_add(4), 0, text.len);
        } else if room >= 4 {
            entry.cast::<[u8; 4]>().write(Console::END.to_le_bytes());
        }
    }
}
