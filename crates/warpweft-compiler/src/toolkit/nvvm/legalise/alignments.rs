//! Gives all loads and stores of one type the same alignment, and splits those that cannot have it.
//!
//! If both sides of a branch access the same type, libNVVM merges the two accesses and may keep the greater
//! alignment. It can also crash on an integer of an odd size, such as three bytes aligned to four.

use crate::llvm::{Builder, Module, Opcode, Type, Value};

/// The most bytes that one instruction accesses.
const WIDEST: u64 = 16;

pub(super) fn make_natural(module: &Module) {
    let is_plain = |access: &Value| {
        (access.is(Opcode::LOAD) || access.is(Opcode::STORE)) && access.ordering().is_none()
    };
    for access in module.instructions().filter(is_plain).collect::<Vec<_>>() {
        let is_load = access.is(Opcode::LOAD);
        let ty = if is_load { access.ty() } else { access.operand(0).ty() };
        let address = access.operand(usize::from(!is_load));
        let split = Split { module, builder: Builder::before(access), access, address };
        if let Some(align) = split.natural(ty, 0) {
            access.set_alignment(align);
        } else if is_load {
            access.replace(split.load(ty, 0));
        } else {
            split.store(access.operand(0), 0);
            access.erase();
        }
    }
}

/// Builds the parts of one access. Each `at` is an offset from its address.
struct Split<'a> {
    module: &'a Module,
    builder: Builder,
    access: Value,
    address: Value,
}

impl Split<'_> {
    fn load(&self, ty: Type, at: u64) -> Value {
        let builder = &self.builder;
        if let Some(align) = self.natural(ty, at) {
            return self.finish(builder.load(ty, builder.offset(self.address, at)), align);
        }
        if let Some(fields) = self.fields(ty) {
            let load = |(index, offset)| self.load(ty.element(index), at + offset);
            return builder.aggregate(ty, &Vec::from_iter(fields.into_iter().map(load)));
        }
        let (exact, whole) = self.integers(ty);
        let all = self.words(ty, at).into_iter().fold(whole.constant(0), |all, (word, offset)| {
            let part = builder.resize(self.load(word, at + offset), whole);
            let placed = builder.binary(Opcode::SHL, part, whole.constant(8 * offset));
            builder.binary(Opcode::OR, all, placed)
        });
        self.reinterpret(builder.resize(all, exact), ty)
    }

    fn store(&self, value: Value, at: u64) {
        let (builder, ty) = (&self.builder, value.ty());
        if let Some(align) = self.natural(ty, at) {
            self.finish(
                builder.store_aligned(value, builder.offset(self.address, at), align),
                align,
            );
        } else if let Some(fields) = self.fields(ty) {
            for (index, offset) in fields {
                self.store(builder.field(value, index), at + offset);
            }
        } else {
            let (exact, whole) = self.integers(ty);
            let all = builder.resize(self.reinterpret(value, exact), whole);
            for (word, offset) in self.words(ty, at) {
                let low = builder.binary(Opcode::LSHR, all, whole.constant(8 * offset));
                self.store(builder.resize(low, word), at + offset);
            }
        }
    }

    fn reinterpret(&self, value: Value, ty: Type) -> Value {
        let builder = &self.builder;
        builder.convert(value, ty).unwrap_or_else(|| builder.cast(Opcode::BIT_CAST, value, ty))
    }

    fn finish(&self, part: Value, align: u64) -> Value {
        part.set_alignment(align);
        if self.access.is_volatile() {
            part.make_volatile();
        }
        part
    }

    fn alignment(&self, at: u64) -> u64 {
        1 << (self.access.alignment() | at).trailing_zeros()
    }

    /// The natural alignment of `ty`, if a value at this offset has it and can be accessed in one
    /// instruction.
    fn natural(&self, ty: Type, at: u64) -> Option<u64> {
        let bits = (!ty.is_struct() && !ty.is_array()).then(|| self.module.bits_of(ty))?;
        let align = bits.div_ceil(8).min(WIDEST);
        ((bits <= 8 || bits.is_power_of_two()) && align <= self.alignment(at)).then_some(align)
    }

    /// The index and offset of each field or lane, unless `ty` is one number or packs its lanes as bits.
    fn fields(&self, ty: Type) -> Option<Vec<(u64, u64)>> {
        let is_spaced = |lane| self.module.bits_of(lane) == 8 * self.module.size_of(lane);
        let has_fields =
            ty.is_struct() || ty.is_array() || ty.is_vector() && is_spaced(ty.element(0));
        let field = |index| (index, self.module.offset_of(ty, index as i64) as u64);
        has_fields.then(|| (0..ty.len()).map(field).collect())
    }

    /// The integer type as wide as `ty`, and the next one whose width is a power of two.
    fn integers(&self, ty: Type) -> (Type, Type) {
        let (context, bits) = (self.module.context(), self.module.bits_of(ty) as u32);
        (context.int(bits), context.int(bits.next_power_of_two()))
    }

    /// Aligned integers that make up a `ty`, each with its offset.
    fn words(&self, ty: Type, at: u64) -> Vec<(Type, u64)> {
        let (size, mut offset, mut words) = (self.module.bits_of(ty).div_ceil(8), 0, Vec::new());
        while offset < size {
            let len = self.alignment(at + offset).min(1 << (size - offset).ilog2()).min(8);
            words.push((self.module.context().int(8 * len as u32), offset));
            offset += len;
        }
        words
    }
}
