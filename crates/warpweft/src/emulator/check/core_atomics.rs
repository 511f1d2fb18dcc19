//! Detects synchronisation through `core`'s atomics, which compile to host instructions and report no
//! events.
//!
//! A thread can only signal to another by changing memory. So the memory that has atomics is compared
//! with a copy, at each access to a cell and at the end of each turn. A thread that has changed it is
//! assumed to have released its clock, and every other thread to have acquired that.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ptr;
use std::sync::Arc;

use super::clock::{Clock, SyncClock, ThreadClock};
use super::statics::Reachable;
use crate::abi::Bytes;

/// The most bytes that are compared. With more, every comparison is taken to have found a change.
pub(super) const LIMIT: usize = 64 << 10;

unsafe extern "C" {
    fn memcmp(left: *const c_void, right: *const c_void, len: usize) -> c_int;
    fn memcpy(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
}

/// Copies memory that other threads may be changing, in accesses of any size. It goes through code
/// that the compiler cannot see, so the worst that comes of that is a mix of old and new bytes.
///
/// # Safety
///
/// `to.len()` bytes at `from` are allocated.
pub(crate) unsafe fn peek(to: &mut [u8], from: *const u8) {
    let copy: unsafe extern "C" fn(_, _, _) -> _ = black_box(memcpy);
    // SAFETY: the caller's contract.
    unsafe { copy(to.as_mut_ptr().cast(), from.cast(), to.len()) };
}

struct Watched {
    start: *const u8,
    copy: Vec<u8>,
    is_shared: bool,
    /// For a static, the scan that tells whether it points at memory that is not watched.
    reachable: Option<Arc<Reachable>>,
}

impl Watched {
    fn offset_of(&self, address: *const u8) -> Option<usize> {
        address.addr().checked_sub(self.start.addr()).filter(|&offset| offset < self.copy.len())
    }

    /// Whether the copy seems to point at memory that is not watched, and which may have atomics too.
    fn points_to_unwatched(&self) -> bool {
        let Some(reachable) = &self.reachable else { return false };
        let aligned =
            self.copy.get(self.start.align_offset(size_of::<usize>())..).unwrap_or_default();
        aligned
            .as_chunks()
            .0
            .iter()
            .any(|&word| reachable.points_outside(usize::from_ne_bytes(word)))
    }

    /// Updates the copy, and returns whether the memory had changed.
    fn refresh(&mut self) -> bool {
        let compare: unsafe extern "C" fn(_, _, _) -> _ = black_box(memcmp);
        // SAFETY: the memory is allocated while it is watched, and this call is as opaque as the one in
        // `peek`.
        unsafe {
            let differs =
                compare(self.copy.as_ptr().cast(), self.start.cast(), self.copy.len()) != 0;
            if differs {
                peek(&mut self.copy, self.start);
            }
            differs
        }
    }
}

/// Watches memory with `core` atomics, and holds the clocks that one worker's threads may have released
/// through it.
#[derive(Default)]
pub(super) struct AtomicWatcher {
    watched: Vec<Watched>,
    is_over_limit: bool,
    published: SyncClock,
}

impl AtomicWatcher {
    /// Stops watching the last group's shared memory. Unless `outlasts`, also forgets the released
    /// clocks.
    pub fn begin(&mut self, outlasts: bool) {
        self.watched.retain(|watched| !watched.is_shared);
        if !outlasts {
            *self = AtomicWatcher::default();
        }
    }

    /// Watches memory from now on.
    ///
    /// # Safety
    ///
    /// Unless they are past the limit, the bytes stay allocated: for as long as this lasts, or if
    /// `is_shared` until the next `begin`.
    pub unsafe fn watch(&mut self, Bytes { start, len }: Bytes, is_shared: bool) {
        if self.watched.iter().any(|watched| watched.start == start && watched.copy.len() >= len) {
            return;
        }
        self.is_over_limit |=
            len > LIMIT - self.watched.iter().map(|watched| watched.copy.len()).sum::<usize>();
        if !self.is_over_limit {
            let mut watched = Watched { start, copy: vec![0; len], is_shared, reachable: None };
            watched.refresh();
            self.watched.push(watched);
        }
    }

    /// Watches a kernel's statics from now on. Unless `is_strict`, a static that points into the heap
    /// counts as exceeding the limit.
    pub fn watch_statics(&mut self, reachable: &Arc<Reachable>, is_strict: bool) {
        for range in &reachable.statics {
            let start = ptr::with_exposed_provenance(range.start);
            // SAFETY: a static lasts as long as the code that uses it.
            unsafe { self.watch(Bytes { start, len: range.len() }, false) };
            for watched in
                self.watched.iter_mut().filter(|watched| watched.start == start && !is_strict)
            {
                watched.reachable = Some(reachable.clone());
                self.is_over_limit |= watched.points_to_unwatched();
            }
        }
    }

    pub fn is_watching(&self, address: *const u8) -> bool {
        self.watched.iter().any(|watched| watched.offset_of(address).is_some())
    }

    /// Releases the running thread's clock if the memory has changed, or if `anyway`.
    pub fn poll_atomics(&mut self, clock: &mut ThreadClock, anyway: bool) {
        let mut changed = anyway || self.is_over_limit;
        for watched in &mut self.watched {
            if watched.refresh() {
                changed = true;
                self.is_over_limit = self.is_over_limit || watched.points_to_unwatched();
            }
        }
        if changed {
            self.published.publish(clock);
        }
    }

    /// Applies a write to a cell to the copy too, so that it is not mistaken for a change to a nearby
    /// atomic.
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
