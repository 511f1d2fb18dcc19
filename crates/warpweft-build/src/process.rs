//! Running other programs.

use std::process::Command;

use crate::error::{Context, Error, Result};
use crate::sys;

/// Runs a program with this process's standard streams, and returns its exit status as a shell would.
pub(crate) fn run(command: &mut Command) -> Result<i32> {
    command.status().cannot("run", command.get_program()).map(sys::exit_code)
}

/// Runs a program that must succeed, and returns its standard output.
pub(crate) fn stdout(command: &mut Command) -> Result<String> {
    let output = command.output().cannot("run", command.get_program())?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(Error::Program {
        program: command.get_program().to_string_lossy().into(),
        output: if stderr.is_empty() {
            output.status.to_string()
        } else {
            stderr.trim_end().into()
        },
    })
}
