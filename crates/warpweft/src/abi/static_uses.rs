//! The set of statics that a kernel uses.

use std::sync::OnceLock;

use warpweft_image::Key;

/// The statics that a kernel uses, as a linked list that only grows, so that readers need no lock.
#[derive(Default)]
pub(crate) struct StaticUses(OnceLock<Box<Link>>);

struct Link {
    key: Key,
    writable: bool,
    rest: StaticUses,
}

impl StaticUses {
    /// Makes an empty set that is never freed, since its kernel is never unloaded.
    pub fn leak() -> &'static StaticUses {
        Box::leak(Box::default())
    }

    pub fn insert(&self, key: Key, writable: bool) {
        let link = || Box::new(Link { key, writable, rest: StaticUses::default() });
        let mut at = self.0.get_or_init(link);
        while at.key != key {
            at = at.rest.0.get_or_init(link);
        }
    }

    /// The key of each static, and whether the kernel can write it.
    pub fn iter(&self) -> impl Iterator<Item = (Key, bool)> {
        let links = std::iter::successors(self.0.get(), |link| link.rest.0.get());
        links.map(|link| (link.key, link.writable))
    }
}
