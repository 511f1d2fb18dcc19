//! Cancels launches that may wait for ever because an earlier launch failed.
//!
//! A thread that panics can leave a lock held in a buffer, or a flag unset. A later launch that spins on
//! it has no failure of its own to notice, and the host may by then be blocked in the driver. So a
//! watchdog thread looks at the work in flight twice a second, and cancels each launch whose inputs are
//! poisoned. Cancelling loses nothing, since all that the launch writes would be poisoned anyway.
//!
//! The thread that holds the device's lock may itself be blocked in the driver, behind another whose call waits for
//! the GPU, as loading a module does. So it lends the state to the watchdog during each call into the back end.

use std::ptr::NonNull;
use std::sync::{Mutex, TryLockError};
use std::time::Duration;

use super::Timeline;
use super::state::State;
use super::stream::StreamId;
use crate::backend::Queue;
use crate::error::{Result, error};
use crate::sys::lock;

const INTERVAL: Duration = Duration::from_millis(500);
/// The delay before the watchdog tries again if the state is in use.
const RETRY: Duration = Duration::from_millis(1);

/// The slot in which the holder of the device's lock leaves the state while it is not using it.
#[derive(Default)]
pub(crate) struct Loan(Mutex<Option<NonNull<State>>>);

// SAFETY: `State` is `Send`, and the pointer is used only under the mutex, while its lender leaves the state alone.
unsafe impl Sync for Loan {}

impl Timeline {
    /// Starts the thread, unless it is running. Only a device with kernels that can wait needs it.
    pub fn start_watchdog(&'static self) -> Result<&'static Loan> {
        self.with(|state| {
            if let Some(loan) = state.watchdog {
                return Ok(loan);
            }
            let loan: &'static Loan = Box::leak(Box::default());
            let thread = std::thread::Builder::new().name("warpweft-watchdog".into());
            let started = thread.spawn(move || self.watch(loan));
            started.map_err(|why| error!(System, "cannot start a thread: {why}"))?;
            Ok(*state.watchdog.insert(loan))
        })
    }

    fn watch(&self, loan: &Loan) -> ! {
        loop {
            std::thread::sleep(INTERVAL);
            while self.peek(loan, || true, State::cancel_doomed).is_none() {
                std::thread::sleep(RETRY);
            }
        }
    }

    /// Runs `action` if the state is free, or if it is on loan and `may_borrow` agrees.
    pub(super) fn peek<T>(
        &self,
        loan: &Loan,
        may_borrow: impl FnOnce() -> bool,
        action: impl FnOnce(&mut State) -> T,
    ) -> Option<T> {
        match self.state.try_lock() {
            Ok(mut state) => Some(action(&mut state)),
            Err(TryLockError::Poisoned(state)) => Some(action(&mut state.into_inner())),
            Err(TryLockError::WouldBlock) => {
                let mut lent = lock(&loan.0);
                // SAFETY: the lender cannot take the state back until this releases the loan's mutex.
                lent.as_mut()
                    .filter(|_| may_borrow())
                    .map(|state| action(unsafe { state.as_mut() }))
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

    fn cancel_doomed(&mut self) {
        self.forecast(|entry, cause| {
            entry.report.into_iter().for_each(|report| report.cancel(cause))
        });
    }
}
