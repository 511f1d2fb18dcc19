//! Chooses the block and the number of blocks for `Grid::auto`.
//!
//! Every output is correct on any grid, so these choices affect only speed. They aim to give each
//! element or row its own thread, warp or block, which the fast entry needs.

use warpweft_image::Owner;

use crate::abi::WARP_SIZE;

/// The grid size that one non-empty output needs.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub owner: Owner,
    /// The number of grid axes over which the output is distributed.
    pub axes: usize,
    /// The number of threads, warps or blocks that the output can occupy along each axis.
    pub owners: [u64; 3],
}

/// Chooses a block of at most `threads` threads for these outputs.
pub(super) fn block(demands: impl Iterator<Item = Demand>, threads: u32) -> [u32; 3] {
    /// The most threads along `z` that CUDA allows in a block.
    const DEEPEST: u32 = 64;
    let (mut size, mut has_warps) = ([1; 3], false);
    for demand in demands {
        has_warps |= demand.owner == Owner::Warp;
        if demand.axes > 1 {
            size = larger(size, demand.owners);
        }
    }
    let threads =
        if has_warps && threads > WARP_SIZE { threads / WARP_SIZE * WARP_SIZE } else { threads };
    if size[1..] == [1, 1] {
        return [threads, 1, 1];
    }
    // Lay each warp along a row if the rows are long enough. Threads that a short axis cannot use go to
    // the next axis.
    let fit = |size: u64, most: u32| (size.min(most.into()) as u32).next_power_of_two().min(most);
    let x = fit(size[0], threads.min(WARP_SIZE));
    let y = fit(size[1], threads / x);
    let z = fit(size[2], (threads / (x * y)).min(DEEPEST));
    [x * (threads / (x * y * z)), y, z]
}

/// How many blocks of this shape these outputs need, within the device's `limits` on each axis.
pub(super) fn blocks(
    demands: impl Iterator<Item = Demand>,
    block: [u32; 3],
    limits: [u32; 3],
) -> [u32; 3] {
    let threads: u32 = block.iter().product();
    let limited = |blocks: [u64; 3]| [0, 1, 2].map(|axis| blocks[axis].min(limits[axis].into()));
    // A 1-D output is distributed over all the blocks, so only their total number matters.
    let mut count = 0;
    let (mut union, mut largest, mut separately) = ([1; 3], [1; 3], 0u64);
    for Demand { owner, axes, owners } in demands {
        if axes == 1 {
            let each = match owner {
                Owner::Thread => threads,
                Owner::Warp => (threads / WARP_SIZE).max(1),
                Owner::Block => 1,
            };
            count = owners[0].div_ceil(each.into()).max(count);
        } else {
            let own = limited([0, 1, 2].map(|axis| owners[axis].div_ceil(block[axis].into())));
            union = larger(union, own);
            largest = if volume(own) > volume(largest) { own } else { largest };
            separately = separately.saturating_add(volume(own));
        }
    }
    // A grid that covered both a wide output and a tall one would be mostly idle.
    let [x, y, z] = if volume(union) <= separately { union } else { largest };
    limited([x.max(count.div_ceil(y * z)), y, z]).map(|blocks| blocks as u32)
}

fn larger(a: [u64; 3], b: [u64; 3]) -> [u64; 3] {
    [0, 1, 2].map(|axis| a[axis].max(b[axis]))
}

fn volume(size: [u64; 3]) -> u64 {
    size.into_iter().fold(1, u64::saturating_mul)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

    /// The grid and block for per-thread outputs of these sizes.
    fn grid(outputs: &[&[u64]]) -> [[u32; 3]; 2] {
        let demands = outputs.iter().map(|sizes| Demand {
            owner: Owner::Thread,
            axes: sizes.len(),
            owners: [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1)),
        });
        let block = block(demands.clone(), 256);
        [blocks(demands, block, LIMITS), block]
    }

    #[test]
    fn a_block_gives_a_short_axis_few_threads() {
        assert_eq!(grid(&[&[100, 100, 100]]), [[4, 13, 100], [32, 8, 1]]);
        assert_eq!(grid(&[&[3, 1000]]), [[1, 16, 1], [4, 64, 1]]);
        assert_eq!(grid(&[&[1000, 2]]), [[8, 1, 1], [128, 2, 1]]);
        assert_eq!(grid(&[&[1, 1, 1000]]), [[1, 1, 16], [4, 1, 64]]);
    }

    #[test]
    fn no_axis_passes_its_limit() {
        assert_eq!(grid(&[&[1 << 50]])[0], [LIMITS[0], 1, 1]);
        assert_eq!(grid(&[&[32, 1 << 20, 1 << 20]])[0], [1, 65_535, 65_535]);
    }

    #[test]
    fn a_grid_covers_all_outputs_unless_most_of_it_would_be_idle() {
        assert_eq!(grid(&[&[65, 64], &[64, 65]])[0], [3, 9, 1]);
        assert_eq!(grid(&[&[100_000, 8], &[8, 100_000]])[0], [1, 12_500, 1]);
        assert_eq!(grid(&[&[64, 64], &[256 * 80]])[0], [10, 8, 1]);
    }
}
