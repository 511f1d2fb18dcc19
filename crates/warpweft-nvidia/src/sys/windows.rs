//! Windows.

use std::io;
use std::path::{Path, PathBuf};

use libloading::os::windows::{
    LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, Library,
};

/// The name by which the loader finds the driver.
pub(crate) const DRIVER_LIBRARY: &str = "nvcuda.dll";

/// Loads the library with this name or path. A name is sought beside the program and among the system's libraries. The
/// working folder, which the loader would try too, may hold anyone's files.
///
/// # Safety
///
/// The library's initialisers must be sound to run.
pub(super) unsafe fn load(name: &str) -> Result<libloading::Library, libloading::Error> {
    let beside = if Path::new(name).is_absolute() { LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR } else { 0 };
    // SAFETY: the caller's promise.
    unsafe { Library::load_with_flags(name, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | beside) }
        .map(Into::into)
}

/// Whether the loader's `reason` is that it has found no file. It gives the same one for a missing dependency.
pub(super) fn says_absent(_: &str, reason: &str) -> bool {
    const ERROR_MOD_NOT_FOUND: i32 = 126;
    reason == io::Error::from_raw_os_error(ERROR_MOD_NOT_FOUND).to_string()
}

/// The folder for the user's caches, given the environment's variables.
pub(crate) fn user_cache(variable: impl Fn(&'static str) -> Option<PathBuf>) -> Option<PathBuf> {
    variable("LOCALAPPDATA")
}

/// Windows has no forks, so nothing has to be arranged.
pub(super) fn after_fork(_: extern "C" fn()) -> bool {
    true
}
