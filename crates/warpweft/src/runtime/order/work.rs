//! What a piece of work does to memory.

use std::any::Any;
use std::sync::Arc;

use super::named::Naming;
use super::reports::Watch;
use crate::DeviceData;
use crate::backend::Reporting;
use crate::error::{Result, ensure};
use crate::runtime::memory::Region;

/// Something that has to live until some work has run.
pub(crate) type Keep = Arc<dyn Any + Send + Sync>;

/// What work does to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    /// Reads and writes it through shared references to cells or atomics.
    Shared,
    /// Reads and writes it, and nothing else in the same work may.
    Exclusive,
    /// Replaces the whole allocation, without reading it.
    Overwrite,
}

impl Effect {
    /// The effect of a `&[T]` that was made from a shared borrow.
    pub const fn sharing<T: DeviceData>() -> Effect {
        if T::INTERIOR_MUTABLE { Effect::Shared } else { Effect::Read }
    }

    /// The effect of a `&[T]` that was made from an exclusive borrow.
    pub const fn owning<T: DeviceData>() -> Effect {
        if T::INTERIOR_MUTABLE { Effect::Exclusive } else { Effect::Read }
    }

    pub fn writes(self) -> bool {
        self != Effect::Read
    }

    fn excludes_others(self) -> bool {
        matches!(self, Effect::Exclusive | Effect::Overwrite)
    }
}

/// One region that work uses.
#[derive(Clone)]
pub(crate) struct Use {
    pub region: Region,
    pub effect: Effect,
}

impl Use {
    pub fn reading(region: &Region) -> Use {
        Use { region: region.clone(), effect: Effect::Read }
    }

    /// Writes all of `region`, without reading it.
    pub fn replacing(region: &Region) -> Use {
        let effect = if region.is_whole() { Effect::Overwrite } else { Effect::Exclusive };
        Use { region: region.clone(), effect }
    }
}

/// A launch, copy or fill, as far as its order goes.
pub(crate) struct Work<'a> {
    pub uses: &'a [Use],
    /// Whether it is a kernel, which may use any static.
    pub launches: bool,
    /// The name of that kernel, if it is Rust.
    pub kernel: Option<&'static str>,
    pub naming: Option<Naming>,
    pub reporting: Option<Reporting>,
    pub keep: Option<Keep>,
}

impl<'a> Work<'a> {
    /// Work that is no kernel.
    pub fn using(uses: &'a [Use]) -> Self {
        Work { uses, launches: false, kernel: None, naming: None, reporting: None, keep: None }
    }
}

/// All the memory that some work uses.
#[derive(Clone, Copy)]
pub(super) struct Footprint<'a> {
    pub uses: &'a [Use],
    /// Whether it uses [`STATICS`](super::resource::STATICS), and if so whether it writes it.
    pub statics: Option<bool>,
}

impl<'a> Footprint<'a> {
    #[inline]
    pub fn new(uses: &'a [Use], launches: bool) -> Self {
        let write = uses.iter().any(|used| used.region.allocation.excludes_kernels);
        Footprint { uses, statics: (write || launches).then_some(write) }
    }

    /// False if none of its uses is of named memory, as is usual.
    #[inline]
    pub fn may_be_named(self) -> bool {
        self.statics == Some(true)
    }
}

/// Work that a capture has recorded.
pub(crate) struct Step {
    pub(super) uses: Vec<Use>,
    pub(super) launches: bool,
    pub(super) naming: Option<Naming>,
    pub(super) watch: Option<Watch>,
    pub(super) _keep: Option<Keep>,
}

impl Step {
    pub fn using(uses: Vec<Use>) -> Step {
        Step { uses, launches: false, naming: None, watch: None, _keep: None }
    }

    pub(super) fn footprint(&self) -> Footprint<'_> {
        Footprint::new(&self.uses, self.launches)
    }

    /// Whether its report has to be read and emptied before it runs again.
    pub fn needs_reset(&self) -> bool {
        self.watch.is_some_and(|watch| watch.is_soiled())
    }

    /// Empties its report.
    ///
    /// # Safety
    ///
    /// It is not in flight.
    pub unsafe fn reset(&self) {
        // SAFETY: the caller's contract.
        self.watch.inspect(|watch| unsafe { watch.reset() });
    }
}

/// Refuses work that writes memory which it also reaches in another way.
///
/// The borrow checker rules that out for buffers. Named memory has any number of handles.
pub(super) fn check_overlaps(uses: &[Use]) -> Result<()> {
    for (index, first) in uses.iter().enumerate() {
        let Some(name) = &first.region.allocation.name else { continue };
        for second in &uses[index + 1..] {
            let exclusive = first.effect.excludes_others() || second.effect.excludes_others();
            ensure!(
                !(exclusive && first.region.overlaps(&second.region)),
                InvalidInput,
                "{name} is passed twice, to be written once, and the parts overlap"
            );
        }
    }
    Ok(())
}
