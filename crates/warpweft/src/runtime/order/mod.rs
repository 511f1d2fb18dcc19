//! Orders a device's work across streams, and propagates its failures.
//!
//! Each piece of work gets the device's next sequence number, its *tick*, and an entry in its stream's
//! log. Each allocation remembers the work that last wrote it and the work that has read it since. If
//! new work conflicts with work on another stream, its stream first waits for a fence on that one. So a
//! program with one stream needs only the occasional fence that keeps the log short.
//!
//! Once work is known to have run, its entry is *retired*: its report is read, and a failure, of its own
//! or of its inputs, *poisons* the buffers that it wrote. An entry retires after all the work that it
//! waited for, so the result does not depend on when the host looks.
//!
//! The host accesses memory under a [`Lease`], which waits for conflicting work and blocks new
//! conflicting work.

mod borrowed;
mod forecast;
mod foreign_graphs;
mod lease;
mod loads;
mod log;
mod named;
mod recent;
mod remote;
mod reports;
mod resource;
mod shared_reports;
mod state;
mod stream;
mod unread;
mod waits;
mod watchdog;
mod work;

use std::any::Any;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

pub(crate) use lease::{Intent, Lease};
pub(crate) use named::StaticAccess;
pub(crate) use remote::{Recorded, Remote, RemoteWork, Ticket};
use reports::ReportHandle;
pub(crate) use resource::ResourceId;
use state::State;
pub(crate) use stream::{StreamId, SyncPoint};
use warpweft_image::Key;
use warpweft_nvidia::fork::Origin;
pub(crate) use watchdog::Loan;
use work::Footprint;
pub(crate) use work::{Effect, KeepAlive, Step, Use, Work};

use crate::backend::{Backend, Owner, Queue, Slot};
use crate::emulator::in_kernel;
use crate::error::{DriverResult, Result, ensure, error};
use crate::sys::lock;

/// Tracks all the work that is in flight on one device.
pub(crate) struct Timeline {
    state: Mutex<State>,
    lease_ended: Condvar,
    origin: Origin,
    /// Set once any work has had a [`Ticket`].
    has_remote_work: AtomicBool,
}

/// A capture's steps, and the back end's commands for them.
type Captured = (Vec<Step>, Result<Box<dyn Any + Send + Sync>>);

impl Timeline {
    pub fn new(backend: &'static dyn Backend) -> Result<Timeline> {
        let (state, origin) = (Mutex::new(State::new(backend)?), Origin::new());
        origin.claim().lift()?;
        Ok(Timeline { state, lease_ended: Condvar::new(), origin, has_remote_work: false.into() })
    }

    /// Fails in a forked child of the process that opened the device. It makes no system call, and
    /// has to come before any lock or wait, since the child lacks the threads that would end those.
    #[inline]
    pub fn require_unforked(&self) -> Result<()> {
        self.origin.check().lift()
    }

    /// Runs `action` under the lock, once `blocked` no longer holds.
    #[inline(always)]
    fn when<T>(
        &self,
        blocked: impl Fn(&State) -> Result<bool>,
        action: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        ensure!(!in_kernel(), Unsupported, "a kernel cannot use devices, streams or buffers");
        self.require_unforked()?;
        let mut state = lock(&self.state);
        while state.lost.is_none() && blocked(&state)? {
            state = self.lease_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        let result = match &state.lost {
            Some(lost) => Err(lost.clone()),
            None => action(&mut state).map_err(|why| state.diagnose(why)),
        };
        state.loss_reports += usize::from(state.lost.is_some());
        if !state.deferred.is_empty() {
            run_deferred(state);
        }
        result
    }

    fn with<T>(&self, action: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.when(|_| Ok(false), action)
    }

    /// Passes on the result of a back-end call. If a kernel's panic has trapped, the error becomes that
    /// panic.
    pub fn checked<T>(&self, result: Result<T>) -> Result<T> {
        self.require_unforked()?;
        result.or_else(|why| self.with(|_| Err(why)))
    }

    /// Registers a stream for `queue`.
    pub fn open(&self, queue: Arc<dyn Queue>) -> Result<StreamId> {
        self.with(|state| Ok(state.open(queue)))
    }

    /// Waits for a stream's work, and closes it. Its unreported failures pass to the device.
    pub fn close(&self, stream: StreamId) {
        let close = |state: &mut State| {
            state.close(stream);
            Ok(())
        };
        self.ignore(self.drain(stream).and_then(|()| self.with(close)));
    }

    pub fn queue(&self, stream: StreamId) -> Result<Arc<dyn Queue>> {
        self.with(|state| {
            let stream = &state.streams[stream];
            stream.require_usable().map(|()| stream.queue.clone())
        })
    }

    /// Starts to track an allocation, which work on `stream` can use from now on.
    pub fn track(&self, stream: Option<StreamId>) -> Result<ResourceId> {
        self.with(|state| state.track(stream))
    }

    /// Records that an allocation is the static with one of these `keys`.
    pub fn name(&self, keys: [Key; 2], resource: ResourceId) -> Result<()> {
        self.with(|state| {
            state.name(keys, resource);
            Ok(())
        })
    }

    /// Frees an allocation, after the work that uses it.
    pub fn release(&self, resource: ResourceId, owner: Option<Owner>, named: bool) {
        let mut owner = owner;
        let backlog = self.with(|state| {
            // Notifying is a system call, even if no thread waits.
            if state.leases.forget(resource) {
                self.lease_ended.notify_all();
            }
            state.release(resource, &mut owner, named)
        });
        // After an error, work may still be using the memory.
        std::mem::forget(owner);
        self.ignore(backlog.and_then(|backlog| self.wait_and_retire(backlog)));
    }

    /// Orders `work` on a stream, and lets `enqueue` queue its commands. Work that `is_immediate` is meant
    /// to run at once, even if this thread is capturing.
    #[inline(always)]
    pub fn submit(
        &self,
        stream: StreamId,
        is_immediate: bool,
        work: Work<'_>,
        enqueue: impl FnOnce(&dyn Queue, Option<&'static Slot>) -> Result<()>,
    ) -> Result<()> {
        let Work { uses, launches, kernel, static_access, reporting, .. } = work;
        let footprint = Footprint::new(uses, launches);
        if footprint.may_be_named() {
            work::check_overlaps(uses)?;
        }
        let held = |state: &State| {
            Ok(state.loads > 0 && reporting.is_some_and(|needs| needs.spins)
                || !state.leases.is_empty()
                    && state.streams[stream].capture.is_none()
                    && state.leases.block_work(footprint)?)
        };
        // Returning this large value through the closures would slow every launch.
        let mut backlog = None;
        self.when(
            held,
            #[inline(always)]
            |state| {
                if !is_immediate {
                    state.require_recorded(stream)?;
                }
                if launches {
                    state.report_at_launch(stream)?;
                }
                if state.may_skip_log(stream, &work) {
                    state.streams[stream].require_usable()?;
                    let report =
                        reporting.map(|needs| state.shared_report(stream, needs)).transpose()?;
                    return state.in_queue(stream, |queue| {
                        enqueue(queue, report.map(|report| report.slot))
                    });
                }
                let keep = work.keep;
                state.admit(stream, footprint)?;
                let is_for_lender = state.streams[stream].captures_for_lender();
                ensure!(
                    !(is_for_lender && matches!(static_access, Some(StaticAccess::Binds { .. }))),
                    Unsupported,
                    "a global array cannot be allocated or freed while the stream is capturing"
                );
                let report = match reporting {
                    Some(needs) if is_for_lender => Some(state.shared_report(stream, needs)?),
                    Some(needs) => Some(state.acquire_report(needs)?),
                    None => None,
                };
                let slot = report.as_ref().map(|report| report.slot);
                let queued = state.in_queue(stream, |queue| enqueue(queue, slot));
                if let Some(steps) = &mut state.streams[stream].capture {
                    steps.push(Step { uses: uses.to_vec(), launches, static_access, report, keep });
                    return queued;
                }
                // Even after an error, some of the commands may be in the queue.
                state.log(stream, footprint, queued.is_ok());
                if let (Some(kernel), true) = (kernel, queued.is_ok()) {
                    let stream = &mut state.streams[stream];
                    stream.recent.push(stream.last, kernel);
                }
                if report.is_some() || keep.is_some() || static_access.is_some() {
                    let entry = state.streams[stream].log.detail();
                    (entry.report, entry.keep) = (report, keep);
                    entry.static_access = static_access.filter(|_| queued.is_ok());
                    if let Some(StaticAccess::Binds { replaced: Some(old), .. }) =
                        entry.static_access
                    {
                        state.resources[old].revoked = true;
                    }
                }
                queued?;
                if state.streams[stream].weigh(report.as_ref().map_or(1, ReportHandle::weight)) {
                    backlog = state.end_stride(stream)?;
                }
                Ok(())
            },
        )?;
        self.wait_and_retire(backlog)
    }

    pub fn is_capturing(&self, stream: StreamId) -> Result<bool> {
        self.with(|state| Ok(state.streams[stream].capture.is_some()))
    }

    /// Makes the check that [`submit`](Self::submit) would, for work that the host does itself.
    pub fn require_recorded(&self, stream: StreamId) -> Result<()> {
        self.with(|state| {
            state.streams[stream].require_running("copy between devices on")?;
            state.require_recorded(stream)
        })
    }

    pub fn begin_capture(&self, stream: StreamId) -> Result<()> {
        self.with(|state| {
            state.in_queue(stream, |queue| queue.begin_capture())?;
            state.streams[stream].capture = Some(Vec::new());
            state.captures.push((stream, lease::this_thread()));
            Ok(())
        })
    }

    pub fn end_capture(&self, stream: StreamId) -> Result<Captured> {
        self.with(|state| {
            state.captures.retain(|&(capturing, _)| capturing != stream);
            let steps = state.streams[stream].capture.take();
            let steps = steps.ok_or_else(|| error!(InvalidInput, "the stream is not capturing"))?;
            Ok((steps, state.in_queue(stream, |queue| queue.end_capture())))
        })
    }

    /// Returns the reports of a capture's steps to the pool. None of the steps may be in flight.
    pub fn discard(&self, steps: &[Step]) {
        self.ignore(self.with(|state| {
            steps
                .iter()
                .filter_map(|step| step.report)
                .for_each(|report| state.reports.recycle(report));
            Ok(())
        }));
    }

    /// Orders a capture's steps on a stream, and lets `enqueue` queue them all.
    pub fn replay(
        &self,
        stream: StreamId,
        steps: &[Step],
        keep: KeepAlive,
        enqueue: impl FnOnce(&dyn Queue) -> Result<()>,
    ) -> Result<()> {
        let held = |state: &State| {
            let waits_for_load =
                |step: &Step| state.loads > 0 && step.report.is_some_and(|report| report.spins);
            let held = |step: &Step| {
                Result::Ok(waits_for_load(step) || state.leases.block_work(step.footprint())?)
            };
            steps.iter().try_fold(false, |any, step| Ok(any | held(step)?))
        };
        let backlog = self.when(held, |state| {
            state.streams[stream].require_running("launch a graph on")?;
            state.require_recorded(stream)?;
            state.report_at_launch(stream)?;
            steps.iter().try_for_each(|step| state.admit(stream, step.footprint()))?;
            state.in_queue(stream, enqueue)?;
            for step in steps {
                state.log(stream, step.footprint(), true);
                if let Some(work) = step.remote() {
                    state.attach(stream, work.ticket());
                }
                if step.report.is_some() || step.static_access.is_some() {
                    let entry = state.streams[stream].log.detail();
                    (entry.report, entry.static_access) =
                        (step.report.map(ReportHandle::for_graph_launch), step.static_access);
                }
            }
            state.push_detailed(stream).keep = Some(keep.clone());
            state.pace(stream, 1)
        })?;
        self.wait_and_retire(backlog)
    }
}

/// Runs the deferred actions after releasing the lock, since printing and destructors take other locks,
/// and may take this one.
#[inline(never)]
fn run_deferred(mut state: MutexGuard<'_, State>) {
    let deferred = std::mem::take(&mut state.deferred);
    drop(state);
    deferred.into_iter().for_each(state::Deferred::run);
}
