//! The linker shim: compiles a program's kernels, and adds them to the real linker's inputs.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use warpweft_compiler::log;

use super::Role;
use super::rustc::Temporaries;
use crate::embed::{self, Objects};
use crate::error::{Context, Error, Result};
use crate::message::{Message, Style};
use crate::session::{Inherited, Session};
use crate::sidecar::{Crate, Sidecar};
use crate::{files, process};

/// The configuration that the rustc or rustdoc wrapper passes to the shim.
#[derive(Serialize, Deserialize)]
pub(super) struct Link {
    /// The real linker.
    linker: PathBuf,
    krate: Crate,
    /// The crate's sidecar and temporary files. It is `None` for a doctest, whose file names rustdoc
    /// chooses.
    unit: Option<(Sidecar, Temporaries)>,
}

impl Inherited for Link {
    const VARIABLE: &str = "__WARPWEFT_LINK";
}

impl Link {
    pub fn new(linker: Option<&str>, krate: Crate, unit: Option<(Sidecar, Temporaries)>) -> Self {
        Link { linker: linker.unwrap_or("cc").into(), krate, unit }
    }

    /// Installs the shim under `dir`, and returns the option that makes rustc use it.
    pub fn install(&self, dir: &Path) -> Result<String> {
        let executable = env::current_exe().cannot("find", "the running program")?;
        let shim = Role::Linker.install(&executable, dir, &self.linker)?;
        Ok(format!("-Clinker={}", shim.display()))
    }
}

/// The file in which the shim saves its diagnostics. rustc hides a linker's output, so the rustc
/// wrapper prints them.
fn messages_file(sidecar: &Sidecar) -> PathBuf {
    sidecar.scratch_dir().join("messages.json")
}

/// Reads the diagnostics that the shim saved for this crate.
pub(super) fn messages(sidecar: &Sidecar) -> Result<Vec<Message>> {
    let file = messages_file(sidecar);
    if file.exists() { files::read_json(&file) } else { Ok(Vec::new()) }
}

pub(super) fn run(session: &Session, mut args: Vec<OsString>) -> Result<i32> {
    let link = Link::inherit()?;
    let output = output(&args)?;
    let (sidecar, temporaries) = match link.unit.clone() {
        Some(unit) => unit,
        None => {
            let dir = output.parent().unwrap_or(&output);
            let sidecar = Sidecar::new(dir, "doctest");
            sidecar.begin(false)?;
            (sidecar, Temporaries::everything_in(dir))
        }
    };
    if !sidecar.is_committed() {
        sidecar.commit(link.krate.clone(), temporaries.units()?)?;
    }

    let trial = || {
        let linked = Command::new(&link.linker).args(&args).output().cannot("run", &link.linker)?;
        if !linked.status.success() {
            log!("the trial link failed: {}", String::from_utf8_lossy(&linked.stderr));
        }
        let program = linked.status.success().then(|| files::read(&output)).transpose()?;
        files::remove(&output).map(|()| program)
    };
    let Objects { files: objects, image, messages } = embed::objects(session, &sidecar, trial)
        .unwrap_or_else(|error| Objects {
            messages: vec![Message::error(error)],
            ..Objects::default()
        });

    if link.unit.is_some() {
        files::write_json(&messages_file(&sidecar), &messages)?;
    } else {
        messages
            .iter()
            .for_each(|message| eprint!("{}", message.render(Path::new(""), Style::default())));
    }
    let Some(objects) = objects else {
        // The rustc wrapper fails the build, so report success to avoid a second error from rustc about
        // the linker. A doctest has no such wrapper.
        return Ok(i32::from(link.unit.is_none()));
    };
    // The objects go before the libraries, which may have to supply their symbols.
    let first_object = args.iter().position(|arg| arg.as_encoded_bytes().ends_with(b".o"));
    let at = first_object.unwrap_or(args.len());
    args.splice(at..at, objects.into_iter().map(OsString::from));
    let run = || process::run(Command::new(&link.linker).args(&args));
    image.map_or_else(run, |image| image.link(&output, run))
}

/// The file that the linker is to write.
fn output(args: &[OsString]) -> Result<PathBuf> {
    let mut all = Vec::new();
    for arg in args {
        // rustc passes a long command line in a file, with one argument on each line and with `\` and
        // space escaped.
        match arg.to_str().and_then(|arg| arg.strip_prefix('@')).map(fs::read_to_string) {
            Some(Ok(text)) => {
                all.extend(
                    text.lines().map(|line| line.replace("\\ ", " ").replace("\\\\", "\\").into()),
                );
            }
            _ => all.push(arg.clone()),
        }
    }
    let output = all.into_iter().skip_while(|arg| arg != "-o").nth(1);
    output.map(PathBuf::from).ok_or_else(|| {
        Error::Unsupported("the linker is not one that takes `-o`, as those of Linux do".into())
    })
}
