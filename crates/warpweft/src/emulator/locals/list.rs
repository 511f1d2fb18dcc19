//! Finds the list in which the standard library keeps a thread's destructors, where the C library does not.
//!
//! The list is a `Vec` in thread-local storage. It stays with the worker, and the entries that a kernel's thread adds are
//! moved out of it when that thread pauses or ends.

use std::ops::Range;
use std::{io, ptr};

use super::layout::WORD;
use crate::emulator::current::group_address;
use crate::sys::tls::{Block, run_on_fresh_thread};
use crate::sys::{Destructor, memory};

/// A variable that adds an entry to the list when a thread first uses it.
struct Probe(#[expect(dead_code, reason = "it gives each probe an address")] usize);

impl Drop for Probe {
    fn drop(&mut self) {}
}

thread_local! {
    static FIRST: Probe = const { Probe(0) };
    static SECOND: Probe = const { Probe(0) };
}

/// The offsets of the list's words in the thread-local block.
#[derive(Clone, Copy)]
pub(super) struct List {
    /// The first of its three words.
    start: usize,
    entries: usize,
    len: usize,
    /// Which of an entry's two words is the variable's address.
    variable: usize,
}

/// Finds the list by how it changes on a new thread. `len` is the length of the block.
pub(super) fn find(len: usize) -> io::Result<Option<List>> {
    let (mut copies, mut found) = ([(); 3].map(|()| vec![0; len]), None);
    run_on_fresh_thread(|| {
        let block = Block::containing(group_address());
        block.read(&(0..block.len), &mut copies[0]);
        let probes = [(&FIRST, 1), (&SECOND, 2)].map(|(probe, copy)| {
            let address = probe.with(|probe| ptr::from_ref(probe).addr());
            block.read(&(0..block.len), &mut copies[copy]);
            address
        });
        let history = |offset: usize| {
            copies.each_ref().map(|copy| {
                usize::from_ne_bytes(*copy[offset..].first_chunk().expect("it is in the block"))
            })
        };
        found = (0..len.saturating_sub(3 * WORD - 1)).step_by(WORD).find_map(|start| {
            let words = [0, 1, 2].map(|index| start + index * WORD);
            let find =
                |fits: fn([usize; 3]) -> bool| words.into_iter().find(|&word| fits(history(word)));
            let len = find(|values| values == [0, 1, 2])?;
            let _capacity = find(|[before, _, after]| before == 0 && (3..64).contains(&after))?;
            let entries = find(|[before, _, after]| {
                before == WORD && after % (2 * WORD) == 0 && memory::is_mapped(after)
            })?;
            // SAFETY: the three words have changed as those of a vector do that gets two entries, each of two words.
            let pairs = unsafe {
                ptr::with_exposed_provenance::<[[usize; 2]; 2]>(history(entries)[2]).read()
            };
            // An entry has the address of the variable's storage, which is a few words around its value.
            let is_variable = |&word: &usize| {
                pairs
                    .iter()
                    .zip(probes)
                    .all(|(pair, probe)| probe.wrapping_sub(pair[word]) <= 2 * WORD)
            };
            Some(List { start, entries, len, variable: (0..2).find(is_variable)? })
        });
    })?;
    Ok(found)
}

impl List {
    pub fn bytes(self) -> Range<usize> {
        self.start..self.start + 3 * WORD
    }

    /// Has the calling worker use its list, so that no kernel thread asks the system to run that. Returns its length.
    pub fn prepare(self, block: &Block) -> usize {
        FIRST.with(|_| {});
        // SAFETY: the word is in the calling thread's block.
        unsafe { block.start.add(self.len).cast::<usize>().read() }
    }

    /// Offers each entry after the first `skipped` to `keep`, in order, and removes those that it accepts.
    ///
    /// # Safety
    ///
    /// `block` is the calling thread's, and nothing else is using the list.
    pub unsafe fn take(self, block: &Block, skipped: usize, keep: impl Fn(Destructor) -> bool) {
        // SAFETY: the caller's contract, and `find` has seen that the words and the entries have this form.
        unsafe {
            let len = block.start.add(self.len).cast::<usize>();
            let entries =
                block.start.add(self.entries).cast::<*mut [*mut std::ffi::c_void; 2]>().read();
            let mut left = skipped;
            for index in skipped..len.read() {
                let entry = entries.add(index).read();
                let function = std::mem::transmute::<
                    *mut std::ffi::c_void,
                    unsafe extern "C" fn(*mut std::ffi::c_void),
                >(entry[1 - self.variable]);
                if !keep((function, entry[self.variable])) {
                    entries.add(left).write(entry);
                    left += 1;
                }
            }
            len.write(left);
        }
    }
}
