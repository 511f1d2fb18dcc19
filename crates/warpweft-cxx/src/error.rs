//! Why compiling, loading or running C++ failed.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use warpweft::ErrorKind;

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It prints as a message that names the cause, also with `{:?}`.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source has errors.
    #[error("cannot compile `{name}`:\n{log}")]
    #[non_exhaustive]
    Compile {
        /// The source's name.
        name: String,
        /// The compiler's full output.
        log: String,
        /// The errors, warnings and notes in the log.
        diagnostics: Vec<Diagnostic>,
    },
    /// The code cannot be linked or loaded.
    #[error("{0}")]
    Link(String),
    /// A compiler crashed.
    #[error("{tool} stopped unexpectedly ({status}){}{log}", if log.is_empty() { "" } else { ":\n" })]
    #[non_exhaustive]
    Crash {
        /// The compiler.
        tool: &'static str,
        /// The tool's exit status.
        status: String,
        /// The first lines of its output.
        log: String,
    },
    /// The time limit passed.
    #[error("{tool} was stopped at the time limit of {limit:?}")]
    #[non_exhaustive]
    Timeout {
        /// The tool that was running.
        tool: &'static str,
        /// The limit.
        limit: Duration,
    },
    /// clang, the CUDA toolkit or the Rust toolchain is needed, but is missing or unsuitable.
    #[error("{0}")]
    Tool(String),
    /// No kernel, variable or symbol has this name, or several do.
    #[error("{0}")]
    Lookup(String),
    /// A name, option, length or offset is wrong.
    #[error("{0}")]
    Invalid(String),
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
    /// CUDA's runtime refused an algorithm.
    #[error("`{algorithm}` failed: {message}")]
    #[non_exhaustive]
    Cuda {
        /// The algorithm.
        algorithm: &'static str,
        /// The CUDA runtime's message.
        message: String,
    },
    /// Warpweft's runtime failed, or a closure panicked.
    #[error(transparent)]
    Runtime(#[from] warpweft::Error),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Lets `?` pass this error on in a function that returns a [`warpweft::Result`]. The runtime's own errors, such as a
/// closure's panic, come back as they were.
impl From<Error> for warpweft::Error {
    fn from(error: Error) -> warpweft::Error {
        let kind = match error {
            Error::Runtime(error) => return error,
            Error::Compile { .. } | Error::Link(_) | Error::Lookup(_) | Error::Invalid(_) => {
                ErrorKind::InvalidInput
            }
            Error::Timeout { .. } => ErrorKind::Limit,
            Error::Tool(_) => ErrorKind::Unsupported,
            Error::Crash { .. } | Error::Io { .. } | Error::Cuda { .. } => ErrorKind::System,
        };
        warpweft::__private::error(kind, error.to_string())
    }
}

impl Error {
    pub(crate) fn compile(name: &str, log: String) -> Error {
        let diagnostics = log.lines().filter_map(Diagnostic::parse).collect();
        Error::Compile { name: name.into(), log, diagnostics }
    }
}

/// One compiler message about a line of the source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The file, by the name that the user gave it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// Whether it is an error, and not a warning or a note.
    pub is_error: bool,
    /// The text of the message.
    pub message: String,
}

impl Diagnostic {
    /// Reads clang's `file:3:7: error: text`, or NVRTC's `file(3): warning #177-D: text`.
    fn parse(text: &str) -> Option<Diagnostic> {
        const LEVELS: [&str; 5] = ["error", "fatal error", "catastrophic error", "warning", "note"];
        text.match_indices(": ").find_map(|(at, _)| {
            let (place, (level, message)) = (&text[..at], text[at + 2..].split_once(": ")?);
            let level = LEVELS.into_iter().find(|known| level.split(" #").next() == Some(known))?;
            let (file, line) = match place.strip_suffix(')') {
                Some(place) => place.rsplit_once('(')?,
                None => place.rsplit_once(':')?.0.rsplit_once(':')?,
            };
            let (file, message) = (file.into(), message.into());
            Some(Diagnostic {
                file,
                line: line.parse().ok()?,
                is_error: level.ends_with("error"),
                message,
            })
        })
    }
}

/// Adds the action and the file to an I/O error.
pub(crate) trait Context<T> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.as_ref().into(), cause: cause.into() })
    }
}

/// Returns an [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}

pub(crate) use ensure;

#[test]
fn an_error_converts_to_the_runtimes_with_its_text_and_its_kind() {
    let passed_on = |error: Error| -> warpweft::Result<()> { Err(error)? };
    let missing = passed_on(Error::Tool("there is no clang".into())).unwrap_err();
    assert_eq!(
        (missing.kind(), missing.to_string()),
        (ErrorKind::Unsupported, "there is no clang".into())
    );
    let own = warpweft::Device::cpu().unwrap().zeroed::<u64>(usize::MAX).unwrap_err();
    assert_eq!(passed_on(own.into()).unwrap_err().kind(), ErrorKind::OutOfMemory);
}
