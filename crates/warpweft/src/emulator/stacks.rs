//! The fibres' stacks, which are kept between launches because mapping one costs system calls.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, ptr};

use corosensei::stack::StackPointer;
use corosensei::stack::valgrind::ValgrindStackRegistration;

use super::Stop;
use crate::sys::{lock, memory, stack};

/// How many stacks one launch may use, and how many are kept. Each is two mappings, of which Linux
/// allows a process 65,530 by default.
pub(super) const BUDGET: u64 = 16_384;

/// The most and the least that a stack has beyond the size asked for. The most is what a program's main
/// thread usually has. A page costs nothing until it is touched.
pub(super) const MOST_HEADROOM: usize = 8 << 20;
const LEAST_HEADROOM: usize = 1 << 20;

/// The total headroom for a group whose threads wait for each other. It bounds the memory that they
/// touch if all of them recurse without end.
const GROUP_HEADROOM: usize = 1 << 30;

/// The inaccessible bytes at the bottom of each stack, in which an [overflow](super::overflow) faults.
pub(super) const GUARD: usize = 384 << 10;

/// Stacks start at this many different depths, a page and a cache line apart. Otherwise the top frames
/// of a block's threads would all compete for the same few sets of each cache.
const SKEWS: usize = 64;
const SKEW_STEP: usize = 4096 + 64;

static SPARE: Mutex<Vec<Stack>> = Mutex::new(Vec::new());

/// The length of every mapped stack, keyed by its start.
static MAPPED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// A mapping that starts with a guard.
pub(super) struct Stack {
    start: usize,
    len: usize,
    /// The number of unused bytes at the top.
    skew: usize,
    #[cfg_attr(unix, expect(dead_code))]
    bounds: stack::Bounds,
    valgrind: ManuallyDrop<ValgrindStackRegistration>,
}

impl Stack {
    fn len_for(size: usize) -> usize {
        GUARD + size + SKEWS * SKEW_STEP
    }

    fn map(size: usize) -> io::Result<Stack> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let skew = COUNT.fetch_add(1, Relaxed) % SKEWS * SKEW_STEP;
        let len = Stack::len_for(size);
        let start = memory::reserve(len)?;
        // SAFETY: the range and the guard below it are the new mapping, which nothing else uses.
        let bounds = unsafe {
            stack::open(start.add(GUARD), len - GUARD - skew)
                .inspect_err(|_| memory::unmap(start, len))
        }?;
        lock(&MAPPED).insert(start.addr(), len);
        let valgrind = ManuallyDrop::new(ValgrindStackRegistration::new(start, len));
        Ok(Stack { start: start.expose_provenance(), len, skew, bounds, valgrind })
    }

    /// The address of the stack's guard.
    pub fn start(&self) -> usize {
        self.start
    }

    /// Frees the memory of a stack whose frames never ended. Something may still point into those, so
    /// the addresses stay reserved, and such a pointer faults.
    pub fn retire(self) {
        let stack = ManuallyDrop::new(self);
        // SAFETY: the mapping is the stack's own, and no fibre runs on it.
        unsafe { memory::decommit(ptr::with_exposed_provenance_mut(stack.start), stack.len) };
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        lock(&MAPPED).remove(&self.start);
        // SAFETY: both are the stack's own, and nothing uses them after this.
        unsafe {
            ManuallyDrop::drop(&mut self.valgrind);
            memory::unmap(ptr::with_exposed_provenance_mut(self.start), self.len);
        }
    }
}

// SAFETY: both ends are aligned to cache lines, and all but the guard can be written.
unsafe impl corosensei::stack::Stack for Stack {
    fn base(&self) -> StackPointer {
        self.limit().saturating_add(self.len - self.skew)
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.start).expect("nothing is mapped at zero")
    }

    #[cfg(windows)]
    fn teb_fields(&self) -> corosensei::stack::StackTebFields {
        self.bounds.0
    }

    #[cfg(windows)]
    fn update_teb_fields(&mut self, limit: usize, guarantee: usize) {
        (self.bounds.0.StackLimit, self.bounds.0.GuaranteedStackBytes) = (limit, guarantee);
    }
}

/// Whether an address is in the stack of some kernel thread, past or present.
pub(super) fn contains(address: usize) -> bool {
    lock(&MAPPED).range(..=address).next_back().is_some_and(|(start, &len)| address - start < len)
}

/// The headroom of each stack, in a group of this many threads that wait for each other.
pub(super) fn headroom(threads: usize) -> usize {
    (GROUP_HEADROOM / threads.next_power_of_two()).clamp(LEAST_HEADROOM, MOST_HEADROOM)
}

/// Takes a stack of at least `size` bytes, which must be a whole number of pages.
pub(super) fn take(size: usize) -> Result<Stack, Stop> {
    let mut spare = lock(&SPARE);
    if let Some(index) = spare.iter().rposition(|stack| stack.len >= Stack::len_for(size)) {
        return Ok(spare.swap_remove(index));
    }
    // The new stack takes the place of one that was too small.
    drop((spare.pop(), spare));
    Stack::map(size).map_err(|error| {
        Stop::Exhausted(format!("cannot map a stack of {size} bytes for a thread: {error}"))
    })
}

/// Keeps stacks from [`take`] for later launches.
pub(super) fn give_back(stacks: impl Iterator<Item = Stack>) {
    let mut spare = lock(&SPARE);
    spare.extend(stacks);
    spare.truncate(BUDGET as usize);
}
