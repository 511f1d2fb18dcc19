//! Describes a kernel's read-only slices, from which loads can be hoisted.

use std::collections::HashMap;

use warpweft_image::Access;

use super::unroll::is_plain_global;
use crate::analysis::addresses::Offset;
use crate::analysis::loops;
use crate::llvm::{AddressSpace, Block, Builder, Module, Opcode, Predicate, Value};
use crate::model::{Kernel, Param};

/// The metadata that marks a load whose address is inside its slice, whether or not the checks before it
/// pass.
pub(super) const INSIDE: &str = "warpweft.inside";

/// The size of the dummy variable that an early load reads when its own address is out of range.
const SPARE: u64 = 16;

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

    /// Whether `load`, if made from `address`, would read part of a slice element that is always partly read
    /// by the end of `block`.
    pub(super) fn is_in_read_element(
        &self,
        module: &Module,
        load: Value,
        address: Value,
        block: Block,
    ) -> bool {
        let element_of = |load: Value, address: Value| {
            let field = Some(address).filter(|gep| gep.is(Opcode::GEP));
            let field = field.and_then(|gep| Offset::of(module, gep));
            let (element, offset) = match field.filter(|field| field.indices.is_empty()) {
                Some(field) => (address.operand(0), u64::try_from(field.constant).ok()?),
                None => (address, 0),
            };
            let (_, slice) = self.index(module, element)?;
            (offset + module.size_of(load.ty()) <= slice.element).then_some(element)
        };
        let Some(element) = element_of(load, address) else { return false };
        let dominators = loops::dominators(block.function());
        let fields = element.users().into_iter().filter(|user| user.is(Opcode::GEP));
        fields.chain([element]).flat_map(Value::users).any(|other| {
            other.is(Opcode::LOAD)
                && element_of(other, other.operand(0)) == Some(element)
                && dominators.dominates(other.block(), block)
        })
    }

    /// Makes a load from one of the slices early, from a harmless address if `address` is outside the slice.
    pub(super) fn load_early(
        &self,
        module: &Module,
        builder: &Builder,
        load: Value,
        address: Value,
        is_known_inside: bool,
    ) -> Option<Value> {
        let ((base, slice), size) = (self.holding(module, address)?, module.size_of(load.ty()));
        let is_plain = load.ordering().is_none() && !load.is_volatile();
        if size > SPARE.min(slice.element) || slice.align > SPARE || !is_plain {
            return None;
        }
        // A check that is being bypassed may be what proved the address to be aligned.
        let align = load.alignment().min(slice.align);
        let address = match is_known_inside || load.has_metadata(INSIDE) {
            true => address,
            false => {
                let is_inside = is_inside(module, builder, (base, slice), address, (size, align));
                let spare = spare(module).const_cast(address.ty());
                builder.select(builder.freeze(is_inside), builder.freeze(address), spare)
            }
        };
        let early = builder.load(load.ty(), address);
        early.set_alignment(align);
        early.mark_invariant();
        Some(early)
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

    /// Builds the slice's length as a 64-bit integer.
    pub(super) fn len(self, builder: &Builder) -> Value {
        builder.resize(self.len, self.len.ty().context().int(64))
    }
}

/// Builds a test of whether an access with this size and alignment at an address lies inside a slice.
fn is_inside(
    module: &Module,
    builder: &Builder,
    (base, slice): (Value, Slice),
    address: Value,
    (size, align): (u64, u64),
) -> Value {
    let len = slice.len(builder);
    if let Some(index) = slice.index(module, base, address) {
        return builder.compare(Predicate::BELOW, index, len);
    }
    let bytes = builder.mul(len, len.ty().constant(slice.element));
    let offset = builder.sub(builder.number(address), builder.number(base));
    let starts = builder.saturating_sub(bytes, len.ty().constant(size - 1));
    builder.and_then(
        builder.compare(Predicate::BELOW, offset, starts),
        builder.is_aligned(address, align),
    )
}

fn spare(module: &Module) -> Value {
    module.get("spare.word").unwrap_or_else(|| {
        let zeros = module.context().bytes(SPARE).zero();
        let spare = module.define("spare.word", zeros, AddressSpace::GLOBAL, SPARE);
        // Otherwise LLVM would fold the select of addresses into a branch around the load.
        spare.set_externally_initialised(true);
        spare
    })
}
