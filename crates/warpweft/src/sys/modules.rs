//! The program and the libraries that are loaded in this process.

use std::ffi::{c_int, c_void};

use libc::{Elf64_Phdr, dl_phdr_info};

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
