//! The memory in which a launch reports its failure.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use warpweft_image::report::Report;

use super::Address;
use crate::emulator::Stop;
use crate::error::Error;
use crate::sys::lock;

/// Holds the failure of one launch. The runtime keeps a pool of slots, and never frees one.
pub(crate) struct Slot {
    /// A [`Report`] in pinned memory, which device code writes.
    report: Address,
    /// Why the emulator stopped the launch. The flag lets the usual check skip the lock.
    stop: Mutex<Option<Stop>>,
    stopped: AtomicBool,
    /// The earlier failure for which the host has cancelled the launch.
    pub cancelled_for: Mutex<Option<Error>>,
    /// The seed with which the emulator shuffles the launch's threads.
    pub seed: Option<u64>,
}

impl Slot {
    /// # Safety
    ///
    /// `report` points to a zeroed [`Report`] that the host can access, and that is never freed.
    pub unsafe fn new(report: Address, seed: Option<u64>) -> Slot {
        let (stop, stopped, cancelled_for) = Default::default();
        Slot { report, stop, stopped, cancelled_for, seed }
    }

    pub fn address(&self) -> Address {
        self.report
    }

    pub fn report(&self) -> *mut Report {
        self.report.0.cast()
    }

    pub fn state(&self) -> &AtomicU32 {
        // SAFETY: the report is never freed, and this field is only used atomically.
        unsafe { &(*self.report()).state }
    }

    /// Records that the emulator ended the launch early.
    pub fn stop(&self, why: Stop) {
        lock(&self.stop).get_or_insert(why);
        self.stopped.store(true, Release);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Acquire)
    }

    pub fn stop_reason(&self) -> Option<Stop> {
        lock(&self.stop).clone()
    }

    pub fn is_clear(&self) -> bool {
        self.state().load(Acquire) == Report::CLEAR && !self.is_stopped()
    }

    /// # Safety
    ///
    /// No launch in flight has the slot.
    pub unsafe fn clear(&self) {
        if !self.is_clear() {
            self.state().store(Report::CLEAR, Relaxed);
            self.stopped.store(false, Relaxed);
            *lock(&self.stop) = None;
            *lock(&self.cancelled_for) = None;
        }
    }
}
