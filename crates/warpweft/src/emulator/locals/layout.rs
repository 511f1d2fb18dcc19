//! Finds the parts of the program's thread-local block that belong to a kernel's threads.
//!
//! The rest stays with the worker. In particular, a global allocator's state must stay: it may be a
//! cache that is linked into lists of the whole process, and the worker allocates too. So a new thread
//! exercises the allocator once, to see which bytes that changes.
//!
//! The symbol table then gives each variable's extent, and shows which belong to C libraries, to the
//! standard library or to the runtime. A stripped program has no table, so all but the allocator's bytes
//! are swapped. That is slower but still correct, since a thread starts with the values that the worker
//! had.

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use super::handle::{self, Words};
use super::list::{self, List};
use crate::emulator::check::{belongs_to, thread_local_symbols};
use crate::emulator::current::group_address;
use crate::log::log;
use crate::sys::hooks;
use crate::sys::tls::{Block, run_on_fresh_thread};

pub(super) const WORD: usize = size_of::<usize>();

/// The modules whose thread-locals describe the worker.
const WORKERS_OWN: &[&str] =
    &["std::", "warpweft::", "warpweft_nvidia::", "rayon_core::", "crossbeam_epoch::"];

/// The exception to that list: each kernel thread has its own panic count.
const PANIC_COUNT: &str = "std::panicking::";

/// An allocator that changes this many words has a cache, and not only a few counters or pointers.
const CACHE_WORDS: usize = 16;

/// The parts of the block that a kernel's thread owns.
pub(crate) struct Parts {
    pub(super) ranges: Vec<Range<usize>>,
    /// Where among those the thread's handle is, if that could be found.
    pub(super) handle: Option<Words>,
    /// Where the worker's destructors are, if the standard library keeps those itself.
    pub(super) list: Option<List>,
}

pub(crate) fn parts() -> io::Result<&'static Parts> {
    static PARTS: OnceLock<Parts> = OnceLock::new();
    if let Some(parts) = PARTS.get() {
        return Ok(parts);
    }
    let block = Block::containing(group_address());
    let group = group_address().wrapping_sub(block.start.addr());
    // If the table lacks our own variable, its local symbols have been stripped.
    let symbols = thread_local_symbols(group_address as fn() -> usize as usize).filter(|symbols| {
        symbols.iter().any(|(extent, _)| extent.start == group)
            && symbols.iter().all(|(extent, _)| extent.end <= block.len)
    });
    if symbols.is_none() {
        log!(
            DEBUG,
            "the program has no symbol table, so kernel threads swap all thread-locals, which is slower"
        );
    }
    let allocator = bytes_of_allocator(block.len)?;
    let list = if hooks::ARE_COMPLETE { None } else { list::find(block.len)? };
    let mut ranges = match symbols {
        Some(symbols) => parts_by_symbol(symbols, &allocator),
        None => parts_without_symbols(
            &block,
            &allocator,
            std::iter::once(group..group + WORD).chain(list.map(List::bytes)),
        ),
    };
    let handle = handle::find(block.len, &allocator)?;
    if handle.is_none() {
        log!(
            DEBUG,
            "`std::thread::current` keeps its handle elsewhere, so kernel threads share their worker's"
        );
    }
    for word in handle.into_iter().flat_map(|words| [words.handle, words.id]) {
        match ranges.iter_mut().find(|range| (range.start..=range.end).contains(&word)) {
            Some(range) => range.end = range.end.max(word + WORD),
            None => ranges.push(word..word + WORD),
        }
    }
    Ok(PARTS.get_or_init(|| Parts { ranges, handle, list }))
}

fn parts_by_symbol(
    mut symbols: Vec<(Range<usize>, String)>,
    allocator: &[usize],
) -> Vec<Range<usize>> {
    symbols.sort_by_key(|(extent, _)| extent.start);
    let is_owned = |(extent, symbol): &(Range<usize>, String)| {
        let path = rustc_demangle::try_demangle(symbol).map(|path| format!("{path:#}"));
        path.is_ok_and(|path| !belongs_to(&path, WORKERS_OWN) || path.starts_with(PANIC_COUNT))
            && !allocator.iter().any(|offset| extent.contains(offset))
    };
    let runs = symbols.split(|symbol| !is_owned(symbol));
    runs.filter_map(|run| Some(run.first()?.0.start..run.last()?.0.end)).collect()
}

/// The whole block except the allocator's words and the worker's own bytes.
fn parts_without_symbols(
    block: &Block,
    allocator: &[usize],
    own: impl Iterator<Item = Range<usize>>,
) -> Vec<Range<usize>> {
    let mut words = Vec::from_iter(allocator.iter().map(|offset| offset / WORD * WORD));
    words.dedup();
    let mut kept = Vec::from_iter(own.chain(std::iter::once(block.len..block.len)));
    for section in words.chunk_by(|&left, &right| (left < block.zeroed) == (right < block.zeroed)) {
        match section {
            // The probe cannot have changed every field of a cache.
            &[first, .., last] if section.len() >= CACHE_WORDS => kept.push(first..last + WORD),
            _ => kept.extend(section.iter().map(|&word| word..word + WORD)),
        }
    }
    kept.sort_by_key(|bytes| bytes.start);
    let mut end = 0;
    let gaps = kept.into_iter().map(|bytes| {
        let gap = end..bytes.start.min(block.len);
        end = end.max(bytes.end);
        gap
    });
    gaps.filter(|gap| !gap.is_empty()).collect()
}

/// The offsets in a new thread's block that change as it allocates and frees, in order.
fn bytes_of_allocator(len: usize) -> io::Result<Vec<usize>> {
    let (mut before, mut has_changed) = (vec![0; len], vec![false; len]);
    run_on_fresh_thread(|| {
        let block = Block::containing(group_address());
        block.read(&(0..block.len), &mut before);
        exercise_allocator(|| find_changes(&block, 0..block.len, &before, &mut has_changed));
    })?;
    Ok((0..len).filter(|&offset| has_changed[offset]).collect())
}

/// Marks the bytes of `part` that differ from `before`, by bisection.
fn find_changes(block: &Block, part: Range<usize>, before: &[u8], has_changed: &mut [bool]) {
    if block.has(&part, before) {
        return;
    }
    if part.len() == 1 {
        has_changed[part.start] = true;
        return;
    }
    let middle = part.start.midpoint(part.end);
    find_changes(block, part.start..middle, before, has_changed);
    find_changes(block, middle..part.end, before, has_changed);
}

/// Uses each method of the global allocator with sizes of every class, and calls `observe` in between.
fn exercise_allocator(mut observe: impl FnMut()) {
    for size in (0..20).flat_map(|power| [4, 5, 6, 7].map(|quarters| (quarters << power) / 4)) {
        let [layout, larger] = [size, 2 * size]
            .map(|size| Layout::from_size_align(size, WORD).expect("the size is small"));
        // SAFETY: no size is zero, and each block is freed once, with the layout that it has by then.
        unsafe {
            let [plain, zeroed] = black_box([alloc::alloc(layout), alloc::alloc_zeroed(layout)]);
            if plain.is_null() || zeroed.is_null() {
                return;
            }
            let grown = black_box(alloc::realloc(plain, layout, larger.size()));
            observe();
            alloc::dealloc(zeroed, layout);
            match grown.is_null() {
                true => alloc::dealloc(plain, layout),
                false => alloc::dealloc(grown, larger),
            }
            observe();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_leave_out_the_worker_c_libraries_and_the_allocator() {
        let names =
            ["_ZN3app1AE", "_ZN3app1BE", "_ZN3std2IDE", "tsd", "_ZN3app4USEDE", "_ZN3app1CE"];
        let symbols = (0..).step_by(16).zip(names).map(|(at, name)| (at..at + 12, name.into()));
        assert_eq!(parts_by_symbol(symbols.collect(), &[70, 71]), [0..28, 80..92]);
    }

    #[test]
    fn without_symbols_a_cache_is_kept_whole_and_counters_one_by_one() {
        let block = Block { start: std::ptr::null_mut(), len: 1001, zeroed: 800 };
        let changed = Vec::from_iter((100..700).step_by(32).chain([816, 817, 840]));
        let parts = parts_without_symbols(&block, &changed, std::iter::once(904..912));
        assert_eq!(parts, [0..96, 680..816, 824..840, 848..904, 912..1001]);
    }
}
