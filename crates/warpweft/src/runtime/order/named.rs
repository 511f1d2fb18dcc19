//! The statics that kernels use by name, as far as failures go.
//!
//! They need no ordering of their own: any other use of one comes between the launches of every
//! stream. So it is enough to know which ones a launch used when it is retired.

use smallvec::SmallVec;
use warpweft_image::Key;

use super::resource::{Resource, ResourceId};
use super::state::State;
use super::work::Effect;
use crate::abi::StaticUses;

/// What work has to do with the names of statics.
#[derive(Clone, Copy)]
pub(crate) enum Naming {
    /// It is a kernel that uses these.
    Uses(&'static StaticUses),
    /// It gives the global array that has this header other elements, or none. Every later use of the
    /// `replaced` ones is an error.
    Binds { header: ResourceId, elements: Option<ResourceId>, replaced: Option<ResourceId> },
}

/// The memory that work used by name.
pub(super) type Named = SmallVec<[(ResourceId, Effect); 4]>;

impl State {
    /// Makes `resource` the static that kernels know by one of `keys`, with what they have left on it.
    pub fn name(&mut self, keys: [Key; 2], resource: ResourceId) {
        for key in keys {
            let before = self.names.insert(key, resource);
            if let Some(poison) = before.and_then(|id| self.resources[id].poison.take()) {
                self.resources[resource].poison = Some(poison);
            }
        }
    }

    /// Applies the naming of work that is being retired.
    pub fn resolve(&mut self, naming: Naming) -> Named {
        match naming {
            Naming::Uses(static_uses) => {
                let effect = |writable| if writable { Effect::Shared } else { Effect::Read };
                static_uses
                    .iter()
                    .map(|(key, writable)| (self.contents(key), effect(writable)))
                    .collect()
            }
            Naming::Binds { header, elements, .. } => {
                self.resources[header].elements = elements;
                Named::new()
            }
        }
    }

    /// What a name stands for. A static that the host has not used yet gets a stand-in.
    fn contents(&mut self, key: Key) -> ResourceId {
        let stand_in = || self.resources.insert(Resource::default());
        let variable = *self.names.entry(key).or_insert_with(stand_in);
        self.resources[variable].elements.unwrap_or(variable)
    }
}
