//! Shadow memory: the recent accesses to each word of a region.

use std::ops::Range;

use crate::abi::Span;
use crate::emulator::Site;

/// The bytes of a word.
const WORD: usize = 4;
/// The number of words whose shadows are allocated together.
const PAGE: usize = 64;
/// How many pages a region keeps. Beyond that it drops them all, so that its memory stays bounded.
const MAX_PAGES: usize = 1 << 15;
/// How many accesses of one kind a word keeps. Dropping one can hide a race, but cannot cause a false
/// report.
const KEPT: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Read,
    Write,
    Atomic { writes: bool, span: Span },
}

impl Kind {
    pub fn writes(self) -> bool {
        matches!(self, Kind::Write | Kind::Atomic { writes: true, .. })
    }
}

/// One access to some bytes of a word.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub thread: u64,
    /// The thread's time, or [`Record::IN_FLIGHT`].
    pub time: u32,
    pub kind: Kind,
    pub site: Site,
    /// The bits of the word that the access covers, and for a plain write the value that it stores.
    pub bits: u32,
    pub value: u32,
}

impl Record {
    /// The time of an asynchronous copy that is still pending, and so happens before nothing.
    pub const IN_FLIGHT: u32 = 0;

    /// Whether the result can depend on which of the two comes first. `apart` returns the narrowest
    /// scope that contains two threads.
    fn conflicts(&self, other: &Record, apart: &impl Fn(u64, u64) -> Span) -> bool {
        let common = self.bits & other.bits;
        common != 0
            && match (self.kind, other.kind) {
                (Kind::Read, Kind::Read) => false,
                (Kind::Write, Kind::Write) => (self.value ^ other.value) & common != 0,
                (Kind::Atomic { span: own, .. }, Kind::Atomic { span: theirs, .. })
                    if own.min(theirs) >= apart(self.thread, other.thread) =>
                {
                    false
                }
                (own, theirs) => own.writes() || theirs.writes(),
            }
    }
}

#[derive(Default)]
pub(super) struct Word {
    records: Vec<Record>,
    /// The bits that a thread is known to have written.
    pub written: u32,
}

impl Word {
    /// Records an access, or returns the earlier access that it races with.
    pub fn add(
        &mut self,
        new: Record,
        comes_before: &impl Fn(&Record) -> bool,
        apart: &impl Fn(u64, u64) -> Span,
    ) -> Result<(), Record> {
        let (mut index, mut alike, mut second) = (0, 0, 0);
        while let Some(old) = self.records.get(index) {
            let conflicts = old.conflicts(&new, apart);
            if conflicts && (old.time == Record::IN_FLIGHT || !comes_before(old)) {
                return Err(*old);
            }
            let is_alike = old.kind == new.kind && old.bits == new.bits;
            let is_overwritten = conflicts && new.kind == Kind::Write && old.bits & !new.bits == 0;
            if is_overwritten || (is_alike && old.thread == new.thread) {
                self.records.remove(index);
                continue;
            }
            alike += usize::from(is_alike);
            if is_alike && alike == 2 {
                second = index;
            }
            index += 1;
        }
        // Keep the oldest record as well as the latest, since it is the likeliest to come from another
        // warp or block.
        if alike >= KEPT {
            self.records.remove(second);
        }
        self.records.reserve_exact(1);
        self.records.push(new);
        Ok(())
    }

    /// Stamps a thread's pending copy with the time at which the thread waited for it.
    pub fn complete_copies(&mut self, thread: u64, time: u32) {
        let is_pending =
            |record: &&mut Record| record.thread == thread && record.time == Record::IN_FLIGHT;
        self.records.iter_mut().filter(is_pending).for_each(|record| record.time = time);
    }
}

/// The words of a buffer, a static or an allocation of shared memory.
pub(super) struct Region {
    pub range: Range<usize>,
    pages: Vec<Option<Box<[Word; PAGE]>>>,
    used: usize,
}

impl Region {
    pub fn new(range: Range<usize>) -> Region {
        Region { range, pages: Vec::new(), used: 0 }
    }

    pub fn holds(&self, address: usize) -> bool {
        self.range.start <= address && address < self.range.end
    }

    /// The word that has the byte at `address`, which is not before the region.
    pub fn word(&mut self, address: usize) -> &mut Word {
        let index = address / WORD - self.range.start / WORD;
        if self.used > MAX_PAGES {
            (self.pages, self.used) = (Vec::new(), 0);
        }
        if self.pages.len() <= index / PAGE {
            self.pages.resize_with(index / PAGE + 1, || None);
        }
        let page = self.pages[index / PAGE].get_or_insert_with(|| {
            self.used += 1;
            Box::new(std::array::from_fn(|_| Word::default()))
        });
        &mut page[index % PAGE]
    }
}

/// The part of a range of bytes that lies in one word.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub address: usize,
    len: usize,
}

impl Piece {
    /// Splits a range of bytes at word boundaries.
    pub fn all(mut address: usize, len: usize) -> impl Iterator<Item = Piece> {
        let end = address + len;
        std::iter::from_fn(move || {
            let piece = Piece { address, len: (WORD - address % WORD).min(end - address) };
            address += piece.len;
            (piece.len > 0).then_some(piece)
        })
    }

    pub fn bits(self) -> u32 {
        u32::MAX >> (8 * (WORD - self.len)) << (8 * (self.address % WORD))
    }

    /// A word whose bytes in this piece are taken from the start of `bytes`, and whose others are zero.
    pub fn value(self, bytes: &[u8]) -> u32 {
        let mut word = [0; WORD];
        word[self.address % WORD..][..self.len].copy_from_slice(&bytes[..self.len]);
        u32::from_le_bytes(word)
    }
}
