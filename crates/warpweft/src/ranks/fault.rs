//! A communicator's failure, in the form in which one rank tells the others.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, error};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Fault {
    Mismatch(String),
    Timeout(String),
    RankFailed(String),
}

impl Fault {
    /// What the others learn when `rank` fails with `error`.
    pub fn of(rank: usize, error: &Error) -> Fault {
        match error.kind() {
            ErrorKind::Mismatch => Fault::Mismatch(error.to_string()),
            ErrorKind::Timeout => Fault::Timeout(error.to_string()),
            ErrorKind::RankFailed => Fault::RankFailed(error.to_string()),
            _ => Fault::RankFailed(format!("rank {rank} failed: {error}")),
        }
    }

    pub fn into_error(self) -> Error {
        match self {
            Fault::Mismatch(message) => Error::new(ErrorKind::Mismatch, message),
            Fault::Timeout(message) => Error::new(ErrorKind::Timeout, message),
            Fault::RankFailed(message) => Error::new(ErrorKind::RankFailed, message),
        }
    }
}

/// The error of a rank that has waited in vain for `what`.
pub(super) fn timed_out(rank: usize, timeout: Duration, what: impl std::fmt::Display) -> Error {
    error!(
        Timeout,
        "rank {rank} waited {timeout:?} for {what}; `Communicator::set_timeout` and WARPWEFT_TIMEOUT set that limit"
    )
}
