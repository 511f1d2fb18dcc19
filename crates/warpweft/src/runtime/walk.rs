//! What a launch knows of an output that the threads share out: how large a grid covers it.

use warpweft_image::Owner;
use warpweft_image::record::ParamRecord;

/// An output parameter, and where its sizes are among a launch's arguments.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    pub owner: Owner,
    /// Along how many axes of the grid the owners lie.
    pub axes: usize,
    /// The offset of its first size.
    sizes: usize,
    /// How many sizes it has.
    count: usize,
    /// How many elements a thread takes at a time.
    chunk: u64,
}

impl Walk {
    /// The walk of a parameter whose value is at the offset `start`, if it is such an output.
    #[inline]
    pub fn of(param: &ParamRecord, start: usize) -> Option<Walk> {
        (param.walk_axes > 0).then(|| Walk {
            owner: param.walk_owner,
            axes: param.walk_axes as usize,
            sizes: start + 8,
            count: param.size as usize / 8 - 1 - param.view_axes as usize,
            chunk: param.walk_chunk.max(1),
        })
    }

    /// How many elements it has. `word` reads the arguments at an offset.
    #[inline]
    pub fn len(&self, word: impl Fn(usize) -> u64) -> u64 {
        (0..self.count).map(|axis| word(self.sizes + 8 * axis)).fold(1, u64::saturating_mul)
    }

    /// How many threads, warps or blocks it takes along each axis to give each owner one turn at most.
    #[inline]
    pub fn owners(&self, word: impl Fn(usize) -> u64) -> [u64; 3] {
        let size = |axis: usize| word(self.sizes + 8 * axis);
        match (self.owner, self.axes) {
            (Owner::Warp | Owner::Block, _) => [size(1), 1, 1],
            (Owner::Thread, 1) if self.chunk == 1 => [self.len(word), 1, 1],
            (Owner::Thread, 1) => [(size(0) / self.chunk).max(size(0) % self.chunk), 1, 1],
            (Owner::Thread, 2) => [size(0), size(1), 1],
            (Owner::Thread, _) => [size(0), size(1), size(2)],
        }
    }
}
