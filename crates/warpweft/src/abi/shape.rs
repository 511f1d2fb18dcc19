//! The geometry of a launch, once it has been checked.

/// The geometry of a launch. A block has at most 1024 threads, and the grid at most 2<sup>63</sup>.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The cluster's size in blocks, which divides the grid's.
    pub cluster: [u32; 3],
    /// Whether all the blocks run at once.
    pub cooperative: bool,
    /// The bytes of dynamic shared memory for each block.
    pub dynamic_shared: usize,
    /// The bytes of stack that a thread needs at least.
    pub stack_size: usize,
}

impl Shape {
    /// Whether some blocks must run together.
    #[inline]
    pub fn is_grouped(&self) -> bool {
        self.cooperative || !matches!(self.cluster, [1, 1, 1])
    }

    /// The number of blocks that must run together: a cluster, or the whole of a cooperative grid.
    pub fn group_size(&self) -> u64 {
        volume(if self.cooperative { self.grid } else { self.cluster })
    }

    /// The index of the `ordinal`th block, where blocks are numbered cluster by cluster.
    pub fn block_index(&self, ordinal: u64) -> [u32; 3] {
        if self.cluster == [1; 3] {
            return unravel(ordinal, self.grid);
        }
        let (size, axes) = (volume(self.cluster), [0, 1, 2]);
        let cluster =
            unravel(ordinal / size, axes.map(|axis| self.grid[axis] / self.cluster[axis]));
        let within = unravel(ordinal % size, self.cluster);
        axes.map(|axis| cluster[axis] * self.cluster[axis] + within[axis])
    }
}

pub(crate) fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).product()
}

/// Converts a linear rank to a 3-D index, with `x` varying fastest.
pub(crate) fn unravel(rank: u64, [width, height, _]: [u32; 3]) -> [u32; 3] {
    let (width, height) = (u64::from(width), u64::from(height));
    if rank < width {
        return [rank as u32, 0, 0];
    }
    let row = rank / width;
    [(rank % width) as u32, (row % height) as u32, (row / height) as u32]
}
