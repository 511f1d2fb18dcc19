//! One compilation's temporary folder, time limit and log, and the programs that it runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use warpweft_compiler::log;
use warpweft_compiler::log::OrLog;

use crate::error::{Context, Error, Result};
use crate::sys::{self, ProcessGroup};

/// The default time limit.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(600);

/// The prefix of the name of each session's folder.
pub(crate) const PREFIX: &str = "warpweft-session-";

pub(crate) struct Session {
    dir: TempDir,
    /// Locked while the folder is in use, so that the folder of a killed process can be recognised and
    /// removed.
    _lock: File,
    files: AtomicUsize,
    start: Instant,
    limit: Duration,
    /// Each command that ran, with its time.
    commands: Mutex<String>,
}

/// The result of running a program.
pub(crate) struct Outcome {
    pub succeeded: bool,
    /// The program's standard output and error.
    pub log: String,
}

impl Session {
    /// A session whose folder is in `parent`.
    pub fn new(parent: &Path, limit: Duration) -> Result<Session> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).permissions(sys::private_permissions());
        let dir = builder.tempdir_in(parent).cannot("write in", parent)?;
        let lock = File::open(dir.path()).cannot("open", dir.path())?;
        lock.try_lock().or_log("the temporary folder is not locked");
        let (files, commands) = Default::default();
        Ok(Session { dir, _lock: lock, files, start: Instant::now(), limit, commands })
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// A new path in the folder, whose file name ends in `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(format!("{:02}-{name}", self.files.fetch_add(1, Relaxed)))
    }

    /// Writes a new file.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, bytes).cannot("write", &path).map(|()| path)
    }

    pub fn commands(&self) -> String {
        self.commands.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Polls `ready` until it returns a value, or the time limit passes.
    pub fn wait<T>(
        &self,
        tool: &'static str,
        mut ready: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            if let Some(value) = ready()? {
                return Ok(value);
            } else if self.start.elapsed() >= self.limit {
                return Err(Error::Timeout { tool, limit: self.limit });
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Runs a program. Exit status 1 is an ordinary failure, and any other failure is a crash.
    pub fn run(&self, tool: &'static str, command: &mut Command) -> Result<Outcome> {
        self.run_with(tool, command, Stdio::null())
    }

    /// Like [`run`](Self::run), with the given standard input.
    pub fn run_with(
        &self,
        tool: &'static str,
        command: &mut Command,
        input: Stdio,
    ) -> Result<Outcome> {
        let (path, start) = (self.path("log"), Instant::now());
        let log = File::create(&path).cannot("write", &path)?;
        command.stdin(input).stdout(log.try_clone().cannot("write", &path)?).stderr(log);
        let group = ProcessGroup::spawn(command.env("TMPDIR", self.dir()));
        let mut group = group.cannot("run", command.get_program())?;
        let status = self.wait(tool, || group.0.try_wait().cannot("wait for", tool))?;

        let words = [command.get_program()].into_iter().chain(command.get_args());
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        let line = format!("{tool}, {} ms: {}\n", start.elapsed().as_millis(), words.join(" "));
        log!("{}", line.trim_end());
        self.commands.lock().unwrap_or_else(PoisonError::into_inner).push_str(&line);
        let log = String::from_utf8_lossy(&read(&path)?).trim_end().to_owned();
        // clang catches its own crashes and exits with status 1, so look for its message.
        let has_crashed = log.lines().any(|line| line.starts_with("PLEASE submit a bug report"));
        if status.success() || status.code() == Some(1) && !has_crashed {
            return Ok(Outcome { succeeded: status.success(), log });
        }
        let log = log.lines().take(20).collect::<Vec<_>>().join("\n");
        Err(Error::Crash { tool, status: status.to_string(), log })
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).cannot("read", path)
}
