//! The device compiler, in a process of its own, because LLVM can abort.
//!
//! The two sides share a folder. The parent writes the request there, and the child its reply.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::thread;

use serde::{Deserialize, Serialize};
use warpweft_compiler::explain::{Explanation, explain};
use warpweft_compiler::inspect::{Inspection, Report};
use warpweft_compiler::{Artifact, Diagnostic, Job, Kind, Purpose};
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

fn artifact_file(index: usize) -> String {
    format!("artifact-{index}")
}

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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Goal {
    Program,
    Library,
    Export(Vec<Kind>),
    /// An account of the code that a program, or else a library, would get.
    Explanation {
        is_program: bool,
    },
}

/// What the child is asked to do.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Task {
    Compile(Request),
    /// Links the files of the settings' `link`, and no crate.
    Link {
        sysroot: PathBuf,
        settings: Settings,
        emit: Kind,
        relocatable: bool,
    },
    Inspect(Inspection),
}

/// With no image, the messages hold errors or there are no kernels.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    #[serde(skip)]
    pub image: Option<Image>,
    /// A host object file.
    #[serde(skip)]
    pub replay: Option<Vec<u8>>,
    pub artifacts: Vec<Artifact>,
    pub report: Option<Report>,
    pub explanations: Vec<Explanation>,
    pub messages: Vec<Message>,
}

impl Reply {
    fn saying(messages: Vec<Message>) -> Reply {
        Reply { messages, ..Reply::default() }
    }

    pub fn failed(&self) -> bool {
        self.messages.iter().any(|message| message.is_error)
    }
}

impl Backend {
    pub fn compile(&self, request: &Request) -> Result<Reply> {
        if !request.root.crate_graph()?.can_have_kernels() {
            return Ok(Reply::default());
        }
        let parent = request.root.scratch_dir();
        files::create_dir(&parent)?;
        self.run(&Task::Compile(request.clone()), &parent)
    }

    /// Does a task, whose files go in a folder under `parent` for the while.
    pub fn run(&self, task: &Task, parent: &Path) -> Result<Reply> {
        let dir = tempfile::tempdir_in(parent).cannot("write in", parent)?;
        let dir = dir.path();
        files::write_json(&dir.join(REQUEST), task)?;
        let output = Role::Compiler
            .command(&self.0)
            .arg(dir)
            .arg(RELEASE)
            .output()
            .cannot("run", &self.0)?;
        let said = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() || !dir.join(REPLY).exists() {
            return Ok(Reply::saying(vec![crash(task, &output.status.to_string(), said.trim())]));
        }
        eprint!("{said}");

        let read = |name| dir.join(name).exists().then(|| files::read(&dir.join(name))).transpose();
        let images = Image::read_all(&read(IMAGE)?.unwrap_or_default());
        let mut reply: Reply = files::read_json(&dir.join(REPLY))?;
        reply.image =
            images.map_err(std::io::Error::other).cannot("read the image of", &self.0)?.pop();
        reply.replay = read(REPLAY)?;
        for (index, artifact) in reply.artifacts.iter_mut().enumerate() {
            artifact.bytes = files::read(&dir.join(artifact_file(index)))?;
        }
        Ok(reply)
    }
}

fn crash(task: &Task, status: &str, said: &str) -> Message {
    let lines: Vec<_> = said.lines().take(40).collect();
    let notes =
        Vec::from_iter((!lines.is_empty()).then(|| format!("it said: {}", lines.join("\n"))));
    let files = match task {
        Task::Compile(Request { settings, .. }) | Task::Link { settings, .. } => &settings.link,
        Task::Inspect(inspection) => std::slice::from_ref(&inspection.file),
    };
    let files: Vec<_> = files.iter().map(|file| format!("`{}`", file.display())).collect();
    if !files.is_empty() {
        // What LLVM gives up on is the only account of what is wrong with such a file.
        let reason = said.lines().find_map(|line| line.strip_prefix("LLVM ERROR: "));
        return Message {
            help: Some("the code may be damaged, or need a newer `--arch`".into()),
            ..Message::error(format!(
                "cannot compile {}: {}",
                files.join(" with "),
                reason.unwrap_or("the device compiler stopped")
            ))
        };
    }
    Message {
        notes,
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
    let task: Task = files::read_json(&dir.join(REQUEST))?;
    let reply = thread::scope(|scope| {
        let compiler = thread::Builder::new().name("compiler".into()).stack_size(STACK_SIZE);
        let compiler = compiler.spawn_scoped(scope, || perform(task, dir));
        compiler
            .cannot("start a thread for", dir)?
            .join()
            .unwrap_or_else(|_| std::process::exit(101))
    });
    files::write_json(
        &dir.join(REPLY),
        &reply.unwrap_or_else(|error| Reply::saying(vec![Message::error(error)])),
    )
}

fn perform(task: Task, dir: &Path) -> Result<Reply> {
    match task {
        Task::Compile(Request { root, settings, goal, skip }) => {
            let crates = root.crate_graph()?;
            let toolchain = crates.root().rustc.toolchain().map_err(|error| {
                Error::Unsupported(format!(
                    "the toolchain that built `{}` is gone ({error}); run `cargo clean` and build again",
                    crates.root().name
                ))
            })?;
            let mut job = Job::new(toolchain.sysroot, toolchain.target, crates.units()?);
            settings.apply(&mut job, crates.root().dev)?;
            job.skip = skip;
            match goal {
                Goal::Program => job.purpose = Purpose::Embed,
                Goal::Library => job.purpose = Purpose::Library,
                Goal::Export(kinds) => {
                    (job.purpose, job.emit) = (Purpose::Export, kinds);
                    (job.replay, job.relocatable) = (false, true);
                }
                Goal::Explanation { is_program } => {
                    job.purpose = if is_program { Purpose::Embed } else { Purpose::Library };
                    // The build has kept the stages' files already.
                    job.keep = None;
                    return match explain(&job) {
                        Ok(explanations) => Ok(Reply { explanations, ..Reply::default() }),
                        Err(error) => failure(error),
                    };
                }
            }
            compile(&job, &settings, dir)
        }
        Task::Link { sysroot, settings, emit, relocatable } => {
            let mut job = Job::link(sysroot, Vec::new(), vec![emit]);
            settings.apply(&mut job, false)?;
            (job.replay, job.relocatable) = (false, relocatable);
            compile(&job, &settings, dir)
        }
        Task::Inspect(inspection) => {
            Ok(Reply { report: Some(inspection.run()?), ..Reply::default() })
        }
    }
}

fn messages(diagnostics: Vec<Diagnostic>, are_errors: bool) -> Vec<Message> {
    diagnostics.into_iter().map(|each| Message::from_diagnostic(each, are_errors)).collect()
}

/// A reply with the errors of a rejected program. Any other failure stays one.
fn failure(error: warpweft_compiler::Error) -> Result<Reply> {
    match error {
        warpweft_compiler::Error::Rejected(errors) => Ok(Reply::saying(messages(errors, true))),
        error => Err(error.into()),
    }
}

fn compile(job: &Job, settings: &Settings, dir: &Path) -> Result<Reply> {
    let compiled = match warpweft_compiler::compile(job) {
        Ok(None) => return Ok(Reply::default()),
        Ok(Some(compiled)) => compiled,
        Err(error) => return failure(error),
    };
    files::write(&dir.join(IMAGE), &compiled.image.to_bytes())?;
    compiled.replay.iter().try_for_each(|object| files::write(&dir.join(REPLAY), object))?;
    for (index, artifact) in compiled.artifacts.iter().enumerate() {
        files::write(&dir.join(artifact_file(index)), &artifact.bytes)?;
    }
    let mut reply = Reply {
        artifacts: compiled.artifacts,
        ..Reply::saying(messages(compiled.warnings, false))
    };
    reply.messages.extend(settings.timings.then(|| Message::timings(&compiled.timings)));
    Ok(reply)
}
