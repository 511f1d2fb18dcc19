//! Shows the `tracing` events of the compiler and the build tools when `WARPWEFT_LOG` is set.
//!
//! Warpweft's own processes [`install`] the subscriber globally. In a user's process, such as a build
//! script, the global subscriber is the user's to choose. So [`log!`](crate::log!) and [`OrLog`] enable
//! Warpweft's subscriber for just one event.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, OnceLock};

pub use tracing::debug;
use tracing::dispatcher::{self, DefaultGuard, Dispatch};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;

static SUBSCRIBER: OnceLock<Option<Dispatch>> = OnceLock::new();

/// Emits a debug event, which `WARPWEFT_LOG` shows in any process.
#[doc(hidden)]
#[macro_export]
macro_rules! log {
    ($($event:tt)+) => {{
        let _guard = $crate::log::enter();
        $crate::log::debug!($($event)+)
    }};
}

/// Logs an error that the caller recovers from.
pub trait OrLog<T> {
    /// Like [`Result::ok`], but logs an error after `consequence`, which says what happens instead.
    fn or_log(self, consequence: impl Display) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    fn or_log(self, consequence: impl Display) -> Option<T> {
        self.inspect_err(|error| log!(target: "warpweft::fallback", "{consequence}: {error}")).ok()
    }
}

/// Sends the events of all this process's threads to `writer`.
pub fn install(writer: impl Write + Send + 'static) {
    if let Some(subscriber) = SUBSCRIBER.get_or_init(|| subscriber(writer)) {
        // It fails only if this function has been called before.
        _ = dispatcher::set_global_default(subscriber.clone());
    }
}

/// Shows this thread's events while the guard lives. They go to standard error, unless [`install`] chose a writer.
pub fn enter() -> Option<DefaultGuard> {
    SUBSCRIBER.get_or_init(|| subscriber(io::stderr())).as_ref().map(dispatcher::set_default)
}

fn subscriber(writer: impl Write + Send + 'static) -> Option<Dispatch> {
    let filter = filter(&env::var_os("WARPWEFT_LOG")?.to_string_lossy())?;
    let lines = tracing_subscriber::fmt::layer().with_writer(Mutex::new(writer));
    let lines = lines.without_time().with_level(false);
    Some(Dispatch::new(tracing_subscriber::registry().with(lines).with(filter)))
}

/// The events that a value of `WARPWEFT_LOG` selects: a level, a list of `target=level`, or else all debug events.
fn filter(value: &str) -> Option<Targets> {
    let is_filter = value.contains('=') || ["info", "trace"].contains(&value);
    match value.parse() {
        _ if ["", "0"].contains(&value) => None,
        Ok(targets) if is_filter => Some(targets),
        _ => Some(Targets::new().with_default(LevelFilter::DEBUG)),
    }
}

#[test]
fn the_variable_is_a_switch_a_level_or_a_list_of_targets() {
    use tracing::Level;
    let shows =
        |value, level| filter(value).is_some_and(|filter| filter.would_enable("a::b", &level));
    for value in ["1", "true", "debug", "a=debug", "a::b=debug,c=trace"] {
        assert!(shows(value, Level::DEBUG) && !shows(value, Level::TRACE), "{value}");
    }
    for value in ["", "0", "info", "c=debug"] {
        assert!(!shows(value, Level::DEBUG), "{value}");
    }
    assert!(shows("trace", Level::TRACE));
}
