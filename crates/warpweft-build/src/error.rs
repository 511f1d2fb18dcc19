//! Why a build failed.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// Why a build failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or a program could not be used.
    #[error("cannot {action} `{}`: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The operation that failed, such as `read`.
        action: &'static str,
        /// The file or program.
        path: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// A setting is unknown or has a bad value.
    #[error("{origin}: {problem}")]
    #[non_exhaustive]
    Setting {
        /// The place where the setting was given.
        origin: String,
        /// A description of the problem.
        problem: String,
    },
    /// Another program failed.
    #[error("`{program}` failed:\n{output}")]
    #[non_exhaustive]
    Program {
        /// The program.
        program: String,
        /// The program's error output.
        output: String,
    },
    /// The CUDA toolkit is needed but missing, or `CUDA_HOME` does not hold one.
    #[error("{0}")]
    Toolkit(String),
    /// The requested build is not supported.
    #[error("{0}")]
    Unsupported(String),
    /// The code has errors, which have been printed.
    #[error("could not compile {0}")]
    Compile(String),
    /// The device compiler refused its input, or could not do its work.
    #[error("{0}")]
    Device(String),
}

impl From<warpweft_compiler::Error> for Error {
    fn from(error: warpweft_compiler::Error) -> Self {
        Error::Device(error.to_string())
    }
}

/// Prints the message, because a build script's `main` and `unwrap` print errors with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Adds the action and the file to an I/O error.
pub(crate) trait Context<T> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.as_ref().into(), cause: cause.into() })
    }
}
