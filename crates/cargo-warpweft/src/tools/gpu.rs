//! Checks that there is a GPU. Without one, the program would run on the CPU and the tool would find
//! nothing.
//!
//! A child process queries the driver, because a process that has initialised CUDA must not fork.

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

use warpweft_nvidia::driver::Driver;

const QUESTION: &str = "__has-gpu";

pub(super) const HOW_TO_GET: &str =
    "A GPU needs NVIDIA's driver, from your distribution or, under WSL, in Windows";

/// Fails with the reason if there is no GPU.
pub(super) fn require() -> Result<(), String> {
    let answer = env::current_exe().and_then(|this| Command::new(this).arg(QUESTION).output());
    let answer = answer.map_err(|error| format!("cannot ask the driver: {error}"))?;
    match String::from_utf8_lossy(&answer.stdout).trim() {
        _ if answer.status.success() => Ok(()),
        "" => Err(format!("the driver crashed ({})", answer.status)),
        why => Err(why.into()),
    }
}

/// Runs as the child process, if the command line asks for that.
pub fn answer_if_asked(words: &[OsString]) -> Option<ExitCode> {
    words.get(1).filter(|&word| word == QUESTION)?;
    match Driver::get().and_then(Driver::gpus) {
        Ok(gpus) if !gpus.is_empty() => return Some(ExitCode::SUCCESS),
        Ok(_) => println!("the driver sees none"),
        Err(error) => println!("{error}"),
    }
    Some(ExitCode::FAILURE)
}
