//! Constants, and initialisers as plain bytes and pointers.

use std::collections::BTreeMap;

use super::value::{CONSTANT_DATA_ARRAY, CONSTANT_INT};
use super::{AddressSpace, Builder, Context, Module, Opcode, Type, Value, c, copy_bytes};

impl Type {
    /// An integer of this type, from the low bits of `value`.
    pub(crate) fn constant(self, value: u64) -> Value {
        // LLVM 23 keeps the excess bits, which makes a constant that prints as the number but is unequal to it.
        let lane = if self.is_vector() { self.element(0) } else { self };
        let excess = lane.int_bits().map_or(0, |bits| 64u32.saturating_sub(bits));
        c!(LLVMConstInt(self, value & u64::MAX >> excess, 0))
    }

    pub(crate) fn zero(self) -> Value {
        c!(LLVMConstNull(self))
    }

    pub(crate) fn all_ones(self) -> Value {
        c!(LLVMConstAllOnes(self))
    }

    pub(crate) fn undefined(self) -> Value {
        c!(LLVMGetUndef(self))
    }

    pub(crate) fn poison(self) -> Value {
        c!(LLVMGetPoison(self))
    }

    /// An array whose elements have this type.
    pub(crate) fn const_array(self, elements: &[Value]) -> Value {
        c!(LLVMConstArray2(self, elements.as_ptr(), elements.len() as u64))
    }
}

impl Value {
    /// The value of a constant integer of up to 64 bits, extended with its sign.
    pub(crate) fn as_int(self) -> Option<i64> {
        let fits = self.kind() == CONSTANT_INT && self.ty().int_bits()? <= 64;
        fits.then(|| c!(LLVMConstIntGetSExtValue(self)))
    }

    /// The value of a constant integer of up to 128 bits, extended with zeros.
    pub(crate) fn as_u128(self) -> Option<u128> {
        let bits =
            self.ty().int_bits().filter(|&bits| bits <= 128 && self.kind() == CONSTANT_INT)?;
        let (builder, half) = (Builder::new(self.ty().context()), self.ty().context().int(64));
        let low_half =
            |value| builder.resize(value, half).as_int().map(|low| u128::from(low as u64));
        let high = || low_half(builder.binary(Opcode::LSHR, self, self.ty().constant(64)));
        Some(low_half(self)? | if bits > 64 { high()? << 64 } else { 0 })
    }

    /// The integer with the bits of a constant float. Other values give `None`.
    pub(crate) fn float_as_bits(self) -> Option<Value> {
        c!(LLVMIsAConstantFP(self)).filter(|_| !self.ty().is_vector())?;
        let bits = self.ty().float_width()?;
        Some(c!(LLVMConstBitCast(self, self.ty().context().int(bits))))
    }

    /// Casts a constant pointer to another address space.
    pub(crate) fn const_cast(self, to: Type) -> Value {
        c!(LLVMConstPointerCast(self, to))
    }
}

/// An address within a global.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pointer {
    pub(crate) global: Value,
    pub(crate) offset: i64,
}

/// The address space and size with which an initialiser holds an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Encoding {
    /// The memory space that the address is relative to.
    pub(crate) space: AddressSpace,
    /// How many of the address's low bytes are stored.
    pub(crate) len: usize,
}

impl Encoding {
    const GENERIC: Self = Self { space: AddressSpace::GENERIC, len: 8 };
}

/// An initialiser as it lies in memory, with zeros for undefined bytes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Data {
    pub(crate) bytes: Vec<u8>,
    /// The pointers in it, in order, each with its offset.
    pub(crate) pointers: Vec<(usize, Pointer)>,
    /// The encodings of the pointers that are not full generic ones, by offset. Only foreign code has any.
    pub(crate) encodings: BTreeMap<usize, Encoding>,
}

impl Data {
    /// Truncates the data, or pads it with zeros.
    pub(crate) fn resize(&mut self, len: usize) {
        self.bytes.resize(len, 0);
        let mut pointers = std::mem::take(&mut self.pointers);
        pointers.retain(|&(at, _)| at + self.encoding(at).len <= len);
        self.pointers = pointers;
    }

    fn encoding(&self, at: usize) -> Encoding {
        self.encodings.get(&at).copied().unwrap_or(Encoding::GENERIC)
    }

    /// Whether it holds only the low bytes of some address.
    pub(crate) fn has_narrow_pointers(&self) -> bool {
        self.encodings.values().any(|encoding| encoding.len < 8)
    }

    /// Writes the low `len` bits of `word` at the given bit offset. The destination must still be zero.
    fn write_bits(&mut self, bit: u64, word: u64, len: u64) {
        let shifted = u128::from(word & u64::MAX >> (64 - len)) << (bit % 8);
        let bytes = &mut self.bytes[(bit / 8) as usize..(bit + len).div_ceil(8) as usize];
        bytes.iter_mut().zip(shifted.to_le_bytes()).for_each(|(byte, new)| *byte |= new);
    }

    /// A constant with these contents.
    pub(crate) fn to_constant(&self, context: Context) -> Value {
        let run =
            |bytes: &[u8]| c!(LLVMConstStringInContext2(context, bytes.as_ptr(), bytes.len(), 1));
        if self.pointers.is_empty() {
            return run(&self.bytes);
        }
        let (mut fields, mut done) = (Vec::new(), 0);
        for &(at, Pointer { global, offset }) in &self.pointers {
            fields.extend((done < at).then(|| run(&self.bytes[done..at])));
            let Encoding { space, len } = self.encoding(at);
            let base = global.const_cast(context.pointer_in(space));
            let offset = context.int(64).constant(offset as u64);
            let address = c!(LLVMConstGEP2(context.int(8), base, &raw const offset, 1));
            fields.push(match len {
                8 => address,
                _ => c!(LLVMConstPtrToInt(address, context.int(8 * len as u32))),
            });
            done = at + len;
        }
        fields.extend((done < self.bytes.len()).then(|| run(&self.bytes[done..])));
        c!(LLVMConstStructInContext(context, fields.as_ptr(), fields.len() as _, 1))
    }
}

impl Module {
    /// A variable's initialiser as data, if it is made of numbers and addresses.
    pub(crate) fn data(&self, variable: Value) -> Option<Data> {
        let value = variable.initialiser()?;
        let bytes = vec![0; self.size_of(value.ty()) as usize];
        let mut data = Data { bytes, ..Data::default() };
        self.write(value, 0, &mut data).map(|()| data)
    }

    /// The bytes at the start of a variable's initialiser, if rustc wrote them as a byte string.
    pub(crate) fn leading_bytes(&self, variable: Value, at_most: u64) -> Option<Vec<u8>> {
        let value = variable.initialiser().filter(|value| value.ty().is_struct())?;
        let first =
            c!(LLVMGetAggregateElement(value, 0)).filter(|first| first.ty().len() <= at_most)?;
        byte_run(first)
    }

    fn write(&self, value: Value, at: usize, data: &mut Data) -> Option<()> {
        let ty = value.ty();
        if c!(LLVMIsNull(value)) != 0 || c!(LLVMIsUndef(value)) != 0 {
            return Some(());
        }
        if let Some(bytes) = byte_run(value) {
            data.bytes[at..][..bytes.len()].copy_from_slice(&bytes);
        } else if ty.is_vector() && ty.element(0).int_bits().is_some_and(|bits| bits < 64) {
            // A vector's lanes are packed, with no padding between them.
            let bits = self.bits_of(ty.element(0));
            for lane in 0..ty.len() {
                self.write_number(
                    value.constant_element(lane)?,
                    8 * at as u64 + lane * bits,
                    data,
                )?;
            }
        } else if ty.len() > 0 {
            for index in 0..ty.len() {
                let offset = self.offset_of(ty, index as i64) as usize;
                self.write(value.constant_element(index)?, at + offset, data)?;
            }
        } else if ty.is_pointer() || value.is_constant_expression() {
            let (global, offset, encoding) = self.address(value)?;
            match global {
                Some(global) => {
                    data.pointers.push((at, Pointer { global, offset }));
                    data.encodings
                        .extend((encoding != Encoding::GENERIC).then_some((at, encoding)));
                }
                None => data.write_bits(8 * at as u64, offset as u64, 8 * encoding.len as u64),
            }
        } else {
            self.write_number(value, 8 * at as u64, data)?;
        }
        Some(())
    }

    /// Writes an integer or a float of any width, from the given bit on.
    fn write_number(&self, value: Value, bit: u64, data: &mut Data) -> Option<()> {
        let (context, bits) = (self.context(), self.bits_of(value.ty()));
        let int = c!(LLVMConstBitCast(value, context.int(bits as u32)));
        if let Some(word) = int.as_int() {
            data.write_bits(bit, word as u64, bits);
        } else if !int.is_undefined() {
            let folder = Some(Builder::new(context)).filter(|_| int.kind() == CONSTANT_INT)?;
            for start in (0..bits).step_by(64) {
                let rest = folder.binary(Opcode::LSHR, int, int.ty().constant(start));
                let word = folder.resize(rest, context.int(64)).as_int()?;
                data.write_bits(bit + start, word as u64, (bits - start).min(64));
            }
        }
        Some(())
    }

    /// A constant pointer, or an integer made from one, as an offset from a global or from zero.
    fn address(&self, value: Value) -> Option<(Option<Value>, i64, Encoding)> {
        let (ty, bits) = (value.ty(), self.bits_of(value.ty()));
        let len =
            Some(bits.min(64)).filter(|bits| bits.is_power_of_two() && *bits >= 8)? as usize / 8;
        let space = if ty.is_pointer() { ty.address_space() } else { AddressSpace::GENERIC };
        let own = Encoding { space, len };
        match value.opcode() {
            None if value.is_global() => Some((Some(value), 0, own)),
            None if value.is_zero() || value.is_undefined() => Some((None, 0, own)),
            None => Some((None, value.as_int()?, own)),
            Some(Opcode::ADDRESS_SPACE_CAST) => {
                self.address(value.operand(0)).map(|(global, offset, _)| (global, offset, own))
            }
            Some(Opcode::PTR_TO_INT | Opcode::INT_TO_PTR | Opcode::TRUNC) => {
                let (global, offset, inner) = self.address(value.operand(0))?;
                Some((global, offset, Encoding { len: len.min(inner.len), ..inner }))
            }
            Some(opcode) => {
                let (base, step) = match (opcode, &value.operands()[..]) {
                    (Opcode::GEP, &[base, ..]) => (base, self.step(value)?),
                    (Opcode::ADD, &[step, base]) if step.as_int().is_some() => {
                        (base, step.as_int()?)
                    }
                    (Opcode::ADD, &[base, step]) => (base, step.as_int()?),
                    (Opcode::SUB, &[base, step]) => (base, step.as_int()?.wrapping_neg()),
                    _ => return None,
                };
                // An offset from a truncated address cannot be encoded, because it could carry out of the
                // stored bytes.
                let (global, offset, inner) = self.address(base)?;
                (inner.len == len).then_some((global, offset.wrapping_add(step), inner))
            }
        }
    }

    /// Returns the byte offset of a field or element in an aggregate type.
    pub(crate) fn offset_of(&self, ty: Type, index: i64) -> i64 {
        if ty.is_struct() {
            c!(LLVMOffsetOfElement(self.layout(), ty, index as _)) as i64
        } else {
            (self.size_of(ty.element(0)) as i64).wrapping_mul(index)
        }
    }

    /// Strips offsets and casts from an address. Returns its base, and the offset if that is constant.
    pub(crate) fn split_address(&self, address: Value) -> (Value, Option<i64>) {
        match address.opcode() {
            Some(Opcode::ADDRESS_SPACE_CAST) => self.split_address(address.operand(0)),
            Some(Opcode::GEP) => {
                let (base, offset) = self.split_address(address.operand(0));
                (
                    base,
                    offset.zip(self.step(address)).map(|(offset, step)| offset.wrapping_add(step)),
                )
            }
            _ => (address, Some(0)),
        }
    }

    /// The nearest address from which this one is a constant number of bytes, and that number.
    pub(crate) fn strip_offset(&self, mut address: Value) -> (Value, i64) {
        let mut offset = 0i64;
        while let Some(step) = address.is(Opcode::GEP).then(|| self.step(address)).flatten() {
            (address, offset) = (address.operand(0), offset.wrapping_add(step));
        }
        (address, offset)
    }

    /// The bytes that a `getelementptr` adds, if they are constant.
    pub(crate) fn step(&self, gep: Value) -> Option<i64> {
        let mut ty = gep.stepped_type();
        let mut indices = gep.operands().into_iter().skip(1).map(Value::as_int);
        let mut step = indices.next().unwrap_or(Some(0))?.wrapping_mul(self.size_of(ty) as i64);
        for index in indices {
            step = step.wrapping_add(self.offset_of(ty, index?));
            ty = ty.element(index? as u64);
        }
        Some(step)
    }
}

fn byte_run(value: Value) -> Option<Vec<u8>> {
    let is_run = value.kind() == CONSTANT_DATA_ARRAY && c!(LLVMIsConstantString(value)) != 0;
    is_run.then(|| copy_bytes(|len| c!(LLVMGetAsString(value, len))))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_constant_drops_the_bits_that_its_type_lacks() {
        let device = crate::testing::device_module("", "sm_75");
        for bits in [1, 8, 32, 63, 64] {
            let ty = device.module.context().int(bits);
            assert_eq!(ty.constant(u64::MAX), ty.all_ones(), "i{bits}");
        }
    }
}
