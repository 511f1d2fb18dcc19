//! The events that a kernel reports to the race checker of the CPU device.

use std::sync::atomic::Ordering;

/// Something that the running thread does.
#[derive(Clone, Copy)]
pub enum Event {
    /// It is given global memory with cells or atomics in it.
    Borrows {
        bytes: Bytes,
        has_atomics: bool,
    },
    /// It is given `core`'s atomics in shared memory.
    SharesAtomics(Bytes),
    /// It turns a cell into one of `core`'s atomics.
    ViewsAsAtomic(Bytes),
    Reads(Bytes),
    /// It is about to copy `value` there.
    Writes {
        bytes: Bytes,
        value: *const u8,
    },
    /// It is about to use a scoped atomic.
    Atomic {
        bytes: Bytes,
        operation: Operation,
        span: Span,
        ordering: Ordering,
    },
    /// It has got a value from a scoped atomic.
    Loaded(Ordering),
    Fences,
    /// It has started an asynchronous copy to there.
    Copies(Bytes),
    Commits,
    /// It waits for all but this many of its groups of copies.
    Awaits(u32),
    /// It is about to wait for other threads.
    Meets,
    /// It enters [`without_checks`](crate::without_checks), or leaves it.
    Exempt(bool),
}

/// A run of memory.
#[derive(Clone, Copy)]
pub struct Bytes {
    pub start: *const u8,
    pub len: usize,
}

impl Bytes {
    /// Those of `count` values.
    #[inline(always)]
    pub fn of<T>(first: *const T, count: usize) -> Bytes {
        Bytes { start: first.cast(), len: size_of::<T>().saturating_mul(count) }
    }
}

/// What a scoped atomic does to its cell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Load,
    Store,
    /// It changes the value, and gives the old one.
    Exchange,
    /// It changes the value, and gives nothing.
    Accumulate,
}

/// The threads among which an access is atomic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Span {
    Block,
    Cluster,
    Device,
}
