//! The heap blocks of the stack slots and thread-locals that other threads can reach. The compiler's `optimise/globalise`
//! adds the calls.

use std::alloc::{self, Layout};

use super::panic;

/// # Safety
///
/// The size and the alignment are those of a layout that is not empty.
#[inline(never)]
pub unsafe fn allocate(size: usize, align: usize) -> *mut u8 {
    // SAFETY: the caller's contract.
    let layout = unsafe { Layout::from_size_align_unchecked(size, align) };
    // SAFETY: the layout is not empty.
    let block = unsafe { alloc::alloc(layout) };
    if block.is_null() {
        panic::out_of_heap(layout);
    }
    block
}

/// # Safety
///
/// The block came from [`allocate`] with this size and alignment, and is not used again.
#[inline(never)]
pub unsafe fn free(block: *mut u8, size: usize, align: usize) {
    // SAFETY: the caller's contract.
    unsafe { alloc::dealloc(block, Layout::from_size_align_unchecked(size, align)) }
}

/// Returns the block of a thread-local, which the thread's first call allocates and records in `cell`.
///
/// # Safety
///
/// `cell` is the thread's own, and starts as null. `initial` has `size` bytes, and the contract of [`allocate`] applies.
#[inline(never)]
pub unsafe fn thread_local(
    cell: *mut *mut u8,
    initial: *const u8,
    size: usize,
    align: usize,
) -> *mut u8 {
    // SAFETY: the caller's contract, and a new block overlaps nothing.
    unsafe {
        if cell.read().is_null() {
            let block = allocate(size, align);
            block.copy_from_nonoverlapping(initial, size);
            cell.write(block);
        }
        cell.read()
    }
}

/// Frees the block of a thread-local, if the thread has used it. The heap would not, once its address has been published.
///
/// # Safety
///
/// The arguments are those of [`thread_local`](fn@thread_local), and the thread has run its destructors.
#[inline(never)]
pub unsafe fn free_thread_local(cell: *mut *mut u8, size: usize, align: usize) {
    // SAFETY: the caller's contract. As on the host, no other thread may use the variable once its thread has ended.
    unsafe {
        if !cell.read().is_null() {
            free(cell.read(), size, align);
        }
    }
}
