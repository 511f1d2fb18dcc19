//! Describes a kernel's read-only slices, from which loads can be hoisted.

use std::collections::HashMap;

use warpweft_image::Access;

use super::unroll::is_plain_global;
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::model::{Kernel, Param};

/// The metadata that marks a load whose address is inside its slice, whether or not the checks before it
/// pass.
pub(super) const INSIDE: &str = "warpweft.inside";

#[derive(Clone, Copy)]
pub(super) struct Slice {
    len: Value,
    /// The size and the alignment of its elements.
    pub(super) element: u64,
    pub(super) align: u64,
}

/// The slices by their pointers.
#[derive(Default)]
pub(super) struct Slices(HashMap<Value, Slice>);

impl Slices {
    pub(super) fn of(kernel: &Kernel, entry: Value) -> Slices {
        let slice = |((param, spec), values): ((&Param, &warpweft_image::Param), Vec<Value>)| {
            match values[..] {
                [pointer, len] if param.element > 0 && spec.access == Some(Access::Read) => Some((
                    pointer,
                    Slice { len, element: param.element, align: param.pointee_align },
                )),
                _ => None,
            }
        };
        let params = kernel.params.iter().zip(&kernel.spec.params);
        Slices(params.zip(kernel.values(entry)).filter_map(slice).collect())
    }

    /// Marks the loads from the slices as invariant, before later rewrites hide where their addresses come
    /// from. They then go through the read-only cache.
    pub(super) fn mark_loads(&self, module: &Module, entry: Value) {
        let loads = entry
            .instructions()
            .into_iter()
            .filter(|&load| load.is(Opcode::LOAD) && is_plain_global(load));
        loads
            .filter(|load| self.holding(module, load.operand(0)).is_some())
            .for_each(Value::mark_invariant);
    }

    /// The index and the slice, if `address` is that of an element.
    pub(super) fn index(&self, module: &Module, address: Value) -> Option<(Value, Slice)> {
        let (base, slice) = self.holding(module, address)?;
        Some((slice.index(module, base, address)?, slice))
    }

    /// The slice that an address is computed from, with its pointer.
    pub(super) fn holding(&self, module: &Module, address: Value) -> Option<(Value, Slice)> {
        let (base, _) = module.split_address(address);
        Some((base, *self.0.get(&base)?))
    }
}

impl Slice {
    /// The index, if `address` is that of an element of this slice, which starts at `base`.
    pub(super) fn index(self, module: &Module, base: Value, address: Value) -> Option<Value> {
        let is_element = address.is(Opcode::GEP)
            && address.operands().len() == 2
            && address.operand(0) == base
            && address.operand(1).ty().int_bits() == Some(64)
            && module.size_of(address.stepped_type()) == self.element;
        is_element.then(|| address.operand(1))
    }

    /// Its length in 64 bits.
    pub(super) fn len(self, builder: &Builder) -> Value {
        builder.resize(self.len, self.len.ty().context().int(64))
    }
}
