//! Rewrites initialisers as plain bytes and pointers, in whole words.
//!
//! The back end mislays tables that mix pointers with vectors, and needs a newer PTX for one whose
//! size is not a multiple of eight. An atomic on a byte updates the whole word around it.

use crate::llvm::{AddressSpace, Module};

pub(super) fn rewrite(module: &Module) {
    let is_private = |it: &crate::llvm::Value| {
        it.linkage().is_local() && it.ty().address_space() != AddressSpace::SHARED
    };
    for old in module.variables().into_iter().filter(is_private) {
        let Some(mut data) = module.data(old) else { continue };
        let word = if data.pointers.is_empty() { 4 } else { 8 };
        data.resize(data.bytes.len().max(1).next_multiple_of(word));
        let (name, align) = (old.name(), old.alignment().max(word as u64));
        let new =
            module.define("", data.to_constant(module.context()), old.ty().address_space(), align);
        new.set_read_only(old.is_read_only());
        old.replace(new);
        new.set_name(&name);
    }
}
