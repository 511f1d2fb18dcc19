//! Finds out which of a kernel's entries a launch takes, from the runtime's log.

use std::sync::mpsc;

use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Runs `launch`, and returns whether it took a fast entry.
pub fn is_fast(launch: impl FnOnce() -> warpweft::Result<()>) -> warpweft::Result<bool> {
    let (sender, lines) = mpsc::channel();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(Lines(sender)), launch)?;
    Ok(lines.try_iter().any(|line| line.contains("takes its fast entry")))
}

struct Lines(mpsc::Sender<String>);

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.0.send(format!("{event:?}")).expect("the receiver outlives the subscriber");
    }
}
