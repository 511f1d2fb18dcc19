//! Gives each thread of host code its own `thread_local!`s, although many share a worker.
//!
//! The program's thread-locals lie in one block for each thread of the operating system, and [`layout`]
//! finds the parts of it that belong to a kernel's thread. Between threads, those parts of a worker's
//! block hold their initial values. When a thread waits, its values are saved, and they are restored at
//! the same addresses before it resumes, so its borrows stay valid. When it ends, its destructors run
//! and the parts are reset.
//!
//! The destructors are found where the standard library registers them with the C library, or else in its own
//! [list].

mod handle;
mod layout;
mod list;
pub(super) mod sharing;

use std::cell::RefCell;
use std::hash::RandomState;
use std::ops::Range;

use self::layout::WORD;
use super::current::{BlockGroup, group_address};
use crate::sys::tls::{Block, release_thread_handle};
use crate::sys::{Destructor, hooks};
pub(super) use layout::{Parts, parts};

/// Swaps the thread-locals of kernel threads in and out of one worker's block.
pub(super) struct Locals {
    block: Block,
    /// The byte ranges of the block that belong to a kernel's thread.
    parts: &'static [Range<usize>],
    /// The block's contents when a thread starts.
    initial: Box<[u8]>,
    /// The word for a thread's [handle].
    handle: Option<Range<usize>>,
    /// The worker's own contents, which differ from the initial ones in its handle.
    workers_own: Box<[u8]>,
    destructors: RefCell<Vec<Destructor>>,
    /// The standard library's list, and how many of its entries are the worker's own.
    list: Option<(list::List, usize)>,
}

/// The thread-locals of a thread that waits.
pub(super) struct Saved {
    block: Box<[u8]>,
    destructors: Vec<Destructor>,
}

impl Locals {
    /// Takes the calling worker's current values, apart from its handle, as the initial ones. No kernel thread may have
    /// its own in place.
    pub fn new(parts: &'static Parts) -> Locals {
        // Otherwise each thread with a `HashMap` might ask the operating system for new keys.
        _ = RandomState::new();
        let block = Block::containing(group_address());
        let handle = parts.handle.map(|words| words.handle..words.handle + WORD);
        let list = parts.list.map(|list| (list, list.prepare(&block)));
        let (initial, workers_own, destructors) = Default::default();
        let mut locals =
            Locals { block, parts: &parts.ranges, initial, handle, workers_own, destructors, list };
        (locals.initial, locals.workers_own) = (locals.copy(), locals.copy());
        for word in parts.handle.into_iter().flat_map(|words| [words.handle, words.id]) {
            locals.initial[word..word + WORD].fill(0);
        }
        locals.load(&locals.initial);
        locals
    }

    /// Whether this address lies in a part that is swapped between threads.
    pub fn contains(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.block.start.addr());
        self.parts.iter().any(|part| part.contains(&offset))
    }

    fn keep(&self, destructor: Destructor) -> bool {
        let kept =
            self.destructors.try_borrow_mut().ok().filter(|_| self.contains(destructor.1.addr()));
        kept.map(|mut kept| kept.push(destructor)).is_some()
    }

    /// Takes the destructors that the running thread has added to the standard library's list.
    #[inline]
    fn collect_destructors(&self) {
        if let Some((list, workers_own)) = self.list.filter(|_| !hooks::ARE_COMPLETE) {
            // SAFETY: the block is this worker's, and the standard library is not in the middle of a call.
            unsafe { list.take(&self.block, workers_own, |destructor| self.keep(destructor)) };
        }
    }

    /// Whether a futex is the one on which the running thread parks.
    pub fn is_parker(&self, futex: usize) -> bool {
        self.handle.as_ref().is_some_and(|word| {
            // SAFETY: the word is in this worker's block, and holds a pointer or null.
            let handle =
                unsafe { self.block.start.add(word.start).cast::<usize>().read_unaligned() };
            futex.wrapping_sub(handle) < handle::SIZE
        })
    }

    /// Saves and resets the thread-locals of the thread that has just paused. Returns `None` if it has
    /// changed none.
    #[inline]
    pub fn take(&self) -> Option<Box<Saved>> {
        let is_initial = |part: &Range<usize>| self.block.has(part, &self.initial);
        let is_fresh = self.parts.iter().all(is_initial) && self.destructors.borrow().is_empty();
        (!is_fresh).then(|| self.save())
    }

    #[cold]
    fn save(&self) -> Box<Saved> {
        self.collect_destructors();
        let saved = Box::new(Saved { block: self.copy(), destructors: self.destructors.take() });
        self.load(&self.initial);
        saved
    }

    /// Restores the thread-locals that [`take`](Self::take) returned, before their thread resumes.
    #[inline]
    pub fn put_back(&self, saved: Option<Box<Saved>>) {
        if let Some(saved) = saved {
            self.load(&saved.block);
            self.destructors.replace(saved.destructors);
        }
    }

    /// Drops the thread-locals of the thread that has just ended, and resets them for the next.
    #[inline]
    pub fn end_thread(&self) {
        // A destructor may use another thread-local, and so register one more.
        let next = || {
            self.collect_destructors();
            self.destructors.borrow_mut().pop()
        };
        while let Some((destructor, value)) = next() {
            // SAFETY: the thread registered this call for its end, and its values are in place.
            unsafe { destructor(value) };
        }
        if self.handle.as_ref().is_some_and(|word| !self.block.has(word, &self.initial)) {
            // SAFETY: the word is not zero, so the thread has made a handle. The next line resets it.
            unsafe { release_thread_handle() };
        }
        self.load(&self.initial);
    }

    fn copy(&self) -> Box<[u8]> {
        let mut copy = Box::from(vec![0; self.block.len]);
        self.parts.iter().for_each(|part| self.block.read(part, &mut copy));
        copy
    }

    #[inline]
    fn load(&self, copy: &[u8]) {
        // SAFETY: the parts change together, to the values of one thread or to their initial ones. Only
        // that thread's code uses them, until they change again.
        self.parts.iter().for_each(|part| unsafe { self.block.write(part, copy) });
    }
}

impl Drop for Locals {
    fn drop(&mut self) {
        self.load(&self.workers_own);
    }
}

/// Keeps a destructor if it is for a variable of the calling kernel thread, and returns whether it is.
pub(super) fn keep_destructor(destructor: Destructor) -> bool {
    // SAFETY: the group is not kept.
    let locals = unsafe { BlockGroup::current() }.and_then(BlockGroup::locals);
    locals.is_some_and(|locals| locals.keep(destructor))
}
