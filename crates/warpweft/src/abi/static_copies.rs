//! A CPU device's own copies of the tagged statics.

use std::alloc::{self, Layout};
use std::sync::OnceLock;

use warpweft_image::record::VariableRecord;

/// The copies, as a linked list that only grows, so that kernels need no lock to read it.
#[derive(Default)]
pub(crate) struct StaticCopies(OnceLock<Box<Link>>);

struct Link {
    /// The address of the static itself, which keeps its initial value.
    original: usize,
    /// The exposed address of the copy, which is never freed.
    copy: usize,
    rest: StaticCopies,
}

impl StaticCopies {
    /// The address of a static's copy, which is made on first use.
    ///
    /// A static that may be a lock has none. The host cannot reach it, so all devices can share it as they do a plain static,
    /// and the race checker finds it by its symbol.
    pub fn of(&self, record: &VariableRecord) -> *mut u8 {
        if record.is_opaque {
            return record.address.cast_mut();
        }
        let original = record.address.addr();
        let link = || {
            let size = record.size as usize;
            let layout = Layout::from_size_align(size.max(1), record.align as usize);
            let layout = layout.expect("it is the layout of a type");
            // SAFETY: the size is not zero. Nothing writes the original, and a constant expression's value can be
            // duplicated.
            let copy = unsafe {
                let copy = alloc::alloc(layout);
                if copy.is_null() {
                    alloc::handle_alloc_error(layout);
                }
                copy.copy_from_nonoverlapping(record.address, size);
                copy.expose_provenance()
            };
            Box::new(Link { original, copy, rest: StaticCopies::default() })
        };
        let mut at = self.0.get_or_init(link);
        while at.original != original {
            at = at.rest.0.get_or_init(link);
        }
        std::ptr::with_exposed_provenance_mut(at.copy)
    }
}
