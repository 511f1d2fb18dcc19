//! The host's virtual memory.

use std::ffi::{c_int, c_void};
use std::{io, ptr};

const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

/// Maps zeroed memory. A page costs nothing until it is touched.
pub(crate) fn map_zeroed(len: usize) -> io::Result<*mut u8> {
    // SAFETY: a new mapping replaces nothing.
    unsafe { map(ptr::null_mut(), len, READ_WRITE, 0) }
}

/// Reserves addresses that cannot be accessed yet.
pub(crate) fn reserve(len: usize) -> io::Result<*mut u8> {
    // SAFETY: a new mapping replaces nothing.
    unsafe { map(ptr::null_mut(), len, libc::PROT_NONE, 0) }
}

/// Frees the memory of a range, and keeps its addresses reserved.
///
/// # Safety
///
/// The range is from [`reserve`], and its contents are no longer needed.
pub(crate) unsafe fn decommit(start: *mut u8, len: usize) {
    // SAFETY: the caller's contract.
    _ = unsafe { map(start.cast(), len, libc::PROT_NONE, libc::MAP_FIXED) };
}

/// # Safety
///
/// The range is from [`reserve`], and nothing uses it any more.
pub(crate) unsafe fn unmap(start: *mut u8, len: usize) {
    // SAFETY: the caller's contract.
    unsafe { libc::munmap(start.cast(), len) };
}

unsafe fn map(at: *mut c_void, len: usize, access: c_int, flags: c_int) -> io::Result<*mut u8> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a caller that passes `MAP_FIXED` owns the range.
    match unsafe { libc::mmap(at, len, access, flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start.cast()),
    }
}

/// Whether an address lies in any of the process's mappings.
pub(crate) fn is_mapped(address: usize) -> bool {
    // SAFETY: neither call changes anything. The second fails if the page is not mapped.
    unsafe {
        let page = address & (libc::sysconf(libc::_SC_PAGESIZE) as usize).wrapping_neg();
        page != 0 && libc::msync(std::ptr::without_provenance_mut(page), 1, libc::MS_ASYNC) == 0
    }
}
