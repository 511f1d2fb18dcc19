//! Orders the work on streams that another library owns.
//!
//! The library may destroy its stream as soon as it has it back. So a borrow that has logged any work ends with a fence,
//! and until the next borrow the runtime uses only the stream's fences.
//!
//! A fence costs as much as a launch, and most borrows need none. A launch that uses only borrowed memory leaves the
//! runtime nothing to order or to free, so it is *not logged*. If other work then uses that memory, an entry that stands
//! for all of the stream's work so far is logged first.
//!
//! Captured work is not logged either, since the library launches its graph where and when it likes. The graph keeps the
//! buffers that it uses. Launches of both kinds have shared reports, which the runtime watches.

use std::sync::{Arc, Mutex};

use super::Timeline;
use super::lease::this_thread;
use super::reports::ReportHandle;
use super::resource::{ResourceId, STATICS};
use super::state::{Deferred, State};
use super::stream::{Mark, StreamId};
use super::unread::Failure;
use super::work::{Step, Use, Work};
use crate::backend::cuda::CudaQueue;
use crate::backend::{Queue, Reporting, downcast};
use crate::error::{DriverResult, Result, ensure};
use crate::runtime::memory::Allocation;
use crate::sys::lock;

/// The reports of the launches that are not logged. All those of one kernel share a report, so that looking at them all
/// stays cheap.
#[derive(Default)]
pub(super) struct SharedReports(Vec<(Reporting, ReportHandle)>);

impl SharedReports {
    pub fn iter(&self) -> impl Iterator<Item = ReportHandle> {
        self.0.iter().map(|&(_, report)| report)
    }
}

/// The steps of graphs that have been destroyed. The thread that learns of that must not call the driver, and so
/// cannot free their buffers.
static ABANDONED: Mutex<Vec<Step>> = Mutex::new(Vec::new());

impl Timeline {
    /// Lets this thread use another library's stream, until it calls [`give_back`](Self::give_back).
    pub fn borrow(&self, stream: StreamId, is_capturing: bool) -> Result<()> {
        self.require_unforked()?;
        let abandoned = std::mem::take(&mut *lock(&ABANDONED));
        drop(abandoned);
        self.with(|state| {
            state.streams[stream].borrowers.get_or_insert_default().push(this_thread());
            state.has_lent_streams = true;
            if is_capturing {
                state.streams[stream].capture = Some(Vec::new());
                state.captures.push((stream, this_thread()));
            }
            Ok(())
        })
    }

    /// Starts to track borrowed memory, which the work that is in `stream` may be using.
    pub fn track_borrowed(&self, stream: StreamId) -> Result<ResourceId> {
        self.with(|state| {
            let resource = state.track(None)?;
            state.resources[resource].unlogged_on =
                state.streams[stream].capture.is_none().then_some(stream);
            Ok(resource)
        })
    }

    pub fn captures_for_lender(&self, stream: StreamId) -> Result<bool> {
        self.with(|state| Ok(state.streams[stream].captures_for_lender()))
    }

    /// Whether all of a stream's work has been retired, and its failures returned.
    pub fn is_idle(&self, stream: StreamId) -> Result<bool> {
        self.with(|state| {
            state.retire_finished(stream, 0)?;
            let is_pending = state.streams.is_pending(state.streams.end(stream));
            Ok(!is_pending && state.streams[stream].unreported.is_empty())
        })
    }

    /// Makes a stream's later work wait for every use of these allocations on other streams.
    pub fn join(&self, stream: StreamId, mut lent: impl Iterator<Item = ResourceId>) -> Result<()> {
        self.with(|state| match state.streams[stream].capture {
            Some(_) => Ok(()),
            None => lent.try_for_each(|resource| state.follow_conflicts(stream, resource, true)),
        })
    }

    /// Ends this thread's borrow of a stream.
    pub fn give_back(&self, stream: StreamId) -> Result<()> {
        let (backlog, captured) = self.with(|state| {
            let own = &mut state.streams[stream];
            let captured = own.capture.take().map(|steps| (steps, own.queue.clone()));
            let fenced = own.fences.back().map_or(own.retired, |(point, _)| point.mark.tick);
            let backlog = if own.last > fenced { state.end_stride(stream) } else { Ok(None) };
            state.captures.retain(|&(capturing, _)| capturing != stream);
            let borrowers = state.streams[stream].borrowers.get_or_insert_default();
            borrowers.extract_if(.., |thread| *thread == this_thread()).next();
            Ok((backlog?, captured))
        })?;
        match captured {
            Some((steps, queue)) => self.hand_over(steps, &queue),
            None => self.wait_and_retire(backlog),
        }
    }

    /// Gives captured steps to the graph that `queue` is capturing. The runtime will not see that graph's launches, so
    /// it waits here for the work that they would depend on.
    fn hand_over(&self, mut steps: Vec<Step>, queue: &Arc<dyn Queue>) -> Result<()> {
        steps
            .iter_mut()
            .for_each(|step| step.uses.retain(|used| used.region.allocation.borrow.is_none()));
        steps.retain(|step| !step.uses.is_empty() || step.keep.is_some());
        let earlier: Vec<Mark> = self.with(|state| {
            let uses = steps.iter().flat_map(|step| &step.uses);
            let uses = uses.map(|used| (used.region.allocation.resource, used.effect.writes()));
            let conflicts =
                |(resource, write): (ResourceId, bool)| state.resources[resource].conflicts(write);
            Ok(uses.chain([(STATICS, false)]).flat_map(conflicts).collect())
        })?;
        if !steps.is_empty() {
            let abandon = move || lock(&ABANDONED).extend(steps);
            self.checked(downcast::<CudaQueue>(&**queue).after_captured_graph(abandon))?;
        }
        earlier.into_iter().try_for_each(|mark| self.settle(mark))
    }

    /// Makes the failure of a launch that is not logged one of this thread's, if there has been one.
    pub(super) fn notice_unlogged_failure(&self) -> Result<()> {
        if self.with(|state| Ok(state.has_unlogged_failure()))? {
            self.collect_unlogged()
        } else {
            Ok(())
        }
    }

    /// Waits for the whole GPU, since nothing says where the launches that are not logged have got to, and then empties
    /// their reports.
    pub(super) fn collect_unlogged(&self) -> Result<()> {
        let backend = self.with(|state| Ok(state.backend))?;
        let waited = backend.as_cuda().map_or(Ok(()), |cuda| cuda.context().synchronize().lift());
        self.with(|state| {
            waited?;
            for report in Vec::from_iter(state.shared_reports.iter()) {
                // SAFETY: no launch is running.
                state.deferred.extend(unsafe { report.take_output() }.map(Deferred::Print));
                let failure = report.failure().map(|error| Failure::new(0, this_thread(), error));
                state.has_failed |= failure.is_some();
                state.orphans.extend(failure);
                // SAFETY: as above.
                unsafe { report.reset() };
            }
            Ok(())
        })
    }
}

impl State {
    /// Whether a launch can stay out of the log. It must use only borrowed memory, and need neither the watchdog nor a
    /// console of its own.
    #[inline]
    pub fn may_skip_log(&self, stream: StreamId, work: &Work) -> bool {
        let is_unlogged = |used: &Use| {
            self.resources[used.region.allocation.resource].unlogged_on == Some(stream)
        };
        self.streams[stream].borrowers.is_some()
            && !work.uses.is_empty()
            && work.uses.iter().all(is_unlogged)
            && (work.static_access.is_none() && work.keep.is_none())
            && (work.kernel.is_some() || !work.launches)
            && work.reporting.is_none_or(|needs| !(needs.spins || needs.locks || needs.prints))
            && self.backend.as_cuda().is_some()
            && self.backend.properties().concurrent_managed_access
    }

    /// Logs an entry that stands for the uses of borrowed memory that have not been logged.
    #[inline]
    pub fn log_earlier_uses(&mut self, allocation: &Allocation) {
        if allocation.borrow.is_some()
            && let Some(stream) = self.resources[allocation.resource].unlogged_on.take()
        {
            let mark = self.push(stream, 0);
            self.resources[allocation.resource].touch(mark, true);
        }
    }

    /// The report for a launch that is not logged.
    pub fn shared_report(&mut self, needs: Reporting) -> Result<ReportHandle> {
        if let Some(&(_, report)) = self.shared_reports.0.iter().find(|(other, _)| *other == needs)
        {
            return Ok(report);
        }
        let report = self.acquire_report(needs)?;
        self.shared_reports.0.push((needs, report));
        Ok(report)
    }

    /// Whether work that is not logged may be running, and can be waited for. It fails if this thread is capturing.
    pub fn may_have_unlogged_work(&self) -> Result<bool> {
        self.require_no_borrowed_capture()?;
        Ok(self.has_lent_streams && self.captures.is_empty())
    }

    /// Whether a launch that is not logged has failed, and the GPU can be waited for.
    pub fn has_unlogged_failure(&self) -> bool {
        self.captures.is_empty() && self.shared_reports.iter().any(|report| !report.slot.is_clear())
    }

    /// Fails if this thread's work is going into another library's graph, so that it has no results to wait for.
    pub fn require_no_borrowed_capture(&self) -> Result<()> {
        let is_own = |&(stream, thread): &(StreamId, _)| {
            thread == this_thread() && self.streams[stream].captures_for_lender()
        };
        ensure!(
            !self.captures.iter().any(is_own),
            Unsupported,
            "the host cannot wait for a result while the caller's stream is capturing a graph; leave \
             the result on the device, with an iterator's `on(stream)` and an end such as `sum_into`"
        );
        Ok(())
    }

    /// Fails if one of the runtime's own graphs would keep borrowed memory.
    #[cold]
    pub fn require_capturable(&self, stream: StreamId, uses: &[Use]) -> Result<()> {
        for borrow in uses.iter().filter_map(|used| used.region.allocation.borrow) {
            ensure!(
                self.streams[stream].captures_for_lender(),
                Unsupported,
                "a graph cannot use `{}`, since the graph could outlive that borrowed memory",
                borrow.name
            );
        }
        Ok(())
    }
}
