//! Describes the memory accesses of a piece of work.

use std::any::Any;
use std::sync::Arc;

use super::named::StaticAccess;
use super::reports::ReportHandle;
use crate::DeviceData;
use crate::abi::Hold;
use crate::backend::Reporting;
use crate::error::{Result, ensure};
use crate::runtime::memory::Region;

/// An owner of resources that must stay alive until a piece of work has run.
pub(crate) type KeepAlive = Arc<dyn Any + Send + Sync>;

/// The kind of access that work makes to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    /// Reads and writes the region through shared references to cells or atomics.
    Shared,
    /// Reads and writes the region, which nothing else in the same work may access.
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

    /// The effect of a handle.
    pub fn of(hold: Hold) -> Effect {
        match hold {
            Hold::Read => Effect::Read,
            Hold::Shared => Effect::Shared,
            Hold::Exclusive | Hold::Unique => Effect::Exclusive,
        }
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

/// The properties of a launch, copy or fill that decide its ordering.
pub(crate) struct Work<'a> {
    pub uses: &'a [Use],
    /// Whether the work is a kernel, which may use any static.
    pub launches: bool,
    /// The name of that kernel, if it is Rust.
    pub kernel: Option<&'static str>,
    pub static_access: Option<StaticAccess>,
    pub reporting: Option<Reporting>,
    pub keep: Option<KeepAlive>,
}

impl<'a> Work<'a> {
    /// Describes work other than a kernel.
    pub fn using(uses: &'a [Use]) -> Self {
        Work {
            uses,
            launches: false,
            kernel: None,
            static_access: None,
            reporting: None,
            keep: None,
        }
    }
}

/// All the memory that some work uses.
#[derive(Clone, Copy)]
pub(super) struct Footprint<'a> {
    pub uses: &'a [Use],
    /// Whether the work uses [`STATICS`](super::resource::STATICS), and if so whether it writes it.
    pub statics: Option<bool>,
}

impl<'a> Footprint<'a> {
    #[inline]
    pub fn new(uses: &'a [Use], launches: bool) -> Self {
        let write = uses.iter().any(|used| used.region.allocation.excludes_kernels);
        Footprint { uses, statics: (write || launches).then_some(write) }
    }

    /// Whether any use may be of named memory, which is rare.
    #[inline]
    pub fn may_be_named(self) -> bool {
        self.statics == Some(true)
    }
}

/// Work that a capture has recorded.
pub(crate) struct Step {
    pub(super) uses: Vec<Use>,
    pub(super) launches: bool,
    pub(super) static_access: Option<StaticAccess>,
    pub(super) report: Option<ReportHandle>,
    pub(super) keep: Option<KeepAlive>,
}

impl Step {
    pub fn using(uses: Vec<Use>) -> Step {
        Step { uses, launches: false, static_access: None, report: None, keep: None }
    }

    pub(super) fn footprint(&self) -> Footprint<'_> {
        Footprint::new(&self.uses, self.launches)
    }

    /// Whether the step's report has to be read and emptied before it runs again.
    pub fn needs_reset(&self) -> bool {
        self.report.is_some_and(|report| report.is_dirty())
    }

    /// Empties the step's report.
    ///
    /// # Safety
    ///
    /// The step is not in flight.
    pub unsafe fn reset(&self) {
        // SAFETY: the caller's contract.
        self.report.inspect(|report| unsafe { report.reset() });
    }
}

/// Fails if work writes memory exclusively and also accesses it through another argument.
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
