//! Raw access to thread-local storage.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr;

pub(crate) use super::system::run_on_fresh_thread;

/// One thread's copy of the thread-locals of an executable or a shared library.
///
/// Its methods take a part, as offsets, and a copy that is as long as the block. They use the C
/// library, because padding makes the bytes uninitialised to Rust.
pub(crate) struct Block {
    pub start: *mut u8,
    pub len: usize,
    /// The offset of the variables whose initial value is zero. The linker puts them last.
    pub zeroed: usize,
}

impl Block {
    /// The calling thread's block that contains one of its thread-locals, or else an empty block.
    pub fn containing(address: usize) -> Block {
        let empty = Block { start: ptr::without_provenance_mut(address), len: 0, zeroed: 0 };
        super::system::thread_local_block(address).unwrap_or(empty)
    }

    /// Whether the part is the same as in `copy`.
    #[inline]
    pub fn has(&self, part: &Range<usize>, copy: &[u8]) -> bool {
        let copy = &copy[part.clone()];
        // SAFETY: the part lies in the block, which is this thread's.
        unsafe {
            libc::memcmp(self.start.add(part.start).cast(), copy.as_ptr().cast(), copy.len()) == 0
        }
    }

    pub fn read(&self, part: &Range<usize>, copy: &mut [u8]) {
        let copy = &mut copy[part.clone()];
        // SAFETY: as above.
        unsafe {
            libc::memcpy(copy.as_mut_ptr().cast(), self.start.add(part.start).cast(), copy.len())
        };
    }

    /// # Safety
    ///
    /// The variables in the part may take these values.
    #[inline]
    pub unsafe fn write(&self, part: &Range<usize>, copy: &[u8]) {
        let copy = &copy[part.clone()];
        // SAFETY: as above, and the caller's contract.
        unsafe {
            libc::memcpy(self.start.add(part.start).cast(), copy.as_ptr().cast(), copy.len())
        };
    }
}

/// Drops the standard library's own reference to the running thread's handle.
///
/// # Safety
///
/// The thread has a handle, and no more code uses the thread-local that points to it, unless that is reset first.
#[cold]
pub(crate) unsafe fn release_thread_handle() {
    let mut current = ManuallyDrop::new(std::thread::current());
    // SAFETY: the count includes this clone and the thread-local's reference, which the caller gives up. One drop is for each.
    unsafe {
        drop(ptr::read(&*current));
        ManuallyDrop::drop(&mut current);
    }
}
