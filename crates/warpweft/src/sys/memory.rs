//! The host's virtual memory.

use std::ffi::{c_int, c_void};
use std::{io, ptr};

const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

/// The host's total and available memory, in bytes.
pub(crate) fn totals() -> io::Result<[usize; 2]> {
    let text = std::fs::read_to_string("/proc/meminfo")?;
    let field = |name| {
        let value = text.lines().find_map(|line| line.strip_prefix(name));
        let kibibytes = value.and_then(|value| value.split_whitespace().next()?.parse().ok());
        kibibytes.map(|size: usize| size << 10).ok_or(io::ErrorKind::InvalidData)
    };
    Ok([field("MemTotal:")?, field("MemAvailable:")?])
}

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

/// Makes reserved pages readable and writable, without huge pages. A signal handler may call this.
///
/// # Safety
///
/// The pages lie in a range from [`reserve`] that the caller owns.
pub(crate) unsafe fn commit(start: *mut u8, len: usize) -> io::Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        if libc::mprotect(start.cast(), len, READ_WRITE) != 0 {
            return Err(io::Error::last_os_error());
        }
        // A huge page would make the first touch of each stack cost 2 MiB.
        libc::madvise(start.cast(), len, libc::MADV_NOHUGEPAGE);
    }
    Ok(())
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
