//! Vector clocks: which accesses come before a thread's next one, whatever the order of turns.
//!
//! A grid has millions of threads, and after a barrier all of a block's know the same. So a clock is a
//! tree whose nodes are shared, and joining two visits only the parts in which they differ.

use std::sync::Arc;

const LEAF_BITS: u32 = 5;
const BRANCH_BITS: u32 = 3;

/// For each thread of a launch, the time up to which its accesses are known. Times start at 1.
#[derive(Clone, Default)]
pub(crate) struct Clock(Option<Arc<Node>>);

#[derive(Clone)]
enum Node {
    Leaf([u32; 1 << LEAF_BITS]),
    /// With the lowest of the bits of a thread's number that choose the child.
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

    /// The later time of each thread. Where that is one of the two, it shares that one's nodes.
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

/// What one thread has done, and what it knows of the others.
#[derive(Clone)]
pub(crate) struct Past {
    /// Its number in the launch.
    pub thread: u64,
    /// That of its next access, or zero until it makes one.
    time: u32,
    known: Clock,
    height: u32,
}

impl Past {
    /// That of a thread which has not started, in a launch of `threads`.
    pub fn new(thread: u64, threads: u64) -> Past {
        let bits = u64::BITS - (threads - 1).leading_zeros();
        let height = bits.saturating_sub(LEAF_BITS).div_ceil(BRANCH_BITS);
        Past { thread, time: 0, known: Clock::default(), height }
    }

    /// The time of an access that it makes now.
    pub fn now(&mut self) -> u32 {
        self.time = self.time.max(1);
        self.time
    }

    /// Whether an access comes before its next one.
    pub fn knows(&self, thread: u64, time: u32) -> bool {
        thread == self.thread || time <= self.known.time_of(thread)
    }
}

/// Teaches threads what others have published. It keeps its last lesson, which is the next one too
/// while a barrier's threads go on.
#[derive(Default)]
pub(crate) struct JoinCache {
    before: Clock,
    joined: Clock,
    after: Clock,
}

impl JoinCache {
    pub fn join_into(&mut self, past: &mut Past, clock: &Clock) {
        if clock.is_empty() {
            return;
        }
        if !(self.before.is(&past.known) && self.joined.is(clock)) {
            let after = past.known.joined(clock);
            *self = JoinCache { before: past.known.clone(), joined: clock.clone(), after };
        }
        past.known = self.after.clone();
    }
}

/// What threads have published at one place, such as a barrier.
#[derive(Clone, Default)]
pub(crate) struct Pool {
    pub clock: Clock,
    /// The clock that was joined last, which most threads bring again.
    last: Clock,
}

impl Pool {
    /// Publishes all that a thread has done and knows. Its later accesses are not part of that.
    pub fn publish(&mut self, past: &mut Past) {
        self.join(&past.known);
        if past.time != 0 {
            self.clock.set(past.height, past.thread, past.time);
            past.time = past.time.saturating_add(1);
        }
    }

    pub fn join(&mut self, clock: &Clock) {
        if !clock.is_empty() && !self.last.is(clock) {
            (self.clock, self.last) = (self.clock.joined(clock), clock.clone());
        }
    }
}
