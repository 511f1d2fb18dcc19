//! nvFatbin, which packs the code for several architectures into one file.

use std::ffi::{c_char, c_int};

use super::{Error, Form, Handle, Piece, Result, c_string, fetch, with_options};
use crate::driver::Version;
use crate::sys::library::table;
use crate::toolkit::Toolkit;

type Text = *const c_char;

table! {
    Api -> Error {
        fn nvFatbinVersion(major: *mut u32, minor: *mut u32);
        fn nvFatbinCreate(fatbin: *mut Handle, options: *const Text, count: usize);
        fn nvFatbinDestroy(fatbin: *mut Handle);
        fn nvFatbinAddPTX(fatbin: Handle, ptx: *const u8, len: usize, arch: Text, name: Text, options: Text);
        fn nvFatbinAddCubin(fatbin: Handle, cubin: *const u8, len: usize, arch: Text, name: Text);
        fn nvFatbinSize(fatbin: Handle, len: *mut usize);
        fn nvFatbinGet(fatbin: Handle, bytes: *mut u8);
    }
}

impl Api {
    fn check(&self, call: &'static str, status: c_int) -> Result<()> {
        super::check(call, status)
    }
}

/// nvFatbin, loaded.
#[derive(Clone, Copy)]
pub struct Fatbin(&'static Api);

struct Packing(&'static Api, Handle);

impl Fatbin {
    /// Loads the toolkit's nvFatbin.
    pub fn load(toolkit: &Toolkit) -> Result<Fatbin> {
        super::open(toolkit, "nvfatbin", Api::new).map(Fatbin)
    }

    /// The version of CUDA that it belongs to.
    pub fn version(self) -> Result<Version> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the pointers are valid.
        unsafe { self.0.nvFatbinVersion(&raw mut major, &raw mut minor) }?;
        Ok(Version { major, minor })
    }

    /// Packs PTX and cubins, each with its architecture, such as `90a`. They are not compressed, so
    /// that any driver can read them.
    ///
    /// # Safety
    ///
    /// The library follows the offsets in a cubin without checking them, so each must be whole.
    pub unsafe fn pack(self, pieces: &[(&str, Piece)]) -> Result<Vec<u8>> {
        let (api, mut handle) = (self.0, std::ptr::null_mut());
        let options = ["-compress=false"];
        // SAFETY: the pointer is valid, and the count is that of the options.
        with_options(&options, |list| unsafe {
            api.nvFatbinCreate(&raw mut handle, list, options.len())
        })?;
        let _packing = Packing(api, handle);
        for (arch, piece) in pieces {
            let (bytes, arch, name) = (piece.terminated(), c_string(arch), c_string(piece.name));
            let (start, len) = (bytes.as_ptr(), piece.bytes.len());
            let (arch, name) = (arch.as_ptr(), name.as_ptr());
            // SAFETY: the handle is live, the lengths are right, and the caller vouches for the piece.
            unsafe {
                match piece.form {
                    Form::Ptx => {
                        api.nvFatbinAddPTX(handle, start, len + 1, arch, name, c"".as_ptr())
                    }
                    _ => api.nvFatbinAddCubin(handle, start, len, arch, name),
                }
            }?;
        }
        // SAFETY: the handle is live, and `fetch` makes room for the result.
        unsafe { fetch(|len| api.nvFatbinSize(handle, len), |to| api.nvFatbinGet(handle, to)) }
    }
}

impl Drop for Packing {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        let _ = unsafe { self.0.nvFatbinDestroy(&raw mut self.1) };
    }
}
