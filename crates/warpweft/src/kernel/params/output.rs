//! The machinery that all outputs share: one iterator, and a way to walk several outputs together.
//!
//! An output is split into a [`Walk`], which decides the indices that belong to the running thread, and
//! an [`Output`], which turns an index into a reference. A tuple of outputs with one kind of walk is an
//! output too, so it needs only one walk.

use std::iter::FusedIterator;

/// The running thread's share of the indices of an output. No other crate can name this trait.
///
/// # Safety
///
/// A walk gives only indices within its extent, and each at most once. Whatever the grid, the walks of
/// different threads over one output lead to different elements.
pub unsafe trait Walk: FusedIterator<Item: Copy> {
    /// The parameters that determine the walk, apart from the thread's place in the grid.
    type Extent: Copy + PartialEq;

    /// The running thread's walk.
    fn over(extent: Self::Extent) -> Self;
}

/// One thread's access to memory that is divided among the threads. No other crate can name this trait.
pub trait Output {
    /// How the memory is divided among the threads.
    type Walk: Walk;
    /// The item that the thread gets for an index.
    type Item;

    /// The extent to walk over.
    fn extent(&self) -> <Self::Walk as Walk>::Extent;

    /// The item at an index.
    ///
    /// # Safety
    ///
    /// The index comes from this thread's walk over the extent, and no item for it is still in use.
    unsafe fn item(&self, index: <Self::Walk as Iterator>::Item) -> Self::Item;
}

/// One thread's part of an output, or of several that are [zipped](Zip::zipped), with the indices.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct OutputIter<O: Output> {
    output: O,
    walk: O::Walk,
}

impl<O: Output> OutputIter<O> {
    #[inline(always)]
    pub(crate) fn new(output: O) -> Self {
        OutputIter { walk: Walk::over(output.extent()), output }
    }
}

impl<O: Output> Iterator for OutputIter<O> {
    type Item = (<O::Walk as Iterator>::Item, O::Item);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let index = self.walk.next()?;
        // SAFETY: the walk gives the index once, and this iterator holds the thread's only access.
        Some((index, unsafe { self.output.item(index) }))
    }
}

impl<O: Output> FusedIterator for OutputIter<O> {}

/// Makes an [`Output`] iterable by value and by `&mut`, and lets a `&mut` to one be zipped.
macro_rules! iterable {
    ($kind:ident<T $(, const $N:ident: usize)?>) => {
        impl<T $(, const $N: usize)?> $kind<'_, T $(, $N)?> {
            /// Iterates over this thread's part without consuming the output, so that it can be walked
            /// again.
            #[inline(always)]
            pub fn iter_mut(&mut self) -> OutputIter<$kind<'_, T $(, $N)?>> {
                OutputIter::new($kind { ..*self })
            }
        }

        impl<'a, T $(, const $N: usize)?> IntoIterator for $kind<'a, T $(, $N)?> {
            type Item = <Self::IntoIter as Iterator>::Item;
            type IntoIter = OutputIter<Self>;

            #[inline(always)]
            fn into_iter(self) -> Self::IntoIter {
                OutputIter::new(self)
            }
        }

        impl<'a, T $(, const $N: usize)?> IntoIterator for &'a mut $kind<'_, T $(, $N)?> {
            type Item = <Self::IntoIter as Iterator>::Item;
            type IntoIter = OutputIter<$kind<'a, T $(, $N)?>>;

            #[inline(always)]
            fn into_iter(self) -> Self::IntoIter {
                self.iter_mut()
            }
        }

        impl<'a, T $(, const $N: usize)?> Output for &'a mut $kind<'_, T $(, $N)?> {
            type Walk = <$kind<'a, T $(, $N)?> as Output>::Walk;
            type Item = <$kind<'a, T $(, $N)?> as Output>::Item;

            #[inline(always)]
            fn extent(&self) -> <Self::Walk as Walk>::Extent {
                (**self).extent()
            }

            #[inline(always)]
            unsafe fn item(&self, index: <Self::Walk as Iterator>::Item) -> Self::Item {
                // SAFETY: the caller's contract, and the item lasts no longer than this borrow.
                unsafe { (**self).item(index) }
            }
        }
    };
}

pub(crate) use iterable;

/// A tuple of two to twelve outputs of one kind, which a thread can walk together.
///
/// Each is an [`Out`](crate::Out), [`Out2d`](crate::Out2d), [`Out3d`](crate::Out3d),
/// [`OutView`](crate::OutView), [`WarpRows`](crate::WarpRows), [`BlockRows`](crate::BlockRows) or
/// [`OutRow`](crate::OutRow), a [`BlockChunks`](crate::BlockChunks) or its row, or `&mut` to one. Their elements may have different types.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn advance(dt: f32, force: &[f32], position: Out<f32>, velocity: Out<f32>) {
///     for (i, (position, velocity)) in (position, velocity).zipped() {
///         *velocity += dt * force[i];
///         *position += dt * *velocity;
///     }
/// }
/// ```
pub trait Zip: Sized {
    /// The same outputs, once they are known to match.
    type Zipped: Output;

    /// This thread's indices, each with a tuple of what the outputs have there.
    ///
    /// # Panics
    ///
    /// If the outputs differ in length or shape. Outputs of rows need only have equally many rows.
    #[track_caller]
    fn zipped(self) -> OutputIter<Self::Zipped>;
}

/// A tuple of outputs whose extents are equal.
#[derive(Debug)]
pub struct Zipped<Tuple>(Tuple);

/// Implements [`Zip`] for tuples of `First` and each longer run of the listed types.
macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($done:tt)*] $next:ident $field:tt $($rest:tt)*) => {
        tuples!(@ $($done)* $next $field);
        tuples!([$($done)* $next $field] $($rest)*);
    };
    (@ $($other:ident $field:tt)*) => {
        impl<First: Output, $($other: Output<Walk = First::Walk>),*> Zip for (First, $($other),*) {
            type Zipped = Zipped<Self>;

            #[inline(always)]
            fn zipped(self) -> OutputIter<Zipped<Self>> {
                let extent = self.0.extent();
                let is_alike = $((self.$field.extent() == extent))&*;
                assert!(is_alike, "the zipped outputs differ in length or shape");
                OutputIter::new(Zipped(self))
            }
        }

        impl<First: Output, $($other: Output<Walk = First::Walk>),*> Output for Zipped<(First, $($other),*)> {
            type Walk = First::Walk;
            type Item = (First::Item, $($other::Item),*);

            #[inline(always)]
            fn extent(&self) -> <Self::Walk as Walk>::Extent {
                self.0.0.extent()
            }

            #[inline(always)]
            unsafe fn item(&self, index: <Self::Walk as Iterator>::Item) -> Self::Item {
                let Zipped(outputs) = self;
                // SAFETY: the caller's contract holds for each, since they have one walk and one extent.
                unsafe { (outputs.0.item(index), $(outputs.$field.item(index)),*) }
            }
        }
    };
}

tuples!([] B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
