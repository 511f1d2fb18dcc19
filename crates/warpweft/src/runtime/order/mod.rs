//! The order of a device's work, and the spread of its failures.
//!
//! Each piece of work gets the next *tick* of its device, and an entry in the log of its stream's
//! *stream*. Each allocation remembers the work that last wrote it and the work that has read it since.
//! Work that conflicts with some on another stream first makes its own stream wait for a fence there, so
//! a program with one stream pays for no fences but an occasional one that keeps the log short.
//!
//! Once work is known to have run, its entry is *retired*: its report is read, and a failure passes
//! from the buffers that it read to those that it wrote. Entries retire after all that they waited
//! for, so the result is the same whenever the host happens to look.
//!
//! The host reaches memory through a [`Lease`], which waits for conflicting work and holds back more.

mod lease;
mod log;
mod named;
mod recent;
mod reports;
mod resource;
mod state;
mod stream;
mod unread;
mod waits;
mod watchdog;
mod work;

use std::any::Any;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

pub(crate) use lease::{Intent, Lease};
pub(crate) use named::Naming;
use reports::Watch;
pub(crate) use resource::ResourceId;
use state::State;
pub(crate) use stream::{Point, StreamId};
use warpweft_image::Key;
use warpweft_nvidia::fork::Origin;
use work::Footprint;
pub(crate) use work::{Effect, Keep, Step, Use, Work};

use crate::backend::{Backend, Owner, Queue, Slot};
use crate::emulator::in_kernel;
use crate::error::{DriverResult, Result, ensure, error};
use crate::sys::lock;

/// Everything that is in flight on one device.
pub(crate) struct Timeline {
    state: Mutex<State>,
    lease_ended: Condvar,
    origin: Origin,
}

/// A capture's steps, and the back end's commands for them.
type Captured = (Vec<Step>, Result<Box<dyn Any + Send + Sync>>);

impl Timeline {
    pub fn new(backend: &'static dyn Backend) -> Result<Timeline> {
        let (state, origin) = (Mutex::new(State::new(backend)?), Origin::new());
        origin.claim().lift()?;
        Ok(Timeline { state, lease_ended: Condvar::new(), origin })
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

    /// The result of a call to the back end, with a kernel's panic in place of the trap that it made.
    pub fn checked<T>(&self, result: Result<T>) -> Result<T> {
        self.require_unforked()?;
        result.or_else(|why| self.with(|_| Err(why)))
    }

    /// Makes a stream for `queue`.
    pub fn open(&self, queue: Arc<dyn Queue>) -> Result<StreamId> {
        self.with(|state| Ok(state.open(queue)))
    }

    /// Waits for a stream's work, and closes it. Its unread failures pass to the device.
    pub fn close(&self, stream: StreamId) {
        let close = |state: &mut State| {
            state.close(stream);
            Ok(())
        };
        self.ignore(self.drain(stream).and_then(|()| self.with(close)));
    }

    pub fn queue(&self, stream: StreamId) -> Result<Arc<dyn Queue>> {
        self.with(|state| Ok(state.streams[stream].queue.clone()))
    }

    /// Starts to track an allocation, which work on `stream` can use from now on.
    pub fn track(&self, stream: Option<StreamId>) -> Result<ResourceId> {
        self.with(|state| Ok(state.track(stream)))
    }

    /// Notes that an allocation is the static which kernels know by one of `keys`.
    pub fn name(&self, keys: [Key; 2], resource: ResourceId) -> Result<()> {
        self.with(|state| {
            state.name(keys, resource);
            Ok(())
        })
    }

    /// Frees an allocation, after the work that uses it.
    pub fn release(&self, resource: ResourceId, owner: Option<Owner>, named: bool) {
        let mut owner = owner;
        let backlog = self.with(|state| state.release(resource, &mut owner, named));
        self.lease_ended.notify_all();
        // After an error, work may still be using the memory.
        std::mem::forget(owner);
        self.ignore(backlog.and_then(|backlog| self.catch_up(backlog)));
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
        let Work { uses, launches, kernel, naming, reporting, keep } = work;
        let footprint = Footprint::new(uses, launches);
        if footprint.may_be_named() {
            work::check_overlaps(uses)?;
        }
        let held = |state: &State| {
            Ok(!state.leases.is_empty()
                && state.streams[stream].capture.is_none()
                && state.leases.hold_back(footprint)?)
        };
        // Large results are slow to pass on, so this one goes around them.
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
                state.admit(stream, footprint)?;
                let watch = match reporting {
                    Some(needs) => Some(state.reports.watch(needs)?),
                    None => None,
                };
                let queued =
                    enqueue(&*state.streams[stream].queue, watch.as_ref().map(|watch| watch.slot));
                if let Some(steps) = &mut state.streams[stream].capture {
                    steps.push(Step { uses: uses.to_vec(), launches, naming, watch, _keep: keep });
                    return queued;
                }
                // Even after an error, some of the commands may be in the queue.
                state.log(stream, footprint, queued.is_ok());
                if let (Some(kernel), true) = (kernel, queued.is_ok()) {
                    let stream = &mut state.streams[stream];
                    stream.recent.push(stream.last, kernel);
                }
                if watch.is_some() || keep.is_some() || naming.is_some() {
                    let entry = state.streams[stream].log.detail();
                    (entry.watch, entry.keep) = (watch, keep);
                    entry.naming = naming.filter(|_| queued.is_ok());
                    if let Some(Naming::Binds { replaced: Some(old), .. }) = entry.naming {
                        state.resources[old].revoked = true;
                    }
                }
                queued?;
                if state.streams[stream].weigh(watch.as_ref().map_or(1, Watch::weight)) {
                    backlog = state.end_stride(stream)?;
                }
                Ok(())
            },
        )?;
        self.catch_up(backlog)
    }

    pub fn is_capturing(&self, stream: StreamId) -> Result<bool> {
        self.with(|state| Ok(state.streams[stream].capture.is_some()))
    }

    /// Makes the check that [`submit`](Self::submit) would, for work that the host does itself.
    pub fn require_recorded(&self, stream: StreamId) -> Result<()> {
        self.with(|state| state.require_recorded(stream))
    }

    pub fn begin_capture(&self, stream: StreamId) -> Result<()> {
        self.with(|state| {
            state.streams[stream].queue.begin_capture()?;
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
            Ok((steps, state.streams[stream].queue.end_capture()))
        })
    }

    /// Takes back the reports of a capture's steps, none of which is in flight.
    pub fn discard(&self, steps: &[Step]) {
        self.ignore(self.with(|state| {
            steps
                .iter()
                .filter_map(|step| step.watch)
                .for_each(|watch| state.reports.recycle(watch));
            Ok(())
        }));
    }

    /// Orders a capture's steps on a stream, and lets `enqueue` queue them all.
    pub fn replay(
        &self,
        stream: StreamId,
        steps: &[Step],
        keep: Keep,
        enqueue: impl FnOnce(&dyn Queue) -> Result<()>,
    ) -> Result<()> {
        let held = |state: &State| {
            let held = |step: &Step| state.leases.hold_back(step.footprint());
            steps.iter().try_fold(false, |any, step| Ok(any | held(step)?))
        };
        let backlog = self.when(held, |state| {
            state.streams[stream].require_running("launch a graph on")?;
            state.require_recorded(stream)?;
            state.report_at_launch(stream)?;
            steps.iter().try_for_each(|step| state.admit(stream, step.footprint()))?;
            enqueue(&*state.streams[stream].queue)?;
            for step in steps {
                state.log(stream, step.footprint(), true);
                if step.watch.is_some() || step.naming.is_some() {
                    let entry = state.streams[stream].log.detail();
                    (entry.watch, entry.naming) = (step.watch.map(Watch::again), step.naming);
                }
            }
            state.push_detailed(stream).keep = Some(keep.clone());
            state.pace(stream, 1)
        })?;
        self.catch_up(backlog)
    }
}

/// Gives up the lock first: printing and destructors take other locks, and can take this one.
#[inline(never)]
fn run_deferred(mut state: MutexGuard<'_, State>) {
    let deferred = std::mem::take(&mut state.deferred);
    drop(state);
    deferred.into_iter().for_each(state::Deferred::run);
}
