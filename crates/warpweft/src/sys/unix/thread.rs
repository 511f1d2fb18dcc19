//! Threads that the standard library knows nothing of.

use std::ffi::c_void;
use std::{io, mem, ptr};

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
