//! The global allocator on the driver's heap, for code that the runtime gives no heap of its own.
//!
//! These are the stand-ins that the optimiser sees. Afterwards the compiler redirects their calls to
//! the functions of the same names in the parent module, wherever it can.

use crate::support::intrinsics::{free, malloc};

/// The alignment of the driver's blocks. For more, a block is padded, with its true start stored before
/// it.
const ALIGN: usize = 16;

#[inline(never)]
pub unsafe fn allocate(size: usize, align: usize) -> *mut u8 {
    if align <= ALIGN {
        return malloc(size);
    }
    // A layout's size and alignment together fit an `isize`.
    let start = malloc(size.wrapping_add(align));
    if start.is_null() {
        return start;
    }
    let block = start.map_addr(|address| address.wrapping_add(align) & align.wrapping_neg());
    // SAFETY: `block` is at least 16 bytes into the allocation, and aligned.
    unsafe { block.cast::<*mut u8>().wrapping_sub(1).write(start) };
    block
}

#[inline(never)]
pub unsafe fn deallocate(block: *mut u8, _size: usize, align: usize) {
    free(if align <= ALIGN {
        block
    } else {
        // SAFETY: `allocate` stored the start there, for this alignment.
        unsafe { block.cast::<*mut u8>().wrapping_sub(1).read() }
    });
}

#[inline(never)]
pub unsafe fn allocate_zeroed(size: usize, align: usize) -> *mut u8 {
    // SAFETY: the caller passes a layout, and a block that is not null has that size.
    unsafe {
        let block = allocate(size, align);
        if !block.is_null() {
            block.write_bytes(0, size);
        }
        block
    }
}

#[inline(never)]
pub unsafe fn reallocate(old: *mut u8, old_size: usize, align: usize, size: usize) -> *mut u8 {
    // SAFETY: the caller passes a live block with its layout, and the new block is another.
    unsafe {
        let block = allocate(size, align);
        if !block.is_null() {
            block.copy_from_nonoverlapping(old, size.min(old_size));
            deallocate(old, old_size, align);
        }
        block
    }
}
