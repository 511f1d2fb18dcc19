//! The host's virtual memory.

use std::io;

pub(crate) use crate::sys::unix::memory::*;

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

/// Whether an address lies in the code or the constants of the program or of one of its libraries.
pub(crate) fn is_constant(address: usize) -> bool {
    super::modules::any(|module, headers| {
        headers.iter().any(|header| {
            let is_loaded_constant =
                header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W == 0;
            let start = module.dlpi_addr.wrapping_add(header.p_vaddr);
            (is_loaded_constant || header.p_type == libc::PT_GNU_RELRO)
                && (address as u64).wrapping_sub(start) < header.p_memsz
        })
    })
}
