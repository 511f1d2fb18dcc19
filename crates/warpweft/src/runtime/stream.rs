//! Streams: queues of work that runs in order.

use std::fmt;
use std::sync::Arc;

use super::order::{StreamId, Work};
use super::{Device, Event, borrowed};
use crate::backend::{Queue, Slot};
use crate::error::Result;

/// A queue of work on a device. The work runs in order, asynchronously to the host, and can overlap with
/// that of other streams.
///
/// Work that shares a buffer is ordered across streams as it was queued, unless all of it only reads the
/// buffer. Clones are the same stream, and dropping the last one waits for its work. If a kernel's panic
/// is still unreported then, the thread that launched it gets the error from its next launch or wait on
/// the device.
#[derive(Clone)]
pub struct Stream {
    device: Device,
    id: StreamId,
    /// Set on a handle for work that is meant to run at once, even while its thread is capturing.
    is_immediate: bool,
    open: Option<Arc<Open>>,
}

/// Closes a stream on drop.
struct Open(Device, StreamId);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.timeline().close(self.1);
    }
}

/// Where work can be queued: a [`Stream`], or a [`Device`] for its default stream.
pub trait AsStream {
    /// The stream.
    fn as_stream(&self) -> Stream;
}

impl AsStream for Stream {
    #[inline]
    fn as_stream(&self) -> Stream {
        self.clone()
    }
}

impl AsStream for Device {
    #[inline]
    fn as_stream(&self) -> Stream {
        self.default_stream()
    }
}

impl<S: AsStream + ?Sized> AsStream for &S {
    #[inline]
    fn as_stream(&self) -> Stream {
        S::as_stream(self)
    }
}

impl<S: AsStream + ?Sized> AsStream for Arc<S> {
    #[inline]
    fn as_stream(&self) -> Stream {
        S::as_stream(self)
    }
}

impl Stream {
    /// A handle to a stream that is never closed.
    pub(crate) fn permanent(device: &Device, id: StreamId) -> Stream {
        Stream { device: device.clone(), id, is_immediate: false, open: None }
    }

    pub(crate) fn open(device: &Device, queue: Arc<dyn Queue>) -> Result<Stream> {
        let id = device.timeline().open(queue)?;
        let open = Arc::new(Open(device.clone(), id));
        Ok(Stream { device: device.clone(), id, is_immediate: false, open: Some(open) })
    }

    /// The stream's device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits for the work that has been queued so far.
    ///
    /// If one of those kernels panicked, and no earlier wait has reported it, this returns the panic.
    pub fn synchronize(&self) -> Result<()> {
        self.device.timeline().synchronize(self.id)
    }

    /// Records an event, which completes when the work that has been queued so far has run.
    pub fn record(&self) -> Result<Event> {
        Event::record(self)
    }

    /// Makes the work that is queued from now on wait for `event`. The host does not wait.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        self.device.require_own("the event", event.stream().device())?;
        self.device.timeline().follow(self.id, event.point())
    }

    pub(crate) fn id(&self) -> StreamId {
        self.id
    }

    /// Whether this thread is borrowing the stream from a library whose host must not wait for a GPU.
    pub(crate) fn is_borrowed_from_gpu(&self) -> bool {
        self.device.is_gpu()
            && borrowed::current(&self.device).is_some_and(|current| current.id == self.id)
    }

    /// Whether no clone or event of this handle exists.
    pub(super) fn is_unique(&self) -> bool {
        self.open.as_ref().is_some_and(|open| Arc::strong_count(open) == 1)
    }

    /// Orders `work` after all that it depends on, and lets `enqueue` queue its commands.
    #[inline(always)]
    pub(crate) fn submit(
        &self,
        work: Work<'_>,
        enqueue: impl FnOnce(&dyn Queue, Option<&'static Slot>) -> Result<()>,
    ) -> Result<()> {
        for used in work.uses {
            self.device.require_own("the buffer", used.region.device())?;
        }
        self.device.timeline().submit(self.id, self.is_immediate, work, enqueue)
    }

    /// A stream for work that must run now: this one, or the device's own stream if this one is capturing.
    pub(crate) fn immediate(&self) -> Result<Stream> {
        let capturing = self.device.timeline().is_capturing(self.id)?;
        let stream = if capturing { self.device.own_stream() } else { self.clone() };
        Ok(Stream { is_immediate: true, ..stream })
    }

    /// Makes the capture check of [`submit`](Self::submit), for work that the host does itself instead
    /// of queuing it.
    pub(crate) fn require_recorded(&self) -> Result<()> {
        if self.is_immediate { Ok(()) } else { self.device.timeline().require_recorded(self.id) }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({}, {:?})", self.device, self.id)
    }
}
