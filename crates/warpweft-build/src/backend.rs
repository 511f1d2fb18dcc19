//! The tasks that the device compiler does in a [`worker`] process, because LLVM can abort.

use std::ffi::OsString;
use std::mem;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use warpweft_compiler::explain::{Explanation, explain};
use warpweft_compiler::inspect::{Inspection, Report};
use warpweft_compiler::worker::{self, Attachments};
use warpweft_compiler::{Artifact, Diagnostic, Job, Kind, Purpose, log};
use warpweft_image::{Image, Key};

use crate::console::Console;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::message::Message;
use crate::settings::Settings;
use crate::sidecar::Sidecar;
use crate::tools::Role;

/// The means to start the device compiler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Backend {
    /// An executable that can act as [`Role::Compiler`].
    pub executable: PathBuf,
    pub console: Console,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    /// The crate whose kernels, with those of its dependencies, are compiled.
    pub root: Sidecar,
    pub settings: Settings,
    pub goal: Goal,
    /// The kernels to leave out.
    pub skip: Vec<Key>,
    /// The folder that keeps compiled kernels.
    pub cache: PathBuf,
}

impl Request {
    /// A request for all the kernels of a crate that was built in Warpweft's own `target_dir`.
    pub fn new(root: Sidecar, settings: Settings, goal: Goal, target_dir: &Path) -> Self {
        Request { root, settings, goal, skip: Vec::new(), cache: target_dir.join("kernel-cache") }
    }
}

/// The product of a crate's device compilation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Goal {
    Program,
    Library,
    Export(Vec<Kind>),
    /// The findings of `explain`, for the code that a program or a library would get.
    Explanation {
        is_program: bool,
    },
}

/// A task for the worker.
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

/// The result of a task. A compilation gives no image if it has errors or no kernels.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    #[serde(skip)]
    pub image: Option<Image>,
    /// The host object files for the replay device.
    #[serde(skip)]
    pub replay: Vec<Vec<u8>>,
    pub artifacts: Vec<Artifact>,
    pub report: Option<Report>,
    pub explanations: Vec<Explanation>,
    pub messages: Vec<Message>,
}

impl Reply {
    fn with_messages(messages: Vec<Message>) -> Reply {
        Reply { messages, ..Reply::default() }
    }

    pub fn failed(&self) -> bool {
        self.messages.iter().any(|message| message.is_error)
    }

    /// Separates the binary parts: the image, which is empty if absent, the artifacts, and the replay objects.
    fn detach(mut self) -> (Reply, Attachments) {
        let image = self.image.take().map(|image| image.to_bytes()).unwrap_or_default();
        let artifacts = self.artifacts.iter_mut().map(|artifact| mem::take(&mut artifact.bytes));
        let attachments =
            [image].into_iter().chain(artifacts).chain(self.replay.drain(..)).collect();
        (self, attachments)
    }

    /// The inverse of [`detach`](Self::detach).
    fn attach(mut self, attachments: Attachments) -> std::io::Result<Reply> {
        let mut attachments = attachments.into_iter();
        let mut next = || attachments.next().unwrap_or_default();
        self.image = Image::read_all(&next()).map_err(std::io::Error::other)?.pop();
        self.artifacts.iter_mut().for_each(|artifact| artifact.bytes = next());
        self.replay = attachments.collect();
        Ok(self)
    }
}

impl Backend {
    pub fn compile(&self, request: &Request) -> Result<Reply> {
        let crates = request.root.crate_graph()?;
        let name = &crates.root().name;
        if !crates.can_have_kernels() {
            log!("`{name}` does not depend on Warpweft, so it has no device code");
            return Ok(Reply::default());
        }
        log!("compiling `{name}` for {:?}, with {:?}", request.goal, request.settings);
        let parent = request.root.scratch_dir();
        files::create_dir(&parent)?;
        let run = || self.run(&Task::Compile(request.clone()), &parent);
        self.console.with_progress("Generating", &format!("device code for `{name}`"), run)
    }

    /// Compiles `request` again without each kernel that `reply` rejects and that `is_unused` accepts.
    ///
    /// This can take several rounds, because a stage finds its errors only once earlier stages pass.
    pub fn retry_without(
        &self,
        mut request: Request,
        mut reply: Reply,
        is_unused: impl Fn(Key) -> bool,
    ) -> Result<Reply> {
        while reply.failed() {
            let skipped = request.skip.len();
            for Message { kernel, text, .. } in &reply.messages {
                if let Some(key) =
                    kernel.filter(|&key| !request.skip.contains(&key) && is_unused(key))
                {
                    log!("leaving out a kernel that is never launched: {text}");
                    request.skip.push(key);
                }
            }
            if request.skip.len() == skipped {
                break;
            }
            reply = self.compile(&request)?;
        }
        Ok(reply)
    }

    /// Runs a task in the worker, which uses a temporary folder under `parent`.
    pub fn run(&self, task: &Task, parent: &Path) -> Result<Reply> {
        let Backend { executable, console } = self;
        let (dir, start) =
            (tempfile::tempdir_in(parent).cannot("write in", parent)?, Instant::now());
        let dir = dir.path();
        let command = worker::command(executable, &Role::Compiler.program_name(), dir, task);
        let output = command.cannot("write in", dir)?.stdout(console.stdio()).output();
        let output = output.cannot("run", executable)?;
        log!("the device compiler ended after {:.2?} ({})", start.elapsed(), output.status);

        let stderr = String::from_utf8_lossy(&output.stderr);
        if output.status.success()
            && let Some((reply, attachments)) = worker::reply::<Reply>(dir).cannot("read", dir)?
        {
            eprint!("{stderr}");
            return reply.attach(attachments).cannot("read the image of", executable);
        }
        Ok(Reply::with_messages(vec![crash(task, output.status, stderr.trim())]))
    }
}

/// The error for a worker that gave no reply.
fn crash(task: &Task, status: ExitStatus, stderr: &str) -> Message {
    if status.code() == Some(worker::PROTOCOL_FAILURE) {
        return Message::error(stderr);
    }
    let files = match task {
        Task::Compile(Request { settings, .. }) | Task::Link { settings, .. } => &settings.link,
        Task::Inspect(inspection) => std::slice::from_ref(&inspection.file),
    };
    let files: Vec<_> = files.iter().map(|file| format!("`{}`", file.display())).collect();
    if !files.is_empty() {
        log!("the device compiler's last output was: {stderr}");
        // A foreign file is the likely cause, and LLVM's fatal error is the only description of its problem.
        let reason = stderr.lines().find_map(|line| line.strip_prefix("LLVM ERROR: "));
        return Message {
            help: Some("the code may be damaged, or need a newer `--arch`".into()),
            ..Message::error(format!(
                "cannot compile {}: {}",
                files.join(" with "),
                reason.unwrap_or("the device compiler stopped")
            ))
        };
    }
    let lines: Vec<_> = stderr.lines().take(40).collect();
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

/// Runs as the worker, and exits.
pub(crate) fn serve(args: &[OsString]) -> ! {
    worker::serve(args, |task| {
        let failed = |error| Reply::with_messages(vec![Message::error(error)]);
        perform(task).unwrap_or_else(failed).detach()
    })
}

fn perform(task: Task) -> Result<Reply> {
    match task {
        Task::Compile(Request { root, settings, goal, skip, cache }) => {
            let crates = root.crate_graph()?;
            let toolchain = crates.root().rustc.toolchain().map_err(|error| {
                Error::Unsupported(format!(
                    "the toolchain that built `{}` is gone ({error}); run `cargo clean` and build again",
                    crates.root().name
                ))
            })?;
            let mut job = Job::new(toolchain.sysroot, toolchain.target, crates.units()?);
            settings.apply(&mut job, crates.root().dev)?;
            (job.skip, job.cache) = (skip, Some(cache));
            match goal {
                Goal::Program => job.purpose = Purpose::Embed,
                Goal::Library => job.purpose = Purpose::Library,
                Goal::Export(kinds) => {
                    (job.purpose, job.emit) = (Purpose::Export, kinds);
                    (job.replay, job.relocatable) = (false, true);
                }
                Goal::Explanation { is_program } => {
                    job.purpose = if is_program { Purpose::Embed } else { Purpose::Library };
                    // The build has already written the files for `--keep`.
                    job.keep = None;
                    return match explain(&job) {
                        Ok(explanations) => Ok(Reply { explanations, ..Reply::default() }),
                        Err(error) => failure(error),
                    };
                }
            }
            compile(&job, &settings)
        }
        Task::Link { sysroot, settings, emit, relocatable } => {
            let mut job = Job::link(sysroot, Vec::new(), vec![emit]);
            settings.apply(&mut job, false)?;
            (job.replay, job.relocatable) = (false, relocatable);
            compile(&job, &settings)
        }
        Task::Inspect(inspection) => {
            Ok(Reply { report: Some(inspection.run()?), ..Reply::default() })
        }
    }
}

fn messages(diagnostics: Vec<Diagnostic>, are_errors: bool) -> Vec<Message> {
    diagnostics.into_iter().map(|each| Message::from_diagnostic(each, are_errors)).collect()
}

/// Turns the errors of a rejected program into a reply. Any other failure stays an error.
fn failure(error: warpweft_compiler::Error) -> Result<Reply> {
    match error {
        warpweft_compiler::Error::Rejected(errors) => {
            Ok(Reply::with_messages(messages(errors, true)))
        }
        error => Err(error.into()),
    }
}

fn compile(job: &Job, settings: &Settings) -> Result<Reply> {
    let compiled = match warpweft_compiler::compile(job) {
        Ok(None) => return Ok(Reply::default()),
        Ok(Some(compiled)) => compiled,
        Err(error) => return failure(error),
    };
    let mut reply = Reply {
        image: Some(compiled.image),
        replay: compiled.replay,
        artifacts: compiled.artifacts,
        ..Reply::with_messages(messages(compiled.warnings, false))
    };
    reply.messages.extend(settings.timings.then(|| Message::timings(&compiled.timings)));
    Ok(reply)
}
