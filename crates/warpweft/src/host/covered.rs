//! Choosing the entry that the compiler specialised for a covering launch.

use warpweft_image::record::{COVERED_ALIGN, COVERED_THREADS, ParamRecord};

use super::backend::{Kernel, Shape};
use super::log::log;
use super::passing::starts;
use super::premise::{Place, Premises};

/// That entry, and what it assumes of a launch.
pub(crate) struct Covered {
    kernel: Kernel,
    name: &'static str,
    /// The offsets of the pointers that it takes to be aligned.
    pointers: Vec<usize>,
    has_third_axis: bool,
    walks: Vec<Walk>,
    premises: Premises,
}

/// A buffer that the threads share out, of which each may get one turn at most.
enum Walk {
    /// The offset of the sizes whose product is its length, their number, and the elements in a turn.
    Line { sizes: usize, count: usize, chunk: u64 },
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
        for (index, (param, &start)) in params.iter().zip(&starts).enumerate() {
            pointers
                .extend(param.access.filter(|_| !entry.unaligned.contains(&index)).map(|_| start));
            let count = (param.size as usize / 8).saturating_sub(1 + param.view_axes as usize);
            walks.extend(match param.walk_axes {
                0 => None,
                1 => Some(Walk::Line { sizes: start + 8, count, chunk: param.walk_chunk.max(1) }),
                _ => Some(Walk::Plane { size: start + 8 }),
            });
        }
        Covered {
            kernel,
            name: &entry.name,
            pointers,
            has_third_axis: entry.has_third_axis,
            walks,
            premises: Premises::new(&entry.premises, starts),
        }
    }

    /// The entry, if this launch is what it assumes. `integer` reads one from the arguments.
    #[inline]
    pub fn entry(&self, shape: &Shape, integer: impl Fn(Place) -> u64) -> Option<&Kernel> {
        let (obstacle, name) = (self.obstacle(shape, integer), self.name);
        match obstacle {
            Some(why) => log(format_args!("`{name}` takes its general entry: {why}")),
            None => log(format_args!("`{name}` takes its fast entry")),
        }
        obstacle.is_none().then_some(&self.kernel)
    }

    #[inline]
    fn obstacle(&self, shape: &Shape, integer: impl Fn(Place) -> u64) -> Option<&'static str> {
        let word = |offset| integer((offset, 8));
        let [x, y, z] =
            [0, 1, 2].map(|axis| u64::from(shape.grid[axis]) * u64::from(shape.block[axis]));
        let is_covered = |walk: &Walk| match *walk {
            Walk::Line { sizes, count, chunk } => {
                let len =
                    (0..count).map(|axis| word(sizes + 8 * axis)).fold(1, u64::saturating_mul);
                y == 1 && len < COVERED_THREADS && (len <= x || (len / chunk).max(len % chunk) <= x)
            }
            Walk::Plane { size } => word(size) <= x && word(size + 8) <= y,
        };
        let is_aligned = |&pointer: &usize| word(pointer).is_multiple_of(COVERED_ALIGN);
        // How many blocks run together was worked out for the general entry.
        Some(if shape.is_grouped() {
            "its blocks run in clusters, or cooperatively"
        } else if shape.block.iter().product::<u32>() > self.kernel.max_threads
            || shape.dynamic_shared > self.kernel.max_dynamic_shared
        {
            "the block is too large for the fast entry"
        } else if z > 1 && !self.has_third_axis {
            "the grid has a third axis, which the kernel does not use by itself"
        } else if x.saturating_mul(y).saturating_mul(z) > COVERED_THREADS {
            "the grid has over 2^31 threads"
        } else if !self.walks.iter().all(is_covered) {
            "the grid lacks a thread for each element of an output, along that output's axes"
        } else if !self.pointers.iter().all(is_aligned) {
            "a buffer that has wide accesses is not aligned to 16 bytes"
        } else if !self.premises.hold(shape, &integer) {
            "an index may fail its check or pass 2^31, or the grid has an axis that the kernel does not use"
        } else {
            return None;
        })
    }
}
