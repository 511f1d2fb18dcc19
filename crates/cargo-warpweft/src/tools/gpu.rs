//! Whether there is a GPU. Without one, a program would run on the CPU and a tool find nothing.
//!
//! A child asks the driver, because a process that has started CUDA must not fork.

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

use warpweft_nvidia::driver::Driver;

const QUESTION: &str = "__has-gpu";

pub(super) const HOW_TO_GET: &str =
    "A GPU needs NVIDIA's driver, from your distribution or, under WSL, in Windows";

/// Says why there is no GPU, if there is none.
pub(super) fn require() -> Result<(), String> {
    let answer = env::current_exe().and_then(|this| Command::new(this).arg(QUESTION).output());
    let answer = answer.map_err(|error| format!("cannot ask the driver: {error}"))?;
    match String::from_utf8_lossy(&answer.stdout).trim() {
        _ if answer.status.success() => Ok(()),
        "" => Err(format!("the driver crashed ({})", answer.status)),
        why => Err(why.into()),
    }
}

/// The child's side, if these are its arguments.
pub fn answer_if_asked(words: &[OsString]) -> Option<ExitCode> {
    words.get(1).filter(|&word| word == QUESTION)?;
    match Driver::get().and_then(Driver::gpus) {
        Ok(gpus) if !gpus.is_empty() => return Some(ExitCode::SUCCESS),
        Ok(_) => println!("the driver sees none"),
        Err(error) => println!("{error}"),
    }
    Some(ExitCode::FAILURE)
}
