//! Choosing the entry that the compiler specialised for a covering launch.

use warpweft_image::Owner;
use warpweft_image::record::{COVERED_ALIGN, COVERED_THREADS, ParamRecord};

use super::backend::{Kernel, Shape};
use super::log::log;
use super::passing::starts;
use super::premise::{Place, Premises};
use super::walk::Walk;
use crate::warp;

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
            walks.extend(Walk::of(param, start));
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
        let is_covered = |walk: &Walk| {
            let [along_x, along_y, along_z] = walk.owners(word);
            match (walk.owner, walk.axes) {
                (Owner::Thread, 1) => y == 1 && along_x <= x && walk.len(word) < COVERED_THREADS,
                (Owner::Thread, _) => along_x <= x && along_y <= y && along_z <= z,
                (Owner::Warp, _) => {
                    let has_whole_warps = shape.block[0].is_multiple_of(warp::SIZE);
                    y == 1 && has_whole_warps && along_x <= x / u64::from(warp::SIZE)
                }
                (Owner::Block, _) => y == 1 && along_x <= shape.grid[0].into(),
            }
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
            "the grid lacks a thread for each element of an output, or a whole warp or a block for each row, along that output's axes"
        } else if !self.pointers.iter().all(is_aligned) {
            "a buffer that has wide accesses is not aligned to 16 bytes"
        } else if !self.premises.hold(shape, &integer) {
            "an index may fail its check or pass 2^31, or the grid has an axis that the kernel does not use"
        } else {
            return None;
        })
    }
}
