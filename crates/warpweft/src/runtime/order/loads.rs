//! Keeps a load in the background from deadlocking a program.
//!
//! The driver may make a load wait for the kernels that are running, and hold up other threads' launches meanwhile. If
//! a running kernel spins until one of those launches has run, nothing ever moves. So such a load does not start while
//! a kernel that can spin is in flight, and such a kernel is not launched until the load has ended.

use super::Timeline;
use super::state::State;
use crate::error::Result;
use crate::sys::lock;

impl Timeline {
    /// Runs `load`, unless a kernel that can spin may be running.
    pub fn while_nothing_spins<T>(&self, load: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        self.require_unforked()?;
        {
            // This does not go through `with`, which would count a lost device as reported to the program.
            let mut state = lock(&self.state);
            state.lost.clone().map_or(Ok(()), Err)?;
            if state.may_be_spinning() {
                return Ok(None);
            }
            state.loads += 1;
        }
        let loaded = load();
        lock(&self.state).loads -= 1;
        self.lease_ended.notify_all();
        loaded.map(Some)
    }
}

impl State {
    fn may_be_spinning(&self) -> bool {
        let mut reports = self.streams.ids().flat_map(|stream| self.streams[stream].log.reports());
        reports.any(|(_, report)| report.spins)
    }
}
