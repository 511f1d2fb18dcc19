//! The compiler's errors and diagnostics.

use std::fmt;
use std::path::PathBuf;

use warpweft_image::{Key, Source};

/// Why a job failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program has code that cannot run on a GPU. All of it is listed.
    #[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n\n"))]
    Rejected(Vec<Diagnostic>),
    /// The toolchain's LLVM is missing or unusable.
    #[error("cannot use the Rust toolchain's LLVM: {0}")]
    Llvm(String),
    /// A file could not be read or understood.
    #[error("cannot read `{}`: {cause}", path.display())]
    #[non_exhaustive]
    Input {
        /// The file.
        path: PathBuf,
        /// The reason why the input cannot be used.
        cause: String,
    },
    /// A file could not be written.
    #[error("cannot write `{}`: {cause}", path.display())]
    #[non_exhaustive]
    Output {
        /// The file.
        path: PathBuf,
        /// A description of the failure.
        cause: String,
    },
    /// The CUDA toolkit, or a part of it, is needed and missing.
    #[error("{0}")]
    Toolkit(String),
    /// The code cannot be linked, or cannot be linked into the requested kind of output.
    #[error("{0}")]
    Link(String),
    /// An input's LTO-IR is newer than the toolkit.
    #[error("the LTO-IR is newer than nvJitLink {version}")]
    #[non_exhaustive]
    Outdated {
        /// nvJitLink's version.
        version: String,
    },
    /// A stage lost or changed a symbol of the manifest.
    #[error("the {stage} stage broke the symbol contract: `{symbol}` {change}")]
    #[non_exhaustive]
    Contract {
        /// The stage.
        stage: &'static str,
        /// The kernel or variable.
        symbol: String,
        /// A description of the change to the symbol.
        change: String,
    },
    /// A kernel has a stack slot or a thread-local that must move to the heap, and the code for that is not linked. The
    /// driver then runs the job again, so no caller sees this.
    #[doc(hidden)]
    #[error("threads share a stack slot or a thread-local, and the program has no heap for it")]
    NeedsGlobalisation,
    /// A stage failed in a way that no program should be able to cause.
    #[error("the {stage} stage failed, which is a bug in Warpweft: {cause}")]
    #[non_exhaustive]
    Internal {
        /// The stage.
        stage: &'static str,
        /// The message from LLVM or from the stage.
        cause: String,
    },
}

impl Error {
    pub(crate) fn input(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Error::Input { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn internal(stage: &'static str, cause: impl ToString) -> Self {
        Error::Internal { stage, cause: cause.to_string() }
    }
}

/// One problem in the user's program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// A description of the problem.
    pub message: String,
    /// The user's line that leads to it. The file is absolute, or relative to the workspace.
    pub source: Option<Source>,
    /// The calls from the kernel down to the problem, the kernel first.
    pub chain: Vec<Frame>,
    /// Further facts.
    pub notes: Vec<String>,
    /// Advice on fixing the problem.
    pub help: Option<String>,
    /// The kernel that it concerns. Leaving that kernel out makes the problem go away.
    pub kernel: Option<Key>,
}

/// One function in a call chain.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The function's path.
    pub function: String,
    /// The line in this function of the next call, or of the problem.
    pub source: Option<Source>,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.function)?;
        self.source.iter().try_for_each(|source| write!(f, " at {source}"))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.source.iter().try_for_each(|source| write!(f, "\n  --> {source}"))?;
        self.chain.iter().try_for_each(|frame| write!(f, "\n   = in {frame}"))?;
        self.notes.iter().try_for_each(|note| write!(f, "\n   = note: {note}"))?;
        self.help.iter().try_for_each(|help| write!(f, "\n   = help: {help}"))
    }
}
