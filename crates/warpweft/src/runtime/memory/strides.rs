//! Where the elements of an N-dimensional array lie in its buffer.

use std::ops::{Range, RangeBounds};

use super::buffer::resolve;
use crate::error::{Result, ensure, error};

/// Maps an index to the offset `first + index · strides`.
///
/// A writable layout starts with distinct indices at distinct offsets within the buffer, and every change
/// keeps them so. So the threads that write a view never share an element.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strides<const N: usize> {
    /// The offset of index zero. It means nothing if there are no elements.
    pub first: usize,
    pub shape: [usize; N],
    pub strides: [isize; N],
}

impl<const N: usize> Strides<N> {
    /// A dense, row-major layout of `len` elements that start at `first`.
    pub fn dense(first: usize, len: usize, shape: [usize; N]) -> Result<Self> {
        let (mut strides, mut step) = ([0; N], 1isize);
        for (stride, &size) in strides.iter_mut().zip(&shape).rev() {
            *stride = step;
            let next = isize::try_from(size.max(1)).ok().and_then(|size| step.checked_mul(size));
            step = next.ok_or_else(|| error!(InvalidInput, "the shape {shape:?} is too large"))?;
        }
        let dense = Strides { first, shape, strides };
        let needed = dense.len();
        ensure!(
            needed == len,
            InvalidInput,
            "the shape {shape:?} has {needed} elements, not {len}"
        );
        Ok(dense)
    }

    /// A layout with any strides, whose lowest element is at offset zero.
    pub fn any(shape: [usize; N], strides: [isize; N]) -> Result<Self> {
        let (mut first, mut reach, mut len) = (0, 0isize, 1isize);
        let is_empty = shape.contains(&0);
        for (&size, &stride) in shape.iter().zip(&strides) {
            let mut add_axis = || {
                let size = isize::try_from(size.max(1)).ok()?;
                let span = if is_empty { 0 } else { stride.checked_mul(size - 1)? };
                (len, reach) = (len.checked_mul(size)?, reach.checked_add(span.checked_abs()?)?);
                first += span.min(0).unsigned_abs();
                (reach < isize::MAX).then_some(())
            };
            add_axis().ok_or_else(|| {
                error!(
                    InvalidInput,
                    "the shape {shape:?} with the strides {strides:?} is too large"
                )
            })?;
        }
        // No index uses the other strides, and changes of the layout could overflow with them.
        let used = |axis: usize| if is_empty || shape[axis] == 1 { 1 } else { strides[axis] };
        Ok(Strides { first, shape, strides: std::array::from_fn(used) })
    }

    /// Whether the elements are adjacent, and in row-major order.
    pub fn is_contiguous(&self) -> bool {
        let mut step = 1;
        let fits = |axis: usize| {
            let expected = step;
            step *= self.shape[axis] as isize;
            self.shape[axis] == 1 || self.strides[axis] == expected
        };
        self.len() == 0 || (0..N).rev().all(fits)
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn size(&self, axis: usize) -> Result<usize> {
        let size = self.shape.get(axis).copied();
        size.ok_or_else(|| error!(InvalidInput, "an array of {N} dimensions has no axis {axis}"))
    }

    /// Makes the element at `index` along `axis` the first.
    fn advance(&mut self, axis: usize, index: usize) {
        self.first =
            self.first.wrapping_add_signed(self.strides[axis].wrapping_mul(index as isize));
    }

    pub fn slice(mut self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let range = resolve(range, self.size(axis)?, format_args!("axis {axis}"))?;
        self.advance(axis, range.start);
        self.shape[axis] = range.len();
        Ok(self)
    }

    pub fn step(mut self, axis: usize, step: isize) -> Result<Self> {
        let size = self.size(axis)?;
        ensure!(step != 0, InvalidInput, "the step along axis {axis} is zero");
        if step < 0 {
            self.advance(axis, size.saturating_sub(1));
        }
        self.shape[axis] = size.div_ceil(step.unsigned_abs());
        // With one element or none the stride is never used, and the product could overflow.
        if self.shape[axis] > 1 {
            self.strides[axis] *= step;
        }
        Ok(self)
    }

    pub fn permute(self, axes: [usize; N]) -> Result<Self> {
        ensure!(
            (0..N).all(|axis| axes.contains(&axis)),
            InvalidInput,
            "{axes:?} does not name each of the {N} axes once"
        );
        let (shape, strides) = (axes.map(|at| self.shape[at]), axes.map(|at| self.strides[at]));
        Ok(Strides { shape, strides, ..self })
    }

    pub fn transpose(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    pub fn select<const M: usize>(mut self, axis: usize, index: usize) -> Result<Strides<M>> {
        const { assert!(M + 1 == N, "`select` gives an array of one dimension fewer") };
        let size = self.size(axis)?;
        ensure!(index < size, InvalidInput, "{index} is past axis {axis}, whose length is {size}");
        self.advance(axis, index);
        let kept: [usize; M] = std::array::from_fn(|at| at + usize::from(at >= axis));
        let (shape, strides) = (kept.map(|at| self.shape[at]), kept.map(|at| self.strides[at]));
        Ok(Strides { first: self.first, shape, strides })
    }

    /// The same elements, which are contiguous, in another shape.
    pub fn reshape<const M: usize>(self, shape: [usize; M]) -> Result<Strides<M>> {
        ensure!(
            self.is_contiguous(),
            InvalidInput,
            "cannot reshape an array whose elements are not dense and in order: it has the shape {:?} \
             and the strides {:?}",
            self.shape,
            self.strides
        );
        Strides::dense(self.first, self.len(), shape)
    }

    /// The range of offsets from the lowest element to the highest.
    pub fn span(&self) -> Range<usize> {
        if self.len() == 0 {
            return 0..0;
        }
        let reaches = (0..N).map(|axis| (self.shape[axis] - 1) as isize * self.strides[axis]);
        let (down, up) = reaches.fold((0, 0), |(down, up), to| (down + to.min(0), up + to.max(0)));
        self.first.strict_add_signed(down)..self.first.strict_add_signed(up) + 1
    }

    /// The offset of the element with this rank in row-major order, which is below the length.
    #[inline(always)]
    pub fn place(&self, mut rank: usize) -> usize {
        (0..N).rev().fold(self.first, |place, axis| {
            let size = self.shape[axis].max(1);
            let index = if axis == 0 { rank } else { rank % size };
            rank /= size;
            place.wrapping_add_signed((index as isize).wrapping_mul(self.strides[axis]))
        })
    }

    /// The offset of each element, in row-major order.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(|rank| self.place(rank))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn any_chain_of_changes_keeps_places_distinct_and_in_the_span() {
        let mut seed = 0x9e37_79b9_7f4a_7c15u64;
        let mut below = |bound: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % bound
        };
        for _ in 0..2000 {
            let mut view = Strides::dense(0, 120, [4, 5, 6]).unwrap();
            for _ in 0..4 {
                let axis = below(3);
                let changed = match below(5) {
                    0 => view.slice(axis, below(3)..below(7)),
                    1 => view.step(axis, [-3, -1, 2, isize::MIN, isize::MAX, 0][below(6)]),
                    2 => view.permute([below(3), below(3), below(3)]),
                    3 => view.reshape([view.shape[2], view.shape[0], view.shape[1]]),
                    _ => Ok(view.transpose()),
                };
                view = changed.unwrap_or(view);
                let places: BTreeSet<_> = view.places().collect();
                assert_eq!(places.len(), view.len(), "{view:?}");
                let ends = places.first().zip(places.last());
                assert_eq!(view.span(), ends.map_or(0..0, |(&low, &high)| low..high + 1));
                assert!(view.span().end <= 120, "{view:?}");
            }
        }
    }

    #[test]
    fn an_empty_shape_cannot_hide_an_overflow() {
        assert!(Strides::dense(0, 0, [usize::MAX, 2, 0]).is_err());
        assert_eq!(Strides::dense(0, 0, [7, 0]).unwrap().span(), 0..0);
    }
}
