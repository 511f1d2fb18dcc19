//! Measures the static shared memory that a kernel uses.

use crate::llvm::{AddressSpace, Module, Value};

/// The most static shared memory that a kernel may have, in bytes.
pub(crate) const STATIC_SHARED: u64 = 48 << 10;

/// The total size of items that are laid out in order, given each one's size and alignment.
pub(crate) fn total(items: impl Iterator<Item = (u64, u64)>) -> u64 {
    items.fold(0, |end, (size, align)| end.next_multiple_of(align.max(1)) + size)
}

pub(crate) fn shared_bytes(module: &Module, reach: &[Value]) -> u64 {
    let is_shared = |variable: &&Value| {
        variable.ty().address_space() == AddressSpace::SHARED && !variable.is_declaration()
    };
    let mut variables: Vec<_> = reach.iter().filter(is_shared).collect();
    variables.sort_by_key(|variable| std::cmp::Reverse(variable.alignment()));
    total(
        variables
            .into_iter()
            .map(|variable| (module.size_of(variable.value_type()), variable.alignment())),
    )
}

/// Returns the bytes of static shared memory that are still free in a kernel that reaches these globals.
pub(crate) fn free_shared_memory(module: &Module, reach: &[Value]) -> u64 {
    STATIC_SHARED.saturating_sub(shared_bytes(module, reach))
}
