//! C's allocator, which `std::alloc::System` calls, on top of the global allocator. Each function has C's contract,
//! except that none sets `errno`.
//!
//! C does not pass a block's size to `free` or `realloc`, so each block starts with a header. The header is as long
//! as the alignment, and ends in the layout of the whole block.
//!
//! The driver has a `malloc` and a `free` of its own, whose blocks have no such header. So the compiler uses either
//! all of these functions or none, and they are not among those that it finds in `libc`.

use std::alloc::{self, Layout};
use std::ffi::c_int;
use std::ptr::null_mut;

/// The alignment of every block, which is that of C's `max_align_t`.
const LEAST_ALIGN: usize = 16;

const _: () = assert!(size_of::<Layout>() <= LEAST_ALIGN);

/// The layout of a block with its header, if there can be one.
#[inline(always)]
fn with_header(size: usize, align: usize) -> Option<Layout> {
    let align = align.max(LEAST_ALIGN);
    // The heap keeps a block alive only for a pointer into it, so even an empty block needs a byte.
    Layout::from_size_align(size.max(1).checked_add(align)?, align).ok()
}

/// Writes the header of a new block, and returns the address that follows it. Null stays null.
///
/// # Safety
///
/// `start` is null, or a block with this layout, which comes from [`with_header`].
#[inline(always)]
unsafe fn write_header(start: *mut u8, layout: Layout) -> *mut u8 {
    if start.is_null() {
        return start;
    }
    let block = start.wrapping_add(layout.align());
    // SAFETY: the header has room for a layout, and ends at an aligned address.
    unsafe { block.cast::<Layout>().wrapping_sub(1).write(layout) };
    block
}

/// Returns the start and the layout of the whole block.
///
/// # Safety
///
/// `block` is live, and comes from [`write_header`].
#[inline(always)]
unsafe fn read_header(block: *mut u8) -> (*mut u8, Layout) {
    // SAFETY: `write_header` has stored the layout there.
    let layout = unsafe { block.cast::<Layout>().wrapping_sub(1).read() };
    (block.wrapping_sub(layout.align()), layout)
}

#[inline(never)]
pub fn aligned_alloc(align: usize, size: usize) -> *mut u8 {
    let Some(layout) = with_header(size, align) else { return null_mut() };
    // SAFETY: the layout is not empty, and the block is allocated with it.
    unsafe { write_header(alloc::alloc(layout), layout) }
}

#[inline(never)]
pub fn memalign(align: usize, size: usize) -> *mut u8 {
    aligned_alloc(align, size)
}

#[inline(never)]
pub fn malloc(size: usize) -> *mut u8 {
    aligned_alloc(LEAST_ALIGN, size)
}

#[inline(never)]
pub unsafe fn posix_memalign(out: *mut *mut u8, align: usize, size: usize) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = aligned_alloc(align, size);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller passes a place for the address.
    unsafe { out.write(block) };
    0
}

#[inline(never)]
pub fn calloc(count: usize, size: usize) -> *mut u8 {
    let layout = count.checked_mul(size).and_then(|size| with_header(size, LEAST_ALIGN));
    // SAFETY: the layout is not empty, and the block is allocated with it.
    layout.map_or(null_mut(), |layout| unsafe { write_header(alloc::alloc_zeroed(layout), layout) })
}

/// As in glibc, a size of zero frees the block.
#[inline(never)]
pub unsafe fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        return malloc(size);
    }
    // SAFETY: the caller passes a live block of this allocator. The new layout is valid, and has the old
    // one's alignment, so the contents stay at the same distance from the start.
    unsafe {
        if size == 0 {
            free(block);
            return null_mut();
        }
        let (start, old) = read_header(block);
        let Some(new) = with_header(size, old.align()) else { return null_mut() };
        write_header(alloc::realloc(start, old, new.size()), new)
    }
}

#[inline(never)]
pub unsafe fn free(block: *mut u8) {
    if !block.is_null() {
        // SAFETY: the caller passes a live block of this allocator.
        unsafe {
            let (start, layout) = read_header(block);
            alloc::dealloc(start, layout);
        }
    }
}
