//! The reports through which launches fail and print, and the pool that they come from.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread::ThreadId;

use warpweft_image::report::{Console, Report};

use super::lease::this_thread;
use super::stream::StreamState;
use crate::backend::{Address, Backend, Reporting, Slot, Space};
use crate::emulator::{Settings, Stop};
use crate::error::{Error, ErrorKind, Panic, Result, error};
use crate::sys::lock;

/// The bytes that one launch can print.
const CONSOLE_CAPACITY: usize = 1 << 20;

/// A launch's slot, with the details needed to turn its contents into an error.
#[derive(Clone, Copy)]
pub(super) struct ReportHandle {
    pub slot: &'static Slot,
    /// The host thread that made the launch.
    pub thread: ThreadId,
    kernel: &'static str,
    console: Option<Address>,
    traps: bool,
    polls: bool,
    /// Whether the kernel can wait in a loop for a value in memory.
    pub spins: bool,
    shared: bool,
}

impl ReportHandle {
    /// The handle for one launch of a graph. A graph's launches share the slot, so a failure counts
    /// against all that are in flight.
    pub fn for_graph_launch(self) -> ReportHandle {
        ReportHandle { thread: this_thread(), shared: true, ..self }
    }

    pub fn is_shared(&self) -> bool {
        self.shared
    }

    pub fn traps(&self) -> bool {
        self.traps
    }

    /// The launch's weight in a stream's backlog. This bounds the number of consoles.
    pub fn weight(&self) -> usize {
        if self.console.is_some() { StreamState::STRIDE / 4 } else { 1 }
    }

    /// Whether a launch may have left a failure or printed text behind.
    pub fn is_dirty(&self) -> bool {
        self.console.is_some() || !self.slot.is_clear()
    }

    /// # Safety
    ///
    /// No launch in flight has the slot.
    pub unsafe fn reset(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.slot.clear() };
    }

    /// Asks the launch's waiting threads to end. If any does, the launch fails with `cause`.
    pub fn cancel(&self, cause: &Error) {
        if self.polls {
            lock(&self.slot.cancelled_for).get_or_insert_with(|| cause.clone());
            _ = self.slot.state().compare_exchange(
                Report::CLEAR,
                Report::CANCELLED,
                Release,
                Relaxed,
            );
        }
    }

    /// The failure of a launch that may still be running. A report that is half written does not count.
    pub fn failure_so_far(&self) -> Option<Error> {
        if self.slot.state().load(Acquire) == Report::CLAIMED { None } else { self.failure() }
    }

    /// Returns the launch's error, if it failed.
    #[inline]
    pub fn failure(&self) -> Option<Error> {
        if self.slot.is_clear() { None } else { self.describe_failure() }
    }

    #[cold]
    fn describe_failure(&self) -> Option<Error> {
        match self.slot.state().load(Acquire) {
            Report::CANCELLED if !self.slot.is_stopped() => return None,
            Report::GAVE_UP => return lock(&self.slot.cancelled_for).clone(),
            _ => {}
        }
        let mut cause = self.cause();
        if self.traps && cause.panic().is_some() {
            cause = cause.into_fatal_on_gpus();
        }
        Some(match self.slot.seed {
            Some(seed) => cause.with_note(format_args!("WARPWEFT_SEED={seed} repeats this run")),
            None => cause,
        })
    }

    fn cause(&self) -> Error {
        let kernel = self.kernel.to_owned();
        if self.slot.state().load(Acquire) == Report::WRITTEN {
            // SAFETY: nothing changes a report that has been written.
            let report = unsafe { &*self.slot.report() };
            let kind = match report.kind {
                Report::OUT_OF_HEAP => ErrorKind::OutOfHeap,
                Report::OUT_OF_STACK => ErrorKind::OutOfStack,
                _ => ErrorKind::Panic,
            };
            let (message, source) = (report.message(), report.source());
            let Report { block, thread, .. } = *report;
            let error = Error::from_panic(kind, Panic { kernel, message, source, block, thread });
            return match report.omits_values() {
                true => error.with_note(
                    "this build leaves values out of panic messages; to see them, build with \
                     `--panic-messages full` or without `--release`, or set WARPWEFT_DEVICE=cpu",
                ),
                false => error,
            };
        }
        match self.slot.stop_reason() {
            Some(Stop::Panicked { message, source, block, thread }) => Error::from_panic(
                ErrorKind::Panic,
                Panic { kernel, message, source, block, thread },
            ),
            Some(Stop::Overflowed { block, thread }) => {
                let message = "the thread's stack is used up".into();
                let panic = Panic { kernel, message, source: None, block, thread };
                Error::from_panic(ErrorKind::OutOfStack, panic)
            }
            Some(Stop::Found { kind, text, accesses }) => {
                Error::from_accesses(kind, format!("kernel `{kernel}` {text}"), accesses)
            }
            Some(Stop::Exhausted(why)) => error!(Limit, "kernel `{kernel}` could not run: {why}"),
            Some(Stop::Trapped) => error!(Fault, "kernel `{kernel}` trapped"),
            None => error!(Fault, "kernel `{kernel}` panicked, and stopped before it said why"),
        }
    }

    /// Takes the launch's printed output, if there is any, and empties the console.
    ///
    /// # Safety
    ///
    /// No running launch has the console.
    #[inline]
    pub unsafe fn take_output(&self) -> Option<Output> {
        let console = self.console?;
        // SAFETY: a console is never freed, its capacity follows it, and nothing is writing there.
        unsafe {
            let asked = (*console.0.cast::<Console>()).used.swap(0, Acquire);
            let kept = CONSOLE_CAPACITY.min(asked as usize);
            let bytes = std::slice::from_raw_parts_mut(console.add(size_of::<Console>()).0, kept);
            let output = Output { kernel: self.kernel, bytes: bytes.to_vec(), asked };
            // A later launch that traps in mid-entry must not show this one's text.
            bytes.fill(0);
            (asked > 0).then_some(output)
        }
    }
}

/// A launch's printed output.
pub(super) struct Output {
    kernel: &'static str,
    bytes: Vec<u8>,
    /// The number of bytes that the threads tried to print.
    asked: u64,
}

impl Output {
    /// Prints the text with `print!` and `eprint!`, so that a test harness captures it.
    pub fn print(&self) {
        for entry in Console::entries(&self.bytes) {
            let text = String::from_utf8_lossy(entry.bytes);
            if entry.to_stderr { eprint!("{text}") } else { print!("{text}") }
        }
        if self.asked > CONSOLE_CAPACITY as u64 {
            eprintln!(
                "warning: kernel `{}` printed {} bytes in one launch, and those past the first {} \
                 were dropped",
                self.kernel, self.asked, CONSOLE_CAPACITY
            );
        }
    }
}

/// The pool of unused slots and consoles. Their memory is never freed.
pub(super) struct ReportPool {
    backend: &'static dyn Backend,
    slots: Vec<&'static Slot>,
    consoles: Vec<Address>,
}

impl ReportPool {
    pub fn new(backend: &'static dyn Backend) -> ReportPool {
        ReportPool { backend, slots: Vec::new(), consoles: Vec::new() }
    }

    /// Whether [`acquire`](Self::acquire) would need no more memory.
    #[inline]
    pub fn has_spare(&self, needs: Reporting) -> bool {
        !(self.slots.is_empty() || needs.prints && self.consoles.is_empty())
    }

    /// Takes an empty report for one launch.
    #[inline]
    pub fn acquire(&mut self, needs: Reporting) -> Result<ReportHandle> {
        let Reporting { kernel, traps, polls, spins, locks, prints } = needs;
        let console = prints.then(|| self.console()).transpose()?;
        let slot = self.slots.pop().map_or_else(|| self.more_slots(), Ok)?;
        // SAFETY: no launch has the slot.
        let report = unsafe { &mut *slot.report() };
        (report.trap, report.locks) = (traps.into(), locks.into());
        report.console = console.map_or(std::ptr::null_mut(), |console| console.0.cast());
        report.console_capacity = console.map_or(0, |_| CONSOLE_CAPACITY as u64);
        Ok(ReportHandle {
            slot,
            thread: this_thread(),
            kernel,
            console,
            traps,
            polls,
            spins,
            shared: false,
        })
    }

    /// Returns a report to the pool. No launch in flight may still use it.
    #[inline]
    pub fn recycle(&mut self, report: ReportHandle) {
        // SAFETY: as the caller says.
        unsafe { report.reset() };
        self.slots.push(report.slot);
        self.consoles.extend(report.console);
    }

    fn console(&mut self) -> Result<Address> {
        self.consoles.pop().map_or_else(|| self.pin(size_of::<Console>() + CONSOLE_CAPACITY), Ok)
    }

    /// Adds enough slots for a stream's whole backlog, and takes one.
    #[cold]
    fn more_slots(&mut self) -> Result<&'static Slot> {
        let reports = self.pin(StreamState::CAPACITY * size_of::<Report>())?;
        let seed = if self.backend.as_cuda().is_none() { Settings::get()?.seed } else { None };
        // SAFETY: each report is a part of the new memory, which is zeroed and never freed.
        let slot = |index| unsafe { Slot::new(reports.add(index * size_of::<Report>()), seed) };
        let slots = (0..StreamState::CAPACITY).map(slot);
        let slots = &*slots.collect::<Vec<_>>().leak();
        self.slots.reserve(slots.len());
        self.slots.extend(&slots[1..]);
        Ok(&slots[0])
    }

    /// Zeroed host memory that the device can reach.
    fn pin(&self, bytes: usize) -> Result<Address> {
        let (address, owner) = self.backend.allocate(Space::Pinned, bytes, None)?;
        Box::leak(owner);
        // SAFETY: the memory is new, and the host's.
        unsafe { address.0.write_bytes(0, bytes) };
        Ok(address)
    }
}
