//! Writes the range analysis's conditions as LLVM IR.

use warpweft_image::Operation::{self, *};

use crate::analysis::ranges::Input;
use crate::analysis::ranges::emit::Emitter;
use crate::llvm::{Builder, Opcode, Predicate, Type, Value};

/// Emits conditions as IR, in which a number is an `i64`, a narrower signed integer, or an `i1`.
pub(super) struct InIr<'a> {
    pub(super) builder: &'a Builder,
    pub(super) long: Type,
}

impl InIr<'_> {
    pub(super) fn extended(&self, value: Value, is_signed: bool) -> Value {
        match is_signed && value.ty() != self.long {
            true => self.builder.cast(Opcode::SEXT, value, self.long),
            false => self.builder.resize(value, self.long),
        }
    }

    fn as_type(&self, number: Value, ty: Type) -> Value {
        self.builder.resize(self.extended(number, number.ty().int_bits() != Some(1)), ty)
    }

    pub(super) fn is_true(&self, number: Value) -> Value {
        self.builder.compare(Predicate::UNEQUAL, number, number.ty().zero())
    }
}

impl Emitter for InIr<'_> {
    type Number = Value;

    fn constant(&mut self, number: i64) -> Value {
        self.long.constant(number as u64)
    }

    fn input(&mut self, input: Input, is_signed: bool) -> Value {
        let Input::Value(value) = input else { unreachable!("a loop has no other inputs") };
        self.extended(self.builder.freeze(value), is_signed)
    }

    fn apply(&mut self, operation: Operation, operands: [Value; 2], bits: u8) -> Value {
        let is_bit = |number: &Value| {
            number.ty().int_bits() == Some(1) || matches!(number.as_int(), Some(0 | 1))
        };
        let is_logic = matches!(operation, And | Or | Equal) && operands.iter().all(is_bit);
        let (builder, ty) =
            (self.builder, self.long.context().int(if is_logic { 1 } else { bits.into() }));
        let [a, b] = operands.map(|operand| self.as_type(operand, ty));
        let is_below = || builder.compare(Predicate::BELOW.signed(), a, b);
        match operation {
            Below => is_below(),
            Equal => builder.compare(Predicate::EQUAL, a, b),
            Min => builder.select(is_below(), a, b),
            Max => builder.select(is_below(), b, a),
            Div => builder.div(a, b),
            Add => builder.add(a, b),
            Sub => builder.sub(a, b),
            Mul => builder.mul(a, b),
            And => builder.binary(Opcode::AND, a, b),
            Or => builder.binary(Opcode::OR, a, b),
            Xor => builder.binary(Opcode::XOR, a, b),
            // The amount may be too large where another condition fails, and poison would hide that failure.
            ShiftLeft => builder.freeze(builder.binary(Opcode::SHL, a, b)),
            ShiftRight => builder.binary(Opcode::ASHR, a, b),
            _ => unreachable!("the range analysis has no other operations"),
        }
    }
}
