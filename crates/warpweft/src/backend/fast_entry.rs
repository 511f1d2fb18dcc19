//! Choosing between a kernel's fast entry and its general one.

use std::fmt;

use warpweft_image::record::FAST_ENTRY_ALIGN;
use warpweft_image::{Arch, Step, Template, Templates};

use super::Kernel;
use super::passing::starts;
use super::preconditions::{self, Place, Preconditions};
use crate::abi::Shape;
use crate::log::log;

/// A fast entry, with its assumptions about a launch.
pub(crate) struct FastEntry {
    pub kernel: Kernel,
    pub entry: &'static warpweft_image::Kernel,
    /// The index of the image that has it.
    pub image: usize,
    /// Its templates for the device that it is loaded on.
    pub templates: Option<&'static Templates>,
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
    /// Chooses the fast entry if the launch qualifies, and otherwise the checked entry or this general one. `integer`
    /// reads an integer from the launch's arguments.
    #[inline]
    pub(crate) fn entry_for(&self, shape: &Shape, integer: impl Fn(Place) -> u64) -> &Kernel {
        let name = &self.name;
        match self.fast_entry.as_ref().map(|fast| (fast, fast.obstacle(shape, &integer))) {
            Ok((fast, None)) => {
                log!(TRACE, "`{name}` takes its fast entry");
                &fast.kernel
            }
            Ok((fast, Some(why))) => {
                let checked = fast.kernel.fast_entry.as_ref().ok();
                let checked = checked.filter(|checked| checked.accepts(shape, &integer));
                log!(
                    TRACE,
                    "`{name}` takes its {} entry, on a grid of {:?} blocks of {:?} threads: {why}",
                    if checked.is_some() { "checked" } else { "general" },
                    shape.grid,
                    shape.block
                );
                checked.map_or(self, |checked| &checked.kernel)
            }
            Err(why) => {
                log!(TRACE, "`{name}` has no fast entry: {why}");
                self
            }
        }
    }

    /// The value of a step that reads a launch of this kernel.
    #[inline]
    pub(crate) fn input(&self, step: Step, shape: &Shape, integer: &dyn Fn(Place) -> u64) -> u64 {
        let starts = self.params.as_ref().map_or(&[][..], |passing| &passing.starts);
        preconditions::input(step, starts, shape, integer)
    }
}

/// The index and the offset of each pointer argument that is not among `unaligned`.
fn aligned_pointers(entry: &warpweft_image::Kernel, unaligned: &[usize]) -> Vec<(usize, usize)> {
    let is_aligned = |&(index, _): &(usize, usize)| {
        entry.params[index].access.is_some() && !unaligned.contains(&index)
    };
    starts(&entry.params).enumerate().filter(is_aligned).collect()
}

impl FastEntry {
    /// `kernel` is the loaded code of `entry`, which is for `arch` unless it is replay code.
    pub fn new(
        kernel: Kernel,
        entry: &'static warpweft_image::Kernel,
        image: usize,
        arch: Option<Arch>,
    ) -> FastEntry {
        FastEntry {
            kernel,
            entry,
            image,
            templates: entry.templates.iter().find(|templates| templates.arch == arch),
            pointers: aligned_pointers(entry, &entry.unaligned),
            preconditions: Preconditions::new(
                &entry.preconditions,
                starts(&entry.params).collect(),
            ),
        }
    }

    /// Describes the loaded code of a template, for launches that this entry has already accepted.
    pub fn for_template(&self, kernel: Kernel, template: &'static Template) -> FastEntry {
        FastEntry {
            kernel: Kernel {
                derived: &template.derived,
                static_uses: self.kernel.static_uses,
                ..kernel
            },
            templates: None,
            pointers: aligned_pointers(self.entry, &template.unaligned),
            preconditions: Preconditions::new(&[], Vec::new()),
            ..*self
        }
    }

    #[inline]
    pub fn accepts(&self, shape: &Shape, integer: impl Fn(Place) -> u64) -> bool {
        self.obstacle(shape, integer).is_none()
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
