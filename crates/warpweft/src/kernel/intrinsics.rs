//! The functions that the compiler replaces, by path, with the device's own instructions.
//!
//! The bodies here are what the CPU device runs. Each function must stay out of line, without generic
//! parameters and without `#[track_caller]`, or the compiler would not find its calls.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use warpweft_image::record::{FunctionRecord, PtxRecord, SharedRecord};

use crate::abi::Request;
use crate::emulator::{Caller, SharedId, Shuffle, current};

/// 0 on the host, 1 on the replay device, and otherwise the number of the architecture, plus 1000 for
/// an `a` variant.
#[inline(never)]
pub fn target() -> u32 {
    0
}

/// Reads `%tid`, `%ntid`, `%ctaid` or `%nctaid`: `which` is three times the register's position in this
/// list, plus the axis.
#[inline(never)]
pub fn special_register(which: u32) -> u32 {
    current::special_register(which)
}

/// `barrier.sync 0`.
#[inline(never)]
pub fn barrier() {
    current::barrier(Caller::Host);
}

/// `shfl.sync`, whose `mode` is 0 to 3 for `idx`, `up`, `down` and `bfly`.
#[inline(never)]
pub fn shuffle(mode: u32, mask: u32, value: u32, b: u32, c: u32) -> u32 {
    current::shuffle(Caller::Host, Shuffle { mode, mask, value, b, c })
}

/// The block's copy of a static allocation of shared memory.
#[inline(never)]
pub fn shared(record: &'static SharedRecord) -> *mut u8 {
    let (size, align) = (record.size as usize, record.align as usize);
    current::shared(Caller::Host, SharedId::Site(record.id), size, align)
}

/// The block's dynamic shared memory.
#[inline(never)]
pub fn dynamic_shared() -> *mut u8 {
    current::dynamic_shared()
}

/// Converts a pointer to an address in the block's shared memory. On the CPU and replay devices, only
/// the result's alignment is meaningful.
#[inline(never)]
pub fn shared_address(pointer: *const u8) -> u32 {
    pointer.addr() as u32
}

/// Whether a pointer points into the thread's stack, on a GPU.
#[inline(never)]
pub fn is_local(pointer: *const u8) -> bool {
    let _ = pointer;
    false
}

/// Whether a pointer points into the block's shared memory, on a GPU.
#[inline(never)]
pub fn is_shared(pointer: *const u8) -> bool {
    let _ = pointer;
    false
}

/// Asks the CPU or replay device to emulate a GPU instruction. Code for a GPU must not call this.
#[inline(never)]
pub fn emulate(request: &mut Request) {
    current::emulate(Caller::Host, request);
}

/// Lets other threads run.
#[inline(never)]
pub fn spin() {
    current::spin(Caller::Host);
}

/// The number of axes of the fast entry that the kernel is running through, or zero in its general entry. A fast
/// entry's grid has no other axes, and covers each output that has this many.
#[inline(never)]
pub fn fast_axes() -> u32 {
    0
}

/// Marks the loop around the call to be unrolled `count` times, or fully if that is zero.
#[inline(never)]
pub fn unroll(count: u32) {
    let _ = count;
}

/// A word's bits, with some value in place of any that are uninitialised.
#[inline(never)]
pub fn freeze(mut word: MaybeUninit<u32>) -> u32 {
    // SAFETY: the assembly is empty. The compiler must assume that it has written the word.
    unsafe {
        std::arch::asm!("/* {} */", in(reg) word.as_mut_ptr(), options(nostack, preserves_flags));
        word.assume_init()
    }
}

/// Runs inline PTX on its operands' slots.
///
/// # Safety
///
/// [`target`] is a GPU, there is a slot for each operand, and the text is sound.
#[inline(never)]
pub unsafe fn ptx(record: &'static PtxRecord, slots: *mut u64) {
    unreachable!("the PTX `{}` ran on the host, with slots at {slots:p}", record.template.get())
}

/// Calls a device function that other code defines.
///
/// # Safety
///
/// [`target`] is a GPU, `values` holds the address of each argument and of room for the result, and
/// the function's own contract is kept.
#[inline(never)]
pub unsafe fn foreign(record: &'static FunctionRecord, values: *const *const u8) {
    unreachable!("`{}` was called on the host, with values at {values:p}", record.name.get())
}

macro_rules! racing_accesses {
    ($($word:ty, $atomic:ty, $load:ident, $store:ident;)*) => {$(
        /// Reads a word that other threads may be writing.
        ///
        /// # Safety
        ///
        /// The word is aligned and inside a cell, and racing accesses have the same size.
        #[inline(never)]
        pub unsafe fn $load(address: *const $word) -> $word {
            // SAFETY: the caller's contract.
            unsafe { <$atomic>::from_ptr(address.cast_mut()) }.load(Relaxed)
        }

        /// Writes a word that other threads may be reading or writing.
        ///
        /// # Safety
        ///
        /// The word is aligned and inside a cell, and racing accesses have the same size.
        #[inline(never)]
        pub unsafe fn $store(address: *mut $word, value: $word) {
            // SAFETY: the caller's contract.
            unsafe { <$atomic>::from_ptr(address) }.store(value, Relaxed);
        }
    )*};
}

racing_accesses! {
    u8, AtomicU8, load_u8, store_u8;
    u16, AtomicU16, load_u16, store_u16;
    u32, AtomicU32, load_u32, store_u32;
    u64, AtomicU64, load_u64, store_u64;
}
