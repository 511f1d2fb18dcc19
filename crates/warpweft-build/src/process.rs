//! Running other programs.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use crate::error::{Context, Error, Result};

/// Runs a program with this process's standard streams.
pub(crate) fn status(command: &mut Command) -> Result<ExitStatus> {
    command.status().cannot("run", command.get_program())
}

/// Runs a program that must succeed, and returns what it printed.
pub(crate) fn stdout(command: &mut Command) -> Result<String> {
    let output = command.output().cannot("run", command.get_program())?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(Error::Program {
        program: command.get_program().to_string_lossy().into(),
        output: if stderr.is_empty() { output.status.to_string() } else { stderr.trim_end().into() },
    })
}

/// The status as a shell reports it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
