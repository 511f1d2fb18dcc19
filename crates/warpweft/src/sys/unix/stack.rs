//! Makes reserved addresses into a stack.

use std::io;

/// What the system has to know of a stack when a thread switches to it, which here is nothing.
pub(crate) struct Bounds;

/// Lets a stack grow from `start + len` down to `start`.
///
/// # Safety
///
/// The range lies in a reservation that the caller owns, and starts on a page.
pub(crate) unsafe fn open(start: *mut u8, len: usize) -> io::Result<Bounds> {
    // SAFETY: the caller's contract.
    unsafe { extend(start, len) }.map(|()| Bounds)
}

/// Gives the stack that has just overflowed these bytes below its end. A handler of faults may call this.
///
/// # Safety
///
/// As for [`open`].
pub(crate) unsafe fn extend(start: *mut u8, len: usize) -> io::Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        if libc::mprotect(start.cast(), len, libc::PROT_READ | libc::PROT_WRITE) != 0 {
            return Err(io::Error::last_os_error());
        }
        // A huge page would make the first touch of each stack cost 2 MiB.
        #[cfg(target_os = "linux")]
        libc::madvise(start.cast(), len, libc::MADV_NOHUGEPAGE);
    }
    Ok(())
}
