//! nvJitLink, which links device code and makes machine code of it.

use std::ffi::{c_char, c_int};

use super::{Error, Handle, Piece, Result, c_string, fetch, text, with_options};
use crate::driver::Version;
use crate::sys::library::table;
use crate::toolkit::Toolkit;

table! {
    Api -> Error {
        fn nvJitLinkVersion(major: *mut u32, minor: *mut u32);
        fn nvJitLinkCreate(link: *mut Handle, count: u32, options: *const *const c_char);
        fn nvJitLinkDestroy(link: *mut Handle);
        fn nvJitLinkAddData(link: Handle, form: c_int, data: *const u8, len: usize, name: *const c_char);
        fn nvJitLinkComplete(link: Handle);
        fn nvJitLinkGetLinkedCubinSize(link: Handle, len: *mut usize);
        fn nvJitLinkGetLinkedCubin(link: Handle, cubin: *mut u8);
        fn nvJitLinkGetLinkedPtxSize(link: Handle, len: *mut usize);
        fn nvJitLinkGetLinkedPtx(link: Handle, ptx: *mut u8);
        fn nvJitLinkGetErrorLogSize(link: Handle, len: *mut usize);
        fn nvJitLinkGetErrorLog(link: Handle, log: *mut u8);
        fn nvJitLinkGetInfoLogSize(link: Handle, len: *mut usize);
        fn nvJitLinkGetInfoLog(link: Handle, log: *mut u8);
    }
}

impl Api {
    fn check(&self, call: &'static str, status: c_int) -> Result<()> {
        super::check(call, status)
    }
}

/// nvJitLink, loaded.
#[derive(Clone, Copy)]
pub struct JitLink(&'static Api);

/// A link that is complete.
pub struct Linked(&'static Api, Handle);

impl JitLink {
    /// The status of a call that was given LTO-IR newer than the library.
    pub const OUTDATED: i32 = 14;

    /// Loads the toolkit's nvJitLink.
    pub fn load(toolkit: &Toolkit) -> Result<JitLink> {
        super::open(toolkit, "nvJitLink", Api::new).map(JitLink)
    }

    /// The version of CUDA that it belongs to.
    pub fn version(self) -> Result<Version> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the pointers are valid.
        unsafe { self.0.nvJitLinkVersion(&raw mut major, &raw mut minor) }?;
        Ok(Version { major, minor })
    }

    /// Links the pieces.
    ///
    /// # Safety
    ///
    /// The library follows the offsets in a piece without checking them, so each must be whole.
    pub unsafe fn link(self, pieces: &[Piece], options: &[&str]) -> Result<Linked> {
        let (api, mut handle) = (self.0, std::ptr::null_mut());
        // SAFETY: the pointer is valid, and the count is that of the options.
        let created = with_options(options, |list| unsafe {
            api.nvJitLinkCreate(&raw mut handle, options.len() as _, list)
        });
        // A refused option still gives a handle, whose log says which.
        let link = Linked(api, handle);
        // SAFETY: the link is live, the lengths are right, and the caller vouches for the pieces.
        let complete = |()| unsafe {
            for piece in pieces {
                let (bytes, name) = (piece.terminated(), c_string(piece.name));
                let (form, len) = (piece.form as c_int, piece.bytes.len());
                api.nvJitLinkAddData(handle, form, bytes.as_ptr(), len, name.as_ptr())?;
            }
            api.nvJitLinkComplete(handle)
        };
        created.and_then(complete).map_err(|error| error.with_log(|| link.errors()))?;
        Ok(link)
    }
}

type Size = unsafe fn(&Api, Handle, *mut usize) -> Result<()>;
type Get = unsafe fn(&Api, Handle, *mut u8) -> Result<()>;

impl Linked {
    /// The machine code.
    pub fn cubin(&self) -> Result<Vec<u8>> {
        self.fetch(Api::nvJitLinkGetLinkedCubinSize, Api::nvJitLinkGetLinkedCubin)
    }

    /// The PTX, if the options were `-lto` and `-ptx`.
    pub fn ptx(&self) -> Result<String> {
        self.fetch(Api::nvJitLinkGetLinkedPtxSize, Api::nvJitLinkGetLinkedPtx).map(text)
    }

    /// Returns the info log, which holds the output of `-verbose` and `-Xptxas=-v`.
    pub fn info(&self) -> Result<String> {
        self.fetch(Api::nvJitLinkGetInfoLogSize, Api::nvJitLinkGetInfoLog).map(text)
    }

    fn errors(&self) -> Result<String> {
        let log = self.fetch(Api::nvJitLinkGetErrorLogSize, Api::nvJitLinkGetErrorLog)?;
        Ok(text(log).trim().to_owned())
    }

    fn fetch(&self, size: Size, get: Get) -> Result<Vec<u8>> {
        let &Linked(api, handle) = self;
        // SAFETY: the link is live or null, which is an error, and `fetch` makes room for the result.
        unsafe { fetch(|len| size(api, handle, len), |to| get(api, handle, to)) }
    }
}

impl Drop for Linked {
    fn drop(&mut self) {
        if !self.1.is_null() {
            // SAFETY: the link is live, and is not used again.
            let _ = unsafe { self.0.nvJitLinkDestroy(&raw mut self.1) };
        }
    }
}
