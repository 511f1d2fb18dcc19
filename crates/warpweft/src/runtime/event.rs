//! Events: points in a stream that can be waited for, awaited and timed.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::Stream;
use super::order::SyncPoint;
use crate::error::{Result, error};
use crate::sys::lock;

/// A point in a stream, from [`Stream::record`]. It completes when the work before it has run.
///
/// Waiting for it, or `.await`ing it on any executor, reports a panic as [`Stream::synchronize`] does.
#[derive(Clone)]
pub struct Event {
    stream: Stream,
    point: SyncPoint,
}

impl Event {
    pub(crate) fn record(stream: &Stream) -> Result<Event> {
        let point = stream.device().timeline().record(stream.id())?;
        Ok(Event { stream: stream.clone(), point })
    }

    pub(crate) fn stream(&self) -> &Stream {
        &self.stream
    }

    pub(crate) fn point(&self) -> &SyncPoint {
        &self.point
    }

    /// Whether the event has completed.
    pub fn is_done(&self) -> Result<bool> {
        let timeline = self.stream.device().timeline();
        timeline.require_unforked()?;
        timeline.checked(self.point.fence.is_done())
    }

    /// Blocks until the event has completed.
    pub fn synchronize(&self) -> Result<()> {
        self.stream.device().timeline().synchronize_event(&self.point)
    }

    /// Waits for both events, and returns the device's time from `start` to this one, or zero if `start`
    /// came later.
    pub fn since(&self, start: &Event) -> Result<Duration> {
        let device = self.stream.device();
        device.require_own("the starting event", start.stream.device())?;
        start.synchronize()?;
        self.synchronize()?;
        device.timeline().checked(self.point.fence.since(&*start.point.fence))
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.stream).finish()
    }
}

impl IntoFuture for Event {
    type Output = Result<()>;
    type IntoFuture = EventFuture;

    fn into_future(self) -> EventFuture {
        EventFuture { event: self, waker: None }
    }
}

/// The future of an awaited [`Event`]. While it is pending, a helper thread blocks on the event.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are polled"]
pub struct EventFuture {
    event: Event,
    /// Shared with the helper thread, once that has started.
    waker: Option<Arc<Mutex<Waker>>>,
}

impl Future for EventFuture {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.event.stream.device().timeline().require_unforked()?;
        // The waker is stored before the event is looked at, so that no wake-up is missed.
        if let Some(waker) = &self.waker {
            lock(waker).clone_from(context.waker());
        }
        if self.event.is_done()? {
            return Poll::Ready(self.event.synchronize());
        }
        if self.waker.is_none() {
            let waker = Arc::new(Mutex::new(context.waker().clone()));
            let (fence, shared) = (self.event.point.fence.clone(), waker.clone());
            // The driver's callbacks cannot replace the thread, since it drops them when a kernel traps.
            let sleeper = move || {
                // The next poll meets the same error, and reports it.
                _ = fence.wait();
                let waker = lock(&shared).clone();
                waker.wake();
            };
            let thread = std::thread::Builder::new().name("warpweft-await".into());
            thread.spawn(sleeper).map_err(|why| error!(System, "cannot start a thread: {why}"))?;
            self.waker = Some(waker);
        }
        Poll::Pending
    }
}
