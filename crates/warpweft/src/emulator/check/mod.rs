//! Finds races on cells, and reads of unwritten shared memory, from what kernels [note](Event).
//!
//! Each thread has a [vector clock](clock), which barriers and atomics pass on, and each word of memory
//! has a [shadow] of its recent accesses. Two that conflict are a race unless the later one's thread
//! knows of the earlier. Wherever it has to guess, as at the [atomics that it cannot see](unseen), it
//! guesses that there is an order: a race may be missed, but none is made up.

mod access;
mod clock;
mod overlaps;
mod report;
mod shadow;
mod statics;
mod unseen;

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use access::{Use, pieces, shared_region};
pub(super) use clock::{Clock, JoinCache, Past, Pool};
use overlaps::Overlaps;
pub(super) use report::source;
use shadow::{Kind, Region};
use statics::Reached;
pub(super) use statics::{belongs_to, thread_local_symbols};
use unseen::Unseen;

use super::shared::SharedMemory;
use super::{Site, Stop};
use crate::abi::{Bytes, Event, Operation, Shape, volume};
use crate::sys::lock;

/// What the checkers of one launch's workers share.
pub(super) struct Launch {
    overlaps: Arc<Overlaps>,
    /// Found at the first access to a cell.
    reached: OnceLock<Option<Arc<Reached>>>,
    /// The global memory that has cells. Any other cell is in shared memory, or a thread's own.
    regions: Mutex<Vec<Region>>,
    /// What has been published through scoped atomics, whichever they were.
    published: Mutex<Pool>,
    /// Whether the kernel can reach `core`'s atomics in global memory.
    has_atomics: AtomicBool,
    /// Whether it has more than one worker.
    pub is_parallel: AtomicBool,
}

impl Launch {
    /// Begins one of the kernel whose machine code is at `entry`.
    pub fn new(entry: usize) -> Launch {
        let (reached, regions, published, has_atomics, is_parallel) = Default::default();
        Launch {
            overlaps: Overlaps::begin(entry),
            reached,
            regions,
            published,
            has_atomics,
            is_parallel,
        }
    }

    /// Whether a change to one of `core`'s atomics may go unseen, or be pinned on the wrong thread. So
    /// it is once another thread of the host can make one.
    fn is_blurred(&self) -> bool {
        let statics = self.reached().map_or(&[][..], |reached| &reached.statics);
        let has_one = |other: Arc<Reached>| other.statics.iter().any(|it| statics.contains(it));
        let shares_a_static =
            || self.overlaps.entries().into_iter().filter_map(Reached::of).any(has_one);
        self.has_atomics.load(SeqCst)
            && (self.is_parallel.load(SeqCst)
                || self.overlaps.is_contended.load(SeqCst)
                || (!statics.is_empty() && shares_a_static()))
    }

    /// What its kernel's code leads to, if the program shows that.
    fn reached(&self) -> Option<&Arc<Reached>> {
        self.reached.get_or_init(|| Reached::of(self.overlaps.entry)).as_ref()
    }

    /// Whether its blocks can reach each other.
    pub fn is_linked(&self) -> bool {
        !lock(&self.regions).is_empty() || self.has_atomics.load(SeqCst)
    }
}

/// What is kept of a thread, beside its [`Past`].
#[derive(Clone, Default)]
struct Thread {
    /// How many calls of `without_checks` it is in.
    exempt: u32,
    /// Whether it has one of `core`'s atomics whose memory is not watched.
    holds_atomic: bool,
    /// What its last fence lets a relaxed write publish, and what its next one will acquire.
    fenced: Clock,
    loaded: Clock,
    /// The copies that it has not waited for, each with how many groups it has committed since.
    copies: Vec<(Bytes, u32)>,
}

/// The thread that is running.
pub(super) struct Running<'a> {
    /// Its rank in the group, and its block's place there.
    pub rank: usize,
    pub member: usize,
    pub past: &'a mut Past,
    /// That of each of the group's blocks.
    pub memories: &'a [SharedMemory],
}

/// One worker's checks.
pub(super) struct Checker {
    shape: Shape,
    /// Whether a relaxed atomic orders nothing. Otherwise it may have one of `core`'s fences beside it.
    is_strict: bool,
    launch: Arc<Launch>,
    /// The launch's regions that this worker's threads have been given.
    borrowed: Vec<Range<usize>>,
    /// By rank.
    threads: Vec<Thread>,
    /// By member.
    shared: Vec<Vec<Region>>,
    unseen: Unseen,
    watches_statics: bool,
    joins: JoinCache,
}

impl Checker {
    pub fn new(shape: Shape, is_strict: bool, launch: Arc<Launch>) -> Checker {
        let (borrowed, threads, shared, unseen, watches_statics, joins) = Default::default();
        Checker {
            shape,
            is_strict,
            launch,
            borrowed,
            threads,
            shared,
            unseen,
            watches_statics,
            joins,
        }
    }

    /// Begins a group.
    pub fn begin(&mut self) {
        let blocks = self.shape.group_size() as usize;
        self.threads = vec![Thread::default(); blocks * volume(self.shape.block) as usize];
        self.shared = (0..blocks).map(|_| Vec::new()).collect();
        self.unseen.begin(self.launch.has_atomics.load(SeqCst));
    }

    /// Ends a thread's turn. One that `spins` may be waiting for the host, whose changes to an
    /// atomic can undo the thread's.
    pub fn end_turn(&mut self, rank: usize, past: &mut Past, spins: bool) {
        let is_contended = spins && self.launch.has_atomics.load(SeqCst);
        self.look(rank, past, is_contended);
    }

    /// Watches the statics that the kernel can reach. Until a cell is accessed they have nothing to order.
    fn watch_statics(&mut self) {
        if !std::mem::replace(&mut self.watches_statics, true)
            && let Some(reached) = self.launch.reached().filter(|it| !it.statics.is_empty())
        {
            self.launch.has_atomics.store(true, SeqCst);
            self.unseen.watch_statics(reached, self.is_strict);
        }
    }

    /// Accounts for what a thread may have done with `core`'s atomics since the last look.
    fn look(&mut self, rank: usize, past: &mut Past, anyway: bool) {
        let holds_atomic = self.threads[rank].holds_atomic;
        if holds_atomic {
            // Others may write the same cell as a scoped atomic.
            self.joins.join_into(past, &lock(&self.launch.published).clock);
        }
        self.unseen.look(past, holds_atomic || anyway);
    }

    pub fn is_exempt(&self, rank: usize) -> bool {
        self.threads[rank].exempt > 0
    }

    /// Notes that a thread has asked for another block's copy of what is at `address`.
    pub fn map(&mut self, rank: usize, address: *const u8) {
        self.threads[rank].holds_atomic |= self.unseen.is_watching(address);
    }

    /// # Safety
    ///
    /// The event is true, and its memory stays allocated for as long as the kernel could use it.
    pub unsafe fn note(&mut self, running: Running, event: Event, site: Site) -> Result<(), Stop> {
        let thread = &mut self.threads[running.rank];
        let past = &mut *running.past;
        // SAFETY: the caller's contract.
        unsafe {
            match event {
                Event::Borrows { bytes, has_atomics } => self.borrow(bytes, has_atomics),
                Event::SharesAtomics(bytes) => self.unseen.watch(bytes, true),
                Event::ViewsAsAtomic(bytes) => self.view_as_atomic(&running, bytes),
                Event::Reads(bytes) => {
                    return self.access(running, Use::new(bytes, Kind::Read, site));
                }
                Event::Writes { bytes, value } => {
                    let value = std::slice::from_raw_parts(value, bytes.len);
                    self.access(running, Use { value, ..Use::new(bytes, Kind::Write, site) })?;
                    self.unseen.expect(bytes.start, value);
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
                    let again = Running { past, ..running };
                    self.access(again, Use { reads, ..Use::new(bytes, kind, site) })?;
                    if kind.writes() {
                        self.release(running, ordering);
                    }
                }
                Event::Loaded(ordering) => {
                    let published = lock(&self.launch.published).clock.clone();
                    match self.is_strict && matches!(ordering, Relaxed | Release) {
                        true => thread.loaded = published,
                        false => self.joins.join_into(past, &published),
                    }
                }
                Event::Fences if self.is_strict => {
                    self.joins.join_into(past, &thread.loaded);
                    let mut fenced = Pool::default();
                    fenced.publish(past);
                    thread.fenced = fenced.clock;
                }
                Event::Commits => thread.copies.iter_mut().for_each(|(_, age)| *age += 1),
                Event::Awaits(pending) => self.land(running, pending),
                Event::Exempt(true) => thread.exempt += 1,
                Event::Exempt(false) => thread.exempt -= 1,
                Event::Fences | Event::Meets => {}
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
            unsafe { self.unseen.watch(bytes, false) };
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
                pieces(bytes).for_each(|it| region.word(it.address).written |= it.bits())
            }
            None => self.launch.has_atomics.store(true, SeqCst),
        }
    }

    /// Publishes what a scoped atomic's write does. That comes before the write itself, and acquiring
    /// after the read, so that workers which run at once lose no order.
    fn release(&mut self, running: Running, ordering: Ordering) {
        let mut published = lock(&self.launch.published);
        match self.is_strict && matches!(ordering, Relaxed | Acquire) {
            true => published.join(&self.threads[running.rank].fenced),
            false => published.publish(running.past),
        }
        published.join(self.unseen.published());
    }

    /// Ends a thread's copies, but for its latest `pending` groups.
    fn land(&mut self, running: Running, pending: u32) {
        let (thread, time) = (running.past.thread, running.past.now());
        for (bytes, _) in self.threads[running.rank].copies.extract_if(.., |it| it.1 > pending) {
            let address = bytes.start.addr();
            if let Some(region) = shared_region(&mut self.shared, &self.shape, &running, address) {
                pieces(bytes).for_each(|piece| region.word(piece.address).land(thread, time));
            }
        }
    }
}
