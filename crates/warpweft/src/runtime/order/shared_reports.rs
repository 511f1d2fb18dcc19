//! The reports of the launches that are not logged: most of those on a [borrowed](super::borrowed) stream, and all in
//! [another library's graph](super::foreign_graphs).
//!
//! All such launches of one kernel share a report, so that looking at every report stays cheap. Nothing says when they
//! have run, so a report with a failure can be emptied only after a wait for the whole GPU. Later launches get a new
//! report instead, and need no wait. A graph cannot, so its report is emptied at once.

use std::thread::ThreadId;

use super::Timeline;
use super::lease::this_thread;
use super::reports::ReportHandle;
use super::state::{Deferred, State};
use super::stream::StreamId;
use super::unread::Failure;
use crate::backend::Reporting;
use crate::error::{DriverResult, Error, Result, ensure};

/// Once this many reports are out of use, the GPU is waited for so that they can be used again.
const MOST_SPENT: usize = 1024;

#[derive(Default)]
pub(super) struct SharedReports {
    current: Vec<Shared>,
    /// Reports whose failure has been taken, and which launches may still be using.
    spent: Vec<ReportHandle>,
    /// The reports that the borrows now under way have used, each with its stream and thread.
    borrowed: Vec<(StreamId, ThreadId, ReportHandle)>,
}

struct Shared {
    needs: Reporting,
    is_captured: bool,
    report: ReportHandle,
    /// Set from when a graph's failure is taken until its report is emptied.
    is_taken: bool,
}

fn is_same(first: &ReportHandle, second: &ReportHandle) -> bool {
    std::ptr::eq(first.slot, second.slot)
}

impl SharedReports {
    /// The reports whose failures have not been taken.
    pub fn iter(&self) -> impl Iterator<Item = ReportHandle> {
        self.current.iter().filter(|shared| !shared.is_taken).map(|shared| shared.report)
    }

    pub fn end_borrow(&mut self, stream: StreamId) {
        self.borrowed.retain(|&(other, thread, _)| (other, thread) != (stream, this_thread()));
    }

    /// Notes that a report's failure is being returned, unless that has been done.
    fn take(&mut self, report: ReportHandle) {
        let Some(index) = self.current.iter().position(|shared| is_same(&shared.report, &report))
        else {
            return;
        };
        match self.current[index].is_captured {
            true => self.current[index].is_taken = true,
            false => self.spent.push(self.current.swap_remove(index).report),
        }
    }

    /// Returns any failure that the results of this thread's borrows may depend on. Another thread may have taken it too.
    pub fn require_no_own_failure(&mut self) -> Result<()> {
        let own = self.borrowed.iter().filter(|&&(_, thread, _)| thread == this_thread());
        let failed =
            own.filter_map(|&(.., report)| Some((report, report.failure_so_far()?))).next();
        failed.map_or(Ok(()), |(report, error)| {
            self.take(report);
            Err(error)
        })
    }
}

impl State {
    /// The report for a launch on `stream` that is not logged.
    pub fn shared_report(&mut self, stream: StreamId, needs: Reporting) -> Result<ReportHandle> {
        let is_captured = self.streams[stream].capture.is_some();
        let is_wanted =
            |shared: &&Shared| shared.needs == needs && shared.is_captured == is_captured;
        let report = match self.shared_reports.current.iter().find(is_wanted) {
            Some(shared) => shared.report,
            None => {
                let report = self.acquire_report(needs)?;
                self.shared_reports.current.push(Shared {
                    needs,
                    is_captured,
                    report,
                    is_taken: false,
                });
                report
            }
        };
        let borrowed = &mut self.shared_reports.borrowed;
        let is_noted = |(_, thread, other): &(_, ThreadId, _)| {
            *thread == this_thread() && is_same(other, &report)
        };
        if !is_captured && !borrowed.iter().any(is_noted) {
            borrowed.push((stream, this_thread(), report));
        }
        Ok(report)
    }

    /// Moves the failures of the shared reports to those that any wait returns. Returns whether the GPU should now be
    /// waited for, to empty some reports.
    pub fn take_shared_failures(&mut self) -> bool {
        let failed = self
            .shared_reports
            .iter()
            .filter_map(|report| Some((report, report.failure_so_far()?)));
        for (report, error) in Vec::<(_, Error)>::from_iter(failed) {
            self.shared_reports.take(report);
            self.orphans.push(Failure::new(0, this_thread(), error));
        }
        let SharedReports { current, spent, .. } = &self.shared_reports;
        (current.iter().any(|shared| shared.is_taken) || spent.len() >= MOST_SPENT)
            && self.captures.is_empty()
    }
}

impl Timeline {
    /// Waits for the work that is not logged, and so for the whole GPU. Then it empties the reports whose failures had
    /// been taken.
    pub(super) fn wait_for_unlogged(&self) -> Result<()> {
        let begun = self.with(|state| {
            let Some(cuda) = state.backend.as_cuda().filter(|_| state.has_borrowed) else {
                return Ok(None);
            };
            state.require_no_borrowed_capture()?;
            ensure!(
                state.captures.is_empty(),
                Unsupported,
                "cannot wait for the whole GPU while a graph is being captured"
            );
            let SharedReports { current, spent, .. } = &mut state.shared_reports;
            let taken = Vec::from_iter(
                current.iter().filter(|shared| shared.is_taken).map(|shared| shared.report),
            );
            Ok(Some((cuda.context(), std::mem::take(spent), taken)))
        })?;
        let Some((context, spent, taken)) = begun else { return Ok(()) };
        let waited = context.synchronize().lift();
        self.with(|state| {
            let State {
                shared_reports: SharedReports { current, spent: later, borrowed },
                reports,
                deferred,
                ..
            } = state;
            for report in spent {
                match waited.is_ok() && !borrowed.iter().any(|(.., other)| is_same(other, &report))
                {
                    true => reports.recycle(report),
                    false => later.push(report),
                }
            }
            waited?;
            for shared in current.iter_mut().filter(|shared| shared.is_captured) {
                // SAFETY: the graph's launches have run, and the caller of `borrow_stream` orders any later one.
                unsafe {
                    deferred.extend(shared.report.take_output().map(Deferred::Print));
                    if shared.is_taken && taken.iter().any(|report| is_same(report, &shared.report))
                    {
                        shared.report.reset();
                        shared.is_taken = false;
                    }
                }
            }
            Ok(())
        })
    }
}
