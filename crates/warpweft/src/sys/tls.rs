//! Raw access to thread-local storage.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::{io, mem, ptr};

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
        let mut block = Block { start: ptr::without_provenance_mut(address), len: 0, zeroed: 0 };
        super::modules::any(|module, headers| {
            let Some(header) = headers.iter().find(|header| header.p_type == libc::PT_TLS) else {
                return false;
            };
            let (start, len) = (module.dlpi_tls_data.cast::<u8>(), header.p_memsz as usize);
            let is_ours = address.wrapping_sub(start.addr()) < len;
            if is_ours {
                block = Block { start, len, zeroed: header.p_filesz as usize };
            }
            is_ours
        });
        block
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

/// Runs `body` on a new thread, and waits for it. Unlike the standard library, this allocates nothing on
/// that thread first, so `body` sees untouched thread-locals.
pub(crate) fn run_on_fresh_thread<F: FnMut() + Send>(mut body: F) -> io::Result<()> {
    extern "C" fn run<F: FnMut()>(body: *mut c_void) -> *mut c_void {
        // SAFETY: the closure outlives this thread, and nothing else uses it meanwhile.
        unsafe { (*body.cast::<F>())() };
        ptr::null_mut()
    }
    // SAFETY: `run` takes such a closure, and has ended before that is dropped.
    unsafe {
        let mut thread = mem::zeroed();
        match libc::pthread_create(&mut thread, ptr::null(), run::<F>, (&raw mut body).cast()) {
            0 => libc::pthread_join(thread, ptr::null_mut()),
            error => return Err(io::Error::from_raw_os_error(error)),
        };
    }
    Ok(())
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
