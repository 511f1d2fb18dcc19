//! Choosing between a kernel's fast entry and its general one.

use std::fmt;

use warpweft_image::record::FAST_ENTRY_ALIGN;

use super::Kernel;
use super::passing::starts;
use super::preconditions::{Place, Preconditions};
use crate::abi::Shape;
use crate::log::log;

/// A fast entry, with its assumptions about a launch.
pub(crate) struct FastEntry {
    kernel: Kernel,
    entry: &'static warpweft_image::Kernel,
    /// The index and the offset of each pointer argument that the entry assumes to be aligned.
    pointers: Vec<(usize, usize)>,
    preconditions: Preconditions,
}

/// Why a launch cannot take the fast entry.
enum Obstacle {
    Groups,
    LargeBlock,
    Unaligned(&'static str),
    Precondition(&'static str),
}

impl Kernel {
    /// Chooses the fast entry if the launch qualifies, and otherwise this general one. `integer` reads
    /// an integer from the launch's arguments.
    #[inline]
    pub(crate) fn entry_for(&self, shape: &Shape, integer: impl Fn(Place) -> u64) -> &Kernel {
        let name = &self.name;
        match self.fast_entry.as_ref().map(|fast| (fast, fast.obstacle(shape, integer))) {
            Ok((fast, None)) => {
                log!(TRACE, "`{name}` takes its fast entry");
                return &fast.kernel;
            }
            Ok((_, Some(why))) => log!(
                TRACE,
                "`{name}` takes its general entry, on a grid of {:?} blocks of {:?} threads: {why}",
                shape.grid,
                shape.block
            ),
            Err(why) => log!(TRACE, "`{name}` has no fast entry: {why}"),
        }
        self
    }
}

impl FastEntry {
    /// `kernel` is the loaded code of `entry`.
    pub fn new(kernel: Kernel, entry: &'static warpweft_image::Kernel) -> FastEntry {
        let starts: Vec<_> = starts(&entry.params).collect();
        let is_aligned = |&(index, _): &(usize, usize)| {
            entry.params[index].access.is_some() && !entry.unaligned.contains(&index)
        };
        let pointers = starts
            .iter()
            .copied()
            .take(entry.params.len())
            .enumerate()
            .filter(is_aligned)
            .collect();
        FastEntry {
            kernel,
            entry,
            pointers,
            preconditions: Preconditions::new(&entry.preconditions, starts),
        }
    }

    #[inline]
    fn obstacle(&self, shape: &Shape, integer: impl Fn(Place) -> u64) -> Option<Obstacle> {
        let is_unaligned = |&&(_, offset): &&(usize, usize)| {
            !integer((offset, 8)).is_multiple_of(FAST_ENTRY_ALIGN)
        };
        // The limit on co-resident blocks was computed for the general entry.
        if shape.is_grouped() {
            Some(Obstacle::Groups)
        } else if shape.block.iter().product::<u32>() > self.kernel.max_threads
            || shape.dynamic_shared > self.kernel.max_dynamic_shared
        {
            Some(Obstacle::LargeBlock)
        } else if let Some(&(index, _)) = self.pointers.iter().find(is_unaligned) {
            Some(Obstacle::Unaligned(&self.entry.params[index].name))
        } else {
            let unmet = self.preconditions.unmet(shape, &integer)?;
            Some(Obstacle::Precondition(
                self.entry.precondition_texts.get(unmet).map_or("", String::as_str),
            ))
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Obstacle::Groups => f.write_str("its blocks run in clusters, or cooperatively"),
            Obstacle::LargeBlock => f.write_str(
                "the block has more threads or shared memory than the fast entry allows",
            ),
            Obstacle::Unaligned(name) => {
                write!(
                    f,
                    "the fast entry needs `{name}` aligned to {FAST_ENTRY_ALIGN} bytes, for its wide accesses"
                )
            }
            Obstacle::Precondition(text) => write!(f, "the fast entry needs `{text}`"),
        }
    }
}
