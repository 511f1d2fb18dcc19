//! Shared libraries whose functions are looked up on first use.

use std::error::Error as _;
use std::sync::OnceLock;

/// A library, or one of its functions, could not be loaded.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The dynamic loader refused the library.
    #[error("cannot load {library}: {reason}")]
    Library {
        /// The library's name or path.
        library: String,
        /// The loader's message.
        reason: String,
    },
    /// The library lacks a function.
    #[error("{library} has no `{symbol}`; a newer version of it is needed")]
    Symbol {
        /// The library's name or path.
        library: String,
        /// The function.
        symbol: &'static str,
    },
}

impl LoadError {
    /// Whether the search for a library, by its bare name, found no file.
    pub(crate) fn is_absence(&self) -> bool {
        matches!(self, LoadError::Library { library, reason } if super::says_absent(library, reason))
    }
}

/// A loaded library.
pub(crate) struct Library {
    name: String,
    handle: libloading::Library,
}

impl Library {
    /// Loads the library with this name or path.
    ///
    /// # Safety
    ///
    /// The library's initialisers must be sound to run.
    pub(crate) unsafe fn open(name: &str) -> Result<Library, LoadError> {
        // SAFETY: the caller's promise.
        match unsafe { super::load(name) } {
            Ok(handle) => Ok(Library { name: name.into(), handle }),
            Err(error) => Err(LoadError::Library {
                library: name.into(),
                reason: error.source().map_or_else(|| error.to_string(), ToString::to_string),
            }),
        }
    }

    /// The function called `symbol`, which `cache` remembers.
    ///
    /// # Safety
    ///
    /// `F` must be the type of a pointer to that function.
    #[inline]
    pub(crate) unsafe fn function<F: Copy>(
        &self,
        symbol: &'static str,
        cache: &OnceLock<Option<F>>,
    ) -> Result<F, LoadError> {
        // SAFETY: the caller's promise.
        let find = || unsafe { self.handle.get::<F>(symbol) }.ok().map(|found| *found);
        cache
            .get_or_init(find)
            .ok_or_else(|| LoadError::Symbol { library: self.name.clone(), symbol })
    }
}

/// Declares a table of a library's functions, each of which returns a C `int` status.
///
/// Each becomes an `unsafe` method, whose contract is that of the C function. The table's type must
/// have a method `check(&self, call: &'static str, status: c_int) -> Result<(), $error>`.
macro_rules! table {
    ($table:ident -> $error:ty { $(fn $name:ident($($arg:ident: $type:ty),* $(,)?);)* }) => {
        #[allow(non_snake_case)]
        pub(crate) struct $table {
            library: $crate::sys::library::Library,
            $($name: std::sync::OnceLock<
                Option<unsafe extern "C" fn($($type),*) -> std::ffi::c_int>,
            >,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $table {
            fn new(library: $crate::sys::library::Library) -> Self {
                Self { library, $($name: std::sync::OnceLock::new(),)* }
            }

            $(
                #[inline]
                pub(crate) unsafe fn $name(&self, $($arg: $type),*) -> std::result::Result<(), $error> {
                    // SAFETY: the table gives the function's type, and the caller keeps its contract.
                    let status = unsafe {
                        self.library.function(stringify!($name), &self.$name)?($($arg),*)
                    };
                    self.check(stringify!($name), status)
                }
            )*
        }
    };
}

pub(crate) use table;

#[cfg(test)]
mod tests {
    use std::ffi::c_int;

    use super::*;

    table! { Libc -> LoadError { fn abs(value: c_int); fn no_such_function(); } }

    impl Libc {
        fn check(&self, call: &'static str, status: c_int) -> Result<(), LoadError> {
            assert_eq!((call, status), ("abs", 7));
            Ok(())
        }
    }

    #[test]
    fn a_missing_function_is_an_error_and_the_others_work() {
        // SAFETY: libc is loaded already, and `abs` has the declared type.
        let (missing, present) = unsafe {
            let libc = Libc::new(Library::open("libc.so.6").unwrap());
            (libc.no_such_function(), libc.abs(-7))
        };
        assert!(missing.unwrap_err().to_string().contains("libc.so.6 has no `no_such_function`"));
        present.unwrap();
    }

    #[test]
    fn a_missing_library_is_named_with_the_loaders_reason() {
        // SAFETY: there is no such library, so nothing runs.
        let error = unsafe { Library::open("libabsent.so.1") }.err().unwrap();
        assert!(error.is_absence());
        let message = error.to_string();
        assert!(message.starts_with("cannot load libabsent.so.1: "), "{message}");
        assert!(message.contains("No such file"), "{message}");
    }

    #[test]
    fn a_library_that_is_found_but_refused_is_not_absent() {
        for reason in [
            "/lib/libcuda.so.1: file too short",
            "libcuda.so.1: failed to map segment from shared object",
            "libcuda.so.1: cannot open shared object file: Permission denied",
            "libneeded.so: cannot open shared object file: No such file or directory",
        ] {
            let error =
                LoadError::Library { library: "libcuda.so.1".into(), reason: reason.into() };
            assert!(!error.is_absence(), "{reason}");
        }
    }
}
