//! The places where a task puts its results.

use super::{Closure, Parts, parts};
use crate::kernel::params::handle::Elements;

/// Takes values, each at an index.
pub trait Sink<T>: Parts {
    /// The number of indices that it has room for.
    fn capacity(&self) -> usize;

    /// # Safety
    ///
    /// The index is less than the capacity, and no other call in the launch has it.
    unsafe fn put(&self, index: usize, value: T);

    /// Panics unless it has room for the indices below `end`.
    #[inline(always)]
    fn require_room(&self, end: usize) {
        let capacity = self.capacity();
        assert!(end <= capacity, "the output is too short, with room for only {capacity} items");
    }
}

impl<T> Sink<T> for Elements<'_, T> {
    #[inline(always)]
    fn capacity(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    unsafe fn put(&self, index: usize, value: T) {
        // SAFETY: the caller's contract.
        unsafe { self.at(index).write(value) }
    }
}

/// Puts the halves of each pair in two sinks.
impl<A, B, First: Sink<A>, Second: Sink<B>> Sink<(A, B)> for (First, Second) {
    #[inline(always)]
    fn capacity(&self) -> usize {
        self.0.capacity().min(self.1.capacity())
    }

    #[inline(always)]
    unsafe fn put(&self, index: usize, (first, second): (A, B)) {
        // SAFETY: the caller's contract.
        unsafe {
            self.0.put(index, first);
            self.1.put(index, second);
        }
    }
}

/// Calls a closure with each value, whatever its index.
impl<T, F: Fn(T) + Sync> Sink<T> for Closure<F> {
    #[inline(always)]
    fn capacity(&self) -> usize {
        usize::MAX
    }

    #[inline(always)]
    unsafe fn put(&self, _: usize, value: T) {
        self.0(value);
    }
}

/// Passes each value through a function on its way to a sink.
pub struct Mapped<S, F>(S, Closure<F>);

parts!([S: Parts, F: Sync] Mapped<S, F> => 0, 1);

impl<S, F> Mapped<S, F> {
    pub fn new<T, U>(sink: S, map: F) -> Self
    where
        F: Fn(T) -> U,
    {
        Mapped(sink, Closure(map))
    }
}

impl<T, U, S: Sink<U>, F: Fn(T) -> U + Sync> Sink<T> for Mapped<S, F> {
    #[inline(always)]
    fn capacity(&self) -> usize {
        self.0.capacity()
    }

    #[inline(always)]
    unsafe fn put(&self, index: usize, value: T) {
        // SAFETY: the caller's contract.
        unsafe { self.0.put(index, self.1.0(value)) }
    }
}
