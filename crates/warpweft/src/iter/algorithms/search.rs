//! Finds a chain's first item, and stops soon after it.
//!
//! The whole grid moves through the indices from the front, so a range that is too long to finish can still be searched.

use std::ops::ControlFlow;

use super::reduce::{MAX_BLOCKS, Memory, Totals};
use crate::error::Result;
use crate::iter::DeviceIterator;
use crate::iter::plumbing::lanes;
use crate::iter::plumbing::monoid::{Monoid, Optional};
use crate::iter::plumbing::scratch::{Scratch, Shared, Word};
use crate::iter::plumbing::sink::{Mapped, Sink};
use crate::iter::plumbing::task::{Shares, THREADS, Task};
use crate::iter::plumbing::{Parts, parts};
use crate::{Stream, grid, thread};

/// The number of indices that a thread tries between two looks at what the others have found.
const BURST: usize = 4;

/// The most indices that a block of the CPU device claims at once.
const CLAIM: usize = 4096;

/// Queues the search, whose result goes to the sink's first index.
pub fn first<I, S>(stream: &Stream, chain: I, sink: S) -> Result<()>
where
    I: DeviceIterator<Item: Copy>,
    S: Sink<Option<I::Item>>,
{
    let (device, len) = (stream.device(), chain.__extent());
    let units = device.properties().multiprocessors as usize;
    let blocks = if device.is_cpu() { units } else { len.div_ceil(THREADS).clamp(1, 4 * units) };
    let memory = Memory::new(stream, blocks.min(MAX_BLOCKS))?;
    let words = Scratch::zeroed(stream, 2)?;
    let earlier =
        Optional::<_, _, true>::new(|a: (usize, I::Item), b| if a.0 < b.0 { a } else { b });
    let sink = Mapped::new(sink, |found: Option<(usize, I::Item)>| found.map(|(_, item)| item));
    let claims = Shares { len, size: Shares::for_cpu(device, len).size.min(CLAIM) };
    let task =
        Search { chain, totals: memory.totals(earlier, sink), words: words.shared(), claims };
    // SAFETY: the task owns the chain.
    unsafe { task.launch(stream, memory.blocks) }
}

struct Search<'a, I, M: Monoid, S> {
    chain: I,
    totals: Totals<'a, M, S>,
    /// The complement of the least index that is known to have an item, and the number of claims so far.
    words: Shared<'a, u64>,
    claims: Shares,
}

parts!([I: Parts, M: Monoid, S: Parts] Search<'_, I, M, S> => chain, totals, words);

impl<I: DeviceIterator, M: Monoid, S> Search<'_, I, M, S> {
    /// The end of the indices that are still worth trying.
    #[inline(always)]
    fn limit(&self) -> usize {
        // SAFETY: the word is only accessed atomically.
        self.claims.len.min(!unsafe { Word::load(self.words.at(0)) } as usize)
    }

    /// Tries an index that no other thread has.
    #[inline(always)]
    unsafe fn attempt(&self, index: usize) -> Option<(usize, I::Item)> {
        // SAFETY: the caller's contract, and the word is only accessed atomically.
        unsafe {
            let item = self.chain.__feed(index, ControlFlow::Break).break_value()?;
            Word::raise(self.words.at(0), !(index as u64));
            Some((index, item))
        }
    }
}

impl<I, M, S> Task for Search<'_, I, M, S>
where
    I: DeviceIterator,
    M: Monoid<Value = Option<(usize, I::Item)>>,
    S: Sink<M::Value>,
{
    const NAME: &'static str = "par_find";

    #[inline(always)]
    unsafe fn on_device(&self) {
        let (mut index, mut limit, mut found) = (thread::global_rank(), self.claims.len, None);
        let mut tried = 0usize;
        while index < limit && found.is_none() {
            // SAFETY: each thread has the indices that are a multiple of the grid's size from its rank.
            found = unsafe { self.attempt(index) };
            (index, tried) = (index.saturating_add(grid::thread_count()), tried.wrapping_add(1));
            if tried.is_multiple_of(BURST) {
                limit = self.limit();
            }
        }
        // SAFETY: every thread comes here once.
        lanes::reduce(&self.totals.monoid, found)
            .and_then(|found| unsafe { self.totals.add_warp(found) });
    }

    unsafe fn on_cpu(&self, block: usize) {
        // SAFETY: the word is only accessed atomically, and gives each claim to one block.
        unsafe {
            let claims =
                std::iter::repeat_with(|| self.claims.of(Word::add(self.words.at(1), 1) as usize));
            let mut claims = claims.take_while(|claim| claim.start < self.limit());
            let found = claims.find_map(|mut claim| claim.find_map(|index| self.attempt(index)));
            self.totals.add_block_on_cpu(block, found);
        }
    }
}
