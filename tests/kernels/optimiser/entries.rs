//! Finds out which of its entries a kernel ran through, so that no test passes by never taking the fast one.

use std::cell::Cell;
use std::sync::Once;

use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use warpweft::Result;
use warpweft::prelude::*;

use super::compare::salvaged;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    General,
    Checked,
    Fast,
}

/// Only optimised builds have them, and the CPU runs rustc's own code.
pub fn has_fast_entries(device: &Device) -> Result<bool> {
    Ok(!cfg!(debug_assertions) && *device != Device::cpu()?)
}

/// A kernel starts with this, on the buffer that [`with_entry`] lends.
#[inline(always)]
pub fn note_entry(note: &[DeviceCell<u32>]) {
    if let (Some(note), 0) = (note.first(), thread::global_rank()) {
        note.set(warpweft::__private::intrinsics::fast_axes().min(1));
    }
}

/// Runs a launch to its end or its panic, and gives the entry that it took.
pub fn with_entry<T>(
    device: &Device,
    launch: impl FnOnce(&mut Buffer<u32>) -> T,
) -> Result<(T, Entry)> {
    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Watch)).unwrap()
    });
    let mut note = device.zeroed(1)?;
    TOOK_CHECKED.set(false);
    let outcome = launch(&mut note);
    let entry = match (TOOK_CHECKED.get(), salvaged(&note, &device.stream()?)? == [1]) {
        (_, false) => Entry::General,
        (true, true) => Entry::Checked,
        (false, true) => Entry::Fast,
    };
    Ok((outcome, entry))
}

thread_local! {
    static TOOK_CHECKED: Cell<bool> = const { Cell::new(false) };
}

/// Reads the log, since a kernel cannot tell its checked entry from its fast one.
struct Watch;

impl<S: Subscriber> Layer<S> for Watch {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if format!("{event:?}").contains("takes its checked entry") {
            TOOK_CHECKED.set(true);
        }
    }
}
