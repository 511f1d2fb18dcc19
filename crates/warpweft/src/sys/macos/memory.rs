//! The host's virtual memory.

use std::ffi::CStr;
use std::{io, ptr};

use super::modules::Module;
pub(crate) use crate::sys::unix::memory::*;

/// The host's total and available memory, in bytes.
pub(crate) fn totals() -> io::Result<[usize; 2]> {
    let total = setting(c"hw.memsize")?;
    Ok([total, total / 100 * setting(c"kern.memorystatus_level")?])
}

/// Reads a number of up to 64 bits from the kernel.
fn setting(name: &CStr) -> io::Result<usize> {
    let (mut value, mut len) = (0usize, size_of::<usize>());
    // SAFETY: the value has room for that many bytes. A shorter number fills its low ones.
    match unsafe {
        libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut len, ptr::null_mut(), 0)
    } {
        0 => Ok(value),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether an address lies in the code or the constants of the program or of one of its libraries.
pub(crate) fn is_constant(address: usize) -> bool {
    Module::containing(address).is_some_and(|module| {
        [c"__TEXT", c"__DATA_CONST"].iter().any(|name| module.segment(name).contains(&address))
    })
}
