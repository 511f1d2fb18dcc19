//! Choosing the entry that the compiler specialised for a covering launch.

use warpweft_image::record::{COVERED_ALIGN, COVERED_THREADS, ParamRecord};

use super::backend::{Kernel, Shape};
use super::passing::starts;
use super::premise::{Place, Premises};

/// That entry, and what it assumes of a launch.
pub(crate) struct Covered {
    kernel: Kernel,
    /// The offsets of the pointers that it takes to be aligned.
    pointers: Vec<usize>,
    walks: Vec<Walk>,
    premises: Premises,
}

/// A buffer that the threads share out, of which each may get one turn at most.
enum Walk {
    /// The offset of its length, and the elements in a turn.
    Line { len: usize, chunk: u64 },
    /// The offset of its width, which its height follows.
    Plane { size: usize },
}

impl Covered {
    /// `kernel` is what `entry` was loaded as, and `params` are the source's.
    pub fn new(
        kernel: Kernel,
        entry: &'static warpweft_image::Kernel,
        params: &[ParamRecord],
    ) -> Covered {
        let starts: Vec<_> = starts(&entry.params).collect();
        let (mut pointers, mut walks) = (Vec::new(), Vec::new());
        for (param, &start) in params.iter().zip(&starts) {
            pointers.extend(param.access.map(|_| start));
            walks.extend(match param.walk_axes {
                0 => None,
                1 => Some(Walk::Line { len: start + 8, chunk: param.walk_chunk.max(1) }),
                _ => Some(Walk::Plane { size: start + 8 }),
            });
        }
        Covered { kernel, pointers, walks, premises: Premises::new(&entry.premises, starts) }
    }

    /// The entry, if this launch is what it assumes. `integer` reads one from the arguments.
    #[inline]
    pub fn entry(&self, shape: &Shape, integer: impl Fn(Place) -> u64) -> Option<&Kernel> {
        let word = |offset| integer((offset, 8));
        let [x, y, z] =
            [0, 1, 2].map(|axis| u64::from(shape.grid[axis]) * u64::from(shape.block[axis]));
        let is_covered = |walk: &Walk| match *walk {
            Walk::Line { len, chunk } => {
                let len = word(len);
                y == 1 && len < COVERED_THREADS && (len <= x || (len / chunk).max(len % chunk) <= x)
            }
            Walk::Plane { size } => word(size) <= x && word(size + 8) <= y,
        };
        // How many blocks run together was worked out for the general entry.
        let fits = !shape.is_grouped()
            && shape.block.iter().product::<u32>() <= self.kernel.max_threads
            && shape.dynamic_shared <= self.kernel.max_dynamic_shared;
        let mut suits = fits && z == 1 && x.saturating_mul(y) <= COVERED_THREADS;
        for &pointer in &self.pointers {
            suits &= word(pointer).is_multiple_of(COVERED_ALIGN);
        }
        for walk in &self.walks {
            suits &= is_covered(walk);
        }
        (suits && self.premises.hold(shape, &integer)).then_some(&self.kernel)
    }
}
