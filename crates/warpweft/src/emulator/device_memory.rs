//! Tracks which memory belongs to the replay device.
//!
//! Replay code runs in the host's address space, so it could read and write what a GPU cannot reach. So
//! it checks each address whose origin the compiler does not know. The running thread's stack and its
//! block's shared memory are known to its group, and everything else is listed here.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{PoisonError, RwLock};

use warpweft_image::replay::Use;

use super::Stop;
use crate::error::ErrorKind;

/// The end address of each region, keyed by its start.
static REGIONS: RwLock<BTreeMap<usize, usize>> = RwLock::new(BTreeMap::new());

/// The regions that other libraries have lent. Unlike the others, they may overlap.
static BORROWED: RwLock<Vec<Range<usize>>> = RwLock::new(Vec::new());

/// How many regions have been removed.
static REMOVALS: AtomicU64 = AtomicU64::new(0);

/// A cached region, which is valid while the count of removals is unchanged.
#[derive(Clone, Copy)]
struct Hit {
    start: usize,
    end: usize,
    removals: u64,
}

thread_local! {
    /// The last two regions that this worker found, which spare most accesses the lock.
    static RECENT: Cell<[Hit; 2]> = const { Cell::new([Hit { start: 0, end: 0, removals: 0 }; 2]) };
}

pub(crate) fn add(start: *const u8, size: usize) {
    let mut regions = REGIONS.write().unwrap_or_else(PoisonError::into_inner);
    // An empty variable may start where another does.
    let end = regions.entry(start.addr()).or_default();
    *end = (*end).max(start.addr() + size);
}

/// Forgets the region that starts here, before its memory is freed.
pub(crate) fn remove(start: *const u8) {
    REGIONS.write().unwrap_or_else(PoisonError::into_inner).remove(&start.addr());
    REMOVALS.fetch_add(1, Release);
}

/// Makes a region of another library's memory count as the device's while this lives.
pub(crate) struct Exposed(Range<usize>);

impl Exposed {
    pub fn new(start: *const u8, size: usize) -> Exposed {
        let range = start.addr()..start.addr() + size;
        BORROWED.write().unwrap_or_else(PoisonError::into_inner).push(range.clone());
        Exposed(range)
    }
}

impl Drop for Exposed {
    fn drop(&mut self) {
        let mut borrowed = BORROWED.write().unwrap_or_else(PoisonError::into_inner);
        borrowed.extract_if(.., |range| *range == self.0).next();
        REMOVALS.fetch_add(1, Release);
    }
}

pub(super) fn contains(address: usize) -> bool {
    let (removals, [last, other]) = (REMOVALS.load(Acquire), RECENT.get());
    let has = |hit: Hit| hit.removals == removals && hit.start <= address && address < hit.end;
    if has(last) || has(other) {
        return true;
    }
    let regions = REGIONS.read().unwrap_or_else(PoisonError::into_inner);
    let borrowed = BORROWED.read().unwrap_or_else(PoisonError::into_inner);
    let own = regions.range(..=address).next_back().map(|(&start, &end)| start..end);
    let candidates = own.into_iter().chain(borrowed.iter().cloned());
    let found =
        candidates.map(|Range { start, end }| Hit { start, end, removals }).find(|&hit| has(hit));
    found.inspect(|&hit| RECENT.set([hit, last])).is_some()
}

/// The fault of a thread that used an address outside device memory.
pub(super) fn fault(address: usize, kind: Use, block: [u32; 3], thread: [u32; 3]) -> Stop {
    let verb = match kind {
        Use::Read => "read",
        Use::Write => "wrote",
        Use::Call => "called",
    };
    let cause = match super::stacks::contains(address) {
        true => {
            "which is in another thread's stack or thread-locals: on a GPU a thread can reach only its own, so \
                 put what threads share in a `Box`, a static or a buffer"
        }
        false => {
            "which is host memory or no memory at all: a GPU would fault with an illegal address"
        }
    };
    let text = format!("{verb} {address:#x} in block {block:?}, thread {thread:?}, {cause}");
    Stop::Found { kind: ErrorKind::Fault, text, accesses: Vec::new() }
}
