//! Choosing between a kernel's fast entry and its general one.

use std::fmt;

use warpweft_image::record::COVERED_ALIGN;

use super::backend::{Kernel, Shape};
use super::log::log;
use super::passing::starts;
use super::premise::{Place, Premises};

/// A fast entry, and what it assumes of a launch.
pub(crate) struct Covered {
    kernel: Kernel,
    entry: &'static warpweft_image::Kernel,
    /// The index and the offset of each pointer that it takes to be aligned.
    pointers: Vec<(usize, usize)>,
    premises: Premises,
}

/// Why a launch cannot take the fast entry.
enum Obstacle {
    Groups,
    LargeBlock,
    Unaligned(&'static str),
    Premise(&'static str),
}

impl Covered {
    /// `kernel` is what `entry` was loaded as.
    pub fn new(kernel: Kernel, entry: &'static warpweft_image::Kernel) -> Covered {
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
        Covered { kernel, entry, pointers, premises: Premises::new(&entry.premises, starts) }
    }

    /// The entry, if this launch is what it assumes. `integer` reads one from the arguments.
    #[inline]
    pub fn entry(&self, shape: &Shape, integer: impl Fn(Place) -> u64) -> Option<&Kernel> {
        let (obstacle, name) = (self.obstacle(shape, integer), &self.entry.name);
        match &obstacle {
            Some(why) => log(format_args!("`{name}` takes its general entry: {why}")),
            None => log(format_args!("`{name}` takes its fast entry")),
        }
        obstacle.is_none().then_some(&self.kernel)
    }

    #[inline]
    fn obstacle(&self, shape: &Shape, integer: impl Fn(Place) -> u64) -> Option<Obstacle> {
        let is_unaligned =
            |&&(_, offset): &&(usize, usize)| !integer((offset, 8)).is_multiple_of(COVERED_ALIGN);
        // How many blocks run together was worked out for the general entry.
        if shape.is_grouped() {
            Some(Obstacle::Groups)
        } else if shape.block.iter().product::<u32>() > self.kernel.max_threads
            || shape.dynamic_shared > self.kernel.max_dynamic_shared
        {
            Some(Obstacle::LargeBlock)
        } else if let Some(&(index, _)) = self.pointers.iter().find(is_unaligned) {
            Some(Obstacle::Unaligned(&self.entry.params[index].name))
        } else {
            let unmet = self.premises.unmet(shape, &integer)?;
            Some(Obstacle::Premise(self.entry.premise_texts.get(unmet).map_or("", String::as_str)))
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Obstacle::Groups => f.write_str("its blocks run in clusters, or cooperatively"),
            Obstacle::LargeBlock => f.write_str("the block is too large for the fast entry"),
            Obstacle::Unaligned(name) => {
                write!(f, "`{name}` has wide accesses, and is not aligned to {COVERED_ALIGN} bytes")
            }
            Obstacle::Premise(text) => write!(f, "the fast entry needs `{text}`"),
        }
    }
}
