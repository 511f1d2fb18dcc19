//! The blocks that only one thread can reach, and their publication.
//!
//! Each slot has a record. The records of a private block hold its thread's ticket, so one load tells a
//! thread whether an address is its own, and the first also links the block into the thread's list.
//! Every other record's tag is zero. Only a block's thread writes its records, so none needs atomics.
//!
//! Publication is conservative: any eight bytes that lie in a private block count as a pointer to it.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use super::arena::{Arena, Level, Search};

/// Marks the end of a list.
const NONE: u32 = u32::MAX;

/// This flag is set in the tag of a block's first slot.
const FIRST: u64 = 1;

/// How many small blocks a thread keeps for itself once it has freed them.
const SPARES: usize = 4;

/// The ownership record of one slot.
#[repr(C, align(16))]
pub(super) struct Record {
    /// Other threads may read the tag, and learn only that it is not theirs.
    tag: AtomicU64,
    /// The block's neighbours in its list. While it waits to be scanned, `previous` is its length.
    previous: u32,
    next: u32,
}

/// One thread's state, which lies in its kernel's frame.
pub(super) struct Owner {
    arena: &'static Arena,
    /// The arena's range, for the write barrier.
    start: usize,
    len: usize,
    pub stack_top: usize,
    /// Twice the thread's ticket, or zero until its first allocation.
    tag: u64,
    /// The first slot of the thread's newest private block.
    newest: u32,
    search: Search,
    /// Freed blocks of the bottom level, which the thread can use again with no atomic or fence. A
    /// block's index in these arrays follows from its number of slots, and a count of zero marks an
    /// empty entry.
    spare_slots: [u32; SPARES],
    spare_counts: [u8; SPARES],
}

impl Owner {
    #[inline(always)]
    pub fn new(arena: &'static Arena, stack_top: usize) -> Owner {
        let (start, len) = (arena.start.addr(), arena.len);
        Owner {
            arena,
            start,
            len,
            stack_top,
            tag: 0,
            newest: NONE,
            search: Search::default(),
            spare_slots: [0; SPARES],
            spare_counts: [0; SPARES],
        }
    }

    #[inline(always)]
    pub fn has_joined(&self) -> bool {
        self.tag != 0
    }

    /// Prepares for the first allocation of thread `rank`, among `crowd` threads.
    #[inline(always)]
    pub fn join(&mut self, rank: u32, crowd: u32) {
        (self.tag, self.search) = (2 * self.arena.ticket(rank), Search::new(rank, crowd));
    }

    #[inline(always)]
    pub fn has_private_blocks(&self) -> bool {
        self.newest != NONE
    }

    #[inline(always)]
    pub fn may_point_into_heap(&self, value: usize) -> bool {
        value.wrapping_sub(self.start) < self.len
    }

    /// Allocates a private block, or returns null. The thread must have called `join`.
    #[inline(always)]
    pub fn allocate(&mut self, size: usize, align: usize) -> *mut u8 {
        let (level, count) = Level::of(size, align);
        let Some(slot) = self.take(level, count, align) else { return std::ptr::null_mut() };
        self.tag_cell(slot).store(self.tag + FIRST, Relaxed);
        self.set_tags(slot + 1, count as u32 - 1, self.tag);
        self.set_links(slot, NONE, self.newest);
        if self.newest != NONE {
            // SAFETY: the record is of a private block.
            unsafe { (*self.arena.record(self.newest)).previous = slot };
        }
        self.newest = slot;
        self.arena.address(level, slot)
    }

    #[inline(always)]
    fn take(&mut self, level: Level, count: usize, align: usize) -> Option<u32> {
        let place = count % SPARES;
        let any_slot_suits = level == Level::BOTTOM && align <= 1 << level.shift();
        if any_slot_suits && usize::from(self.spare_counts[place]) == count {
            self.spare_counts[place] = 0;
            return Some(self.spare_slots[place]);
        }
        loop {
            let slot = self.arena.take(&mut self.search, (level, count), align);
            if slot.is_some() || !self.free_spares() {
                return slot;
            }
        }
    }

    /// Frees the spare blocks, and returns whether there were any.
    #[inline(always)]
    fn free_spares(&mut self) -> bool {
        let (had_any, mut place) = (u32::from_ne_bytes(self.spare_counts) != 0, 0);
        while had_any && place < SPARES {
            crate::hint::unroll::<1>();
            let count = std::mem::take(&mut self.spare_counts[place]);
            if count != 0 {
                self.arena.give_back(self.spare_slots[place], count.into());
            }
            place += 1;
        }
        had_any
    }

    /// # Safety
    ///
    /// The block is live and has this layout. It is this thread's, or published.
    #[inline(always)]
    pub unsafe fn deallocate(&mut self, block: *mut u8, size: usize, align: usize) {
        let (level, count) = Level::of(size, align);
        let (mut slot, mut count) =
            (self.arena.slot_at(level, block.addr() - self.start), count as u32);
        if self.starts_private_block(slot) {
            self.disown(slot, count);
        }
        if level == Level::BOTTOM {
            let place = count as usize % SPARES;
            slot = std::mem::replace(&mut self.spare_slots[place], slot);
            count = std::mem::replace(&mut self.spare_counts[place], count as u8).into();
        }
        if count != 0 {
            self.arena.give_back(slot, count);
        }
    }

    /// Resizes a block, if that needs no move.
    ///
    /// # Safety
    ///
    /// The contract of [`deallocate`](Self::deallocate) applies.
    #[inline(always)]
    pub unsafe fn resize_in_place(
        &mut self,
        block: *mut u8,
        size: usize,
        align: usize,
        new_size: usize,
    ) -> bool {
        let ((level, count), (new_level, new_count)) =
            (Level::of(size, align), Level::of(new_size, align));
        if level != new_level || count == new_count {
            return level == new_level;
        }
        let (slot, count) = (self.arena.slot_at(level, block.addr() - self.start), count as u32);
        if new_count < count as usize {
            let (tail, spare) = (slot + new_count as u32, count - new_count as u32);
            self.set_tags(tail, spare, 0);
            self.arena.give_back(tail, spare);
        } else if !self.arena.extend(slot, count, new_count) {
            return false;
        } else if self.starts_private_block(slot) {
            self.set_tags(slot + count, new_count as u32 - count, self.tag);
        }
        true
    }

    /// Frees the private blocks and the spare ones.
    ///
    /// # Safety
    ///
    /// The thread makes no more use of them.
    #[inline(always)]
    pub unsafe fn free_private_blocks(&mut self) {
        while self.has_private_blocks() {
            let (slot, count) = (self.newest, self.length(self.newest));
            self.disown(slot, count);
            self.arena.give_back(slot, count);
        }
        self.free_spares();
    }

    /// The slot of a private block that holds this address, if there is one.
    #[inline(always)]
    pub fn private_slot(&self, address: usize) -> Option<u32> {
        if !self.may_point_into_heap(address) || !self.has_private_blocks() {
            return None;
        }
        let at = |level| {
            let slot = self.arena.slot_at(level, address - self.start);
            (self.tag_cell(slot).load(Relaxed) & !FIRST == self.tag).then_some(slot)
        };
        at(Level::BOTTOM).or_else(|| at(Level::MIDDLE)).or_else(|| at(Level::TOP))
    }

    /// Publishes the private block that holds this address, if there is one, and all that it leads to.
    #[inline(always)]
    pub fn publish(&mut self, address: usize) {
        let pending = self.enqueue(address, NONE);
        self.scan_pending(pending);
    }

    /// Publishes the target of every pointer that overlaps these bytes.
    ///
    /// # Safety
    ///
    /// The bytes can be read.
    #[inline(always)]
    pub unsafe fn publish_all_in(&mut self, bytes: *const u8, len: usize) {
        // In a packed type, a pointer can start or end outside what was written.
        let margin = if self.may_point_into_heap(bytes.addr()) { 7 } else { 0 };
        // SAFETY: the caller's contract, and the heap's allocation goes on past its blocks.
        let pending = unsafe { self.scan(bytes.wrapping_sub(margin), len + 2 * margin, NONE) };
        self.scan_pending(pending);
    }

    /// Moves the private block at an address to the front of the `pending` list, and returns that list.
    #[inline(never)]
    fn enqueue(&mut self, address: usize, pending: u32) -> u32 {
        let Some(mut slot) = self.private_slot(address) else { return pending };
        while !self.starts_private_block(slot) {
            slot -= 1;
        }
        let count = self.length(slot);
        self.disown(slot, count);
        self.set_links(slot, count, pending);
        slot
    }

    #[inline(always)]
    fn scan_pending(&mut self, mut pending: u32) {
        if pending == NONE {
            return;
        }
        while pending != NONE {
            let ((count, rest), level) = (self.links(pending), self.arena.level_of(pending));
            let (block, len) =
                (self.arena.address(level, pending), (count as usize) << level.shift());
            // SAFETY: no other thread can have freed the block yet.
            pending = unsafe { self.scan(block, len, rest) };
        }
        // The thread that frees these blocks has to see their records cleared.
        fence(Release);
    }

    /// Enqueues what any eight of these bytes in a row point to, and returns the `pending` list.
    ///
    /// # Safety
    ///
    /// The bytes can be read. They may be uninitialised, which the volatile reads hide from LLVM.
    #[inline(never)]
    unsafe fn scan(&mut self, bytes: *const u8, len: usize, mut pending: u32) -> u32 {
        // The last eight bytes, and how many of those are still to come.
        let (mut window, mut done, mut missing) = (0usize, 0, 8u32);
        while done < len && self.has_private_blocks() {
            let next = bytes.wrapping_add(done);
            // SAFETY: the caller's contract, and the word is aligned.
            let (mut fresh, mut count) = unsafe {
                match next.addr() % 8 == 0 && len - done >= 8 {
                    true => (next.cast::<usize>().read_volatile(), 8),
                    false => (next.read_volatile().into(), 1),
                }
            };
            done += count;
            while count > 0 {
                crate::hint::unroll::<1>();
                (window, fresh, count) = (window >> 8 | fresh << 56, fresh >> 8, count - 1);
                missing = missing.saturating_sub(1);
                if missing == 0 && self.may_point_into_heap(window) {
                    pending = self.enqueue(window, pending);
                }
            }
        }
        pending
    }

    /// Takes a private block off the list, and clears its tags.
    #[inline(always)]
    fn disown(&mut self, slot: u32, count: u32) {
        let (previous, next) = self.links(slot);
        // SAFETY: the neighbours are private blocks too.
        unsafe {
            match previous {
                NONE => self.newest = next,
                _ => (*self.arena.record(previous)).next = next,
            }
            if next != NONE {
                (*self.arena.record(next)).previous = previous;
            }
        }
        self.set_tags(slot, count, 0);
    }

    /// How many slots the private block at `slot` has.
    #[inline(always)]
    fn length(&self, slot: u32) -> u32 {
        let mut count = 1;
        // No block of the lower levels crosses a word, and the last of those words ends the table.
        let may_go_on =
            |next: u32| !next.is_multiple_of(32) || self.arena.level_of(slot) == Level::TOP;
        while may_go_on(slot + count) && self.tag_cell(slot + count).load(Relaxed) == self.tag {
            count += 1;
        }
        count
    }

    #[inline(always)]
    fn starts_private_block(&self, slot: u32) -> bool {
        self.tag_cell(slot).load(Relaxed) == self.tag + FIRST
    }

    #[inline(always)]
    fn tag_cell(&self, slot: u32) -> &AtomicU64 {
        // SAFETY: every slot has a record, and its tag is only used atomically.
        unsafe { &(*self.arena.record(slot)).tag }
    }

    #[inline(always)]
    fn set_tags(&self, mut slot: u32, count: u32, tag: u64) {
        let end = slot + count;
        while slot < end {
            crate::hint::unroll::<1>();
            self.tag_cell(slot).store(tag, Relaxed);
            slot += 1;
        }
    }

    #[inline(always)]
    fn links(&self, slot: u32) -> (u32, u32) {
        let record = self.arena.record(slot);
        // SAFETY: callers pass the first slot of a block that no other thread knows of.
        unsafe { ((*record).previous, (*record).next) }
    }

    #[inline(always)]
    fn set_links(&self, slot: u32, previous: u32, next: u32) {
        let record = self.arena.record(slot);
        // SAFETY: as in `links`.
        unsafe { ((*record).previous, (*record).next) = (previous, next) };
    }
}
