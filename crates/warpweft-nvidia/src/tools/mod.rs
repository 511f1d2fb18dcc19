//! The toolkit's compiler libraries: NVRTC, libNVVM, nvJitLink and nvFatbin. None of them needs a GPU.

mod fatbin;
mod jit_link;
mod nvrtc;
mod nvvm;

use std::ffi::{CString, c_char};

pub use fatbin::Fatbin;
pub use jit_link::{JitLink, Linked};
pub use nvrtc::{Compilation, Nvrtc};
pub use nvvm::Nvvm;

use crate::LoadError;
use crate::sys::library::Library;
use crate::toolkit::Toolkit;

/// The result of a call to one of these libraries.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call to one of these libraries failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The toolkit lacks the library.
    #[error(
        "the CUDA toolkit in `{toolkit}` has no lib{library}; run `cargo warpweft setup`, or set \
         CUDA_HOME to a complete toolkit"
    )]
    Missing {
        /// The toolkit's folder.
        toolkit: String,
        /// The library's name.
        library: &'static str,
    },
    /// The library, or the function, does not load.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// The function returned an error.
    #[error("{call} failed with status {status}{}{log}", if log.is_empty() { "" } else { ":\n" })]
    Call {
        /// The function.
        call: &'static str,
        /// The status that the function returned.
        status: i32,
        /// The library's log.
        log: String,
    },
}

impl Error {
    /// Adds the library's log to a failed call.
    fn with_log(mut self, text: impl FnOnce() -> Result<String>) -> Error {
        if let Error::Call { log, .. } = &mut self {
            *log = text().unwrap_or_default();
        }
        self
    }
}

/// A form of device code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Machine code.
    Cubin = 1,
    /// PTX.
    Ptx = 2,
    /// LTO-IR.
    Ltoir = 3,
    /// A container of the others.
    Fatbin = 4,
}

/// Device code for nvJitLink or nvFatbin.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    /// The name that messages use for this code.
    pub name: &'a str,
    /// The form of the code.
    pub form: Form,
    /// The code.
    pub bytes: &'a [u8],
}

impl Piece<'_> {
    /// The code with a NUL appended. The libraries read PTX up to a NUL, whatever size they are told.
    fn terminated(&self) -> Vec<u8> {
        [self.bytes, &[0]].concat()
    }
}

type Handle = *mut std::ffi::c_void;

/// Loads a library and never unloads it, since these libraries leave threads and exit handlers behind.
fn open<T>(
    toolkit: &Toolkit,
    library: &'static str,
    table: fn(Library) -> T,
) -> Result<&'static T> {
    let missing = || Error::Missing { toolkit: toolkit.root().display().to_string(), library };
    let path = toolkit.library(library).ok_or_else(missing)?;
    // SAFETY: this is NVIDIA's library, from the toolkit that the user chose.
    let library = unsafe { Library::open(&path.to_string_lossy()) }?;
    Ok(Box::leak(Box::new(table(library))))
}

fn check(call: &'static str, status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::Call { call, status, log: String::new() }) }
}

/// `text` without any NUL.
fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).expect("the NULs were removed")
}

/// Runs `call` with a C array of the options.
fn with_options<T>(options: &[&str], call: impl FnOnce(*const *const c_char) -> T) -> T {
    let strings: Vec<_> = options.iter().map(|option| c_string(option)).collect();
    let pointers: Vec<_> = strings.iter().map(|string| string.as_ptr()).collect();
    call(pointers.as_ptr())
}

/// Asks for a result's size, and then for the result, in a buffer with a byte to spare.
fn fetch(
    size: impl FnOnce(*mut usize) -> Result<()>,
    get: impl FnOnce(*mut u8) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut len = 0;
    size(&raw mut len)?;
    let mut bytes = vec![0; len + 1];
    get(bytes.as_mut_ptr())?;
    bytes.truncate(len);
    Ok(bytes)
}

/// A C string's text.
fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
}
