//! Linux and macOS.

use std::ffi::c_int;
use std::io;
use std::path::PathBuf;

/// The name by which the loader finds the driver.
pub(crate) const DRIVER_LIBRARY: &str = "libcuda.so.1";

/// Loads the library with this name or path.
///
/// # Safety
///
/// The library's initialisers must be sound to run.
pub(super) unsafe fn load(name: &str) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller's promise.
    unsafe { libloading::Library::new(name) }
}

/// Whether the loader's `reason` is that it has found no file for `library`. NVIDIA has no libraries for macOS.
///
/// Linux's loader reports only text. It starts with the file that failed, which can be a dependency, and
/// ends with the system's error message in the process's language. In a program that cannot load
/// libraries at all, it names no file.
pub(super) fn says_absent(library: &str, reason: &str) -> bool {
    const ENOENT: i32 = 2;
    let Some((subject, rest)) = reason.split_once(": ").filter(|_| cfg!(target_os = "linux"))
    else {
        return true;
    };
    let why = rest.rsplit_once(": ").map_or(rest, |(_, why)| why);
    subject.rsplit(' ').next() == Some(library)
        && io::Error::from_raw_os_error(ENOENT).to_string().starts_with(why)
}

/// The folder for the user's caches, given the environment's variables.
pub(crate) fn user_cache(variable: impl Fn(&'static str) -> Option<PathBuf>) -> Option<PathBuf> {
    variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))
}

/// Has each forked child call `handler`, and returns whether that has been arranged.
pub(super) fn after_fork(handler: extern "C" fn()) -> bool {
    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        safe fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> c_int;
    }
    pthread_atfork(None, None, Some(handler)) == 0
}
