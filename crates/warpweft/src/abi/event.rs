//! The events that a kernel reports to the race checker of the CPU device.

use std::sync::atomic::Ordering;

/// An action of the running thread.
#[derive(Clone, Copy)]
pub enum Event {
    /// The thread receives global memory that contains cells or atomics.
    Borrows {
        bytes: Bytes,
        has_atomics: bool,
    },
    /// The thread receives `core` atomics in shared memory.
    SharesAtomics(Bytes),
    /// The thread views a cell as a `core` atomic.
    ViewsAsAtomic(Bytes),
    Reads(Bytes),
    /// The thread is about to copy `value` to `bytes`.
    Writes {
        bytes: Bytes,
        value: *const u8,
    },
    /// The thread is about to use a scoped atomic.
    Atomic {
        bytes: Bytes,
        operation: Operation,
        span: Span,
        ordering: Ordering,
    },
    /// The thread has read a value from a scoped atomic.
    Loaded(Ordering),
    Fences,
    /// The thread has started an asynchronous copy to these bytes.
    Copies(Bytes),
    Commits,
    /// The thread waits until at most this many of its copy groups are pending.
    Awaits(u32),
    /// The thread is about to wait for other threads.
    Waits,
    /// The thread enters [`without_checks`](crate::without_checks), or leaves it.
    Exempt(bool),
}

/// A range of memory.
#[derive(Clone, Copy)]
pub struct Bytes {
    pub start: *const u8,
    pub len: usize,
}

impl Bytes {
    /// The bytes of `count` values that start at `first`.
    #[inline(always)]
    pub fn of<T>(first: *const T, count: usize) -> Bytes {
        Bytes { start: first.cast(), len: size_of::<T>().saturating_mul(count) }
    }
}

/// The operation that a scoped atomic performs on its cell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Load,
    Store,
    /// Changes the value and returns the old one.
    Exchange,
    /// Changes the value and returns nothing.
    Accumulate,
}

/// The threads among which an access is atomic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Span {
    Block,
    Cluster,
    Device,
}
