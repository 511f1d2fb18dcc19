//! Cancels launches that may wait for ever because an earlier launch failed.
//!
//! A thread that panics can leave a lock held in a buffer, or a flag unset. A later launch that spins on
//! it has no failure of its own to notice, and the host may by then be blocked in the driver. So a
//! watchdog thread looks at the work in flight twice a second, and cancels each launch whose inputs are
//! poisoned. Cancelling loses nothing, since all that the launch writes would be poisoned anyway.
//!
//! The thread that holds the device's lock may itself be blocked in the driver, behind another whose call waits for
//! the GPU, as loading a module does. So it lends the state to the watchdog during each call into the back end.

use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::{Mutex, TryLockError};
use std::time::Duration;

use super::Timeline;
use super::named::StaticAccess;
use super::resource::ResourceId;
use super::state::State;
use super::stream::StreamId;
use super::work::Effect;
use crate::backend::Queue;
use crate::error::{Error, Result, error};
use crate::sys::lock;

const INTERVAL: Duration = Duration::from_millis(500);
/// The delay before the watchdog tries again if the state is in use.
const RETRY: Duration = Duration::from_millis(1);

/// The slot in which the holder of the device's lock leaves the state while it is not using it.
#[derive(Default)]
pub(super) struct Loan(Mutex<Option<NonNull<State>>>);

// SAFETY: `State` is `Send`, and the pointer is used only under the mutex, while its lender leaves the state alone.
unsafe impl Sync for Loan {}

impl Timeline {
    /// Starts the thread, unless it is running. Only a device with kernels that can wait needs it.
    pub fn start_watchdog(&'static self) -> Result<()> {
        self.with(|state| {
            if state.watchdog.is_none() {
                let loan: &'static Loan = Box::leak(Box::default());
                let thread = std::thread::Builder::new().name("warpweft-watchdog".into());
                let started = thread.spawn(move || self.watch(loan));
                started.map_err(|why| error!(System, "cannot start a thread: {why}"))?;
                state.watchdog = Some(loan);
            }
            Ok(())
        })
    }

    fn watch(&self, loan: &Loan) -> ! {
        let mut pause = INTERVAL;
        loop {
            std::thread::sleep(std::mem::replace(&mut pause, INTERVAL));
            match self.state.try_lock() {
                Ok(mut state) => state.cancel_doomed(),
                Err(TryLockError::Poisoned(state)) => state.into_inner().cancel_doomed(),
                Err(TryLockError::WouldBlock) => match &mut *lock(&loan.0) {
                    // SAFETY: the lender cannot take the state back until this releases the loan's mutex.
                    Some(state) => unsafe { state.as_mut() }.cancel_doomed(),
                    None => pause = RETRY,
                },
            }
        }
    }
}

impl State {
    /// Makes a call into the back end, during which the watchdog may use the state.
    #[inline(always)]
    pub fn in_backend<T>(&mut self, call: impl FnOnce() -> T) -> T {
        struct Lent(&'static Loan);

        impl Drop for Lent {
            fn drop(&mut self) {
                *lock(&self.0.0) = None;
            }
        }

        let _lent = self.watchdog.map(|loan| {
            *lock(&loan.0) = Some(NonNull::from(self));
            Lent(loan)
        });
        call()
    }

    /// Calls a stream's queue, as [`in_backend`](Self::in_backend) does.
    #[inline(always)]
    pub fn in_queue<T>(&mut self, stream: StreamId, call: impl FnOnce(&dyn Queue) -> T) -> T {
        if self.watchdog.is_none() {
            return call(&*self.streams[stream].queue);
        }
        let queue = self.streams[stream].queue.clone();
        self.in_backend(|| call(&*queue))
    }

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
