//! Tracks the launches that run at the same time.
//!
//! One launch can undo another's change to an atomic before the checker sees it, for example by taking a
//! lock that the other has just released. So a launch must know whether another has used the same
//! atomics.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use crate::sys::lock;

static RUNNING: Mutex<Vec<Weak<Overlaps>>> = Mutex::new(Vec::new());

/// One launch, and the launches that have run concurrently with it.
pub(super) struct Overlaps {
    /// The address of the kernel's entry.
    pub entry: usize,
    /// The entries of the concurrent launches, which may include the same kernel.
    entries: Mutex<BTreeSet<usize>>,
    /// The global memory with atomics that this launch has received.
    atomics: Mutex<Vec<Range<usize>>>,
    /// Whether a concurrent launch has used some of the same atomics.
    pub is_contended: AtomicBool,
}

impl Overlaps {
    /// Registers a launch that starts now, and runs until the result is dropped.
    pub fn begin(entry: usize) -> Arc<Overlaps> {
        let (entries, atomics, is_contended) = Default::default();
        let new = Arc::new(Overlaps { entry, entries, atomics, is_contended });
        let mut running = lock(&RUNNING);
        running.retain(|other| other.strong_count() > 0);
        for other in running.iter().filter_map(Weak::upgrade) {
            lock(&other.entries).insert(entry);
            lock(&new.entries).insert(other.entry);
        }
        running.push(Arc::downgrade(&new));
        new
    }

    /// Notes that the launch is about to use the atomics in this memory.
    pub fn claim(&self, range: &Range<usize>) {
        let running = lock(&RUNNING);
        for other in running.iter().filter_map(Weak::upgrade) {
            let meets =
                |theirs: &Range<usize>| theirs.start < range.end && range.start < theirs.end;
            if !std::ptr::eq(&*other, self) && lock(&other.atomics).iter().any(meets) {
                other.is_contended.store(true, SeqCst);
                self.is_contended.store(true, SeqCst);
            }
        }
        lock(&self.atomics).push(range.clone());
    }

    /// The entries of the concurrent launches so far.
    pub fn entries(&self) -> BTreeSet<usize> {
        lock(&self.entries).clone()
    }
}
