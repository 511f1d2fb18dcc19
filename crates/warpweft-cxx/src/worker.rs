//! The tasks that run in a [`worker`] process, where they can crash or be stopped: NVRTC and the device pipeline.

use std::path::PathBuf;
use std::{env, fs};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpweft_compiler::sys::command_line;
use warpweft_compiler::{before_main, log, worker};

use crate::error::{Context, Error, Result};
use crate::session::Session;
use crate::{jit, nvrtc, sys};

/// The name under which an executable acts as this worker.
const NAME: &str = "as-warpweft-cxx/worker";

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    Nvrtc(nvrtc::Task),
    Link(jit::Task),
}

/// The part of a task's result that is not code. It is written without a tag, since the caller knows its type.
#[derive(Serialize)]
#[serde(untagged)]
enum Rest<N, L> {
    Nvrtc(N),
    Link(L),
}

/// Why a task failed.
#[derive(Serialize, Deserialize)]
pub(crate) enum Failure {
    Compile { name: String, log: String },
    Link(String),
    Tool(String),
}

impl From<warpweft_compiler::Error> for Failure {
    fn from(error: warpweft_compiler::Error) -> Failure {
        use warpweft_compiler::Error::{Llvm, Toolkit};
        match error {
            Llvm(_) | Toolkit(_) => Failure::Tool(error.to_string()),
            _ => Failure::Link(error.to_string()),
        }
    }
}

/// Runs a task in the worker. Returns the code that it made, and the rest of its result.
pub(crate) fn run<T: DeserializeOwned>(session: &Session, task: &Task) -> Result<(Vec<u8>, T)> {
    let tool = if matches!(task, Task::Nvrtc(_)) { "NVRTC" } else { "the device compiler" };
    let dir = session.path("task");
    fs::create_dir(&dir).cannot("create", &dir)?;
    let command = worker::command(&executable()?, NAME.as_ref(), &dir, task);
    let outcome = session.run(tool, &mut command.cannot("write in", &dir)?)?;
    let reply = if outcome.succeeded { worker::reply(&dir).cannot("read", &dir)? } else { None };
    let Some((result, mut code)) = reply else {
        return Err(Error::Crash { tool, status: "with no reply".into(), log: outcome.log });
    };
    outcome.log.lines().for_each(|line| log!("{line}"));
    match result {
        Ok(rest) => Ok((code.pop().unwrap_or_default(), rest)),
        Err(Failure::Compile { name, log }) => Err(Error::compile(&name, log)),
        Err(Failure::Link(why)) => Err(Error::Link(why)),
        Err(Failure::Tool(why)) => Err(Error::Tool(why)),
    }
}

/// Returns the executable that the user chose as the worker, in place of the running executable.
pub(crate) fn chosen() -> Option<PathBuf> {
    env::var_os("WARPWEFT_HELPER").filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn executable() -> Result<PathBuf> {
    match chosen() {
        Some(executable) => Ok(executable),
        None if sys::is_in_executable((&raw const HOOK).cast()) => Ok(sys::OWN_EXECUTABLE.into()),
        None => Err(Error::Tool(
            "a shared library cannot start itself to compile; set WARPWEFT_HELPER to the path of \
             `cargo-warpweft`"
                .into(),
        )),
    }
}

before_main!(HOOK = serve_if_worker);

extern "C" fn serve_if_worker() {
    let line = command_line();
    let Some((_, args)) = line.split_first().filter(|(name, _)| *name == NAME) else { return };
    worker::serve(args, |task| {
        let result = match task {
            Task::Nvrtc(task) => task.perform().map(|(code, rest)| (code, Rest::Nvrtc(rest))),
            Task::Link(task) => task.perform().map(|(code, rest)| (code, Rest::Link(rest))),
        };
        match result {
            Ok((code, rest)) => (Ok(rest), vec![code]),
            Err(failure) => (Err(failure), Vec::new()),
        }
    })
}
