//! Gives each kernel thread its own `std::thread::current()`.
//!
//! Channels and once cells park a thread through that handle, which holds one token. If a worker's threads shared the
//! worker's handle, they would take each other's wake-ups. The standard library keeps the handle and its id in two words of
//! thread-local storage, and makes them when it finds those zero. So each kernel thread starts with both words zero.

use std::mem::transmute;
use std::thread::{self, Thread, ThreadId};
use std::{io, ptr};

use super::layout::WORD;
use crate::emulator::current::group_address;
use crate::sys::tls::{Block, run_on_fresh_thread};

/// The word for the handle points into its `Arc`, at most this far.
const ARC_HEADER: usize = 32;

/// The futex on which a thread parks is within this many bytes of that word's address.
pub(super) const SIZE: usize = 32;

const _: () = assert!(size_of::<Thread>() == WORD);

/// The offsets of the two words in the thread-local block.
#[derive(Clone, Copy)]
pub(super) struct Words {
    pub handle: usize,
    pub id: usize,
}

/// Finds the words by the values that they take on a new thread, which needs no symbol table. `allocator` lists the bytes
/// that the global allocator changes.
pub(super) fn find(len: usize, allocator: &[usize]) -> io::Result<Option<Words>> {
    let (mut before, mut after, mut values) = (vec![0; len], vec![0; len], None);
    run_on_fresh_thread(|| {
        let block = Block::containing(group_address());
        block.read(&(0..block.len), &mut before);
        let current = thread::current();
        block.read(&(0..block.len), &mut after);
        // SAFETY: a handle is one pointer and an id is one integer, which the sizes confirm. Only their bits are compared.
        values = Some(unsafe {
            let address = ptr::from_ref(&current).cast::<*const u8>().read().addr();
            (address, transmute::<ThreadId, u64>(current.id()) as usize)
        });
    })?;
    let Some((address, id)) = values else { return Ok(None) };
    let only = |fits: &dyn Fn(usize) -> bool| {
        let words = before.as_chunks::<WORD>().0.iter().zip(after.as_chunks::<WORD>().0);
        let mut found = words.zip((0..).step_by(WORD)).filter(|&((before, after), offset)| {
            *before == [0; WORD]
                && fits(usize::from_ne_bytes(*after))
                && allocator.iter().all(|byte| byte / WORD != offset / WORD)
        });
        found.next().filter(|_| found.next().is_none()).map(|(_, offset)| offset)
    };
    let handle = only(&|word| word.wrapping_sub(address) <= ARC_HEADER);
    Ok(handle.zip(only(&|word| word == id)).map(|(handle, id)| Words { handle, id }))
}
