//! Orders the work on streams that another library owns.
//!
//! The library may destroy its stream as soon as it has it back. So a borrow that has logged any work ends with a fence,
//! and until the next borrow the runtime uses only the stream's fences.
//!
//! A fence costs as much as a launch, and most borrows need none. A launch that uses only borrowed memory leaves the
//! runtime nothing to order or to free, so it is *not logged*, and has a [shared report](super::shared_reports). If other
//! work then uses that memory, an entry that stands for all of the stream's work so far is logged first.

use super::Timeline;
use super::lease::this_thread;
use super::resource::ResourceId;
use super::state::State;
use super::stream::StreamId;
use super::work::{Use, Work};
use crate::error::Result;
use crate::runtime::memory::Allocation;

impl Timeline {
    /// Lets this thread use another library's stream, until it calls [`give_back`](Self::give_back).
    pub fn borrow(&self, stream: StreamId, is_capturing: bool) -> Result<()> {
        self.require_unforked()?;
        super::foreign_graphs::free_abandoned();
        self.with(|state| {
            state.streams[stream].borrowers.get_or_insert_default().push(this_thread());
            state.has_borrowed = true;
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
            if !borrowers.contains(&this_thread()) {
                state.shared_reports.end_borrow(stream);
            }
            Ok((backlog?, captured))
        })?;
        match captured {
            Some((steps, queue)) => self.hand_over(steps, &*queue),
            None => self.wait_and_retire(backlog),
        }
    }
}

impl State {
    /// Whether work can stay out of the log. It must use only borrowed memory, and need neither the watchdog nor a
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
}
