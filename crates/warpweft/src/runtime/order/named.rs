//! Tracks the statics that kernels use, so that failures spread through them as through buffers.
//!
//! Statics need no ordering of their own, since any other use of one is ordered against every launch. So
//! it is enough to know, when a launch is retired, which ones it used.

use smallvec::SmallVec;
use warpweft_image::Key;

use super::resource::{Resource, ResourceId};
use super::state::State;
use super::work::Effect;
use crate::abi::StaticUses;

/// How a piece of work involves statics.
#[derive(Clone, Copy)]
pub(crate) enum StaticAccess {
    /// The work is a kernel that uses these statics.
    Uses(&'static StaticUses),
    /// The work points a global array's header at new elements, or at none. Any later use of the
    /// `replaced` elements is an error.
    Binds { header: ResourceId, elements: Option<ResourceId>, replaced: Option<ResourceId> },
}

/// The memory that work used by name.
pub(super) type Named = SmallVec<[(ResourceId, Effect); 4]>;

impl State {
    /// Registers `resource` as the static with these `keys`. It inherits any poison that kernels have
    /// left on the static.
    pub fn name(&mut self, keys: [Key; 2], resource: ResourceId) {
        for key in keys {
            let before = self.names.insert(key, resource);
            if let Some(poison) = before.and_then(|id| self.resources[id].poison.take()) {
                self.resources[resource].poison = Some(poison);
            }
        }
    }

    /// Applies the access of work that is being retired, and returns the memory that the work used by
    /// name.
    pub fn resolve(&mut self, static_access: StaticAccess) -> Named {
        match static_access {
            StaticAccess::Uses(static_uses) => {
                let effect = |writable| if writable { Effect::Shared } else { Effect::Read };
                static_uses
                    .iter()
                    .map(|(key, writable)| (self.contents(key), effect(writable)))
                    .collect()
            }
            StaticAccess::Binds { header, elements, .. } => {
                self.resources[header].elements = elements;
                Named::new()
            }
        }
    }

    /// The resource that holds a static's contents. A static that the host has not used yet gets a
    /// placeholder.
    fn contents(&mut self, key: Key) -> ResourceId {
        let placeholder = || self.resources.insert(Resource::default());
        let variable = *self.names.entry(key).or_insert_with(placeholder);
        self.resources[variable].elements.unwrap_or(variable)
    }
}
