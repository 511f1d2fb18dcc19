//! Makes reserved addresses into a stack.
//!
//! Windows counts every writable page against the size of the page file, so a stack gets its pages as it grows, as a
//! thread's own does. The system does that when the thread touches a guard page, if the thread's environment gives the
//! stack's bounds. It reports an overflow a little above their lower end, and runs the handler on what is left.

use std::io;

use corosensei::stack::StackTebFields;
use windows_sys::Win32::System::Memory::{MEM_COMMIT, PAGE_GUARD, PAGE_READWRITE};

use super::memory::map;
use crate::sys::processor::thread_environment;

const PAGE: usize = 4096;

/// The bytes that a handler of an overflow can use.
const GUARANTEE: usize = 32 << 10;

/// The reserved bytes below a stack, in which it overflows and the handler runs.
const SLACK: usize = 48 << 10;

/// The offsets, in a thread's environment, of the lowest page that its stack has and the lowest that it can get.
const LIMIT: usize = 0x10;
const BOTTOM: usize = 0x1478;

/// What the system has to know of a stack when a thread switches to it.
pub(crate) struct Bounds(pub StackTebFields);

/// Lets a stack grow from `start + len` down to `start`.
///
/// # Safety
///
/// The range and the 64 KiB below it lie in a reservation that the caller owns, and the range starts on a page.
pub(crate) unsafe fn open(start: *mut u8, len: usize) -> io::Result<Bounds> {
    let used = len % PAGE + PAGE;
    // SAFETY: the caller's contract.
    let limit = unsafe { commit(start.add(len - used), used) }?;
    Ok(Bounds(StackTebFields {
        StackBase: start.addr() + len,
        StackLimit: limit,
        DeallocationStack: start.addr() - SLACK,
        GuaranteedStackBytes: GUARANTEE,
    }))
}

/// Gives the stack that has just overflowed these bytes below its end. A handler of faults may call this.
///
/// # Safety
///
/// As for [`open`], and the calling thread is on that stack.
pub(crate) unsafe fn extend(start: *mut u8, len: usize) -> io::Result<()> {
    let field = |offset| thread_environment().wrapping_add(offset).cast::<usize>();
    // SAFETY: the caller's contract. The fields are the thread's own, and are put back when it leaves the stack.
    unsafe {
        if field(BOTTOM).read() > start.addr() {
            field(LIMIT).write(commit(start, len)?);
            field(BOTTOM).write(start.addr() - SLACK);
        }
    }
    Ok(())
}

/// Makes a range writable, puts guard pages below it, and returns its start.
///
/// # Safety
///
/// All those pages lie in a reservation that the caller owns.
unsafe fn commit(start: *mut u8, len: usize) -> io::Result<usize> {
    const GUARD: usize = GUARANTEE + 2 * PAGE;
    // SAFETY: the caller's contract.
    unsafe {
        map(start, len, MEM_COMMIT, PAGE_READWRITE)?;
        map(start.sub(GUARD), GUARD, MEM_COMMIT, PAGE_READWRITE | PAGE_GUARD)?;
    }
    Ok(start.addr())
}
