//! Failures that no call has returned yet.
//!
//! A stream keeps its failures until a wait returns them. When the stream closes they pass to the
//! device, and the launching thread's next launch or wait returns them. Any that are left when the
//! process ends are printed.

use std::sync::Mutex;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::Timeline;
use super::lease::this_thread;
use super::state::State;
use super::stream::{Mark, StreamId, Tick};
use crate::error::{Error, ErrorKind, Result};
use crate::log::log;
use crate::sys::{at_exit, lock};

/// How long a process that is ending waits for the kernels that may still panic or print.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// A failure that no call has returned yet.
pub(super) struct Failure {
    pub tick: Tick,
    /// The thread that launched the kernel.
    pub thread: ThreadId,
    pub error: Error,
    /// How many launches that thread has made on the stream since the failure became known.
    later_launches: usize,
}

impl Failure {
    /// A failure is normally returned by a wait, which makes the place independent of timing. A thread
    /// that makes this many launches without waiting may never wait, so the last launch returns the
    /// failure.
    const MOST_LATER_LAUNCHES: usize = 4096;

    pub fn new(tick: Tick, thread: ThreadId, error: Error) -> Failure {
        Failure { tick, thread, error, later_launches: 0 }
    }
}

/// Takes the first of the failures that `wanted` picks.
pub(super) fn take_first(
    failures: &mut Vec<Failure>,
    wanted: impl Fn(&Failure) -> bool,
) -> Option<Failure> {
    let picked = failures.iter().enumerate().filter(|(_, failure)| wanted(failure));
    let (index, _) = picked.min_by_key(|(_, failure)| failure.tick)?;
    Some(failures.remove(index))
}

impl State {
    /// Before a launch on `stream`, returns a failure of this thread's that no wait is likely to report.
    #[inline]
    pub fn report_at_launch(&mut self, stream: StreamId) -> Result<()> {
        match self.orphans.is_empty() && self.streams[stream].unreported.is_empty() {
            true => Ok(()),
            false => self.report_overdue(stream),
        }
    }

    #[cold]
    fn report_overdue(&mut self, stream: StreamId) -> Result<()> {
        let is_own = |failure: &Failure| failure.thread == this_thread();
        if let Some(first) =
            self.streams[stream].unreported.iter_mut().find(|failure| is_own(failure))
        {
            first.later_launches += 1;
            if first.later_launches >= Failure::MOST_LATER_LAUNCHES {
                return self.report(&[self.streams.end(stream)], is_own);
            }
        }
        self.report_orphan()
    }

    /// Returns a failure that this thread launched on a stream which has since closed.
    fn report_orphan(&mut self) -> Result<()> {
        let own = take_first(&mut self.orphans, |failure| failure.thread == this_thread());
        own.map_or(Ok(()), |failure| Err(failure.error))
    }

    /// Returns the first failure up to any of `marks` that `wanted` selects. The other such failures of
    /// its stream are dropped, and those of other streams stay.
    pub fn report(&mut self, marks: &[Mark], wanted: impl Fn(&Failure) -> bool) -> Result<()> {
        let is_due = |mark: Mark, failure: &Failure| failure.tick <= mark.tick && wanted(failure);
        let first = |mark: &Mark| {
            let due = self.streams[mark.stream]
                .unreported
                .iter()
                .filter(|failure| is_due(*mark, failure));
            due.map(|failure| (failure.tick, *mark)).next()
        };
        let Some((_, mark)) = marks.iter().filter_map(first).min_by_key(|&(tick, _)| tick) else {
            return self.report_orphan();
        };
        let failure = self.streams[mark.stream].take_failure(|failure| is_due(mark, failure));
        failure.map_or(Ok(()), |failure| Err(failure.error))
    }

    /// Marks `error` as reported, since a read of a poisoned buffer is about to return it.
    pub fn mark_read(&mut self, error: &Error) {
        for stream in self.streams.ids() {
            self.streams[stream].unreported.retain(|failure| !failure.error.is(error));
        }
        self.orphans.retain(|failure| !failure.error.is(error));
    }

    fn take_unread(&mut self) -> Vec<Error> {
        let mut failures = std::mem::take(&mut self.orphans);
        self.streams.ids().for_each(|stream| failures.append(&mut self.streams[stream].unreported));
        failures.sort_by_key(|failure| failure.tick);
        let lost = self.lost.clone().filter(|_| self.loss_reports == 0);
        let shared = self.shared_reports.iter().filter_map(|report| report.failure_so_far());
        let shared = shared.filter(|_| self.lost.is_none());
        failures.into_iter().map(|failure| failure.error).chain(shared).chain(lost).collect()
    }
}

/// The devices to flush at exit, each with the id of the process that opened it.
static OPEN: Mutex<Vec<(&'static Timeline, u32)>> = Mutex::new(Vec::new());

impl Timeline {
    /// Registers an exit handler that prints the output and the failures that no call has collected.
    pub fn finish_at_exit(&'static self) {
        extern "C" fn finish_all() {
            // In a forked child, the lock may be held by a thread that no longer exists.
            let Ok(open) = OPEN.try_lock().map(|mut open| std::mem::take(&mut *open)) else {
                return;
            };
            for (timeline, _) in
                open.into_iter().filter(|&(_, opener)| opener == std::process::id())
            {
                // Printing panics if the output has closed, and nothing may unwind from here.
                _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| timeline.finish()));
            }
        }
        lock(&OPEN).push((self, std::process::id()));
        // Handlers run in reverse order, so registering one for each device puts it before the driver's
        // own.
        at_exit(finish_all);
    }

    fn finish(&'static self) {
        self.await_unlogged();
        self.ignore(self.await_reports());
        let unread = lock(&self.state).take_unread();
        for error in unread {
            eprintln!("error: the process ended before any call had returned this: {error}");
        }
    }

    /// Waits, for a limited time, for the launches that have shared reports. The driver's wait has no limit of its own.
    fn await_unlogged(&'static self) {
        if lock(&self.state).shared_reports.iter().next().is_some() {
            let (done, waited) = std::sync::mpsc::channel::<()>();
            let thread = std::thread::Builder::new().name("warpweft-exit".into());
            _ = thread.spawn(move || {
                self.ignore(self.wait_for_unlogged());
                drop(done);
            });
            _ = waited.recv_timeout(EXIT_TIMEOUT);
        }
    }

    /// Waits, for a limited time, for the launches that have reports, and retires them.
    fn await_reports(&self) -> Result<()> {
        let points = self.with(|state| {
            let last = |stream| {
                state.streams[stream].log.reports().last().map(|(tick, _)| Mark { stream, tick })
            };
            let marks: Vec<_> = state.streams.ids().filter_map(last).collect();
            marks.into_iter().map(|mark| state.point_after(mark)).collect::<Result<Vec<_>>>()
        })?;
        let start = Instant::now();
        for point in points {
            while !self.checked(point.fence.is_done())? && start.elapsed() < EXIT_TIMEOUT {
                std::thread::sleep(Duration::from_micros(200));
            }
            if self.checked(point.fence.is_done())? {
                self.wait_and_retire(Some(point))?;
                continue;
            }
            eprintln!(
                "warning: the process is ending while a kernel still runs after {EXIT_TIMEOUT:?}"
            );
            self.with(|state| {
                let reports = state.streams[point.mark.stream].log.reports();
                let failure = |(tick, report): (Tick, super::ReportHandle)| {
                    Some(Failure::new(tick, report.thread, report.failure_so_far()?))
                };
                let failures: Vec<_> = reports.filter_map(failure).take(1).collect();
                state.orphans.extend(failures);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Discards a result that no caller can receive. If the device was lost, that still counts as
    /// unreported.
    #[inline]
    pub(super) fn ignore<T>(&self, result: Result<T>) {
        let Err(error) = result else { return };
        // A forked child must not log, since a thread that it lacks may hold the lock on standard error.
        if error.kind() != ErrorKind::Forked {
            log!(DEBUG, "cleaning up failed: {error}");
        }
        if error.has_lost_device() {
            let mut state = lock(&self.state);
            state.loss_reports = state.loss_reports.saturating_sub(1);
        }
    }
}
