//! Hand-overs through `core`'s atomics, which compile to the host's instructions and tell no one.
//!
//! A thread can only signal to another by changing memory. So the memory that has atomics is compared
//! with a copy, at each access to a cell and at the end of each turn. A thread that has changed it may
//! have published its past, and any other may have acquired that.

use std::ffi::c_int;
use std::hint::black_box;
use std::ptr;
use std::sync::Arc;

use super::clock::{Clock, Past, Pool};
use super::statics::Reached;
use crate::abi::Bytes;

/// The most bytes that are compared. With more, every comparison is taken to have found a change.
pub(super) const LIMIT: usize = 64 << 10;

unsafe extern "C" {
    fn memcmp(left: *const u8, right: *const u8, len: usize) -> c_int;
    fn memcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8;
}

/// Copies memory that other threads may be changing, in accesses of any size. It goes through code
/// that the compiler cannot see, so the worst that comes of that is a mix of old and new bytes.
///
/// # Safety
///
/// `to.len()` bytes at `from` are allocated.
pub(super) unsafe fn peek(to: &mut [u8], from: *const u8) {
    let copy: unsafe extern "C" fn(_, _, _) -> _ = black_box(memcpy);
    // SAFETY: the caller's contract.
    unsafe { copy(to.as_mut_ptr(), from, to.len()) };
}

struct Watched {
    start: *const u8,
    copy: Vec<u8>,
    is_shared: bool,
    /// For a static, what tells whether it points at memory that is not watched.
    reached: Option<Arc<Reached>>,
}

impl Watched {
    fn offset_of(&self, address: *const u8) -> Option<usize> {
        address.addr().checked_sub(self.start.addr()).filter(|&offset| offset < self.copy.len())
    }

    /// Whether the copy seems to point at memory that is not watched, and which may have atomics too.
    fn leads_elsewhere(&self) -> bool {
        let Some(reached) = &self.reached else { return false };
        let aligned =
            self.copy.get(self.start.align_offset(size_of::<usize>())..).unwrap_or_default();
        aligned.as_chunks().0.iter().any(|&word| reached.is_left_by(usize::from_ne_bytes(word)))
    }

    /// Brings the copy up to date, and tells whether it was not.
    fn refresh(&mut self) -> bool {
        let compare: unsafe extern "C" fn(_, _, _) -> _ = black_box(memcmp);
        // SAFETY: the memory is allocated while it is watched, and this call is as those of `peek`.
        unsafe {
            let differs = compare(self.copy.as_ptr(), self.start, self.copy.len()) != 0;
            if differs {
                peek(&mut self.copy, self.start);
            }
            differs
        }
    }
}

/// What one worker's threads may have published through `core`'s atomics.
#[derive(Default)]
pub(super) struct Unseen {
    watched: Vec<Watched>,
    is_over_limit: bool,
    published: Pool,
}

impl Unseen {
    /// Forgets the last group's shared memory, and what it published unless `outlasts`.
    pub fn begin(&mut self, outlasts: bool) {
        self.watched.retain(|watched| !watched.is_shared);
        if !outlasts {
            *self = Unseen::default();
        }
    }

    /// Watches memory from now on.
    ///
    /// # Safety
    ///
    /// Unless they are past the limit, the bytes stay allocated: for as long as this lasts, or if
    /// `is_shared` until the next `begin`.
    pub unsafe fn watch(&mut self, Bytes { start, len }: Bytes, is_shared: bool) {
        if self.watched.iter().any(|it| it.start == start && it.copy.len() >= len) {
            return;
        }
        self.is_over_limit |=
            len > LIMIT - self.watched.iter().map(|it| it.copy.len()).sum::<usize>();
        if !self.is_over_limit {
            let mut watched = Watched { start, copy: vec![0; len], is_shared, reached: None };
            watched.refresh();
            self.watched.push(watched);
        }
    }

    /// Watches a kernel's statics from now on. Unless `is_strict`, a heap of theirs is past the limit.
    pub fn watch_statics(&mut self, reached: &Arc<Reached>, is_strict: bool) {
        for range in &reached.statics {
            let start = ptr::with_exposed_provenance(range.start);
            // SAFETY: a static lasts as long as the code that uses it.
            unsafe { self.watch(Bytes { start, len: range.len() }, false) };
            for watched in self.watched.iter_mut().filter(|it| it.start == start && !is_strict) {
                watched.reached = Some(reached.clone());
                self.is_over_limit |= watched.leads_elsewhere();
            }
        }
    }

    pub fn is_watching(&self, address: *const u8) -> bool {
        self.watched.iter().any(|watched| watched.offset_of(address).is_some())
    }

    /// Publishes the running thread's past if the memory has changed, or if `anyway`.
    pub fn look(&mut self, past: &mut Past, anyway: bool) {
        let mut changed = anyway || self.is_over_limit;
        for watched in &mut self.watched {
            if watched.refresh() {
                changed = true;
                self.is_over_limit = self.is_over_limit || watched.leads_elsewhere();
            }
        }
        if changed {
            self.published.publish(past);
        }
    }

    /// Expects a write to a cell, which may lie among atomics and is no signal.
    pub fn expect(&mut self, address: *const u8, value: &[u8]) {
        for watched in &mut self.watched {
            let rest = watched.offset_of(address).map(|offset| &mut watched.copy[offset..]);
            if let Some(copy) = rest.and_then(|rest| rest.get_mut(..value.len())) {
                copy.copy_from_slice(value);
            }
        }
    }

    pub fn published(&self) -> &Clock {
        &self.published.clock
    }
}
