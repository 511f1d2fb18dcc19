//! The device compiler, in a process of its own, because LLVM can abort.
//!
//! The two sides share a folder. The parent writes the request there, and the child its reply.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::thread;

use serde::{Deserialize, Serialize};
use warpweft_compiler::{Job, Purpose};
use warpweft_image::{Image, Key};

use crate::error::{Context, Error, Result};
use crate::files;
use crate::message::Message;
use crate::settings::Settings;
use crate::sidecar::Sidecar;
use crate::tools::Role;

/// The request and the reply change between releases, so both sides must be of one.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

const REQUEST: &str = "request.json";
const REPLY: &str = "reply.json";
const IMAGE: &str = "image";
const REPLAY: &str = "replay.o";

/// LLVM's passes recurse as deep as the code is long.
const STACK_SIZE: usize = 256 << 20;

/// An executable that can play [`Role::Compiler`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Backend(pub PathBuf);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    /// The crate whose kernels, with those of its dependencies, are compiled.
    pub root: Sidecar,
    pub settings: Settings,
    pub goal: Goal,
    pub skip: Vec<Key>,
}

/// A [`Purpose`] that can be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Goal {
    Program,
    Library,
    Export,
}

/// With no image, the messages hold errors or there are no kernels.
#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub image: Option<Image>,
    /// A host object file.
    pub replay: Option<Vec<u8>>,
    pub messages: Vec<Message>,
}

impl Reply {
    pub fn failed(&self) -> bool {
        self.messages.iter().any(|message| message.is_error)
    }
}

impl Backend {
    pub fn compile(&self, request: &Request) -> Result<Reply> {
        if !request.root.closure()?.can_have_kernels() {
            return Ok(Reply::default());
        }
        let parent = request.root.scratch_dir();
        files::create_dir(&parent)?;
        let dir = tempfile::tempdir_in(&parent).cannot("write in", &parent)?;
        let dir = dir.path();
        files::write_json(&dir.join(REQUEST), request)?;
        let output = Role::Compiler
            .command(&self.0)
            .arg(dir)
            .arg(RELEASE)
            .output()
            .cannot("run", &self.0)?;
        let said = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() || !dir.join(REPLY).exists() {
            let crash = crash(&output.status.to_string(), said.trim());
            return Ok(Reply { messages: vec![crash], ..Reply::default() });
        }
        eprint!("{said}");

        let read = |name| dir.join(name).exists().then(|| files::read(&dir.join(name))).transpose();
        let images = Image::read_all(&read(IMAGE)?.unwrap_or_default());
        Ok(Reply {
            image: images
                .map_err(std::io::Error::other)
                .cannot("read the image of", &self.0)?
                .pop(),
            replay: read(REPLAY)?,
            messages: files::read_json(&dir.join(REPLY))?,
        })
    }
}

fn crash(status: &str, said: &str) -> Message {
    let lines: Vec<_> = said.lines().take(40).collect();
    Message {
        notes: Vec::from_iter(
            (!lines.is_empty()).then(|| format!("it said: {}", lines.join("\n"))),
        ),
        help: Some(
            "unless it ran out of memory or disk, this is a bug in Warpweft; please report it"
                .into(),
        ),
        ..Message::error(format!("the device compiler stopped unexpectedly ({status})"))
    }
}

/// The child's side.
pub(crate) fn serve(args: &[OsString]) -> Result<()> {
    let dir = match args {
        [dir, release] if release == RELEASE => Path::new(dir),
        _ => {
            return Err(Error::Unsupported(format!(
                "this compiler is of another release, {RELEASE}"
            )));
        }
    };
    let request: Request = files::read_json(&dir.join(REQUEST))?;
    let messages = thread::scope(|scope| {
        let compiler = thread::Builder::new().name("compiler".into()).stack_size(STACK_SIZE);
        let compiler = compiler.spawn_scoped(scope, || compile(request, dir));
        compiler
            .cannot("start a thread for", dir)?
            .join()
            .unwrap_or_else(|_| std::process::exit(101))
    });
    files::write_json(
        &dir.join(REPLY),
        &messages.unwrap_or_else(|error| vec![Message::error(error)]),
    )
}

fn compile(request: Request, dir: &Path) -> Result<Vec<Message>> {
    let crates = request.root.closure()?;
    let toolchain = crates.root().rustc.toolchain()?;
    let mut job = Job::new(toolchain.sysroot, toolchain.target, crates.units()?);
    request.settings.apply(&mut job, crates.root().dev);
    job.skip = request.skip;
    job.purpose = match request.goal {
        Goal::Program => Purpose::Embed,
        Goal::Library => Purpose::Library,
        Goal::Export => Purpose::Export,
    };
    job.replay &= request.goal != Goal::Export;

    let (diagnostics, are_errors) = match warpweft_compiler::compile(&job) {
        Ok(None) => return Ok(Vec::new()),
        Ok(Some(compiled)) => {
            files::write(&dir.join(IMAGE), &compiled.image.to_bytes())?;
            compiled
                .replay
                .iter()
                .try_for_each(|object| files::write(&dir.join(REPLAY), object))?;
            (compiled.warnings, false)
        }
        Err(warpweft_compiler::Error::Rejected(diagnostics)) => (diagnostics, true),
        Err(error) => return Ok(vec![Message::error(error)]),
    };
    Ok(diagnostics.into_iter().map(|it| Message::from_diagnostic(it, are_errors)).collect())
}
