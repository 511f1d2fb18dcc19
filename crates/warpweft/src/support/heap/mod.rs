//! The global allocator of kernels, which replaces any `#[global_allocator]`.
//!
//! A kernel's thread cannot unwind, so it drops nothing if it panics, and a launch is repeated
//! thousands of times. So the heap knows which blocks only one thread can reach, and takes those back
//! when that thread ends:
//!
//! - `arena` is the memory, and a lock-free search for free slots in it.
//! - `owner` keeps the list of a thread's *private* blocks. A block is private until its address is
//!   written where another thread could find it. Then it is *published*, with every private block that
//!   it points to, and stays until some thread frees it.
//!
//! This file has the functions that the compiler adds calls of, in its `finish/heap`. It builds this
//! module without the checks of a dev build, since a panic would lead back here.

pub(crate) mod arena;
pub mod driver;
mod owner;
#[cfg(test)]
mod tests;

use self::arena::Arena;
use self::owner::Owner;
use super::intrinsics::heap_owner;
use crate::kernel::intrinsics::{is_local, special_register, target};

const _: () = assert!(size_of::<Owner>() <= warpweft_image::heap::OWNER_SIZE as usize);

/// The most threads that get distinct starting places for their search. A GPU runs about twice as many
/// at once.
const CROWD: u32 = 1 << 17;

/// That limit on the replay device, where each place costs a page of host memory.
const REPLAY_CROWD: u32 = 1 << 10;

/// # Safety
///
/// The kernel has a heap, and no other reference to the owner is in use.
#[inline(always)]
unsafe fn owner<'a>() -> &'a mut Owner {
    // SAFETY: the caller's contract, and `enter` has run.
    unsafe { &mut *heap_owner().cast() }
}

/// Like [`owner`], for a function that kernels without a heap may also run.
#[inline(always)]
unsafe fn owner_if_any<'a>() -> Option<&'a mut Owner> {
    // SAFETY: as above.
    unsafe { heap_owner().cast::<Owner>().as_mut() }
}

/// Starts a thread. `stack_top` is null on a GPU, which knows its stack's addresses.
#[inline(never)]
pub unsafe fn enter(owner: *mut u8, arena: *const u8, stack_top: *const u8) {
    // SAFETY: the entry has room for an owner, and the runtime's arena is never freed.
    unsafe { owner.cast::<Owner>().write(Owner::new(&*arena.cast::<Arena>(), stack_top.addr())) }
}

/// Ends a thread, whether it returns or panics.
#[inline(never)]
pub unsafe fn leave() {
    // SAFETY: the thread runs no more code, so nothing can reach its private blocks.
    unsafe {
        if let Some(owner) = owner_if_any() {
            owner.free_private_blocks();
        }
    }
}

/// The thread's rank in its grid, wrapped to 32 bits, and the number of threads that may allocate
/// concurrently.
#[inline(always)]
fn rank_and_crowd() -> (u32, u32) {
    let (mut rank, mut threads) = (0u32, 1u32);
    for (index, size) in [(8, 11), (7, 10), (6, 9), (2, 5), (1, 4), (0, 3)] {
        rank = rank.wrapping_mul(special_register(size)).wrapping_add(special_register(index));
        threads = threads.saturating_mul(special_register(size));
    }
    (rank, threads.min(if target() == 1 { REPLAY_CROWD } else { CROWD }))
}

#[inline(never)]
pub unsafe fn allocate(size: usize, align: usize) -> *mut u8 {
    // SAFETY: a kernel that allocates has a heap.
    let owner = unsafe { owner() };
    if !owner.has_joined() {
        let (rank, crowd) = rank_and_crowd();
        owner.join(rank, crowd);
    }
    owner.allocate(size, align)
}

#[inline(never)]
pub unsafe fn deallocate(block: *mut u8, size: usize, align: usize) {
    // SAFETY: the caller passes a live block with its layout.
    unsafe { owner().deallocate(block, size, align) }
}

#[inline(never)]
pub unsafe fn allocate_zeroed(size: usize, align: usize) -> *mut u8 {
    // SAFETY: a block is aligned for chunks, and has room for a whole number of them.
    unsafe {
        let block = allocate(size, align);
        if !block.is_null() {
            for_each_chunk(size, |index| block.cast::<u128>().wrapping_add(index).write(0));
        }
        block
    }
}

#[inline(never)]
pub unsafe fn reallocate(old: *mut u8, old_size: usize, align: usize, size: usize) -> *mut u8 {
    type Chunk = std::mem::MaybeUninit<u128>;
    // SAFETY: the caller passes a live block with its layout, and the new block is another. Both
    // are aligned for chunks, and have room for a whole number of them.
    unsafe {
        if owner().resize_in_place(old, old_size, align, size) {
            return old;
        }
        let new = allocate(size, align);
        if !new.is_null() {
            let (from, to) = (old.cast::<Chunk>(), new.cast::<Chunk>());
            for_each_chunk(size.min(old_size), |index| {
                to.wrapping_add(index).write(from.wrapping_add(index).read());
            });
            deallocate(old, old_size, align);
        }
        new
    }
}

/// Visits the 16-byte chunks that cover `size` bytes. A GPU's `memcpy` and `memset` go byte by byte,
/// and the hint keeps LLVM from making the loop one of those.
#[inline(always)]
fn for_each_chunk(size: usize, mut visit: impl FnMut(usize)) {
    let mut index = 0;
    while index * 16 < size {
        crate::hint::unroll::<4>();
        visit(index);
        index += 1;
    }
}

/// The write barrier before a store of eight bytes. The compiler inlines it.
#[inline(never)]
pub unsafe fn before_store(to: *const u8, value: usize) {
    // SAFETY: the compiler adds no barriers to this module.
    unsafe {
        if owner_if_any().is_some_and(|owner| owner.may_point_into_heap(value)) {
            before_pointer_store(to, value);
        }
    }
}

#[cold]
#[inline(never)]
unsafe fn before_pointer_store(to: *const u8, value: usize) {
    // SAFETY: the caller has found an owner.
    let owner = unsafe { owner() };
    if !is_private(owner, to) {
        owner.publish(value);
    }
}

/// The write barrier after a copy.
#[inline(never)]
pub unsafe fn after_copy(to: *const u8, len: usize) {
    // SAFETY: the compiler adds no barriers to this module, and those bytes have just been written.
    unsafe {
        if let Some(owner) = owner_if_any().filter(|owner| len != 0 && !is_private(owner, to)) {
            owner.publish_all_in(to, len);
        }
    }
}

/// The write barrier after a store that may be of a part of a pointer.
#[inline(never)]
pub unsafe fn after_partial_store(to: *const u8, len: usize) {
    let start = to.map_addr(|address| address & !7);
    // SAFETY: an aligned word lies in one page, so it can be read if any of its bytes can.
    unsafe { after_copy(start, (to.addr() - start.addr() + len + 7) & !7) }
}

/// Publishes the block at an address that is about to go where no barrier could recognise it.
#[inline(never)]
pub unsafe fn expose(address: usize) {
    // SAFETY: the compiler adds no barriers to this module.
    if let Some(owner) = unsafe { owner_if_any() } {
        owner.publish(address);
    }
}

/// Whether only this thread can read this address, so that a write there publishes nothing.
#[inline(always)]
fn is_private(owner: &Owner, address: *const u8) -> bool {
    let is_on_stack = match target() {
        1 => (super::stack::here()..owner.stack_top).contains(&address.addr()),
        _ => is_local(address),
    };
    is_on_stack || !owner.has_private_blocks() || owner.private_slot(address.addr()).is_some()
}
