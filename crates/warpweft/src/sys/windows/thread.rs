//! Threads that the standard library knows nothing of, and the block of a thread's thread-locals.

use std::ffi::c_void;
use std::{io, ptr};

use windows_sys::Win32::Foundation::CloseHandle;
use windows_sys::Win32::System::Threading::{CreateThread, INFINITE, WaitForSingleObject};

use crate::sys::processor::thread_environment;
use crate::sys::tls::Block;

/// The offset, in a thread's environment, of its table with one block for each module.
const BLOCKS: usize = 0x58;

/// The start of what a module tells the loader about its thread-locals.
#[repr(C)]
struct Directory {
    /// The ends of the initial values.
    start: usize,
    end: usize,
    /// Where the loader stores the module's place in each thread's table.
    index: *const u32,
}

unsafe extern "C" {
    static _tls_used: Directory;
}

/// The calling thread's block that contains one of Warpweft's thread-locals.
pub(crate) fn thread_local_block(address: usize) -> Option<Block> {
    // SAFETY: this module has thread-locals, so the loader has given it a place in the table, and the thread a block.
    let (start, len) = unsafe {
        let table = thread_environment().add(BLOCKS).cast::<*const *mut u8>().read();
        (table.add(_tls_used.index.read() as usize).read(), _tls_used.end - _tls_used.start)
    };
    (address.wrapping_sub(start.addr()) < len).then_some(Block { start, len, zeroed: len })
}

/// Runs `body` on a new thread, and waits for it. Unlike the standard library, this allocates nothing on
/// that thread first, so `body` sees untouched thread-locals.
pub(crate) fn run_on_fresh_thread<F: FnMut() + Send>(mut body: F) -> io::Result<()> {
    extern "system" fn run<F: FnMut()>(body: *mut c_void) -> u32 {
        // SAFETY: the closure outlives this thread, and nothing else uses it meanwhile.
        unsafe { (*body.cast::<F>())() };
        0
    }
    // SAFETY: `run` takes such a closure, and has ended before that is dropped.
    unsafe {
        let thread = CreateThread(
            ptr::null(),
            0,
            Some(run::<F>),
            (&raw mut body).cast(),
            0,
            ptr::null_mut(),
        );
        if thread.is_null() {
            return Err(io::Error::last_os_error());
        }
        WaitForSingleObject(thread, INFINITE);
        CloseHandle(thread);
    }
    Ok(())
}
