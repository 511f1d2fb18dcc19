//! Divides a row among a block's threads in chunks, so that every access is coalesced and most are wide.
//!
//! A row is cut into tiles of `32 * N` elements, and each tile into 32 chunks, which a warp's lanes take. If the row is a
//! whole number of 16-byte *runs*, a chunk is every 32nd run of its tile. Otherwise it is every 32nd element, since
//! the rows of a matrix could then not all be aligned. So the columns of a chunk depend only on the row's width.

use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;

use super::out_rows::{BlockWalk, Columns};
use super::output::Walk;

pub(super) const LANES: usize = 32;

/// `N` columns of a row of `T`s, which one thread loads or stores at once.
///
/// They are not all neighbours, and some may lie past the row's end. [`View::load`](crate::View::load) reads the same
/// columns of any row of that width, whatever its type and strides.
pub struct Chunk<T, const N: usize> {
    index: usize,
    width: usize,
    element: PhantomData<fn() -> T>,
}

impl<T, const N: usize> Clone for Chunk<T, N> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for Chunk<T, N> {}

impl<T, const N: usize> fmt::Debug for Chunk<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chunk({} of {})", self.index, Self::count(self.width))
    }
}

impl<T, const N: usize> Chunk<T, N> {
    /// The elements in a run: as many as fill 16 bytes, or fewer if that does not divide `N`.
    pub(super) const RUN: usize = {
        assert!(N > 0 && N <= 1024, "a chunk has from 1 to 1024 elements");
        let most =
            if size_of::<T>().is_power_of_two() { 16usize.div_ceil(size_of::<T>()) } else { 1 };
        1 << (N | most).trailing_zeros()
    };

    /// How many chunks a row of this width has.
    #[inline(always)]
    pub const fn count(width: usize) -> usize {
        width.div_ceil(LANES * N).wrapping_mul(LANES)
    }

    /// The chunk's number in its row, which is below [`count`](Self::count). Neighbouring threads have neighbouring
    /// numbers.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.index
    }

    /// The column of each element. One that is not below the row's width lies past its end.
    #[inline(always)]
    pub fn columns(self) -> [usize; N] {
        std::array::from_fn(|element| self.first().wrapping_add(self.offset(element)))
    }

    /// The chunk that is `count` further on in the row.
    #[inline(always)]
    pub(super) fn advanced(self, count: usize) -> Self {
        Chunk { index: self.index.wrapping_add(count), ..self }
    }

    #[inline(always)]
    pub(super) fn width(self) -> usize {
        self.width
    }

    #[inline(always)]
    pub(super) fn has_runs(self) -> bool {
        self.width.is_multiple_of(Self::RUN)
    }

    #[inline(always)]
    pub(super) fn first(self) -> usize {
        let (tile, lane) = (self.index / LANES, self.index % LANES);
        tile.wrapping_mul(LANES * N).wrapping_add(if self.has_runs() {
            lane * Self::RUN
        } else {
            lane
        })
    }

    /// The distance of an element's column from the first.
    #[inline(always)]
    pub(super) fn offset(self, element: usize) -> usize {
        let (run, within) = (element / Self::RUN, element % Self::RUN);
        run * LANES * Self::RUN + if self.has_runs() { within } else { within * LANES }
    }

    /// How many of the elements lie within the row. They are the first ones.
    #[inline(always)]
    pub(super) fn len(self) -> u32 {
        let (room, run) =
            (self.width.saturating_sub(self.first()).min(LANES * N) as u32, Self::RUN as u32);
        if self.has_runs() {
            room.div_ceil(LANES as u32 * run) * run
        } else {
            room.div_ceil(LANES as u32)
        }
    }
}

/// One thread's chunks of a row that its block shares. The first has the thread's rank as its index, and the rest follow
/// in steps of the block's size.
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy"]
pub struct ChunkIter<T, const N: usize> {
    indices: Columns,
    width: usize,
    element: PhantomData<fn() -> T>,
}

impl<T, const N: usize> Iterator for ChunkIter<T, N> {
    type Item = Chunk<T, N>;

    #[inline(always)]
    fn next(&mut self) -> Option<Chunk<T, N>> {
        Some(Chunk { index: self.indices.next()?, width: self.width, element: PhantomData })
    }
}

impl<T, const N: usize> FusedIterator for ChunkIter<T, N> {}

// SAFETY: a block's threads get different indices, and the chunks of one width have no column in common.
unsafe impl<T, const N: usize> Walk for ChunkIter<T, N> {
    /// The row's width.
    type Extent = usize;

    #[inline(always)]
    fn over(width: usize) -> Self {
        ChunkIter {
            indices: Walk::over(BlockWalk::share(Chunk::<T, N>::count(width))),
            width,
            element: PhantomData,
        }
    }
}

#[test]
fn the_chunks_of_a_row_have_each_column_once() {
    fn check<T, const N: usize>() {
        for width in (0..70).chain([255, 256, 257, 1000, 1024, 1032]) {
            let chunk = |index| Chunk::<T, N> { index, width, element: PhantomData };
            let columns = (0..Chunk::<T, N>::count(width)).flat_map(|index| chunk(index).columns());
            let mut columns = Vec::from_iter(columns.filter(|&column| column < width));
            columns.sort_unstable();
            assert_eq!(columns, Vec::from_iter(0..width));
        }
    }
    check::<u8, 32>();
    check::<u16, 12>();
    check::<f32, 8>();
    check::<[u8; 3], 4>();
    check::<[f64; 4], 3>();
}
