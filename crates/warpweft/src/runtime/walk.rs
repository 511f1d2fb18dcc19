//! Computes how large a grid must be to cover an output parameter.

use warpweft_image::Owner;
use warpweft_image::record::ParamRecord;

/// An output parameter, and where its sizes are among a launch's arguments.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    pub owner: Owner,
    /// The number of grid axes over which the output is distributed.
    pub axes: usize,
    /// The offset of the output's first size in the argument bytes.
    sizes: usize,
    /// The number of sizes.
    count: usize,
    /// How many elements a thread takes at a time.
    chunk: u64,
}

impl Walk {
    /// Describes a parameter whose value is at the offset `start`, or returns `None` if it is not an
    /// output.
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

    /// The number of elements. `word` reads the argument bytes at an offset.
    #[inline]
    pub fn len(&self, word: impl Fn(usize) -> u64) -> u64 {
        (0..self.count).map(|axis| word(self.sizes + 8 * axis)).fold(1, u64::saturating_mul)
    }

    /// The number of threads, warps or blocks along each axis at which none handles more than one item.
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
