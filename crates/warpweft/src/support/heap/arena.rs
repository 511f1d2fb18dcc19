//! The heap's memory, and the lock-free search for free space in it.
//!
//! The memory is a tree of *slots* with three levels, of 64 KiB, 2 KiB and 64 bytes. A slot can be
//! split into the 32 below it, and a block is a run of slots of one level. One *word* has a bit for
//! each of 32 sibling slots, which is set while that slot is free. So a thread takes a block with one
//! atomic operation, and gives it back with another.
//!
//! The word of a slot that is not split is zero, as if all its children were taken. That makes any set
//! bit safe to take, whatever has happened since it was read. The thread that frees a word's last bit
//! takes them all again and frees the parent, so free space always coalesces.
//!
//! Slots are numbered level by level from the top. Slot `s` has its bit in word `s / 32`, and its
//! children's bits in word `s + top_words`.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use super::owner::Record;

/// The bytes that one word of the top level covers. The blocks start at a multiple of this.
const TOP_WORD_BYTES: usize = 32 << Level::TOP.shift();

/// How many counters hand out tickets. A single counter would be contended by every thread of a launch.
const COUNTERS: u32 = 1024;

/// How many words a search tries before it looks for a free slot at the top.
const PROBES: u32 = 512;

/// How often a search for a huge block starts again after other threads got in its way.
const HUGE_PASSES: u32 = 64;

/// A depth in the tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Level(pub u32);

impl Level {
    pub const TOP: Level = Level(0);
    pub const MIDDLE: Level = Level(1);
    pub const BOTTOM: Level = Level(2);

    /// The logarithm of a slot's size.
    #[inline(always)]
    pub const fn shift(self) -> u32 {
        16 - 5 * self.0
    }

    /// The level of the blocks of this layout, and how many slots each takes.
    #[inline(always)]
    pub fn of(size: usize, align: usize) -> (Level, usize) {
        let size = size.max(align);
        let fills = |level: Level| u32::from(size >> level.shift() != 0);
        let level = Level(2 - fills(Level::MIDDLE) - fills(Level::TOP));
        (level, ((size - 1) >> level.shift()) + 1)
    }
}

/// The addresses of a heap's parts. This lies in device memory, and never changes.
#[repr(C)]
pub(crate) struct Arena {
    /// The blocks.
    pub(super) start: *mut u8,
    pub(super) len: usize,
    top_words: u32,
    words: *const AtomicU32,
    /// A record for each slot.
    records: *mut Record,
    counters: *const AtomicU64,
}

/// The layout of a heap in one allocation: its [`Arena`], its tables, and then its blocks.
pub(crate) struct ArenaLayout {
    top_slots: usize,
}

impl ArenaLayout {
    /// The most bytes whose slots can be numbered in 32 bits, with room to spare.
    pub const MAX_LEN: usize = 192 << 30;
    const COUNTERS_AT: usize = 256;
    /// The offset of the top level's words.
    pub const WORDS_AT: usize = Self::COUNTERS_AT + COUNTERS as usize * size_of::<AtomicU64>();

    /// The layout for `len` bytes of blocks, which is at most [`Self::MAX_LEN`].
    pub fn new(len: usize) -> ArenaLayout {
        ArenaLayout { top_slots: len.div_ceil(1 << Level::TOP.shift()) }
    }

    fn top_words(&self) -> usize {
        self.top_slots.div_ceil(32).max(1)
    }

    fn words(&self) -> usize {
        self.top_words() * (1 + 32 + 32 * 32)
    }

    fn records_at(&self) -> usize {
        (Self::WORDS_AT + self.words() * size_of::<AtomicU32>()).next_multiple_of(256)
    }

    /// How many bytes at the allocation's start have to be zero at first.
    pub fn tables_len(&self) -> usize {
        self.records_at() + 32 * self.words() * size_of::<Record>()
    }

    /// The allocation's size. A scan for pointers may read a word past the last block.
    pub fn size(&self) -> usize {
        self.tables_len() + TOP_WORD_BYTES + (self.top_slots << Level::TOP.shift()) + 8
    }

    /// The `Arena` that starts the allocation at `base`, which is aligned to 16.
    pub fn arena(&self, base: *mut u8) -> Arena {
        let tables_end = base.wrapping_add(self.tables_len());
        Arena {
            start: tables_end.map_addr(|address| address.next_multiple_of(TOP_WORD_BYTES)),
            len: self.top_slots << Level::TOP.shift(),
            top_words: self.top_words() as u32,
            words: base.wrapping_add(Self::WORDS_AT).cast(),
            records: base.wrapping_add(self.records_at()).cast(),
            counters: base.wrapping_add(Self::COUNTERS_AT).cast(),
        }
    }

    /// The top level's words in an empty heap.
    pub fn empty_top(&self) -> Vec<u32> {
        let slots = self.top_slots as u32;
        (0..slots.div_ceil(32)).map(|word| low_bits(slots - 32 * word)).collect()
    }
}

/// Where one thread searches for space. Threads start at different places, so that they rarely contend
/// for a word.
#[derive(Default)]
pub(super) struct Search {
    rank: u32,
    /// How many starting places there are.
    crowd: u32,
    /// For each level, the position in it of the thread's last block, plus one.
    last: [u32; 3],
    random: u32,
}

impl Search {
    #[inline(always)]
    pub fn new(rank: u32, crowd: u32) -> Search {
        Search { rank: rank % crowd, crowd, last: [0; 3], random: rank }
    }

    #[inline(always)]
    fn random_below(&mut self, bound: u32) -> u32 {
        self.random = self.random.wrapping_add(0x9e37_79b9);
        let mixed = (self.random ^ self.random >> 16).wrapping_mul(0x85eb_ca6b);
        let mixed = (mixed ^ mixed >> 13).wrapping_mul(0xc2b2_ae35);
        ((u64::from(mixed) * u64::from(bound)) >> 32) as u32
    }
}

impl Arena {
    /// Returns a unique number that is not zero.
    #[inline(always)]
    pub(super) fn ticket(&self, rank: u32) -> u64 {
        let index = rank % COUNTERS;
        // SAFETY: the table has that many counters.
        let count = unsafe { &*self.counters.wrapping_add(index as usize) }.fetch_add(1, Relaxed);
        (count + 1) * u64::from(COUNTERS) + u64::from(index)
    }

    #[inline(always)]
    pub(super) fn record(&self, slot: u32) -> *mut Record {
        self.records.wrapping_add(slot as usize)
    }

    #[inline(always)]
    fn word(&self, index: u32) -> &AtomicU32 {
        // SAFETY: every index comes from the number of a slot, and the table has their words.
        unsafe { &*self.words.wrapping_add(index as usize) }
    }

    /// The number of a level's first slot. The levels above it have 0, 1 or 33 times the top's slots.
    #[inline(always)]
    fn first_slot(&self, level: Level) -> u32 {
        32 * self.top_words * (33 >> (10 - 5 * level.0))
    }

    /// The slot of a level that holds the byte at `offset`.
    #[inline(always)]
    pub(super) fn slot_at(&self, level: Level, offset: usize) -> u32 {
        self.first_slot(level) + (offset >> level.shift()) as u32
    }

    #[inline(always)]
    pub(super) fn level_of(&self, slot: u32) -> Level {
        let reaches = |level| u32::from(slot >= self.first_slot(level));
        Level(reaches(Level::MIDDLE) + reaches(Level::BOTTOM))
    }

    #[inline(always)]
    pub(super) fn address(&self, level: Level, slot: u32) -> *mut u8 {
        self.start.wrapping_add(((slot - self.first_slot(level)) as usize) << level.shift())
    }

    /// Takes `count` slots in a row whose address has this alignment, and returns the first.
    #[inline(always)]
    pub(super) fn take(
        &self,
        search: &mut Search,
        (level, count): (Level, usize),
        align: usize,
    ) -> Option<u32> {
        let slot = match count {
            _ if count > self.len >> level.shift() => None,
            ..=32 => self.find(search, level, count as u32, (align >> level.shift()) as u32),
            _ => self.find_huge(count as u32, align),
        }?;
        // This pairs with the fence in `give_back`.
        fence(Acquire);
        Some(slot)
    }

    /// Grows the block of `count` slots at `slot` to `new_count` slots, if those after it are free.
    #[inline(never)]
    pub(super) fn extend(&self, slot: u32, count: u32, new_count: usize) -> bool {
        let top_slots = 32 * self.top_words;
        let end = if slot < top_slots { top_slots } else { (slot | 31) + 1 };
        let taken = new_count <= (end - slot) as usize
            && self.are_free(slot + count, new_count as u32 - count)
            && self.claim_run(slot + count, new_count as u32 - count);
        if taken {
            fence(Acquire);
        }
        taken
    }

    /// Frees slots. The thread has finished with their bytes and their records.
    #[inline(never)]
    pub(super) fn give_back(&self, slot: u32, count: u32) {
        fence(Release);
        self.release_run(slot, count);
    }

    /// Finds a run that fits in one word, and starts at a multiple of `step` slots.
    ///
    /// It tries the thread's last word, then the next that no other thread starts from, and then
    /// random ones in a window that keeps doubling. So blocks gather at the heap's start, and leave the
    /// rest whole for huge ones.
    #[inline(never)]
    fn find(&self, search: &mut Search, level: Level, count: u32, step: u32) -> Option<u32> {
        let (first, slots) = (self.first_slot(level), (self.len >> level.shift()) as u32);
        let rounded = 1 << (32 - (count - 1).leading_zeros());
        // Small blocks are many, so each thread starts with a whole word of them.
        let spacing = if level == Level::BOTTOM { 32 } else { rounded };
        let stride = (search.crowd * spacing).max(32);
        let last = search.last[level.0 as usize];
        let mut position = if last == 0 { search.rank * spacing } else { last - 1 };
        let (allowed, mut window) = (multiples_of(step), 0);
        let mut attempt = 0;
        while attempt < PROBES + self.top_words {
            if position >= slots {
                position %= slots;
            }
            if let Some(slot) = self.claim_near(first + position, count, allowed) {
                search.last[level.0 as usize] = slot - first + 1;
                return Some(slot);
            }
            if attempt == 0 {
                position += stride;
                window = position.min(slots);
            } else if attempt < PROBES {
                if attempt % 4 == 0 {
                    window = window.saturating_mul(2).min(slots);
                }
                position = search.random_below(window) & !(rounded - 1);
            } else {
                let word = attempt - PROBES;
                let free = self.word(word).load(Relaxed);
                position = (32 * word + free.trailing_zeros() % 32) << (5 * level.0);
            }
            attempt += 1;
        }
        None
    }

    /// Takes a run in the word of `slot`, at or after it if there is one. It starts at an `allowed` bit.
    #[inline(always)]
    fn claim_near(&self, slot: u32, count: u32, allowed: u32) -> Option<u32> {
        let word = slot / 32;
        loop {
            let free = self.word(word).load(Relaxed);
            if free == 0 && self.split_towards(word) {
                continue;
            }
            let starts = run_starts(free, count) & allowed;
            if starts == 0 {
                return None;
            }
            let later = starts & u32::MAX << (slot % 32);
            let bit = if later == 0 { starts } else { later }.trailing_zeros();
            if self.claim(word, low_bits(count) << bit) {
                return Some(32 * word + bit);
            }
        }
    }

    /// Splits the free slot that holds a word's slots, if there is one, and returns whether there was.
    #[inline(always)]
    fn split_towards(&self, mut word: u32) -> bool {
        while word >= self.top_words {
            let parent = word - self.top_words;
            let (free, bit) = (self.word(parent / 32).load(Relaxed), 1 << (parent % 32));
            if free & bit != 0 {
                if self.claim(parent / 32, bit) {
                    self.word(word).store(u32::MAX, Relaxed);
                }
                return true;
            }
            if free != 0 {
                break;
            }
            word = parent / 32;
        }
        false
    }

    /// Finds a run of several words at the top level, as near to the heap's end as it can.
    #[cold]
    #[inline(never)]
    fn find_huge(&self, count: u32, align: usize) -> Option<u32> {
        let words = (count - 1) / 32 + 1;
        let mut passes = 0;
        while passes < HUGE_PASSES {
            let (mut end, mut has_lost) = (self.top_words, false);
            while end >= words {
                let slot = 32 * (end - words);
                let is_aligned = self.address(Level::TOP, slot).addr() & (align - 1) == 0;
                if !(is_aligned && self.are_free(slot, count)) {
                    end -= 1;
                } else if self.claim_run(slot, count) {
                    return Some(slot);
                } else {
                    // If the thread that won wants the same size, it is about to take the following
                    // words too.
                    (end, has_lost) = (end - words, true);
                }
            }
            passes += if has_lost { 1 } else { HUGE_PASSES };
        }
        None
    }

    #[inline(always)]
    fn are_free(&self, slot: u32, count: u32) -> bool {
        let is_free = |word, bits| self.word(word).load(Relaxed) & bits == bits;
        for_each_word(slot, count, is_free) == count
    }

    /// Takes all the slots of a run, or none.
    #[inline(always)]
    fn claim_run(&self, slot: u32, count: u32) -> bool {
        let taken = for_each_word(slot, count, |word, bits| self.claim(word, bits));
        if taken < count {
            self.release_run(slot, taken);
        }
        taken == count
    }

    #[inline(always)]
    fn release_run(&self, slot: u32, count: u32) {
        for_each_word(slot, count, |word, bits| {
            self.release(word, bits);
            true
        });
    }

    /// Takes all these bits of a word, or none. Unlike a compare-and-swap, this succeeds for every
    /// thread of a warp at once, if they want different bits.
    #[inline(always)]
    fn claim(&self, word: u32, bits: u32) -> bool {
        let taken = self.word(word).fetch_and(!bits, Relaxed) & bits;
        if taken != bits && taken != 0 {
            self.release(word, taken);
        }
        taken == bits
    }

    /// Frees bits of a word, and merges each word that becomes wholly free into its parent.
    #[inline(always)]
    fn release(&self, mut word: u32, mut bits: u32) {
        while self.word(word).fetch_or(bits, Relaxed) | bits == u32::MAX
            && word >= self.top_words
            && self.word(word).compare_exchange(u32::MAX, 0, Relaxed, Relaxed).is_ok()
        {
            let parent = word - self.top_words;
            (word, bits) = (parent / 32, 1 << (parent % 32));
        }
    }
}

/// Visits the words of a run with their bits, until `visit` refuses. Returns how many slots it accepted.
#[inline(always)]
fn for_each_word(slot: u32, count: u32, mut visit: impl FnMut(u32, u32) -> bool) -> u32 {
    let mut done = 0;
    while done < count {
        crate::hint::unroll::<1>();
        let (word, bit) = ((slot + done) / 32, (slot + done) % 32);
        let here = (count - done).min(32 - bit);
        if !visit(word, low_bits(here) << bit) {
            break;
        }
        done += here;
    }
    done
}

/// A word whose lowest `count` bits are set. `count` is not zero.
#[inline(always)]
fn low_bits(count: u32) -> u32 {
    u32::MAX >> 32u32.saturating_sub(count)
}

/// A word with a bit at each multiple of `step`, which is zero or a power of two.
#[inline(always)]
fn multiples_of(step: u32) -> u32 {
    if step <= 1 { u32::MAX } else { u32::MAX / low_bits(step) }
}

/// The bits of `free` at which `count` set bits start.
#[inline(always)]
fn run_starts(mut free: u32, count: u32) -> u32 {
    let mut length = 1;
    while length < count {
        let more = length.min(count - length);
        free &= free >> more;
        length += more;
    }
    free
}
