//! The log of a stream's work that has not been retired.

use std::collections::VecDeque;

use super::named::StaticAccess;
use super::remote::Ticket;
use super::reports::ReportHandle;
use super::resource::ResourceId;
use super::stream::{Mark, Tick};
use super::work::KeepAlive;

/// The log's record of one queued operation, such as a launch, a copy or an event.
#[derive(Default)]
pub(super) struct Entry {
    pub tick: Tick,
    /// The work on another stream that this entry waits for.
    pub follows: Option<Mark>,
    /// How many of the stream's `touches` belong to this entry.
    pub touches: usize,
    pub static_access: Option<StaticAccess>,
    pub report: Option<ReportHandle>,
    /// Set if the work depends on another device.
    pub ticket: Option<Ticket>,
    /// Whether the entry is an event.
    pub is_event: bool,
    pub keep: Option<KeepAlive>,
    /// The allocation that the entry frees.
    pub releases: Option<ResourceId>,
}

/// A stream's entries, ordered by tick. Most are *plain*: they have only a tick and a count of touches, and
/// take two words.
pub(super) struct Log {
    /// The tick and the count of touches of every entry.
    all: VecDeque<(Tick, usize)>,
    detailed: VecDeque<Entry>,
}

impl Log {
    pub fn with_capacity(entries: usize) -> Log {
        Log { all: VecDeque::with_capacity(entries), detailed: VecDeque::with_capacity(entries) }
    }

    /// Adds a plain entry.
    #[inline(always)]
    pub fn push(&mut self, tick: Tick, touches: usize) {
        self.all.push_back((tick, touches));
    }

    /// Turns the last entry into a full [`Entry`], for the caller to fill in.
    pub fn detail(&mut self) -> &mut Entry {
        let &(tick, touches) = self.all.back().expect("an entry was just added");
        if self.detailed.back().is_none_or(|entry| entry.tick != tick) {
            self.detailed.push_back(Entry { tick, touches, ..Entry::default() });
        }
        self.detailed.back_mut().expect("it is there now")
    }

    /// Removes and returns the first entry, unless its tick is after `end`.
    pub fn pop(&mut self, end: Tick) -> Option<Entry> {
        let (tick, touches) = self.all.pop_front_if(|(tick, _)| *tick <= end)?;
        let detailed = self.detailed.pop_front_if(|entry| entry.tick == tick);
        Some(detailed.unwrap_or(Entry { tick, touches, ..Entry::default() }))
    }

    /// Drops the leading plain entries up to `end`. Returns the tick of the last, and their total count
    /// of touches.
    pub fn skip_plain(&mut self, end: Tick) -> Option<(Tick, usize)> {
        let end = self.detailed.front().map_or(end, |entry| end.min(entry.tick - 1));
        let count = self.all.partition_point(|&(tick, _)| tick <= end);
        self.all.drain(..count).reduce(|(_, sum), (tick, touches)| (tick, sum + touches))
    }

    /// Each entry's tick and count of touches, and the full entry unless it is plain.
    pub fn entries(&self) -> impl Iterator<Item = (Tick, usize, Option<&Entry>)> {
        let mut detailed = self.detailed.iter().peekable();
        self.all.iter().map(move |&(tick, touches)| {
            (tick, touches, detailed.next_if(|entry| entry.tick == tick))
        })
    }

    /// Returns the tick and the report of each entry that has a report.
    pub fn reports(&self) -> impl Iterator<Item = (Tick, ReportHandle)> {
        self.detailed.iter().filter_map(|entry| Some((entry.tick, entry.report?)))
    }
}

#[test]
fn entries_leave_in_order_and_only_plain_ones_are_skipped() {
    let mut log = Log::with_capacity(0);
    for (tick, is_event) in [(1, false), (3, false), (4, true), (6, false), (7, true), (9, false)] {
        log.push(tick, tick as usize);
        if is_event {
            log.detail().releases = Some(0);
            log.detail().is_event = true;
        }
    }
    let pop =
        |log: &mut Log, end| log.pop(end).map(|entry| (entry.tick, entry.touches, entry.is_event));
    assert_eq!(log.skip_plain(9), Some((3, 4)));
    assert_eq!((log.skip_plain(9), pop(&mut log, 3)), (None, None));
    assert_eq!(pop(&mut log, 4), Some((4, 4, true)));
    assert_eq!(log.skip_plain(5), None);
    assert_eq!(pop(&mut log, 9), Some((6, 6, false)));
    assert_eq!(pop(&mut log, 9), Some((7, 7, true)));
    assert_eq!((log.skip_plain(9), pop(&mut log, 9)), (Some((9, 9)), None));
}
