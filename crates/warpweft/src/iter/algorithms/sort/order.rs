//! The orders that a sort can follow.

use std::cmp::Ordering;
use std::marker::PhantomData;

use crate::iter::plumbing::{Closure, Parts, parts};
use crate::{DeviceData, DeviceSlice};

/// An order on `T`s. Nothing may rely on its being consistent.
pub trait Order<T>: Parts {
    /// The key whose own order this is, or `()` if it has none.
    type Key;

    /// Whether [`with_key`](Self::with_key) surely returns, and gives the same key each time.
    const IS_PURE: bool = false;

    fn is_less(&self, a: &T, b: &T) -> bool;

    fn with_key<R>(&self, value: &T, read: impl FnOnce(&Self::Key) -> R) -> R;
}

/// The order of `Ord`.
pub struct Natural;

parts!([] Natural =>);

impl<T: Ord> Order<T> for Natural {
    type Key = T;
    const IS_PURE: bool = true;

    #[inline(always)]
    fn is_less(&self, a: &T, b: &T) -> bool {
        a < b
    }

    #[inline(always)]
    fn with_key<R>(&self, value: &T, read: impl FnOnce(&T) -> R) -> R {
        read(value)
    }
}

/// The order of a comparison.
pub struct By<F>(pub Closure<F>);

parts!([F: Sync] By<F> => 0);

impl<T, F: Fn(&T, &T) -> Ordering + Sync> Order<T> for By<F> {
    type Key = ();

    #[inline(always)]
    fn is_less(&self, a: &T, b: &T) -> bool {
        self.0.0(a, b) == Ordering::Less
    }

    #[inline(always)]
    fn with_key<R>(&self, _: &T, read: impl FnOnce(&()) -> R) -> R {
        read(&())
    }
}

/// The order of a key.
pub struct ByKey<F, K>(Closure<F>, PhantomData<fn() -> K>);

parts!([F: Sync, K] ByKey<F, K> => 0);

impl<F, K> ByKey<F, K> {
    pub fn new(key: F) -> Self {
        ByKey(Closure(key), PhantomData)
    }
}

impl<T, K: Ord, F: Fn(&T) -> K + Sync> Order<T> for ByKey<F, K> {
    type Key = K;

    #[inline(always)]
    fn is_less(&self, a: &T, b: &T) -> bool {
        self.0.0(a) < self.0.0(b)
    }

    #[inline(always)]
    fn with_key<R>(&self, value: &T, read: impl FnOnce(&K) -> R) -> R {
        read(&self.0.0(value))
    }
}

/// Orders pairs by their first halves.
pub struct ByFirst<O>(pub O);

parts!([O: Parts] ByFirst<O> => 0);

impl<T, U, O: Order<T>> Order<(T, U)> for ByFirst<O> {
    type Key = O::Key;
    const IS_PURE: bool = O::IS_PURE;

    #[inline(always)]
    fn is_less(&self, a: &(T, U), b: &(T, U)) -> bool {
        self.0.is_less(&a.0, &b.0)
    }

    #[inline(always)]
    fn with_key<R>(&self, value: &(T, U), read: impl FnOnce(&O::Key) -> R) -> R {
        self.0.with_key(&value.0, read)
    }
}

/// Orders indices by the elements that they stand for.
pub struct Indirect<'a, T, O> {
    pub values: DeviceSlice<'a, T>,
    pub order: O,
}

parts!([T: DeviceData, O: Parts] Indirect<'_, T, O> => values, order);

impl<T: DeviceData, O: Order<T>> Order<usize> for Indirect<'_, T, O> {
    type Key = O::Key;

    #[inline(always)]
    fn is_less(&self, &a: &usize, &b: &usize) -> bool {
        self.order.is_less(&self.values[a], &self.values[b])
    }

    #[inline(always)]
    fn with_key<R>(&self, &index: &usize, read: impl FnOnce(&O::Key) -> R) -> R {
        self.order.with_key(&self.values[index], read)
    }
}
