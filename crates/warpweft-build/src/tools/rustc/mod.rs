//! The rustc wrapper: keeps each crate's bitcode, and links programs through the shim.

mod args;
mod recompile;
mod temporaries;

use std::env;
use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(super) use args::Args;
use temporaries::SharedDir;
pub(super) use temporaries::Temporaries;
use warpweft_plan::ONE_COMPILATION;

use super::linker::{self, Link};
use crate::catalogue::Catalogue;
use crate::error::{Context, Result};
use crate::message::Message;
use crate::session::{Inherited, STAMP, Session};
use crate::sidecar::{self, Crate, Sidecar};
use crate::{embed, files, process};

/// A command line longer than this goes into a file.
const LONGEST_COMMAND: usize = 100_000;

/// Cargo runs `wrapper [workspace-wrapper] rustc ARGS`.
pub(super) fn run(session: &Session, mut raw: Vec<OsString>) -> Result<i32> {
    let is_option = |word: &OsString| matches!(word.as_encoded_bytes(), [b'-' | b'@', ..]);
    let count = raw.iter().position(is_option).unwrap_or(raw.len());
    let programs: Vec<PathBuf> =
        session.wrapper.iter().cloned().chain(raw.drain(..count).map(PathBuf::from)).collect();
    let Some((first, rest)) = programs.split_first() else { return Ok(2) };
    let unchanged = || process::run(Command::new(first).args(rest).args(&raw));

    if raw == ["-vV"] {
        // Cargo rebuilds everything when this text changes.
        let code = unchanged()?;
        println!("warpweft-sidecar: {}", sidecar::VERSION);
        return Ok(code);
    }
    // Build scripts probe rustc through the wrapper too, but only cargo asks for artifacts in JSON.
    let args = Args::parse(&raw).filter(|args| args.lists("--json", "artifacts"));
    let out_dir = args.as_ref().and_then(|args| args.value("--out-dir")).map(PathBuf::from);
    let Some((args, out_dir)) = args.zip(out_dir.filter(|dir| dir.starts_with(&session.build_dir)))
    else {
        return unchanged();
    };

    let shared = SharedDir::enter(&out_dir)?;
    let code = match Compilation::new(session, &programs, args, out_dir) {
        Some(compilation) => compilation.run()?,
        None => unchanged()?,
    };
    shared.leave().map(|()| code)
}

/// The compilation of a crate that can end up in a program.
struct Compilation<'a> {
    session: &'a Session,
    /// The user's wrappers, followed by rustc.
    programs: &'a [PathBuf],
    args: Args,
    krate: Crate,
    out_dir: PathBuf,
    /// The file stem of rustc's outputs.
    stem: String,
    sidecar: Sidecar,
}

impl<'a> Compilation<'a> {
    fn new(
        session: &'a Session,
        programs: &'a [PathBuf],
        args: Args,
        out_dir: PathBuf,
    ) -> Option<Self> {
        let krate = args.krate(programs.last()?.clone(), session)?;
        let build_script =
            krate.name.starts_with("build_script_") && args.lists("--crate-type", "bin");
        let build_only = build_script
            || args.lists("--crate-type", "proc-macro")
            || session.explicit_target && krate.rustc.target.is_none();
        if build_only || !args.lists("--emit", "link") {
            return None;
        }
        let stem = format!("{}{}", krate.name, args.codegen("extra-filename").unwrap_or_default());
        let sidecar = Sidecar::new(&out_dir, &stem);
        Some(Compilation { session, programs, args, krate, out_dir, stem, sidecar })
    }

    fn is_linked(&self) -> bool {
        // Tests and benches have no crate type, with or without a harness.
        self.args.value("--crate-type").is_none()
            || ["bin", "cdylib", "dylib"].iter().any(|kind| self.args.lists("--crate-type", kind))
    }

    fn is_archived(&self) -> bool {
        self.args.lists("--crate-type", "staticlib")
    }

    /// Whether `Builder` needs this crate's MIR. It reads the MIR of local crates and of crates that
    /// use Warpweft.
    fn is_searched_for_closures(&self) -> bool {
        let uses_warpweft = self.args.values("--extern").any(|spec| spec.starts_with("warpweft="));
        self.session.embedding.is_none() && (uses_warpweft || !self.args.has("--cap-lints"))
    }

    fn run(&self) -> Result<i32> {
        let _lock = self.sidecar.lock()?;
        Catalogue::of(&self.session.build_dir).add(&self.krate.name, &self.sidecar)?;
        let code = self.compile()?;
        let mut messages = linker::messages(&self.sidecar)?;
        if code == 0 && self.is_archived() && !messages.iter().any(|message| message.is_error) {
            messages = self.embed_in_archive().unwrap_or_else(|error| vec![Message::error(error)]);
        }
        files::remove(&self.sidecar.scratch_dir())?;
        for message in &messages {
            eprintln!("{}", message.to_json(Path::new(""), self.args.style()));
        }
        if messages.iter().any(|message| message.is_error) {
            return Ok(1);
        }
        if code == 0 && (self.is_linked() || self.is_archived()) {
            self.depend_on_stamp()?;
        }
        Ok(code)
    }

    /// Runs rustc, fills the sidecar, and returns the exit status.
    fn compile(&self) -> Result<i32> {
        // Under LTO, rustc leaves no object for each unit, so there is no way to tell which cached
        // units are still in use.
        let incremental = self.args.codegen("incremental").is_some() && !self.args.enables("lto");
        let previous = self.sidecar.begin(incremental)?;
        self.sidecar.mark_launches(self.krate.name == "warpweft" || self.krate.can_launch())?;
        let temporaries = Temporaries::new(&self.out_dir, &self.stem, incremental);
        temporaries.remove()?;

        let mut args = self.args.clone();
        args.extend(args.bitcode_options(&self.krate));
        args.remove_codegen("incremental");
        let cache = self.sidecar.incremental_dir();
        args.extend(incremental.then(|| format!("-Cincremental={}", cache.display())));
        args.extend(self.is_searched_for_closures().then_some("--emit=mir"));
        let unit = (self.sidecar.clone(), temporaries.clone());
        let link = Link::new(self.args.codegen("linker"), self.krate.clone(), Some(unit));
        if self.is_linked() {
            args.extend([link.install(&self.sidecar.scratch_dir())?]);
        }
        let mut command = command(self.programs, &args, &self.sidecar.scratch_dir())?;
        link.pass_to(&mut command);
        command.envs(self.session.embedding.as_ref().map(|_| (ONE_COMPILATION, "1")));
        let code = process::run(&mut command)?;

        if !self.sidecar.is_committed() {
            let units = temporaries.units()?;
            match (code, units.is_empty()) {
                (0, false) => self.sidecar.commit(self.krate.clone(), units)?,
                // The user's wrapper took the outputs from a cache, and rustc never ran.
                (0, true) => recompile::fill_sidecar(self)?,
                // An error before code generation leaves rustc's cache as it was.
                (1, true) => {
                    previous.iter().try_for_each(|index| self.sidecar.write(index))?;
                }
                _ => {}
            }
        }
        temporaries.remove().map(|()| code)
    }

    fn embed_in_archive(&self) -> Result<Vec<Message>> {
        let archive = self.out_dir.join(format!("lib{}.a", self.stem));
        let objects =
            embed::objects(self.session, &self.sidecar, || files::read(&archive).map(Some))?;
        match &objects.files {
            Some(files) => embed::archive::merge(&archive, files, &self.sidecar)?,
            None => files::remove(&archive)?,
        }
        Ok(objects.messages)
    }

    fn depend_on_stamp(&self) -> Result<()> {
        let path = self.out_dir.join(format!("{}.d", self.stem));
        let stamp = env::var(STAMP).unwrap_or_default();
        let mut file = OpenOptions::new().append(true).open(&path).cannot("open", &path)?;
        writeln!(file, "\n# env-dep:{STAMP}={stamp}").cannot("write", &path)
    }
}

/// The command that runs `programs` with `args`. If it needs an argument file, that is written in
/// `dir`.
fn command(programs: &[PathBuf], args: &Args, dir: &Path) -> Result<Command> {
    let mut command = Command::new(&programs[0]);
    command.args(&programs[1..]);
    let words: Vec<_> = args.words().collect();
    if words.iter().map(|word| word.len()).sum::<usize>() < LONGEST_COMMAND {
        command.args(words);
    } else {
        files::create_dir(dir)?;
        let file = dir.join("arguments");
        files::write(&file, words.join("\n").as_bytes())?;
        command.arg(format!("@{}", file.display()));
    }
    Ok(command)
}
