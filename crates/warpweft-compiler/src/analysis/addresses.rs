//! Decomposes addresses into a base and a linear offset.

use super::polynomial::gcd;
use crate::analysis::graph::closure;
use crate::llvm::{Builder, Module, Opcode, Type, Value};

/// A byte offset: a constant, plus multiples of some signed indices.
#[derive(Clone, Default)]
pub(crate) struct Offset {
    pub(crate) constant: i64,
    pub(crate) indices: Vec<(i64, Value)>,
}

impl Offset {
    /// Returns the byte offset that a `getelementptr` adds to its base pointer.
    pub(crate) fn of(module: &Module, gep: Value) -> Option<Offset> {
        let (mut offset, mut ty) = (Offset::default(), gep.stepped_type());
        gep.ty().is_pointer().then_some(())?;
        for (place, index) in gep.operands().into_iter().skip(1).enumerate() {
            if place > 0 && ty.is_struct() {
                offset.constant =
                    offset.constant.checked_add(module.offset_of(ty, index.as_int()?))?;
                ty = ty.element(index.as_int()? as u64);
            } else {
                ty = if place > 0 { ty.element(0) } else { ty };
                offset.add(module.size_of(ty).try_into().ok()?, index)?;
            }
        }
        Some(offset)
    }

    /// Adds a multiple of an index, moving any constant factor of the index into the scale.
    fn add(&mut self, scale: i64, index: Value) -> Option<()> {
        let bits = index.ty().int_bits().filter(|&bits| bits <= 64)?;
        let is_exact = |opcode| index.is(opcode) && bits == 64 && index.has_no_signed_wrap();
        let factor = match index.is(Opcode::SHL) || index.is(Opcode::MUL) {
            true => index.operand(1).as_int().filter(|&factor| (1..1 << 20).contains(&factor)),
            false => None,
        };
        match (index.as_int(), factor) {
            (Some(number), _) => {
                self.constant = self.constant.checked_add(scale.checked_mul(number)?)?
            }
            (_, Some(shift @ ..20)) if is_exact(Opcode::SHL) => {
                self.add(scale.checked_mul(1 << shift)?, index.operand(0))?
            }
            (_, Some(factor)) if is_exact(Opcode::MUL) => {
                self.add(scale.checked_mul(factor)?, index.operand(0))?
            }
            _ => self.indices.extend((scale != 0).then_some((scale, index))),
        }
        Some(())
    }

    pub(crate) fn plus(&self, other: &Offset) -> Option<Offset> {
        Some(Offset {
            constant: self.constant.checked_add(other.constant)?,
            indices: [&self.indices[..], &other.indices].concat(),
        })
    }

    /// The greatest common divisor of the indices' scales, or zero if there are no indices.
    pub(crate) fn stride(&self) -> i64 {
        self.indices.iter().fold(0, |stride, &(scale, _)| gcd(stride, scale.abs().into())) as i64
    }

    /// Returns the greatest number that divides the offset for all values of its indices.
    pub(crate) fn unit(&self) -> i64 {
        gcd(self.stride().into(), i128::from(self.constant).abs()) as i64
    }

    /// Builds `start` plus the offset, counted in units of `unit` bytes. The unit must divide the offset.
    pub(crate) fn added_to(&self, builder: &Builder, start: Value, unit: i64) -> Value {
        let ty = start.ty();
        let terms = self.indices.iter().map(|&(scale, index)| {
            builder.mul(signed(builder, index, ty), ty.constant((scale / unit) as u64))
        });
        terms
            .chain([ty.constant((self.constant / unit) as u64)])
            .fold(start, |sum, term| builder.add(sum, term))
    }
}

/// Truncates an integer, or extends it with its sign.
fn signed(builder: &Builder, value: Value, to: Type) -> Value {
    match value.ty().int_bits() < to.int_bits() {
        true => builder.cast(Opcode::SEXT, value, to),
        false => builder.resize(value, to),
    }
}

/// Returns the pointer operands of a `getelementptr`, an address space cast, a phi or a select.
pub(crate) fn origins(pointer: Value) -> Vec<Value> {
    match pointer.opcode() {
        Some(Opcode::GEP | Opcode::ADDRESS_SPACE_CAST) => vec![pointer.operand(0)],
        Some(Opcode::PHI) => pointer.operands(),
        Some(Opcode::SELECT) => pointer.operands().split_off(1),
        _ => Vec::new(),
    }
}

/// The objects that a pointer may point into.
pub(crate) fn roots(pointer: Value) -> Vec<Value> {
    let mut found = closure(&[pointer], origins);
    found.retain(|&pointer| origins(pointer).is_empty());
    found
}

/// How many low bits of an integer are known to be zero.
pub(crate) fn zero_bits(value: Value) -> u32 {
    zero_bits_within(value, 6)
}

fn zero_bits_within(value: Value, depth: u32) -> u32 {
    let of = |operand: Value| zero_bits_within(operand, depth - 1);
    match value.opcode() {
        _ if let Some(number) = value.as_int() => number.trailing_zeros(),
        _ if depth == 0 || !value.is_instruction() => 0,
        Some(Opcode::ADD | Opcode::SUB | Opcode::OR | Opcode::XOR | Opcode::PHI) => {
            value.operands().into_iter().map(of).min().unwrap_or(0)
        }
        Some(Opcode::SELECT) => of(value.operand(1)).min(of(value.operand(2))),
        Some(Opcode::MUL | Opcode::AND) => of(value.operand(0)).max(of(value.operand(1))),
        Some(Opcode::SHL) => {
            of(value.operand(0)).max(value.operand(1).as_int().unwrap_or(0).clamp(0, 64) as u32)
        }
        Some(Opcode::ZEXT | Opcode::SEXT | Opcode::TRUNC) => of(value.operand(0)),
        _ => 0,
    }
}
