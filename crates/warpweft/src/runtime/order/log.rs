//! A stream's work that has not been retired.

use std::collections::VecDeque;

use super::named::Naming;
use super::reports::Watch;
use super::resource::ResourceId;
use super::stream::{Mark, Tick};
use super::work::Keep;

/// One piece of that work.
#[derive(Default)]
pub(super) struct Entry {
    pub tick: Tick,
    /// The work on another stream that it waits for.
    pub follows: Option<Mark>,
    /// How many of the stream's `touches` are its own.
    pub touches: usize,
    pub naming: Option<Naming>,
    pub watch: Option<Watch>,
    /// Whether it is an event, which a wait can end at.
    pub is_event: bool,
    pub keep: Option<Keep>,
    /// The allocation that it frees.
    pub releases: Option<ResourceId>,
}

/// Entries in the order of their ticks. Most are plain: they only use their touches, and take two words.
pub(super) struct Log {
    /// The tick of each, and its count of touches.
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

    /// The last entry, which is then no longer plain.
    pub fn detail(&mut self) -> &mut Entry {
        let &(tick, touches) = self.all.back().expect("an entry was just added");
        if self.detailed.back().is_none_or(|entry| entry.tick != tick) {
            self.detailed.push_back(Entry { tick, touches, ..Entry::default() });
        }
        self.detailed.back_mut().expect("it is there now")
    }

    /// Takes the first entry, unless it is after `end`.
    pub fn pop(&mut self, end: Tick) -> Option<Entry> {
        let (tick, touches) = self.all.pop_front_if(|(tick, _)| *tick <= end)?;
        let detailed = self.detailed.pop_front_if(|entry| entry.tick == tick);
        Some(detailed.unwrap_or(Entry { tick, touches, ..Entry::default() }))
    }

    /// Drops the plain entries that it starts with, up to `end`. Gives the tick of the last, and the
    /// count of all their touches.
    pub fn skip_plain(&mut self, end: Tick) -> Option<(Tick, usize)> {
        let end = self.detailed.front().map_or(end, |entry| end.min(entry.tick - 1));
        let count = self.all.partition_point(|&(tick, _)| tick <= end);
        self.all.drain(..count).reduce(|(_, sum), (tick, touches)| (tick, sum + touches))
    }

    /// The tick of each entry and its count of touches, with the rest of it unless it is plain.
    pub fn entries(&self) -> impl Iterator<Item = (Tick, usize, Option<&Entry>)> {
        let mut detailed = self.detailed.iter().peekable();
        self.all.iter().map(move |&(tick, touches)| {
            (tick, touches, detailed.next_if(|entry| entry.tick == tick))
        })
    }

    /// The entries that have reports.
    pub fn watches(&self) -> impl Iterator<Item = (Tick, Watch)> {
        self.detailed.iter().filter_map(|entry| Some((entry.tick, entry.watch?)))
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
    let pop = |log: &mut Log, end| log.pop(end).map(|it| (it.tick, it.touches, it.is_event));
    assert_eq!(log.skip_plain(9), Some((3, 4)));
    assert_eq!((log.skip_plain(9), pop(&mut log, 3)), (None, None));
    assert_eq!(pop(&mut log, 4), Some((4, 4, true)));
    assert_eq!(log.skip_plain(5), None);
    assert_eq!(pop(&mut log, 9), Some((6, 6, false)));
    assert_eq!(pop(&mut log, 9), Some((7, 7, true)));
    assert_eq!((log.skip_plain(9), pop(&mut log, 9)), (Some((9, 9)), None));
}
