//! Vector clocks, which record the accesses that happen before a thread's next one in any schedule.
//!
//! A grid has millions of threads, and after a barrier all the threads of a block have nearly the same
//! clock. So a clock is a tree whose nodes are shared, and joining two visits only the parts in which
//! they differ.

use std::sync::Arc;

const LEAF_BITS: u32 = 5;
const BRANCH_BITS: u32 = 3;

/// For each thread of a launch, the time of its latest access that is ordered before this clock. Times
/// start at 1.
#[derive(Clone, Default)]
pub(crate) struct Clock(Option<Arc<Node>>);

#[derive(Clone)]
enum Node {
    Leaf([u32; 1 << LEAF_BITS]),
    /// The number is the position of the bits of a thread's number that select the child.
    Branch(u32, [Clock; 1 << BRANCH_BITS]),
}

fn digit(thread: u64, shift: u32, bits: u32) -> usize {
    (thread >> shift) as usize & ((1 << bits) - 1)
}

impl Clock {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn is(&self, other: &Clock) -> bool {
        match (&self.0, &other.0) {
            (Some(own), Some(other)) => Arc::ptr_eq(own, other),
            (own, other) => own.is_none() && other.is_none(),
        }
    }

    pub fn time_of(&self, thread: u64) -> u32 {
        let Some(node) = &self.0 else { return 0 };
        match &**node {
            Node::Leaf(times) => times[digit(thread, 0, LEAF_BITS)],
            Node::Branch(shift, parts) => parts[digit(thread, *shift, BRANCH_BITS)].time_of(thread),
        }
    }

    /// Sets a thread's time, in a tree with `height` levels of branches.
    fn set(&mut self, height: u32, thread: u64, time: u32) {
        let node = self.0.get_or_insert_with(|| match height.checked_sub(1) {
            Some(below) => Node::Branch(LEAF_BITS + below * BRANCH_BITS, Default::default()).into(),
            None => Node::Leaf([0; _]).into(),
        });
        match Arc::make_mut(node) {
            Node::Leaf(times) => times[digit(thread, 0, LEAF_BITS)] = time,
            Node::Branch(shift, parts) => {
                parts[digit(thread, *shift, BRANCH_BITS)].set(height - 1, thread, time);
            }
        }
    }

    /// The element-wise maximum. Wherever that equals one of the two clocks, it shares that clock's
    /// nodes.
    fn joined(&self, other: &Clock) -> Clock {
        let (own, theirs) = match (&self.0, &other.0) {
            (Some(own), Some(theirs)) if !Arc::ptr_eq(own, theirs) => (&**own, &**theirs),
            (None, _) => return other.clone(),
            _ => return self.clone(),
        };
        let (node, is_own, is_theirs) = match (own, theirs) {
            (Node::Leaf(own), Node::Leaf(theirs)) => {
                let times = std::array::from_fn(|index| own[index].max(theirs[index]));
                (Node::Leaf(times), times == *own, times == *theirs)
            }
            (Node::Branch(shift, own), Node::Branch(_, theirs)) => {
                let parts: [_; _] = std::array::from_fn(|index| own[index].joined(&theirs[index]));
                let same = |others: &[Clock]| parts.iter().zip(others).all(|(a, b)| a.is(b));
                let (is_own, is_theirs) = (same(own), same(theirs));
                (Node::Branch(*shift, parts), is_own, is_theirs)
            }
            _ => unreachable!("a launch's clocks have one height"),
        };
        match (is_own, is_theirs) {
            (_, true) => other.clone(),
            (true, _) => self.clone(),
            _ => Clock(Some(Arc::new(node))),
        }
    }
}

/// One thread's own time, and its vector clock of the other threads.
#[derive(Clone)]
pub(crate) struct ThreadClock {
    /// The thread's number in the launch.
    pub thread: u64,
    /// The time of the thread's next access, or zero until it makes one.
    time: u32,
    known: Clock,
    height: u32,
}

impl ThreadClock {
    /// The clock of a thread that has not started, in a launch of `threads` threads.
    pub fn new(thread: u64, threads: u64) -> ThreadClock {
        let bits = u64::BITS - (threads - 1).leading_zeros();
        let height = bits.saturating_sub(LEAF_BITS).div_ceil(BRANCH_BITS);
        ThreadClock { thread, time: 0, known: Clock::default(), height }
    }

    /// The time of an access that the thread makes now.
    pub fn now(&mut self) -> u32 {
        self.time = self.time.max(1);
        self.time
    }

    /// Whether the access that `thread` made at `time` happens before this thread's next one.
    pub fn knows(&self, thread: u64, time: u32) -> bool {
        thread == self.thread || time <= self.known.time_of(thread)
    }
}

/// Caches the last vector-clock join, which each thread leaving a barrier repeats.
#[derive(Default)]
pub(crate) struct JoinCache {
    before: Clock,
    joined: Clock,
    after: Clock,
}

impl JoinCache {
    pub fn join_into(&mut self, thread: &mut ThreadClock, clock: &Clock) {
        if clock.is_empty() {
            return;
        }
        if !(self.before.is(&thread.known) && self.joined.is(clock)) {
            let after = thread.known.joined(clock);
            *self = JoinCache { before: thread.known.clone(), joined: clock.clone(), after };
        }
        thread.known = self.after.clone();
    }
}

/// The join of the clocks that threads have released at one synchronisation object, such as a barrier.
#[derive(Clone, Default)]
pub(crate) struct SyncClock {
    pub clock: Clock,
    /// The clock that was joined last. Most threads repeat it, and their join can be skipped.
    last: Clock,
}

impl SyncClock {
    /// Releases a thread's clock and advances its time, so that its later accesses are not included.
    pub fn publish(&mut self, clock: &mut ThreadClock) {
        self.join(&clock.known);
        if clock.time != 0 {
            self.clock.set(clock.height, clock.thread, clock.time);
            clock.time = clock.time.saturating_add(1);
        }
    }

    pub fn join(&mut self, clock: &Clock) {
        if !clock.is_empty() && !self.last.is(clock) {
            (self.clock, self.last) = (self.clock.joined(clock), clock.clone());
        }
    }
}
