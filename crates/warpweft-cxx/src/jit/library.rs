//! Shared libraries, before and after they are loaded.

use std::error::Error as _;
use std::ops::Deref;
use std::sync::{Arc, Once};
use std::{env, fmt};

use object::{Object, ObjectSymbol};
use warpweft_compiler::log::OrLog;

use crate::error::{Error, Result};
use crate::session::{self, Session};
use crate::{Cache, sys, tools};

/// A shared library that any program can `dlopen`, once its [bytes](Self::bytes) are in a file.
#[derive(Clone)]
pub struct Library {
    bytes: Arc<[u8]>,
    log: String,
    /// The file is loaded from the cache's folder, since `/tmp` may be mounted `noexec`.
    cache: Cache,
}

impl Library {
    pub(super) fn new(bytes: Vec<u8>, log: String, cache: Cache) -> Library {
        Library { bytes: bytes.into(), log, cache }
    }

    /// The file's contents.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The compilers' warnings, and the output of the `verbose` and `trace_includes` options.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// Loads a copy with variables of its own, which is unloaded when the result is dropped. This needs
    /// no GPU until the library calls CUDA.
    ///
    /// # Safety
    ///
    /// Its constructors and destructors must be sound to run, and its work must have finished when the
    /// result is dropped.
    pub unsafe fn load(&self) -> Result<Loaded> {
        load_cudart();
        let session = self.cache.open().and_then(|folder| folder.session(session::TIMEOUT));
        let session = session.or_log("the library is loaded from the temporary folder");
        let session =
            session.map_or_else(|| Session::new(&env::temp_dir(), session::TIMEOUT), Ok)?;
        // The path is unique, so the loader cannot mistake it for a library that is already loaded.
        let file = session.write("library.so", &self.bytes)?;
        // SAFETY: the caller's promise.
        let handle = unsafe { sys::open_library(&file) }.map_err(|error| {
            let why = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            let help = if why.contains("libcudart") {
                "; run `cargo warpweft setup`, or set CUDA_HOME"
            } else {
                ""
            };
            Error::Link(format!("cannot load the library: {why}{help}"))
        })?;
        Ok(Loaded { handle, bytes: self.bytes.clone() })
    }
}

/// Loads this machine's CUDA runtime permanently. A library then finds it by name, even if it was
/// linked on another machine.
fn load_cudart() {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        const NOT_LOADED: &str = "libraries must find CUDA's runtime by themselves";
        let toolkit = tools::toolkit().or_log(NOT_LOADED);
        if let Some(cudart) = toolkit.and_then(|toolkit| toolkit.library("cudart")) {
            // SAFETY: this is NVIDIA's library, from the toolkit that the user chose.
            std::mem::forget(unsafe { libloading::Library::new(cudart) }.or_log(NOT_LOADED));
        }
    });
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Library({} bytes)", self.bytes.len())
    }
}

/// A [`Library`] in this process.
pub struct Loaded {
    handle: libloading::Library,
    bytes: Arc<[u8]>,
}

impl Loaded {
    /// The `extern "C"` function, or the address of the variable, called `name`.
    ///
    /// # Safety
    ///
    /// `T` must be the type of a pointer to it, and no copy of that may be used once this is dropped.
    pub unsafe fn get<T>(&self, name: &str) -> Result<Symbol<'_, T>> {
        // SAFETY: the caller's promise.
        unsafe { self.handle.get(name) }.map(Symbol).map_err(|_| self.lacks(name))
    }

    fn lacks(&self, name: &str) -> Error {
        let file = object::File::parse(&*self.bytes).ok();
        let symbols = file.iter().flat_map(|file| file.dynamic_symbols());
        let symbols = symbols
            .filter(|symbol| symbol.is_definition() && !symbol.is_weak())
            .filter_map(|symbol| symbol.name().ok());
        let mut names: Vec<_> =
            symbols.filter(|symbol| !symbol.contains("__device_stub__")).collect();
        names.sort_by_key(|known| (!known.contains(name), strsim::levenshtein(name, known)));
        let help = match names.first() {
            Some(nearest) if nearest.starts_with("_Z") && nearest.contains(name) => {
                "; declare it `extern \"C\"`"
            }
            _ => "",
        };
        let names: Vec<_> = names.iter().take(5).map(|known| format!("`{known}`")).collect();
        let nearest = if names.is_empty() {
            String::new()
        } else {
            format!("; the nearest are {}", names.join(", "))
        };
        Error::Lookup(format!("the library has no `{name}`{nearest}{help}"))
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loaded({} bytes)", self.bytes.len())
    }
}

/// A function or a variable of a [`Loaded`] library. It borrows the library.
#[derive(Debug)]
pub struct Symbol<'a, T>(libloading::Symbol<'a, T>);

impl<T> Deref for Symbol<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
