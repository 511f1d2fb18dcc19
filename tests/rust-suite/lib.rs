//! Runs the tests of Rust's own `core` and `alloc` as kernels. `cargo xtask rust-suite` builds them against this crate.
//!
//! Each test is a kernel of one thread, at the default limits. A program prints one line for each test: its outcome, its
//! path, its time and any details.

use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, panic, thread};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
pub use warpweft_rust_suite_macros::test;

/// The time that a test has to load and to run.
const TIME_LIMIT: Duration = Duration::from_secs(150);

/// Holds `K/N` in a process that runs only every Nth test, from the one with index K on.
const PART: &str = "WARPWEFT_PART";

/// Holds the index of the first test to run, in a process that carries on from one whose device was lost.
const RESUME: &str = "WARPWEFT_RESUME_AT";

/// One of Rust's tests.
pub struct Case {
    /// Its path, from the program's name on.
    pub path: &'static str,
    /// Whether it has `#[ignore]`.
    pub is_ignored: bool,
    /// Whether its own body calls `catch_unwind`.
    pub unwinds: bool,
    /// With `#[should_panic]`, the text that the message must contain.
    pub panics_with: Option<&'static str>,
    /// Runs it to its end, unless it is ignored, unwinds, or is refused by the compiler.
    pub launch: Option<fn(&Device) -> Result<()>>,
}

/// What a test may return.
pub trait Verdict {
    /// Panics if the test has failed.
    fn check(self);
}

impl Verdict for () {
    fn check(self) {}
}

impl<E> Verdict for Result<(), E> {
    fn check(self) {
        assert!(self.is_ok(), "the test returned an error");
    }
}

#[kernel]
fn run<V: Verdict + 'static>(test: impl Fn() -> V) {
    test().check();
}

/// Runs a test in one thread of a device.
pub fn launch<V: Verdict + 'static>(
    device: &Device,
    test: impl Fn() -> V + Copy + Send + Sync + 'static,
) -> Result<()> {
    let stream = device.stream()?;
    run(test).launch(&stream, Grid::new(1, 1))?;
    stream.synchronize()
}

/// Whether `paths` has `path`.
pub const fn is_among(path: &str, mut paths: &[&str]) -> bool {
    while let [first, rest @ ..] = paths {
        let (mut a, mut b) = (path.as_bytes(), first.as_bytes());
        while let ([x, a_rest @ ..], [y, b_rest @ ..]) = (a, b)
            && *x == *y
        {
            (a, b) = (a_rest, b_rest);
        }
        if a.is_empty() && b.is_empty() {
            return true;
        }
        paths = rest;
    }
    false
}

/// Replaces `std::env::var`, by which some tests can be given a seed.
pub fn no_variable(_name: &str) -> Result<String, env::VarError> {
    Err(env::VarError::NotPresent)
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Passed,
    Ignored,
    /// The compiler refuses it, since it needs an operating system.
    Refused,
    /// It catches a panic, which only the host can do.
    Unwinds,
    Failed {
        cause: String,
        is_fatal: bool,
    },
}

impl Case {
    fn outcome(&self, device: &Device) -> Outcome {
        let Some(launch) = self.launch else {
            return match (self.is_ignored, self.unwinds) {
                (true, _) => Outcome::Ignored,
                (_, true) => Outcome::Unwinds,
                _ => Outcome::Refused,
            };
        };
        let result = launch(device);
        match result {
            _ if self.accepts(&result, launch) => Outcome::Passed,
            Ok(()) => Outcome::Failed { cause: "it did not panic".into(), is_fatal: false },
            Err(error) if error.kind() == ErrorKind::Panic && self.catches_a_panic(launch) => {
                Outcome::Unwinds
            }
            Err(error) => Outcome::Failed { cause: error.to_string(), is_fatal: error.is_fatal() },
        }
    }

    /// Whether a test has ended as it says. A brief message may lack the expected text, and then the panic must be the one
    /// that the CPU device reports, whose message is whole.
    fn accepts(&self, result: &Result<()>, launch: fn(&Device) -> Result<()>) -> bool {
        let (Err(error), Some(text)) = (result, self.panics_with) else {
            return result.is_ok() && self.panics_with.is_none();
        };
        let Some(found) = error.panic().filter(|_| error.kind() == ErrorKind::Panic) else {
            return false;
        };
        let is_same = |error: warpweft::Error| {
            error
                .panic()
                .is_some_and(|whole| whole.source == found.source && whole.message.contains(text))
        };
        found.message.contains(text)
            || Device::cpu().and_then(|cpu| launch(&cpu)).is_err_and(is_same)
    }

    /// Whether the test panics on the CPU device, and still ends well.
    fn catches_a_panic(&self, launch_it: fn(&Device) -> Result<()>) -> bool {
        static HOOK: Once = Once::new();
        static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
        let cpu = Device::cpu().expect("there is always a CPU device");
        HOOK.call_once(|| {
            // The device installs a hook at its first launch, and that one hides a kernel's panics from earlier hooks.
            launch(&cpu, || ()).expect("the CPU device runs an empty kernel");
            let previous = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                HAS_PANICKED.store(true, Relaxed);
                previous(info);
            }));
        });
        HAS_PANICKED.store(false, Relaxed);
        launch_it(&cpu).is_ok() && HAS_PANICKED.load(Relaxed)
    }
}

/// Runs the tests whose paths contain one of the program's arguments, or all if it has none.
pub fn main(cases: &[&'static Case]) {
    let wanted = Vec::from_iter(env::args().skip(1));
    let first = env::var(RESUME).map_or(0, |index| index.parse().expect("it is an index"));
    let (device, mut has_failed) = (Device::best().expect("there is a device"), first > 0);
    let part = env::var(PART).ok().and_then(|text| {
        let (part, parts) = text.split_once('/')?;
        part.parse::<usize>().ok().zip(parts.parse::<usize>().ok())
    });
    let (part, parts) = part.unwrap_or((0, 1));
    for (index, &case) in cases.iter().enumerate().skip(first) {
        if index % parts != part
            || !wanted.is_empty() && !wanted.iter().any(|part| case.path.contains(part))
        {
            continue;
        }
        let (start, (sender, receiver), device) = (Instant::now(), mpsc::channel(), device.clone());
        thread::spawn(move || sender.send(case.outcome(&device)));
        let outcome = receiver.recv_timeout(TIME_LIMIT).unwrap_or_else(|error| {
            let is_late = error == RecvTimeoutError::Timeout;
            let cause = if is_late { "it ran out of time" } else { "the host panicked" };
            Outcome::Failed { cause: cause.into(), is_fatal: true }
        });
        let (word, details) = match &outcome {
            Outcome::Passed => ("passed", ""),
            Outcome::Ignored => ("ignored", ""),
            Outcome::Refused => ("refused", ""),
            Outcome::Unwinds => ("unwinds", ""),
            Outcome::Failed { cause, .. } => ("FAILED", cause.lines().next().unwrap_or_default()),
        };
        println!("@ {word} {} {:.2} s {details}", case.path, start.elapsed().as_secs_f64());
        has_failed |= matches!(outcome, Outcome::Failed { .. });
        if let Outcome::Failed { is_fatal: true, .. } = outcome {
            let mut again = Command::new(env::current_exe().expect("the program has a path"));
            let error = again.args(&wanted).env(RESUME, (index + 1).to_string()).exec();
            panic!("cannot start again: {error}");
        }
    }
    process::exit(has_failed.into());
}

#[cfg(test)]
mod tests {
    use super::{Case, Device, Outcome, Result, is_among, launch};

    fn outcome(panics_with: Option<&'static str>, run: fn(&Device) -> Result<()>) -> Outcome {
        Case { path: "", is_ignored: false, unwinds: false, panics_with, launch: Some(run) }
            .outcome(&Device::cpu().unwrap())
    }

    #[test]
    fn a_test_passes_only_if_it_ends_as_it_says() {
        let returns = |device: &Device| launch(device, || ());
        let panics =
            |device: &Device| launch(device, || assert!(std::hint::black_box(false), "boom"));
        let errs = |device: &Device| launch(device, || Err::<(), u8>(1));
        assert_eq!(outcome(None, returns), Outcome::Passed);
        assert_eq!(outcome(Some("oo"), panics), Outcome::Passed);
        let failures = [
            outcome(Some(""), returns),
            outcome(None, panics),
            outcome(Some("bang"), panics),
            outcome(None, errs),
        ];
        assert!(
            failures.iter().all(|outcome| matches!(outcome, Outcome::Failed { .. })),
            "{failures:?}"
        );
    }

    #[test]
    fn only_whole_paths_are_refused() {
        assert!(is_among("a::b", &["a", "a::b"]) && !is_among("a::b", &["a::bc", "a::", "a::c"]));
    }
}
