//! Collects the runtime's log, from all threads.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Mutex;

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// How often each line has been logged.
static LINES: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

struct Recorder;

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, line: &dyn Debug| {
            *LINES.lock().unwrap().entry(format!("{line:?}")).or_default() += 1
        });
    }
}

pub fn start() {
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Recorder)).unwrap();
}

/// The distinct lines so far that have this text.
pub fn lines(text: &str) -> Vec<String> {
    LINES.lock().unwrap().keys().filter(|line| line.contains(text)).cloned().collect()
}

/// The number of lines so far that have this text.
pub fn count(text: &str) -> usize {
    LINES
        .lock()
        .unwrap()
        .iter()
        .filter(|(line, _)| line.contains(text))
        .map(|(_, count)| count)
        .sum()
}

/// Fails unless a kernel's launches have taken variants of exactly these forms.
#[track_caller]
pub fn assert_forms(kernel: &str, expected: &[&str]) {
    let start = format!("`{kernel}` takes its variant with ");
    let found = Vec::from_iter(lines(&start).into_iter().map(|line| line.replace(&start, "")));
    let mut expected = expected.to_vec();
    expected.sort();
    assert_eq!(found, expected, "`{kernel}`");
}
