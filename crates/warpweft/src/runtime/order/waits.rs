//! The host's waits for a device. They block outside the lock.

use super::Timeline;
use super::state::State;
use super::stream::{Mark, StreamId, SyncPoint};
use super::unread::take_first;
use crate::error::Result;

impl Timeline {
    /// Waits for `point`, if there is one, and retires the work up to it.
    #[inline]
    pub(super) fn wait_and_retire(&self, point: Option<SyncPoint>) -> Result<()> {
        let Some(SyncPoint { mark, fence }) = point else { return Ok(()) };
        let waited = fence.wait();
        // A fence is recycled only if nothing else holds it.
        drop(fence);
        if waited.is_ok() {
            self.decide_remote_work(mark);
        }
        self.with(|state| waited.map(|()| state.retire(mark)))
    }

    /// Waits for the work up to `mark`, and retires it.
    pub(super) fn settle(&self, mark: Mark) -> Result<()> {
        let pending = |state: &mut State| {
            state.streams.is_pending(mark).then(|| state.point_after(mark)).transpose()
        };
        self.wait_and_retire(self.with(pending)?)
    }

    /// Waits for all that is in a stream's queue, whether the log has it or another library put it there.
    fn flush(&self, stream: StreamId) -> Result<Mark> {
        let mark = self.with(|state| {
            state.streams[stream].require_running("wait for")?;
            Ok(state.push(stream, 0))
        })?;
        self.settle(mark).map(|()| mark)
    }

    /// Waits until a stream without handles is empty. Until then, dropping a buffer can add work to it.
    pub(super) fn drain(&self, stream: StreamId) -> Result<()> {
        while let Some(mark) = self.with(|state| Ok(state.pending_end(stream)))? {
            self.settle(mark)?;
        }
        Ok(())
    }

    /// Returns the first failure up to any of `marks` that no wait has returned yet.
    fn report(&self, marks: &[Mark]) -> Result<()> {
        self.with(|state| {
            state.shared_reports.require_no_own_failure()?;
            state.report(marks, |_| true)
        })
    }

    pub fn synchronize(&self, stream: StreamId) -> Result<()> {
        self.report(&[self.flush(stream)?])
    }

    pub fn synchronize_all(&self) -> Result<()> {
        self.wait_for_unlogged()?;
        let marks = self.settle_all()?;
        if self.with(|state| Ok(state.take_shared_failures()))? {
            self.wait_for_unlogged()?;
        }
        self.report_any(&marks)
    }

    /// Retires the work that is known to have run, and returns the first failure that no call has returned. It waits
    /// only to [empty a report](super::shared_reports).
    pub fn poll(&self) -> Result<()> {
        let (must_wait, has_failure) = self.with(|state| {
            let (backend, mut streams) = (state.backend, state.streams.ids());
            if state.streams.ids().any(|stream| !state.streams[stream].fences.is_empty()) {
                backend.beside_captures(&mut || {
                    streams.try_for_each(|stream| state.retire_finished(stream, 0).map(drop))
                })?;
            }
            let must_wait = state.take_shared_failures();
            let has_failure = |stream| !state.streams[stream].unreported.is_empty();
            Ok((must_wait, !state.orphans.is_empty() || state.streams.ids().any(has_failure)))
        })?;
        if must_wait {
            self.wait_for_unlogged()?;
        }
        if has_failure { self.report_any(&self.ends()?) } else { Ok(()) }
    }

    /// Returns the first failure up to any of `marks`, or else one that no open stream has.
    fn report_any(&self, marks: &[Mark]) -> Result<()> {
        self.report(marks)?;
        let orphan = self.with(|state| Ok(take_first(&mut state.orphans, |_| true)))?;
        orphan.map_or(Ok(()), |failure| Err(failure.error))
    }

    fn ends(&self) -> Result<Vec<Mark>> {
        self.with(|state| Ok(state.streams.ends().collect()))
    }

    /// Waits for a stream's work, and leaves its failures for other waits.
    pub fn settle_stream(&self, stream: StreamId) -> Result<()> {
        self.flush(stream).map(drop)
    }

    /// Waits for the work on every stream, and leaves its failures for other waits.
    pub fn settle_all(&self) -> Result<Vec<Mark>> {
        let marks = self.ends()?;
        marks.iter().try_for_each(|&mark| self.settle(mark)).map(|()| marks)
    }

    /// Records a timed fence after a stream's work.
    pub fn record(&self, stream: StreamId) -> Result<SyncPoint> {
        let (point, backlog) = self.with(|state| {
            state.streams[stream].require_running("record an event on")?;
            let fence = state.new_fence(true)?;
            state.in_queue(stream, |queue| queue.record(&*fence))?;
            state.push_detailed(stream).is_event = true;
            let mark = state.streams.end(stream);
            Ok((SyncPoint { mark, fence }, state.pace(stream, 1)?))
        })?;
        self.wait_and_retire(backlog).map(|()| point)
    }

    /// Makes a stream's later work wait for `point`.
    pub fn follow(&self, stream: StreamId, point: &SyncPoint) -> Result<()> {
        self.wait_and_retire(self.with(|state| {
            state.streams[stream].require_running("wait for an event on")?;
            state.follow(stream, point)?;
            state.pace(stream, 1)
        })?)
    }

    /// Waits for an event from [`record`](Self::record), and reports the failures before it.
    pub fn synchronize_event(&self, point: &SyncPoint) -> Result<()> {
        self.require_unforked()?;
        self.wait_and_retire(Some(point.clone()))?;
        self.report(&[point.mark])
    }
}

impl State {
    fn pending_end(&self, stream: StreamId) -> Option<Mark> {
        Some(self.streams.end(stream)).filter(|&mark| self.streams.is_pending(mark))
    }
}
