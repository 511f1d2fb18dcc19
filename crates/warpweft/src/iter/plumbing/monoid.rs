//! Associative operations with an identity, which reductions and scans combine items by.

use std::marker::PhantomData;

use super::{Closure, Parts, each, parts};
use crate::DeviceData;
use crate::iter::DeviceIterator;

/// An associative operation, which need not commute.
pub trait Monoid: Parts {
    /// The values that it combines. They have no destructor, and move between threads as bits.
    type Value;

    /// Whether every way of grouping the values gives the same bits, which is not so for floats.
    const IS_EXACT: bool;

    fn identity(&self) -> Self::Value;

    fn combine(&self, left: Self::Value, right: Self::Value) -> Self::Value;
}

/// Combines `value` with each of a chain's items at `index`.
///
/// # Safety
///
/// The contract of [`__feed`](DeviceIterator::__feed) applies.
#[inline(always)]
pub unsafe fn fold<I, M>(chain: &I, index: usize, monoid: &M, value: M::Value) -> M::Value
where
    I: DeviceIterator<Item = M::Value>,
    M: Monoid,
{
    let mut value = std::mem::MaybeUninit::new(value);
    // SAFETY: the caller's contract. The value is put back each time that it is taken.
    unsafe {
        each(chain, index, |item| _ = value.write(monoid.combine(value.assume_init_read(), item)));
        value.assume_init()
    }
}

/// Whether `T` is an integer or a `bool`.
const fn is_integer<T: DeviceData>() -> bool {
    matches!(T::PRIMITIVE.as_bytes(), [b'u' | b'i', ..] | b"bool")
}

/// A user's identity and operation.
pub struct Operation<T, ID, OP> {
    identity: Closure<ID>,
    op: Closure<OP>,
    value: PhantomData<fn() -> T>,
}

parts!([T, ID: Sync, OP: Sync] Operation<T, ID, OP> => identity, op);

impl<T, ID, OP> Operation<T, ID, OP> {
    pub fn new(identity: ID, op: OP) -> Self {
        Operation { identity: Closure(identity), op: Closure(op), value: PhantomData }
    }
}

impl<T: DeviceData, ID: Fn() -> T + Sync, OP: Fn(T, T) -> T + Sync> Monoid
    for Operation<T, ID, OP>
{
    type Value = T;
    const IS_EXACT: bool = is_integer::<T>();

    #[inline(always)]
    fn identity(&self) -> T {
        self.identity.0()
    }

    #[inline(always)]
    fn combine(&self, left: T, right: T) -> T {
        self.op.0(left, right)
    }
}

/// An operation without an identity, for which `None` stands in.
pub struct Optional<T, OP, const IS_EXACT: bool> {
    op: Closure<OP>,
    value: PhantomData<fn() -> T>,
}

parts!([T, OP: Sync, const IS_EXACT: bool] Optional<T, OP, IS_EXACT> => op);

impl<T, OP: Fn(T, T) -> T, const IS_EXACT: bool> Optional<T, OP, IS_EXACT> {
    pub fn new(op: OP) -> Self {
        Optional { op: Closure(op), value: PhantomData }
    }
}

impl<T, OP: Fn(T, T) -> T + Sync, const IS_EXACT: bool> Monoid for Optional<T, OP, IS_EXACT> {
    type Value = Option<T>;
    const IS_EXACT: bool = IS_EXACT;

    #[inline(always)]
    fn identity(&self) -> Option<T> {
        None
    }

    #[inline(always)]
    fn combine(&self, left: Option<T>, right: Option<T>) -> Option<T> {
        match (left, right) {
            (Some(left), Some(right)) => Some(self.op.0(left, right)),
            (left, None) => left,
            (None, right) => right,
        }
    }
}

/// The addition of counts.
pub struct Counting;

parts!([] Counting =>);

impl Monoid for Counting {
    type Value = usize;
    const IS_EXACT: bool = true;

    #[inline(always)]
    fn identity(&self) -> usize {
        0
    }

    #[inline(always)]
    fn combine(&self, left: usize, right: usize) -> usize {
        left.wrapping_add(right)
    }
}

/// The addition of small counts, one or several to a word.
pub struct PackedCounting;

parts!([] PackedCounting =>);

impl Monoid for PackedCounting {
    type Value = u32;
    const IS_EXACT: bool = true;

    #[inline(always)]
    fn identity(&self) -> u32 {
        0
    }

    #[inline(always)]
    fn combine(&self, left: u32, right: u32) -> u32 {
        left.wrapping_add(right)
    }
}
