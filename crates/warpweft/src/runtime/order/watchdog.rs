//! Cancels launches that may wait for ever because an earlier launch failed.
//!
//! A thread that panics can leave a lock held in a buffer, or a flag unset. A later launch that spins on
//! it has no failure of its own to notice, and the host may by then be blocked in the driver. So a
//! watchdog thread looks at the work in flight twice a second, and cancels each launch whose inputs are
//! poisoned. Cancelling loses nothing, since all that the launch writes would be poisoned anyway.

use std::collections::HashMap;
use std::time::Duration;

use super::Timeline;
use super::named::StaticAccess;
use super::resource::ResourceId;
use super::state::State;
use super::work::Effect;
use crate::error::{Error, Result, error};
use crate::sys::lock;

const INTERVAL: Duration = Duration::from_millis(500);

impl Timeline {
    /// Starts the thread, unless it is running. Only a device with kernels that can wait needs it.
    pub fn start_watchdog(&'static self) -> Result<()> {
        let run = move || {
            loop {
                std::thread::sleep(INTERVAL);
                lock(&self.state).cancel_doomed();
            }
        };
        self.with(|state| {
            if !state.has_watchdog {
                let thread = std::thread::Builder::new().name("warpweft-watchdog".into());
                thread.spawn(run).map_err(|why| error!(System, "cannot start a thread: {why}"))?;
                state.has_watchdog = true;
            }
            Ok(())
        })
    }
}

impl State {
    /// Works out how failures will spread through the work in flight, as retiring it would.
    fn cancel_doomed(&mut self) {
        let reports = || self.streams.ids().flat_map(|stream| self.streams[stream].log.reports());
        if !self.has_failed && reports().all(|(_, report)| report.failure_so_far().is_none()) {
            return;
        }
        let mut pending = Vec::new();
        for stream in self.streams.ids().map(|stream| &self.streams[stream]) {
            let mut touches = stream.touches.iter().copied();
            for (tick, count, entry) in stream.log.entries() {
                let uses: Vec<_> = touches.by_ref().take(count).collect();
                let (report, static_access) =
                    entry.map_or((None, None), |entry| (entry.report, entry.static_access));
                pending.push((tick, uses, report, static_access));
            }
        }
        pending.sort_by_key(|&(tick, ..)| tick);

        let mut changed: HashMap<ResourceId, Option<Error>> = HashMap::new();
        for (_, mut uses, report, static_access) in pending {
            match static_access {
                // After this entry, a global array's name refers to other memory than it does now.
                Some(StaticAccess::Binds { .. }) => return,
                Some(static_access) => uses.extend(self.resolve(static_access)),
                None => {}
            }
            let poison = |id| changed.get(&id).unwrap_or(&self.resources[id].poison).clone();
            let mut inputs = uses.iter().filter(|(_, effect)| *effect != Effect::Overwrite);
            let inherited = inputs.find_map(|&(id, _)| poison(id));
            if let (Some(cause), Some(report)) = (&inherited, report) {
                report.cancel(cause);
            }
            let cause = inherited.or_else(|| report?.failure_so_far());
            let written = uses.into_iter().filter(|(_, effect)| effect.writes());
            changed.extend(written.map(|(id, _)| (id, cause.clone())));
        }
    }
}
