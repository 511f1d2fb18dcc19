//! The host's virtual memory.

use std::{io, mem, ptr};

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_DECOMMIT, MEM_IMAGE, MEM_RELEASE, MEM_RESERVE, MEMORY_BASIC_INFORMATION,
    PAGE_EXECUTE_READ, PAGE_READONLY, PAGE_READWRITE, VirtualAlloc, VirtualFree, VirtualQuery,
};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// The host's total and available memory, in bytes.
pub(crate) fn totals() -> io::Result<[usize; 2]> {
    // SAFETY: zeros are a valid status, and it gives its own size.
    unsafe {
        let mut status =
            MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..mem::zeroed() };
        match GlobalMemoryStatusEx(&mut status) {
            0 => Err(io::Error::last_os_error()),
            _ => Ok([status.ullTotalPhys as usize, status.ullAvailPhys as usize]),
        }
    }
}

/// Maps zeroed memory. It counts against the size of the page file, but a page takes no memory until it is touched.
pub(crate) fn map_zeroed(len: usize) -> io::Result<*mut u8> {
    // SAFETY: a new mapping replaces nothing.
    unsafe { map(ptr::null_mut(), len, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) }
}

/// Reserves addresses that cannot be accessed yet.
pub(crate) fn reserve(len: usize) -> io::Result<*mut u8> {
    // SAFETY: a new mapping replaces nothing.
    unsafe { map(ptr::null_mut(), len, MEM_RESERVE, PAGE_READWRITE) }
}

/// Frees the memory of a range, and keeps its addresses reserved.
///
/// # Safety
///
/// The range is from [`reserve`], and its contents are no longer needed.
pub(crate) unsafe fn decommit(start: *mut u8, len: usize) {
    // SAFETY: the caller's contract.
    unsafe { VirtualFree(start.cast(), len, MEM_DECOMMIT) };
}

/// # Safety
///
/// The range is from [`reserve`], and nothing uses it any more.
pub(crate) unsafe fn unmap(start: *mut u8, _: usize) {
    // SAFETY: the caller's contract.
    unsafe { VirtualFree(start.cast(), 0, MEM_RELEASE) };
}

/// # Safety
///
/// `at` is null, or the range lies in a reservation that the caller owns.
pub(super) unsafe fn map(at: *mut u8, len: usize, kind: u32, access: u32) -> io::Result<*mut u8> {
    // SAFETY: the caller's contract.
    let start = unsafe { VirtualAlloc(at.cast(), len, kind, access) };
    if start.is_null() { Err(io::Error::last_os_error()) } else { Ok(start.cast()) }
}

/// Whether an address lies in any of the process's mappings.
pub(crate) fn is_mapped(address: usize) -> bool {
    region(address).State == MEM_COMMIT
}

/// Whether an address lies in the code or the constants of the program or of one of its libraries.
pub(crate) fn is_constant(address: usize) -> bool {
    let region = region(address);
    region.Type == MEM_IMAGE && matches!(region.Protect, PAGE_READONLY | PAGE_EXECUTE_READ)
}

/// Describes the pages around an address. All is zero for one that no process could have.
fn region(address: usize) -> MEMORY_BASIC_INFORMATION {
    // SAFETY: zeros are a valid description, and the call accepts any address.
    unsafe {
        let mut region = mem::zeroed();
        VirtualQuery(
            ptr::without_provenance(address),
            &mut region,
            size_of::<MEMORY_BASIC_INFORMATION>(),
        );
        region
    }
}
