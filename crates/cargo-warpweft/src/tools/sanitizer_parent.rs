//! A parent process for each test program under the sanitizer, which initialises CUDA in case the tests
//! do not.
//!
//! The sanitizer fails a run that never initialises CUDA, and most packages have such a test program.
//! The option `--require-cuda-init=no` does not help, because the sanitizer then reports success even
//! if that program's tests fail.

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context as _, Result, bail};
use warpweft_build::internal::exit_code;
use warpweft_nvidia::driver::{Context, Driver};

const REQUEST: &str = "__sanitizer-parent";

/// Adds the parent process to the sanitizer's command line.
pub(super) fn add(runner: &mut Vec<String>) -> Result<()> {
    let has = |option: &str| runner.iter().any(|word| word.starts_with(option));
    // With the user's own choice of processes, the sanitizer might check only the parent.
    if has("--target-processes") {
        return Ok(());
    }
    // CUDA may start only after the last test, and the sanitizer has to wait for that.
    let wait = (!has("--launch-timeout")).then_some("--launch-timeout=0");
    let this = env::current_exe().context("cannot find this command's own path")?;
    let this = super::unicode(&this)?;
    let words = wait.into_iter().chain(["--target-processes=all", &this, REQUEST]);
    runner.extend(words.map(String::from));
    Ok(())
}

/// Runs as the parent process, if the command line asks for that.
pub fn run_if_asked(words: &[OsString]) -> Option<Result<ExitCode>> {
    let [_, request, program, arguments @ ..] = words else { return None };
    (request == REQUEST).then(|| run(program, arguments))
}

fn run(program: &OsString, arguments: &[OsString]) -> Result<ExitCode> {
    // Cargo's configuration can set this, and the tests would then pass unchecked.
    if let Ok(device @ ("cpu" | "replay")) = env::var("WARPWEFT_DEVICE").as_deref() {
        bail!("the sanitizer needs a GPU, but cargo sets WARPWEFT_DEVICE to `{device}`");
    }
    // Run the program first, because a process that has initialised CUDA must not fork.
    let status = Command::new(program).args(arguments).status();
    let status = status.with_context(|| format!("cannot run `{}`", program.display()))?;
    if let Some(&gpu) = Driver::get()?.gpus()?.first() {
        Context::primary(gpu)?;
    }
    Ok(ExitCode::from(exit_code(status) as u8))
}
