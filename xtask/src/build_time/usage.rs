//! What a command costs. CPU time, unlike the clock's, hardly depends on what else the machine does.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

const RUNS: usize = 5;

/// The use of a process and of all that it started.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// User and system time.
    pub seconds: f64,
    /// The time on the clock.
    pub elapsed: f64,
    /// The most that any one of the processes held.
    pub megabytes: f64,
}

impl Usage {
    /// Runs a command, whose output is shown only if it fails.
    pub fn of(command: &mut Command) -> Result<Usage> {
        let start = Instant::now();
        let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot run {command:?}"))?;
        let mut said = Vec::new();
        child.stderr.take().context("no pipe")?.read_to_end(&mut said)?;
        // SAFETY: it is a struct of numbers.
        let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
        // SAFETY: the child is ours, and both pointers are to values of the right type.
        let waited = unsafe { libc::wait4(child.id() as i32, &raw mut status, 0, &raw mut usage) };
        ensure!(waited > 0, io::Error::last_os_error());
        ensure!(status == 0, "{command:?} failed:\n{}", String::from_utf8_lossy(&said));
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(Usage {
            seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            elapsed: start.elapsed().as_secs_f64(),
            megabytes: usage.ru_maxrss as f64 / 1024.0,
        })
    }

    /// The run of median time, after one that fills the caches. `run` is given each one's number.
    pub fn median(run: impl FnMut(usize) -> Result<Usage>) -> Result<Usage> {
        let mut runs = (0..=RUNS).map(run).collect::<Result<Vec<_>>>()?;
        Ok(*runs[1..].select_nth_unstable_by(RUNS / 2, |a, b| a.seconds.total_cmp(&b.seconds)).1)
    }
}
