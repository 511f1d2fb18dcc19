//! The protocol for running a compiler in a child process, so that its crash is only an error.
//!
//! The worker is an executable that links Warpweft, started under a special name. A hook that runs
//! before `main` sees that name and calls [`serve`]. The parent and the worker share a folder:
//!
//! | File | Written by | Holds |
//! |---|---|---|
//! | `request.json` | the parent | the task |
//! | `attachment-N` | the worker | binary results, which would be too large as JSON |
//! | `reply.json` | the worker, last | the result, and the number of attachments |
//!
//! The worker logs to its standard output, so that its standard error has only the cause of a crash.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{fs, io, thread};

use serde::Serialize;
use serde::de::DeserializeOwned;
use warpweft_image::json;

use crate::{log, sys};

/// The exit status of a worker that could not read its request or write its reply.
pub const PROTOCOL_FAILURE: i32 = 3;

/// Requests and replies change between releases, so both sides must be of the same one.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

const REQUEST: &str = "request.json";
const REPLY: &str = "reply.json";

/// LLVM's passes recurse as deep as the code is long.
pub(super) const STACK_SIZE: usize = 256 << 20;

/// The binary results that accompany a reply.
pub type Attachments = Vec<Vec<u8>>;

/// Writes `task` to the empty folder `dir`. Returns the command that starts `executable` under `name` to do it.
pub fn command(
    executable: &Path,
    name: &Path,
    dir: &Path,
    task: &impl Serialize,
) -> io::Result<Command> {
    fs::write(dir.join(REQUEST), json::to_vec(task)?)?;
    let mut command = sys::command_named(executable, name);
    command.arg(dir).arg(RELEASE);
    Ok(command)
}

/// Reads the reply of a worker that has exited successfully. Returns `None` if it wrote none.
pub fn reply<R: DeserializeOwned>(dir: &Path) -> io::Result<Option<(R, Attachments)>> {
    if !dir.join(REPLY).exists() {
        return Ok(None);
    }
    let (reply, count) = json::from_slice(&fs::read(dir.join(REPLY))?)?;
    let attachments = (0..count).map(|index| fs::read(attachment(dir, index)));
    Ok(Some((reply, attachments.collect::<io::Result<_>>()?)))
}

/// Does the task with `perform`, and exits. `args` are the worker's arguments after its name.
pub fn serve<T: DeserializeOwned + Send, R: Serialize + Send>(
    args: &[OsString],
    perform: fn(T) -> (R, Attachments),
) -> ! {
    log::install(io::stdout());
    let served = match args {
        [dir, release] if release == RELEASE => respond(dir.as_ref(), perform)
            .map_err(|cause| format!("the compiler cannot work in `{}`: {cause}", dir.display())),
        _ => Err(format!("this compiler is of another release, {RELEASE}")),
    };
    if let Err(message) = served {
        eprintln!("{message}");
        process::exit(PROTOCOL_FAILURE);
    }
    process::exit(0)
}

fn respond<T: DeserializeOwned + Send, R: Serialize + Send>(
    dir: &Path,
    perform: fn(T) -> (R, Attachments),
) -> io::Result<()> {
    let task = json::from_slice(&fs::read(dir.join(REQUEST))?)?;
    let (reply, attachments) = thread::scope(|scope| {
        let compiler = thread::Builder::new().name("compiler".into()).stack_size(STACK_SIZE);
        let joined = compiler.spawn_scoped(scope, || perform(task))?.join();
        // The panic has been printed, and it must not unwind out of the hook.
        io::Result::Ok(joined.unwrap_or_else(|_| process::exit(101)))
    })?;
    for (index, bytes) in attachments.iter().enumerate() {
        fs::write(attachment(dir, index), bytes)?;
    }
    fs::write(dir.join(REPLY), json::to_vec(&(reply, attachments.len()))?)
}

fn attachment(dir: &Path, index: usize) -> PathBuf {
    dir.join(format!("attachment-{index}"))
}

#[test]
fn a_reply_comes_back_with_its_attachments() {
    let dir = tempfile::tempdir().unwrap();
    command("program".as_ref(), "name".as_ref(), dir.path(), &7).unwrap();
    assert_eq!(reply::<u8>(dir.path()).unwrap(), None);
    respond(dir.path(), |number: u8| (number + 1, vec![vec![], vec![number]])).unwrap();
    assert_eq!(reply(dir.path()).unwrap(), Some((8, vec![vec![], vec![7]])));
}
