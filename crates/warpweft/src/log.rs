//! The runtime's log of its decisions and fallbacks, and its notices of slow work.
//!
//! Each line is a `tracing` event with the target `warpweft`. `WARPWEFT_LOG` also prints the lines to
//! standard error. It installs no subscriber for that, since a process has only one global subscriber,
//! which belongs to the program.

use std::fmt::Arguments;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use tracing::Level;
use tracing::level_filters::LevelFilter;

static IS_PRINTED: LazyLock<bool> = LazyLock::new(|| {
    std::env::var_os("WARPWEFT_LOG").is_some_and(|value| !value.is_empty() && value != "0")
});

/// Logs a line: at `TRACE` if it comes with every launch, and otherwise at `DEBUG`. A subscriber is user
/// code, so do not log under a device's lock or on a kernel's thread.
macro_rules! log {
    ($level:ident, $($line:tt)+) => {
        if $crate::log::is_enabled(tracing::Level::$level) {
            $crate::log::write(tracing::Level::$level, format_args!($($line)+));
        }
    };
}

pub(crate) use log;

#[inline]
pub(crate) fn is_enabled(level: Level) -> bool {
    *IS_PRINTED || level <= LevelFilter::current()
}

#[cold]
pub(crate) fn write(level: Level, line: Arguments<'_>) {
    match level {
        Level::TRACE => tracing::trace!(target: "warpweft", "{line}"),
        _ => tracing::debug!(target: "warpweft", "{line}"),
    }
    if *IS_PRINTED {
        eprintln!("warpweft: {line}");
    }
}

/// Runs `action`, and says on standard error what is happening if that takes more than a few seconds.
pub fn announce_if_slow<T>(what: Arguments<'_>, action: impl FnOnce() -> T) -> T {
    let notice = format!("warpweft: still {what}");
    with_alarm(Duration::from_secs(3), move || eprintln!("{notice}"), action)
}

/// Runs `action`, and calls `alarm` on another thread if it is still running after `delay`.
fn with_alarm<T>(
    delay: Duration,
    alarm: impl FnOnce() + Send + 'static,
    action: impl FnOnce() -> T,
) -> T {
    let (_running, ended) = mpsc::channel::<()>();
    let timer = std::thread::Builder::new().name("warpweft-progress".into()).spawn(move || {
        if ended.recv_timeout(delay) == Err(mpsc::RecvTimeoutError::Timeout) {
            alarm();
        }
    });
    if let Err(why) = timer {
        log!(DEBUG, "cannot start the thread that announces slow work: {why}");
    }
    action()
}

#[test]
fn the_alarm_goes_off_only_while_the_action_runs() {
    let (ring, rung) = mpsc::channel();
    with_alarm(Duration::ZERO, move || ring.send(()).unwrap(), || rung.recv().unwrap());
    let (ring, rung) = mpsc::channel();
    with_alarm(Duration::from_secs(600), move || ring.send(()).unwrap(), || ());
    assert_eq!(rung.recv(), Err(mpsc::RecvError));
}
