//! Shows progress and log lines to the user, from the command and from the tools that cargo starts.
//!
//! A tool cannot use its own standard error for these. rustc hides the linker's, and cargo saves rustc's
//! and replays it in later builds. So the tools append to a file, and a thread of the command copies
//! that file to the command's standard error.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError::Timeout, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use annotate_snippets::renderer::{AnsiColor, Style};
use serde::{Deserialize, Serialize};

/// When a running task is first reported, and how often after that.
const PROGRESS: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(30)];
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The destination of progress and log lines. The default is this process's standard error.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Console {
    /// The file that a [`Relay`] reads.
    pub file: Option<PathBuf>,
    /// Whether progress is hidden.
    pub is_quiet: bool,
    pub colour: bool,
}

impl Console {
    /// The relay's file, which is gone if the command has ended.
    fn open(&self) -> Option<File> {
        File::options().append(true).open(self.file.as_ref()?).ok()
    }

    pub fn writer(&self) -> Box<dyn Write + Send> {
        match self.open() {
            Some(file) => Box::new(file),
            None => Box::new(io::stderr()),
        }
    }

    pub fn stdio(&self) -> Stdio {
        self.open().map_or(io::stderr().into(), Stdio::from)
    }

    /// Runs `work`. If that takes more than a few seconds, prints a status line in cargo's style.
    pub fn with_progress<T>(&self, verb: &str, object: &str, work: impl FnOnce() -> T) -> T {
        self.report_after(PROGRESS, verb, object, work)
    }

    fn report_after<T>(
        &self,
        [mut delay, period]: [Duration; 2],
        verb: &str,
        object: &str,
        work: impl FnOnce() -> T,
    ) -> T {
        let style = if self.colour { AnsiColor::Green.on_default().bold() } else { Style::new() };
        let start = Instant::now();
        thread::scope(|scope| {
            // Dropping the sender at the end of this closure stops the thread.
            let (_running, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                while !self.is_quiet && ended.recv_timeout(delay) == Err(Timeout) {
                    let seconds = start.elapsed().as_secs();
                    let line =
                        format!("{style}{verb:>12}{style:#} {object} ({seconds} s so far)\n");
                    // A closed stream is no reason to fail the build.
                    _ = self.writer().write_all(line.as_bytes());
                    delay = period;
                }
            });
            work()
        })
    }
}

/// Copies the tools' output from a temporary file to standard error, until the relay is dropped.
#[derive(Debug)]
pub(crate) struct Relay {
    pub file: PathBuf,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Relay {
    pub fn start(dir: &Path) -> io::Result<Relay> {
        let mut file = tempfile::Builder::new().prefix(".console-").tempfile_in(dir)?;
        let (path, (stop, stopped)) = (file.path().into(), mpsc::channel());
        // On a terminal, cargo's progress bar may occupy the current line.
        let erase: &[u8] = if io::stderr().is_terminal() { b"\r\x1b[K" } else { b"" };
        let thread = thread::Builder::new().spawn(move || {
            let mut is_running = true;
            while is_running {
                is_running = stopped.recv_timeout(POLL_INTERVAL) == Err(Timeout);
                let mut text = erase.to_vec();
                if file.read_to_end(&mut text).is_ok_and(|count| count > 0) {
                    _ = io::stderr().write_all(&text);
                }
            }
        })?;
        Ok(Relay { file: path, running: Some((stop, thread)) })
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

#[test]
fn only_slow_work_is_reported() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let console = Console { file: Some(file.path().into()), ..Console::default() };
    let shown = || std::fs::read_to_string(&file).unwrap();
    let never = Duration::from_secs(3600);
    console.report_after([never; 2], "Quick", "work", || {});
    console.report_after([Duration::ZERO, never], "Slow", "work", || {
        while shown().is_empty() {
            thread::yield_now();
        }
    });
    assert!(shown().starts_with("        Slow work (") && shown().lines().count() == 1);
}
