//! Choosing the entry that the compiler specialised for a covering launch.

use warpweft_image::record::{COVERED_ALIGN, COVERED_THREADS, ParamRecord};

use super::backend::{Kernel, Shape};
use super::premise::Place;

/// The specialised entry, if the kernel has one and this launch is what it assumes. `integer` reads
/// one from the arguments.
#[inline]
pub(super) fn entry<'k>(
    kernel: &'k Kernel,
    params: &[ParamRecord],
    shape: &Shape,
    integer: impl Fn(Place) -> u64,
) -> Option<&'k Kernel> {
    // How many blocks run together was worked out for the general entry.
    let covered = kernel.covered.as_deref().filter(|_| !shape.is_grouped())?;
    let word = |argument, word: usize| integer((argument, 8 * word, 8));
    let [x, y, z] =
        [0, 1, 2].map(|axis| u64::from(shape.grid[axis]) * u64::from(shape.block[axis]));
    let is_covered = |(index, param): (usize, &ParamRecord)| {
        let walk = match (param.walk_axes, param.walk_chunk.max(1)) {
            (0, _) => true,
            (1, chunk) => {
                y == 1
                    && word(index, 1) < COVERED_THREADS
                    && (word(index, 1) <= x
                        || (word(index, 1) / chunk).max(word(index, 1) % chunk) <= x)
            }
            _ => word(index, 1) <= x && word(index, 2) <= y,
        };
        walk && (param.access.is_none() || word(index, 0).is_multiple_of(COVERED_ALIGN))
    };
    let fits = shape.block.iter().product::<u32>() <= covered.max_threads
        && shape.dynamic_shared <= covered.max_dynamic_shared;
    let is_small = z == 1 && x.saturating_mul(y) <= COVERED_THREADS;
    let suits = fits && is_small && params.iter().enumerate().all(is_covered);
    (suits && covered.premises.hold(shape, &integer)).then_some(covered)
}
