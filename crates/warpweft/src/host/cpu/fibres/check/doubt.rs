//! The last test of a race: whether a lock or flag in a [static](statics) may have ordered it.
//!
//! What a static held earlier is not known. So the first doubt excuses all that the launch has done so
//! far, and from then on the statics are watched like any other atomics.

use std::ptr;
use std::sync::atomic::Ordering::SeqCst;

use super::Checker;
use super::shadow::Region;
use super::statics::{self, Static};
use crate::host::lock;
use crate::kernel::check::Bytes;

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    /// No static orders the race.
    Stands,
    /// The program does not show its statics.
    Untested,
    /// One may, and the accesses so far are forgotten.
    Excused,
}

impl Checker {
    pub(super) fn doubt(&mut self) -> Verdict {
        let Some(reached) = statics::reached_from(self.launch.overlaps.entry) else {
            return Verdict::Untested;
        };
        let is_shared_with = |other| {
            let is_reached = |it: &Static| reached.iter().any(|own| own.range == it.range);
            statics::reached_from(other).is_some_and(|theirs| theirs.iter().any(is_reached))
        };
        let mut is_excused =
            !reached.is_empty() && self.launch.overlaps.entries().into_iter().any(is_shared_with);
        self.launch.overlaps.is_contended.fetch_or(is_excused, SeqCst);
        for Static { range, owns_heap } in reached {
            let start = ptr::with_exposed_provenance(range.start);
            if owns_heap || !self.unseen.is_watching(start) {
                let len = if owns_heap { usize::MAX } else { range.len() };
                // SAFETY: a static lasts as long as the code that uses it, and the heap's length is
                // past the limit.
                unsafe { self.unseen.watch(Bytes { start, len }, false) };
                is_excused = true;
            }
        }
        if !is_excused {
            return Verdict::Stands;
        }
        self.launch.has_atomics.store(true, SeqCst);
        lock(&self.launch.regions)
            .iter_mut()
            .chain(self.shared.iter_mut().flatten())
            .for_each(Region::forget);
        Verdict::Excused
    }
}
