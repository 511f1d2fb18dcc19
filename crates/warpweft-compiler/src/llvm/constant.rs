//! Constants, and initialisers as plain bytes and pointers.

use super::value::{CONSTANT_DATA_ARRAY, CONSTANT_INT};
use super::{Context, Module, Opcode, Type, Value, c, copy_bytes};

impl Type {
    /// An integer of this type.
    pub(crate) fn constant(self, value: u64) -> Value {
        c!(LLVMConstInt(self, value, 0))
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

    /// A constant pointer as one of another address space.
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

/// An initialiser as it lies in memory, with zeros for undefined bytes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Data {
    pub(crate) bytes: Vec<u8>,
    /// The pointers in it, in order, each with its offset.
    pub(crate) pointers: Vec<(usize, Pointer)>,
}

impl Data {
    /// Cuts it, or pads it with zeros.
    pub(crate) fn resize(&mut self, len: usize) {
        self.bytes.resize(len, 0);
        self.pointers.retain(|&(offset, _)| offset + 8 <= len);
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
            let (base, offset) =
                (global.const_cast(context.pointer()), context.int(64).constant(offset as u64));
            fields.push(c!(LLVMConstGEP2(context.int(8), base, &raw const offset, 1)));
            done = at + 8;
        }
        fields.extend((done < self.bytes.len()).then(|| run(&self.bytes[done..])));
        c!(LLVMConstStructInContext(context, fields.as_ptr(), fields.len() as _, 1))
    }
}

impl Module {
    /// A variable's initialiser as data, if it is made of bytes, integers and addresses.
    pub(crate) fn data(&self, variable: Value) -> Option<Data> {
        let value = variable.initialiser()?;
        let mut data =
            Data { bytes: vec![0; self.size_of(value.ty()) as usize], pointers: Vec::new() };
        self.write(value, 0, &mut data).map(|()| data)
    }

    /// The bytes that a variable's initialiser starts with, where rustc wrote them as a run.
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
        } else if let Some(int) = value.as_int() {
            let size = self.size_of(ty) as usize;
            let int = if ty.int_bits() == Some(1) { int & 1 } else { int };
            data.bytes[at..][..size].copy_from_slice(&int.to_le_bytes()[..size]);
        } else if value.is(Opcode::INT_TO_PTR) {
            self.write(value.operand(0), at, data)?;
        } else if ty.is_pointer() {
            match self.split_address(value) {
                (global, Some(offset)) if global.is_global() => {
                    data.pointers.push((at, Pointer { global, offset }));
                }
                (base, Some(offset)) if c!(LLVMIsNull(base)) != 0 => {
                    data.bytes[at..][..8].copy_from_slice(&offset.to_le_bytes());
                }
                _ => return None,
            }
        } else if ty.len() > 0 {
            for index in 0..ty.len() {
                let element = c!(LLVMGetAggregateElement(value, index as _))?;
                self.write(element, at + self.offset_of(ty, index as i64) as usize, data)?;
            }
        } else {
            let bits = ty.context().int(ty.float_bits()?);
            self.write(c!(LLVMConstBitCast(value, bits)), at, data)?;
        }
        Some(())
    }

    /// Where a field or element of an aggregate type starts.
    pub(crate) fn offset_of(&self, ty: Type, index: i64) -> i64 {
        if ty.is_struct() {
            c!(LLVMOffsetOfElement(self.layout(), ty, index as _)) as i64
        } else {
            (self.size_of(ty.element(0)) as i64).wrapping_mul(index)
        }
    }

    /// What an address is computed from by offsets and casts, and the offset if it is constant.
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
