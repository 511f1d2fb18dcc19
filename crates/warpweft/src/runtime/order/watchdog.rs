//! Cancels launches that may wait for ever because an earlier launch failed.
//!
//! A thread that panics can leave a lock held in a buffer, or a flag unset. A later launch that spins on
//! it has no failure of its own to notice, and the host may by then be blocked in the driver. So a thread
//! looks at the work in flight twice a second, and marks the report of each launch whose inputs stem from
//! a failure. Nothing is lost by ending one: all that it writes would have carried that failure anyway.

use std::collections::HashMap;
use std::time::Duration;

use super::Timeline;
use super::named::Naming;
use super::resource::ResourceId;
use super::state::State;
use super::work::Effect;
use crate::error::{Error, Result, error};
use crate::sys::lock;

const INTERVAL: Duration = Duration::from_millis(500);

impl Timeline {
    /// Starts the thread, unless it is running. Only a device with kernels that can wait needs it.
    pub fn start_watchdog(&'static self) -> Result<()> {
        let watch = move || {
            loop {
                std::thread::sleep(INTERVAL);
                lock(&self.state).cancel_doomed();
            }
        };
        self.with(|state| {
            if !state.has_watchdog {
                let thread = std::thread::Builder::new().name("warpweft-watchdog".into());
                thread
                    .spawn(watch)
                    .map_err(|why| error!(System, "cannot start a thread: {why}"))?;
                state.has_watchdog = true;
            }
            Ok(())
        })
    }
}

impl State {
    /// Works out how failures will spread through the work in flight, as retiring it would.
    fn cancel_doomed(&mut self) {
        let watches = || self.streams.ids().flat_map(|stream| self.streams[stream].log.watches());
        if !self.has_failed && watches().all(|(_, watch)| watch.failure_so_far().is_none()) {
            return;
        }
        let mut pending = Vec::new();
        for stream in self.streams.ids().map(|stream| &self.streams[stream]) {
            let mut touches = stream.touches.iter().copied();
            for (tick, count, entry) in stream.log.entries() {
                let uses: Vec<_> = touches.by_ref().take(count).collect();
                let (watch, naming) =
                    entry.map_or((None, None), |entry| (entry.watch, entry.naming));
                pending.push((tick, uses, watch, naming));
            }
        }
        pending.sort_by_key(|&(tick, ..)| tick);

        let mut changed: HashMap<ResourceId, Option<Error>> = HashMap::new();
        for (_, mut uses, watch, naming) in pending {
            match naming {
                // From here on, a name stands for other memory than it does now.
                Some(Naming::Binds { .. }) => return,
                Some(naming) => uses.extend(self.resolve(naming)),
                None => {}
            }
            let poison = |id| changed.get(&id).unwrap_or(&self.resources[id].poison).clone();
            let mut inputs = uses.iter().filter(|(_, effect)| *effect != Effect::Overwrite);
            let inherited = inputs.find_map(|&(id, _)| poison(id));
            if let (Some(cause), Some(watch)) = (&inherited, watch) {
                watch.cancel(cause);
            }
            let cause = inherited.or_else(|| watch?.failure_so_far());
            let written = uses.into_iter().filter(|(_, effect)| effect.writes());
            changed.extend(written.map(|(id, _)| (id, cause.clone())));
        }
    }
}
