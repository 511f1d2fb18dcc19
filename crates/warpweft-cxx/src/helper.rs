//! NVRTC and the device pipeline, in a process of their own, where they can crash or be stopped.
//!
//! The helper is this executable, started again under another name and caught before `main`.

use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs, thread};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::session::{self, Session};
use crate::{jit, nvrtc};

const NAME: &str = "as-warpweft-cxx/helper";

/// Tasks change between releases, so both sides must be of one.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// LLVM's passes recurse as deep as the code is long.
const STACK_SIZE: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    Nvrtc(nvrtc::Task),
    Link(jit::Task),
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

/// Has the helper do a task. Gives the code that it made, and what it says about that.
pub(crate) fn run<T: DeserializeOwned>(session: &Session, task: &Task) -> Result<(Vec<u8>, T)> {
    let tool = if matches!(task, Task::Nvrtc(_)) { "NVRTC" } else { "the device compiler" };
    let json = serde_json::to_vec(task)
        .map_err(|why| Error::Invalid(format!("cannot run {tool}: {why}")))?;
    let request = session.write("task", json)?;
    let outcome =
        session.run(tool, Command::new(executable()?).arg0(NAME).arg(RELEASE).arg(&request))?;
    let reply = fs::read(request.with_extension("reply")).ok().filter(|_| outcome.succeeded);
    match reply.and_then(|json| serde_json::from_slice(&json).ok()) {
        Some(Ok(metadata)) => Ok((session::read(&request.with_extension("code"))?, metadata)),
        Some(Err(Failure::Compile { name, log })) => Err(Error::compile(&name, log)),
        Some(Err(Failure::Link(why))) => Err(Error::Link(why)),
        Some(Err(Failure::Tool(why))) => Err(Error::Tool(why)),
        None => Err(Error::Crash { tool, status: "with no reply".into(), log: outcome.log }),
    }
}

/// The program that is to be the helper in place of this one.
pub(crate) fn chosen() -> Option<PathBuf> {
    env::var_os("WARPWEFT_HELPER").filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn executable() -> Result<PathBuf> {
    match chosen() {
        Some(helper) => Ok(helper),
        None if is_in_executable() => Ok("/proc/self/exe".into()),
        None => Err(Error::Tool(
            "a shared library cannot start itself to compile; set WARPWEFT_HELPER to the path of \
             `cargo-warpweft`"
                .into(),
        )),
    }
}

/// Whether this code is part of the executable, and not of a library that it loaded.
fn is_in_executable() -> bool {
    let base = |address: *const c_void| {
        let mut info = std::mem::MaybeUninit::uninit();
        // SAFETY: any address may be asked about, and success fills in the answer.
        unsafe {
            (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase)
        }
    };
    // SAFETY: this only reads the process's own auxiliary vector.
    let entry = unsafe { libc::getauxval(libc::AT_ENTRY) };
    base((&raw const HOOK).cast()) == base(entry as *const c_void)
}

// SAFETY: the section holds pointers to functions, which the C runtime calls before `main`.
#[unsafe(link_section = ".init_array")]
#[used]
static HOOK: extern "C" fn() = serve_if_helper;

extern "C" fn serve_if_helper() {
    // Before `main`, `env::args` works only with glibc.
    let line = fs::read("/proc/self/cmdline").unwrap_or_default();
    let words: Vec<_> = line.split(|&byte| byte == 0).map(OsStr::from_bytes).collect();
    let served = match words[..] {
        [name, release, request, _] if name == NAME && release == RELEASE => {
            serve(request.as_ref())
        }
        [name, ..] if name == NAME => {
            Err(Error::Tool(format!("the helper is of another release, {RELEASE}")))
        }
        _ => return,
    };
    process::exit(served.map_or_else(
        |error| {
            eprintln!("{error}");
            1
        },
        |()| 0,
    ))
}

fn serve(request: &Path) -> Result<()> {
    let task = serde_json::from_slice(&session::read(request)?).cannot("read", request)?;
    let perform = move || match task {
        Task::Nvrtc(task) => task.perform().map(|(code, metadata)| (code, serde_json::json!(metadata))),
        Task::Link(task) => task.perform().map(|(code, metadata)| (code, serde_json::json!(metadata))),
    };
    let worker = thread::Builder::new().stack_size(STACK_SIZE).spawn(perform);
    let result =
        worker.cannot("start a thread for", request)?.join().unwrap_or_else(|_| process::exit(101));
    let (code, reply) = (request.with_extension("code"), request.with_extension("reply"));
    if let Ok((bytes, _)) = &result {
        fs::write(&code, bytes).cannot("write", &code)?;
    }
    let json = serde_json::to_vec(&result.map(|(_, metadata)| metadata)).cannot("write", &reply)?;
    fs::write(&reply, json).cannot("write", &reply)
}
