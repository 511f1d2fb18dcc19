//! The runtime's log.

use std::fmt::Debug;
use std::sync::Mutex;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use warpweft::Result;
use warpweft::prelude::*;
use warpweft_tests::Child;

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "warpweft"
    }

    fn event(&self, event: &Event<'_>) {
        let mut lines = LINES.lock().unwrap();
        event.record(&mut |_: &Field, line: &dyn Debug| lines.push(format!("{line:?}")));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[kernel]
fn logged() {}

#[test]
fn the_log_reaches_a_subscriber_and_is_printed_only_on_request() -> Result<()> {
    let launch = || {
        let device = Device::best()?;
        // This fails if the runtime, which has logged by now, has installed a subscriber of its own.
        tracing::subscriber::set_global_default(Recorder).unwrap();
        logged().launch(&device, Grid::for_len(1))?;
        let lines = LINES.lock().unwrap().clone();
        assert!(lines.iter().any(|line| line.starts_with("`logged` ")), "{lines:?}");
        device.synchronize()
    };
    for (value, is_printed) in [("1", true), ("0", false)] {
        let Some([_, stderr]) = Child::new().env("WARPWEFT_LOG", value).output(launch)? else {
            break;
        };
        for line in ["warpweft: opened ", "warpweft: `logged` "] {
            assert_eq!(stderr.contains(line), is_printed, "{stderr}");
        }
    }
    Ok(())
}
