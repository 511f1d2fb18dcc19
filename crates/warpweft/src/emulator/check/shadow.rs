//! The recent accesses to each word of some memory.

use std::ops::Range;

use crate::abi::Span;
use crate::emulator::Site;

/// The bytes of a word.
const WORD: usize = 4;
/// How many words get their records together.
const PAGE: usize = 64;
/// How many pages a region keeps. Past that it starts again, so that its memory stays bounded.
const MAX_PAGES: usize = 1 << 15;
/// How many accesses of one kind a word keeps. To forget one can hide a race, but never invents one.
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
    /// The word's bits that it covers, and for a plain write what it puts there.
    pub bits: u32,
    pub value: u32,
}

impl Record {
    /// The time of a copy that its thread has not waited for, and which comes before nothing.
    pub const IN_FLIGHT: u32 = 0;

    /// Whether the result can depend on which of the two comes first. `apart` gives the least span
    /// that holds two threads.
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
    /// Adds an access, unless it races with an earlier one: then it gives that.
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
        // The first stays beside the latest, since it is the likeliest to be of another warp or block.
        if alike >= KEPT {
            self.records.remove(second);
        }
        self.records.reserve_exact(1);
        self.records.push(new);
        Ok(())
    }

    /// Gives a thread's copy the time at which the thread waited for it.
    pub fn land(&mut self, thread: u64, time: u32) {
        let is_its = |it: &&mut Record| it.thread == thread && it.time == Record::IN_FLIGHT;
        self.records.iter_mut().filter(is_its).for_each(|record| record.time = time);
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

/// The part of a run of bytes that lies in one word.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub address: usize,
    len: usize,
}

impl Piece {
    /// Cuts a run of bytes at the boundaries of words.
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

    /// The word's bits, with those of the piece taken from the start of `bytes`.
    pub fn value(self, bytes: &[u8]) -> u32 {
        let mut word = [0; WORD];
        word[self.address % WORD..][..self.len].copy_from_slice(&bytes[..self.len]);
        u32::from_le_bytes(word)
    }
}
