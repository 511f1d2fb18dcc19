//! The geometry of a launch, and its checks against the device's limits.

use std::cmp::Reverse;

use super::Device;
use super::auto_grid::{self, Demand};
use crate::abi::{Shape, WARP_SIZE};
use crate::backend::{Kernel, Properties};
use crate::error::{Error, Result, ensure, error};

/// How many threads a launch has, and how they form blocks. A grid with none does nothing, and is an
/// error if the kernel has an output that is not empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    blocks: Blocks,
    /// The block's size in threads. With `None`, the launch chooses it.
    block: Option<Size>,
    /// The cluster's size in blocks, or `None` for single blocks.
    cluster: Option<Size>,
    cooperative: bool,
}

/// A size as the user gave it. Any integer fits, so that an error can show a wrong one.
type Size = [i128; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Blocks {
    Exactly(Size),
    /// Enough blocks for this many threads.
    Covering(Size),
    Resident,
    /// Enough blocks for the kernel's outputs. The launch replaces this with `Fitted`.
    Auto,
    /// This many blocks, or fewer if a limit requires it.
    Fitted([u32; 3]),
}

/// A size in one to three dimensions: an integer, or an array or tuple of two or three.
pub trait Extent: Axes {}

/// Seals [`Extent`]: this trait is not exported, so no other crate can implement it.
pub trait Axes {
    /// The size along each axis, 1 for those that it lacks.
    #[doc(hidden)]
    fn __axes(self) -> [i128; 3];
}

macro_rules! extents {
    ($($integer:ty),*) => {$(
        extents! {
            @ $integer, x => [x, 1, 1];
            [$integer; 1], [x] => [x, 1, 1];
            [$integer; 2], [x, y] => [x, y, 1];
            [$integer; 3], all => all;
            ($integer, $integer), (x, y) => [x, y, 1];
            ($integer, $integer, $integer), (x, y, z) => [x, y, z];
        }
    )*};
    (@ $($type:ty, $pattern:pat => $axes:expr;)*) => {$(
        impl Extent for $type {}

        impl Axes for $type {
            #[inline]
            fn __axes(self) -> [i128; 3] {
                let $pattern = self;
                $axes.map(|size| size as i128)
            }
        }
    )*};
}

extents!(i32, u32, u64, usize);

impl Grid {
    /// The default number of threads in a block.
    const THREADS: u32 = 256;
    /// The most blocks in a cluster that every GPU with clusters allows.
    const CLUSTER: u32 = 8;

    /// The grid that suits the launch's outputs: a thread for each element or chunk, along the output's
    /// own axes, and a warp or a block for each row of a [`WarpRows`](crate::WarpRows) or a
    /// [`BlockRows`](crate::BlockRows).
    ///
    /// A block has 256 threads, unless the kernel's `threads` or `max_threads` or
    /// [`with_block`](Self::with_block) says otherwise. Where a limit of the device or of a
    /// [cooperative](Self::cooperative) launch allows fewer blocks, each handles several parts of the
    /// output.
    ///
    /// If all the outputs are empty, the kernel does not run. Cells, atomics and pointers say nothing
    /// of how many threads write them, so a launch that has no other output is an error.
    #[inline]
    pub fn auto() -> Grid {
        Grid { blocks: Blocks::Auto, ..Grid::resident() }
    }

    /// At least `len` threads along `x`, in blocks that suit the kernel.
    #[inline]
    pub fn for_len(len: usize) -> Grid {
        Grid::for_size(len)
    }

    /// At least `size` threads along each axis, such as `[width, height]`, in blocks that suit the
    /// kernel.
    #[inline]
    pub fn for_size(size: impl Extent) -> Grid {
        Grid { blocks: Blocks::Covering(size.__axes()), ..Grid::resident() }
    }

    /// Exactly `blocks` blocks of `threads` threads each: CUDA's `<<<blocks, threads>>>`.
    #[inline]
    pub fn new(blocks: impl Extent, threads: impl Extent) -> Grid {
        Grid { blocks: Blocks::Exactly(blocks.__axes()), ..Grid::resident() }.with_block(threads)
    }

    /// As many blocks as the device can run at once, of the size that gives the kernel the highest
    /// occupancy. It suits kernels that stride over their data, as [`Out`](crate::Out) does.
    #[inline]
    pub fn resident() -> Grid {
        Grid { blocks: Blocks::Resident, block: None, cluster: None, cooperative: false }
    }

    /// The same grid, made of blocks of `threads` threads.
    #[inline]
    #[must_use]
    pub fn with_block(self, threads: impl Extent) -> Grid {
        Grid { block: Some(threads.__axes()), ..self }
    }

    /// The same grid, in [clusters](crate::cluster) of up to 8 `blocks`. A grid from [`Grid::new`] must
    /// be a whole number of clusters. Any other grid is rounded to one.
    #[inline]
    #[must_use]
    pub fn with_cluster(self, blocks: impl Extent) -> Grid {
        Grid { cluster: Some(blocks.__axes()).filter(|size| *size != [1; 3]), ..self }
    }

    /// The same grid, with all its blocks running at once, as [`grid::sync`](crate::grid::sync) needs. A
    /// grid that is too large for that is an error. [`Grid::resident`] and [`Grid::auto`] always fit.
    #[inline]
    #[must_use]
    pub fn cooperative(self) -> Grid {
        Grid { cooperative: true, ..self }
    }

    /// Whether the grid has yet to be [fitted](Self::fit) to a launch.
    #[inline]
    pub(super) fn is_auto(&self) -> bool {
        matches!(self.blocks, Blocks::Auto)
    }

    /// Sizes this grid for the outputs of a launch.
    pub(super) fn fit(
        self,
        demands: impl Iterator<Item = Demand> + Clone,
        device: &Device,
        kernel: &Kernel,
    ) -> Result<Grid> {
        if demands.clone().next().is_none() {
            return Ok(Grid { blocks: Blocks::Covering([0, 1, 1]), ..self });
        }
        let limits = device.properties();
        let block = match (self.block, kernel.block) {
            (Some(block), _) => checked_block(block, kernel, limits)?,
            (None, Some(block)) => block,
            (None, None) => {
                auto_grid::block(demands.clone(), most_threads(kernel).min(Self::THREADS))
            }
        };
        ensure!(
            !has_zero(block),
            InvalidInput,
            "blocks of {block:?} threads cannot make up this grid"
        );
        let blocks = Blocks::Fitted(auto_grid::blocks(demands, block, limits.max_grid_size));
        Ok(Grid { blocks, ..self }.with_block(block))
    }

    /// Whether the grid has no blocks, no threads or nothing to cover.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        match self.blocks {
            Blocks::Exactly(blocks) => has_zero(blocks) || self.block.is_some_and(has_zero),
            _ => self.covers_nothing(),
        }
    }

    /// Whether the grid was asked to cover a length or a size of zero.
    #[inline]
    pub(crate) fn covers_nothing(&self) -> bool {
        matches!(self.blocks, Blocks::Covering(size) if has_zero(size))
    }

    /// Validates the grid for one launch and writes it to `shape`. Returns false if the grid is empty.
    /// Returning the shape by value would cost more than computing it.
    #[inline(always)]
    pub(crate) fn resolve(
        &self,
        shape: &mut Shape,
        device: &Device,
        kernel: &Kernel,
        dynamic_shared: usize,
    ) -> Result<bool> {
        let limits = device.properties();
        let room = kernel.max_dynamic_shared;
        ensure!(
            dynamic_shared <= room,
            Limit,
            "{dynamic_shared} bytes of dynamic shared memory are past the limit of {room} for a block"
        );
        let occupancy =
            |threads| device.timeline().checked(kernel.code.occupancy(threads, dynamic_shared));
        let block = match self.block {
            Some(block) => checked_block(block, kernel, limits)?,
            None => self.choose_block(kernel, occupancy)?,
        };
        if has_zero(block) {
            ensure!(
                self.is_empty(),
                InvalidInput,
                "blocks of {block:?} threads cannot make up this grid"
            );
            return Ok(false);
        }
        let blocks = match self.blocks {
            Blocks::Exactly(blocks) => blocks,
            Blocks::Covering([x, y, z]) => {
                [cover(x, block[0]), cover(y, block[1]), cover(z, block[2])]
            }
            Blocks::Fitted(blocks) => blocks.map(i128::from),
            Blocks::Auto => {
                return Err(error!(
                    InvalidInput,
                    "`Grid::auto()` needs a Rust kernel, whose outputs are known: use `Grid::for_len` or `Grid::new`"
                ));
            }
            Blocks::Resident => {
                let each = occupancy(block.iter().product())?;
                [(each.max(1) * limits.multiprocessors).into(), 1, 1]
            }
        };
        if has_zero(blocks) {
            return Ok(false);
        }
        let grid = checked_axes(blocks, limits.max_grid_size, "grid", "blocks")?;
        let [x, y, z] = grid.map(u64::from);
        let threads = u128::from(x * y) * u128::from(z * u64::from(block.iter().product::<u32>()));
        ensure!(
            threads <= 1 << 63,
            Limit,
            "{threads} threads are past the limit of 2^63 in a grid"
        );
        let stack_size = device.stack_size().unwrap_or(kernel.default_stack_size);
        let (cluster, cooperative) = ([1; 3], self.cooperative);
        *shape = Shape { grid, block, cluster, cooperative, dynamic_shared, stack_size };
        if self.cluster.is_some() || cooperative {
            self.group(shape, device, kernel)?;
        }
        Ok(true)
    }

    /// Adjusts a shape to whole clusters, and to the number of blocks that can run at once.
    fn group(&self, shape: &mut Shape, device: &Device, kernel: &Kernel) -> Result<()> {
        let (limits, cluster) = (device.properties(), self.cluster.unwrap_or([1; 3]));
        shape.cluster = checked_axes(cluster, [Self::CLUSTER; 3], "cluster", "blocks")?;
        let size: u32 = shape.cluster.iter().product();
        ensure!(size > 0, InvalidInput, "a cluster needs at least one block");
        ensure!(
            size <= Self::CLUSTER,
            Limit,
            "{size} blocks are past the limit of {} in a cluster",
            Self::CLUSTER
        );
        ensure!(
            size == 1 || limits.compute_capability.is_none_or(|(major, _)| major >= 9),
            Unsupported,
            "clusters need sm_90 or later, and the device is {device}"
        );
        let capacity = |shape: &Shape| {
            device.timeline().checked(kernel.code.capacity(shape, limits.multiprocessors))
        };
        let whole = [0, 1, 2].map(|axis| shape.grid[axis].next_multiple_of(shape.cluster[axis]));
        let blocks = match self.blocks {
            Blocks::Resident => {
                let [x, y, z] = shape.cluster;
                [(shape.grid[0].min(capacity(shape)?) / size).max(1) * x, y, z]
            }
            Blocks::Fitted(_) => {
                let mut room =
                    if self.cooperative { u64::from(capacity(shape)? / size) } else { u64::MAX };
                [0, 1, 2].map(|axis| {
                    let most = whole[axis].min(limits.max_grid_size[axis]) / shape.cluster[axis];
                    let clusters = room.clamp(1, most.into());
                    room /= clusters;
                    clusters as u32 * shape.cluster[axis]
                })
            }
            Blocks::Exactly(_) if whole != shape.grid => {
                let Shape { grid, cluster, .. } = *shape;
                return Err(error!(
                    InvalidInput,
                    "a grid of {grid:?} blocks is not a whole number of clusters of {cluster:?}"
                ));
            }
            _ => whole,
        };
        shape.grid = checked_axes(blocks.map(i128::from), limits.max_grid_size, "grid", "blocks")?;
        if self.cooperative {
            let (blocks, most) =
                (shape.grid.map(u64::from).iter().product::<u64>(), capacity(shape)?);
            ensure!(
                blocks <= most.into(),
                Limit,
                "{blocks} blocks are past the limit of {most} that can run at once, as those of a \
                 cooperative launch must"
            );
        }
        Ok(())
    }

    #[inline(always)]
    fn choose_block(
        &self,
        kernel: &Kernel,
        occupancy: impl Fn(u32) -> Result<u32>,
    ) -> Result<[u32; 3]> {
        if let Some(block) = kernel.block {
            return Ok(block);
        }
        let most = most_threads(kernel);
        let threads = most.min(Self::THREADS);
        Ok(match self.blocks {
            Blocks::Covering([_, y, z]) if [y, z] != [1, 1] => {
                [threads.min(WARP_SIZE), (threads / WARP_SIZE).max(1), 1]
            }
            Blocks::Resident => [Self::fullest_block(most, occupancy)?, 1, 1],
            _ => [threads, 1, 1],
        })
    }

    /// The block size, up to `most`, that gives the highest occupancy.
    #[inline(never)]
    fn fullest_block(most: u32, occupancy: impl Fn(u32) -> Result<u32>) -> Result<u32> {
        let mut best = (0, Reverse(0), most.min(Self::THREADS));
        for size in (2 * WARP_SIZE..=most).step_by(2 * WARP_SIZE as usize) {
            let resident = size * occupancy(size)?;
            best = best.max((resident, Reverse(size.abs_diff(Self::THREADS)), size));
        }
        Ok(best.2)
    }
}

/// The most threads that a block of this kernel can have.
#[inline]
fn most_threads(kernel: &Kernel) -> u32 {
    kernel.max_threads.min(kernel.launch_bound.unwrap_or(u32::MAX))
}

#[inline]
fn has_zero<T: PartialEq + Default>([x, y, z]: [T; 3]) -> bool {
    x == T::default() || y == T::default() || z == T::default()
}

/// How many blocks of `threads` cover `size`. A negative size is left for the checks to refuse.
#[inline]
fn cover(size: i128, threads: u32) -> i128 {
    match u64::try_from(size) {
        Ok(size) if threads > 1 => size.div_ceil(threads.into()).into(),
        _ => size,
    }
}

#[inline(always)]
fn checked_axes(size: Size, limits: [u32; 3], whole: &str, parts: &str) -> Result<[u32; 3]> {
    let check = |axis: usize| {
        let (size, limit) = (size[axis], limits[axis]);
        let fitting = u32::try_from(size).ok().filter(|&size| size <= limit);
        fitting.ok_or_else(|| refuse_axis(["x", "y", "z"][axis], size, limit, whole, parts))
    };
    Ok([check(0)?, check(1)?, check(2)?])
}

#[cold]
fn refuse_axis(axis: &str, size: i128, limit: u32, whole: &str, parts: &str) -> Error {
    match size {
        ..0 => error!(InvalidInput, "a {whole} cannot have {size} {parts} along {axis}"),
        _ => error!(
            Limit,
            "{size} {parts} along {axis} are past the device's limit of {limit} {parts} per {whole}"
        ),
    }
}

#[inline(always)]
fn checked_block(size: Size, kernel: &Kernel, limits: &Properties) -> Result<[u32; 3]> {
    let block = checked_axes(size, limits.max_block_size, "block", "threads")?;
    if let Some(needed) = kernel.block.filter(|&needed| needed != block) {
        return Err(error!(
            InvalidInput,
            "the kernel's `threads` option needs blocks of {needed:?} threads, and the grid has {block:?}"
        ));
    }
    let threads: u32 = block.iter().product();
    let bounds = [
        (Some(limits.max_threads_per_block), "the device's limit"),
        (kernel.launch_bound, "the kernel's `max_threads`"),
        (Some(kernel.max_threads), "the limit, set by the kernel's use of registers,"),
    ];
    for (limit, name) in bounds {
        let limit = limit.unwrap_or(u32::MAX);
        ensure!(
            threads <= limit,
            Limit,
            "{threads} threads are past {name} of {limit} threads per block"
        );
    }
    Ok(block)
}
