//! The program and the libraries that are loaded in this process.

use std::ffi::{c_int, c_void};

use libc::{Elf64_Phdr, dl_phdr_info};

use crate::sys::tls::Block;

/// Whether `test` is true of any module, given its description and its program headers. It must not panic.
pub(super) fn any<F: FnMut(&dl_phdr_info, &[Elf64_Phdr]) -> bool>(mut test: F) -> bool {
    unsafe extern "C" fn visit<F: FnMut(&dl_phdr_info, &[Elf64_Phdr]) -> bool>(
        module: *mut dl_phdr_info,
        _: usize,
        test: *mut c_void,
    ) -> c_int {
        // SAFETY: the C library describes a loaded module, and `test` is the one below.
        unsafe {
            let headers =
                std::slice::from_raw_parts((*module).dlpi_phdr, (*module).dlpi_phnum.into());
            (*test.cast::<F>())(&*module, headers).into()
        }
    }
    // SAFETY: `visit` takes an `F`.
    unsafe { libc::dl_iterate_phdr(Some(visit::<F>), (&raw mut test).cast()) != 0 }
}

/// The calling thread's block that contains one of its thread-locals.
pub(crate) fn thread_local_block(address: usize) -> Option<Block> {
    let mut found = None;
    any(|module, headers| {
        let header = headers.iter().find(|header| header.p_type == libc::PT_TLS);
        let start = module.dlpi_tls_data.cast::<u8>();
        let block = header.map(|header| Block {
            start,
            len: header.p_memsz as usize,
            zeroed: header.p_filesz as usize,
        });
        found = block.filter(|block| address.wrapping_sub(start.addr()) < block.len);
        found.is_some()
    });
    found
}
