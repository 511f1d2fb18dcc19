//! The race checker. It finds races on cells, and reads of unwritten shared memory, from the
//! [events](Event) that kernels report.
//!
//! Each thread has a [vector clock](clock), which barriers and atomics join, and each word of memory has
//! a [shadow] of its recent accesses. Two conflicting accesses are a race unless the first happens
//! before the second. Where the checker cannot tell, as with [`core`'s atomics](core_atomics), it
//! assumes that they are ordered. So it may miss a race, but never reports a false one.

mod access;
mod clock;
mod core_atomics;
mod overlaps;
mod report;
mod shadow;
mod statics;

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use access::{Use, pieces, shared_region};
pub(super) use clock::{Clock, JoinCache, SyncClock, ThreadClock};
use core_atomics::AtomicWatcher;
pub(super) use core_atomics::peek;
use overlaps::Overlaps;
pub(super) use report::source;
use shadow::{Kind, Region};
use statics::Reachable;
pub(super) use statics::{belongs_to, statics_of, thread_local_symbols};

use super::shared::SharedMemory;
use super::{Site, Stop};
use crate::abi::{Bytes, Event, Operation, Shape, volume};
use crate::sys::lock;

/// The state that the race checkers of one launch's workers share.
pub(super) struct Launch {
    overlaps: Arc<Overlaps>,
    /// The statics that the kernel can reach. They are found at the first access to a cell.
    reachable: OnceLock<statics::Scan>,
    /// The global memory that has cells. Any other cell is in shared memory, or is local to a thread.
    regions: Mutex<Vec<Region>>,
    /// One clock for all scoped atomics: the join of everything released through any of them.
    published: Mutex<SyncClock>,
    /// Whether the kernel can reach `core`'s atomics in global memory.
    has_atomics: AtomicBool,
    /// Whether the launch has more than one worker.
    pub is_parallel: AtomicBool,
}

impl Launch {
    /// Begins a launch of the kernel whose machine code is at `entry`.
    pub fn new(entry: usize) -> Launch {
        let (reachable, regions, published, has_atomics, is_parallel) = Default::default();
        Launch {
            overlaps: Overlaps::begin(entry),
            reachable,
            regions,
            published,
            has_atomics,
            is_parallel,
        }
    }

    /// Whether a change to a `core` atomic may be missed, or attributed to the wrong thread. That is so
    /// once another host thread can make such a change.
    fn may_miss_atomics(&self) -> bool {
        let statics = self.reachable().map_or(&[][..], |reachable| &reachable.statics);
        let has_one =
            |other: Arc<Reachable>| other.statics.iter().any(|range| statics.contains(range));
        let shares_a_static =
            || self.overlaps.entries().into_iter().flat_map(Reachable::of).any(has_one);
        self.has_atomics.load(SeqCst)
            && (self.is_parallel.load(SeqCst)
                || self.overlaps.is_contended.load(SeqCst)
                || (!statics.is_empty() && shares_a_static()))
    }

    /// The items that the kernel's code can reach, or `None` if the program cannot be scanned.
    fn reachable(&self) -> Option<&Arc<Reachable>> {
        self.reachable.get_or_init(|| Reachable::of(self.overlaps.entry)).as_ref().ok()
    }

    /// Why the program could not be scanned for statics, if the launch needed that scan and it failed.
    pub fn scan_failure(&self) -> Option<&str> {
        self.reachable.get()?.as_ref().err().map(String::as_str)
    }

    /// Whether the launch's blocks can communicate through memory.
    pub fn blocks_share_memory(&self) -> bool {
        !lock(&self.regions).is_empty() || self.has_atomics.load(SeqCst)
    }
}

/// The checker's state for one thread, apart from its [`ThreadClock`].
#[derive(Clone, Default)]
struct Thread {
    /// The thread's nesting depth in `without_checks`.
    exempt: u32,
    /// Whether the thread holds a `core` atomic whose memory is not watched.
    holds_atomic: bool,
    /// The clock at the thread's last fence, which a relaxed write releases, and the clock that its next
    /// fence will acquire.
    fenced: Clock,
    loaded: Clock,
    /// The thread's pending asynchronous copies, each with the number of copy groups committed since.
    copies: Vec<(Bytes, u32)>,
}

/// The thread that is running.
pub(super) struct Running<'a> {
    /// The thread's rank in the group, and the index of its block in the group.
    pub rank: usize,
    pub member: usize,
    pub clock: &'a mut ThreadClock,
    /// The shared memory of each of the group's blocks.
    pub memories: &'a [SharedMemory],
}

/// One worker's checks.
pub(super) struct Checker {
    shape: Shape,
    /// Whether relaxed atomics order nothing. Otherwise they are assumed to be paired with a `core`
    /// fence, which the checker cannot see.
    is_strict: bool,
    launch: Arc<Launch>,
    /// The launch's regions that this worker's threads have been given.
    borrowed: Vec<Range<usize>>,
    /// Indexed by rank.
    threads: Vec<Thread>,
    /// The shadows of each block's shared memory.
    shared: Vec<Vec<Region>>,
    core_atomics: AtomicWatcher,
    watches_statics: bool,
    joins: JoinCache,
}

impl Checker {
    pub fn new(shape: Shape, is_strict: bool, launch: Arc<Launch>) -> Checker {
        let (borrowed, threads, shared, core_atomics, watches_statics, joins) = Default::default();
        Checker {
            shape,
            is_strict,
            launch,
            borrowed,
            threads,
            shared,
            core_atomics,
            watches_statics,
            joins,
        }
    }

    /// Begins a group.
    pub fn begin(&mut self) {
        let blocks = self.shape.group_size() as usize;
        self.threads = vec![Thread::default(); blocks * volume(self.shape.block) as usize];
        self.shared = (0..blocks).map(|_| Vec::new()).collect();
        self.core_atomics.begin(self.launch.has_atomics.load(SeqCst));
    }

    /// Ends a thread's turn. One that `spins` may be waiting for the host, whose changes to an
    /// atomic can undo the thread's.
    pub fn end_turn(&mut self, rank: usize, clock: &mut ThreadClock, spins: bool) {
        let is_contended = spins && self.launch.has_atomics.load(SeqCst);
        self.poll_atomics(rank, clock, is_contended);
    }

    /// Watches the statics that the kernel can reach. Until a cell is accessed they have nothing to order.
    fn watch_statics(&mut self) {
        if !std::mem::replace(&mut self.watches_statics, true)
            && let Some(reachable) =
                self.launch.reachable().filter(|reachable| !reachable.statics.is_empty())
        {
            self.launch.has_atomics.store(true, SeqCst);
            self.core_atomics.watch_statics(reachable, self.is_strict);
        }
    }

    /// Accounts for what a thread may have done with `core`'s atomics since the last poll.
    fn poll_atomics(&mut self, rank: usize, clock: &mut ThreadClock, anyway: bool) {
        let holds_atomic = self.threads[rank].holds_atomic;
        if holds_atomic {
            // Others may write the same cell as a scoped atomic.
            self.joins.join_into(clock, &lock(&self.launch.published).clock);
        }
        self.core_atomics.poll_atomics(clock, holds_atomic || anyway);
    }

    pub fn is_exempt(&self, rank: usize) -> bool {
        self.threads[rank].exempt > 0
    }

    /// Notes that a thread has asked for another block's copy of what is at `address`.
    pub fn map(&mut self, rank: usize, address: *const u8) {
        self.threads[rank].holds_atomic |= self.core_atomics.is_watching(address);
    }

    /// # Safety
    ///
    /// The event describes a real access, and its memory stays allocated for as long as the kernel could
    /// use it.
    pub unsafe fn note(&mut self, running: Running, event: Event, site: Site) -> Result<(), Stop> {
        let thread = &mut self.threads[running.rank];
        let clock = &mut *running.clock;
        // SAFETY: the caller's contract.
        unsafe {
            match event {
                Event::Borrows { bytes, has_atomics } => self.borrow(bytes, has_atomics),
                Event::SharesAtomics(bytes) => self.core_atomics.watch(bytes, true),
                Event::ViewsAsAtomic(bytes) => self.view_as_atomic(&running, bytes),
                Event::Reads(bytes) => {
                    return self.access(running, Use::new(bytes, Kind::Read, site));
                }
                Event::Writes { bytes, value } => {
                    let value = std::slice::from_raw_parts(value, bytes.len);
                    self.access(running, Use { value, ..Use::new(bytes, Kind::Write, site) })?;
                    self.core_atomics.expect(bytes.start, value);
                }
                Event::Copies(bytes) => {
                    thread.copies.push((bytes, 0));
                    let value = std::slice::from_raw_parts(bytes.start, bytes.len);
                    let copy = Use { value, is_copy: true, ..Use::new(bytes, Kind::Write, site) };
                    return self.access(running, copy);
                }
                Event::Atomic { bytes, operation, span, ordering } => {
                    let kind = Kind::Atomic { writes: operation != Operation::Load, span };
                    let reads = operation != Operation::Store;
                    let again = Running { clock, ..running };
                    self.access(again, Use { reads, ..Use::new(bytes, kind, site) })?;
                    if kind.writes() {
                        self.release(running, ordering);
                    }
                }
                Event::Loaded(ordering) => {
                    let published = lock(&self.launch.published).clock.clone();
                    match self.is_strict && matches!(ordering, Relaxed | Release) {
                        true => thread.loaded = published,
                        false => self.joins.join_into(clock, &published),
                    }
                }
                Event::Fences if self.is_strict => {
                    self.joins.join_into(clock, &thread.loaded);
                    let mut fenced = SyncClock::default();
                    fenced.publish(clock);
                    thread.fenced = fenced.clock;
                }
                Event::Commits => thread.copies.iter_mut().for_each(|(_, age)| *age += 1),
                Event::Awaits(pending) => self.complete_copies(running, pending),
                Event::Exempt(true) => thread.exempt += 1,
                Event::Exempt(false) => thread.exempt -= 1,
                Event::Fences | Event::Waits => {}
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The memory lasts as long as the launch, or is too long to watch.
    unsafe fn borrow(&mut self, bytes: Bytes, has_atomics: bool) {
        if has_atomics {
            self.launch.has_atomics.store(true, SeqCst);
            // SAFETY: the caller's contract.
            unsafe { self.core_atomics.watch(bytes, false) };
        }
        // The extent of what a raw pointer leads to is not known.
        let Some(end) = bytes.start.addr().checked_add(bytes.len) else { return };
        let range = bytes.start.addr()..end;
        if !self.borrowed.contains(&range) {
            if has_atomics {
                self.launch.overlaps.claim(&range);
            }
            let mut regions = lock(&self.launch.regions);
            if regions.iter().all(|region| region.range != range) {
                regions.push(Region::new(range.clone()));
            }
            self.borrowed.push(range);
        }
    }

    fn view_as_atomic(&mut self, running: &Running, bytes: Bytes) {
        self.threads[running.rank].holds_atomic = true;
        match shared_region(&mut self.shared, &self.shape, running, bytes.start.addr()) {
            Some(region) => {
                pieces(bytes).for_each(|piece| region.word(piece.address).written |= piece.bits())
            }
            None => self.launch.has_atomics.store(true, SeqCst),
        }
    }

    /// Releases the thread's clock for a write to a scoped atomic. Releasing precedes the write and
    /// acquiring follows the read, so that parallel workers miss no ordering.
    fn release(&mut self, running: Running, ordering: Ordering) {
        let mut published = lock(&self.launch.published);
        match self.is_strict && matches!(ordering, Relaxed | Acquire) {
            true => published.join(&self.threads[running.rank].fenced),
            false => published.publish(running.clock),
        }
        published.join(self.core_atomics.published());
    }

    /// Completes a thread's asynchronous copies, except for its latest `pending` copy groups.
    fn complete_copies(&mut self, running: Running, pending: u32) {
        let (thread, time) = (running.clock.thread, running.clock.now());
        for (bytes, _) in self.threads[running.rank].copies.extract_if(.., |copy| copy.1 > pending)
        {
            let address = bytes.start.addr();
            if let Some(region) = shared_region(&mut self.shared, &self.shape, &running, address) {
                pieces(bytes)
                    .for_each(|piece| region.word(piece.address).complete_copies(thread, time));
            }
        }
    }
}
