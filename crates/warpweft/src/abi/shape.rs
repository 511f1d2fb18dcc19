//! The geometry of a launch, once it has been checked.

/// The geometry of a launch. A block has at most 1024 threads, and the grid at most 2<sup>63</sup>.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// In blocks. It divides the grid.
    pub cluster: [u32; 3],
    /// Whether all the blocks run at once.
    pub cooperative: bool,
    /// In bytes.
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

    /// How many blocks a group has.
    pub fn group_size(&self) -> u64 {
        volume(if self.cooperative { self.grid } else { self.cluster })
    }

    /// The index of the block that is `ordinal`th, counting cluster by cluster.
    pub fn block_index(&self, ordinal: u64) -> [u32; 3] {
        if self.cluster == [1; 3] {
            return unravel(ordinal, self.grid);
        }
        let (size, axes) = (volume(self.cluster), [0, 1, 2]);
        let cluster = unravel(ordinal / size, axes.map(|it| self.grid[it] / self.cluster[it]));
        let within = unravel(ordinal % size, self.cluster);
        axes.map(|axis| cluster[axis] * self.cluster[axis] + within[axis])
    }
}

pub(crate) fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).product()
}

/// The index whose rank, counting along `x` first, is `rank`.
pub(crate) fn unravel(rank: u64, [width, height, _]: [u32; 3]) -> [u32; 3] {
    let (width, height) = (u64::from(width), u64::from(height));
    if rank < width {
        return [rank as u32, 0, 0];
    }
    let row = rank / width;
    [(rank % width) as u32, (row % height) as u32, (row / height) as u32]
}
