//! Reads a function's integer arithmetic as operations on exact [`Number`]s.
//!
//! Casts, masks and shifts by whole digits only rename digits. The result of any other operation is an input.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::columns::Columns;
use super::demand;
use super::flags::Overflow;
use super::numbers::Number;
use super::range::{Bound, Range};
use super::sums::{ColumnId, Word};
use crate::analysis::loops;
use crate::llvm::{Opcode, Value};

/// An LLVM value, as a number modulo `2^bits`. Wrapping it only when that is needed keeps a negative number's sign.
#[derive(Clone)]
pub(super) struct Residue {
    number: Number,
    /// A multiple of 32, unless the number is its own remainder.
    bits: u32,
}

/// How many columns and products the source has by the end of some instruction. Both are numbered in its order.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub(super) columns: usize,
    pub(super) products: usize,
}

pub(super) struct Reading {
    pub(super) columns: Columns,
    /// The digits of each result of the arithmetic that some other operation uses, as far as they matter.
    pub(super) results: Vec<(Value, Vec<Word>)>,
    /// The position of each instruction that was understood.
    pub(super) positions: HashMap<Value, Position>,
    /// Each instruction that needs columns, with those columns.
    pub(super) work: Vec<(Value, Vec<ColumnId>)>,
    /// The operation whose overflow each flag reports.
    pub(super) overflows: HashMap<Value, Overflow>,
    residues: HashMap<Value, Residue>,
}

impl Reading {
    pub(super) fn of(function: Value, left_alone: &HashSet<Value>) -> Reading {
        let blocks = loops::reverse_postorder(function);
        let (results, positions, work, overflows, residues) = Default::default();
        let columns = Columns::new(function);
        let mut reading = Reading { columns, results, positions, work, overflows, residues };
        let instructions = Vec::from_iter(blocks.iter().flat_map(|block| block.instructions()));
        for &instruction in instructions.iter().filter(|&&value| width(value).is_some()) {
            reading.columns.block = instruction.block();
            let residue = match left_alone.contains(&instruction) {
                true => None,
                false => reading.read(instruction),
            };
            let touched = mem::take(&mut reading.columns.touched);
            let residue = match residue {
                Some(residue) => {
                    let Columns { all, products, .. } = &reading.columns;
                    let position = Position { columns: all.len(), products: products.len() };
                    reading.positions.insert(instruction, position);
                    reading.note_work(instruction, touched);
                    residue
                }
                None => reading.input(instruction),
            };
            reading.residues.insert(instruction, residue);
        }
        instructions.into_iter().for_each(|instruction| reading.note_result(instruction));
        reading
    }

    fn note_work(&mut self, instruction: Value, columns: Vec<ColumnId>) {
        if !columns.is_empty() {
            self.work.push((instruction, columns));
        }
    }

    /// Whether an instruction needs its operands as LLVM values.
    pub(super) fn stays(&self, instruction: Value) -> bool {
        match overflow_sign(instruction) {
            Some(_) => instruction.users().iter().any(|user| !self.positions.contains_key(user)),
            None => !self.positions.contains_key(&instruction),
        }
    }

    fn note_result(&mut self, value: Value) {
        if !self.residues.get(&value).is_some_and(|residue| residue.number.has_columns())
            || !value.users().into_iter().any(|user| self.stays(user))
        {
            return;
        }
        self.columns.block = value.block();
        let mut digits = self.unsigned(value).digits;
        let users = value.users().into_iter().filter(|&user| self.stays(user));
        let bits = users.map(|user| demand::bits(value, user)).max().unwrap_or(0);
        digits.truncate(bits.div_ceil(32) as usize);
        self.results.push((value, digits.iter().map(|digit| self.columns.word(digit)).collect()));
        // The columns that only bring a result into its form stand or fall with those that compute it.
        let mut touched = mem::take(&mut self.columns.touched);
        if !touched.is_empty() {
            touched.extend(self.residues[&value].number.digits.iter().flat_map(|sum| sum.digits()));
        }
        self.note_work(value, touched);
    }

    fn input(&mut self, value: Value) -> Residue {
        let bits = width(value).expect("only integers are read");
        let max = self.input_max(value).unwrap_or(u128::MAX).min(ones(bits));
        Residue { number: self.columns.input(value, max), bits }
    }

    /// Bounds the result of an operation that is not understood.
    fn input_max(&mut self, value: Value) -> Option<u128> {
        let opcode = value.opcode().filter(|_| value.is_instruction())?;
        let amount = || u32::try_from(value.operand(1).as_u128()?).ok();
        let mut max = |index| self.max(value.operand(index));
        match opcode {
            Opcode::AND => Some(max(0)?.min(max(1)?)),
            Opcode::OR | Opcode::XOR => u128::MAX.checked_shr((max(0)? | max(1)?).leading_zeros()),
            Opcode::ADD => max(0)?.checked_add(max(1)?),
            Opcode::MUL => max(0)?.checked_mul(max(1)?),
            Opcode::LSHR => max(0)?.checked_shr(amount()?),
            Opcode::SHL => max(0)?.checked_mul(1u128.checked_shl(amount()?)?),
            Opcode::SELECT => Some(max(1)?.max(max(2)?)),
            Opcode::TRUNC | Opcode::ZEXT => max(0),
            _ => None,
        }
    }

    /// An integer's greatest unsigned value.
    pub(super) fn max(&mut self, value: Value) -> Option<u128> {
        width(value)?;
        let Residue { number, bits } = self.residue(value);
        Some(match value.as_u128() {
            Some(constant) => constant,
            None if number.range.is_within(Range::unsigned(bits)) => number.range.max.bits(),
            None => ones(bits),
        })
    }

    fn residue(&mut self, value: Value) -> Residue {
        if let Some(known) = self.residues.get(&value) {
            return known.clone();
        }
        let bits = width(value).expect("only integers are read");
        let residue = match value.as_u128() {
            Some(constant) => {
                let spare = if bits.is_multiple_of(32) { 128 - bits } else { 0 };
                Residue { number: Number::constant((constant << spare) as i128 >> spare), bits }
            }
            None => self.input(value),
        };
        self.residues.insert(value, residue.clone());
        residue
    }

    pub(super) fn unsigned(&mut self, value: Value) -> Number {
        let Residue { number, bits } = self.residue(value);
        self.columns.low(&number, bits.div_ceil(32) as usize)
    }

    /// An integer's signed value, if that is at hand.
    pub(super) fn signed(&mut self, value: Value) -> Option<Number> {
        let (Residue { number, bits }, width) = (self.residue(value), width(value)?);
        match width {
            _ if bits < width => Some(self.unsigned(value)),
            _ if number.range.is_within(Range::signed(width)) => Some(number),
            1 => Some(self.columns.subtract_from(0, &number)),
            _ => None,
        }
    }

    fn read(&mut self, instruction: Value) -> Option<Residue> {
        let (opcode, bits) = (instruction.opcode()?, width(instruction)?);
        let operands = instruction.operands();
        let whole = |number| Some(Residue { number, bits });
        let residue = match (opcode, &operands[..]) {
            (Opcode::EXTRACT_VALUE, &[call]) => {
                let sign = overflow_sign(call).filter(|_| call.block() == instruction.block())?;
                let operands = [call.operand(0), call.operand(1)];
                width(operands[0]).filter(|bits| bits.is_multiple_of(32))?;
                whole(match instruction.field_index() {
                    0 => self.exact_sum(operands, sign, None),
                    _ if sign > 0 => self.carry(instruction, operands, false),
                    _ => self.borrow(instruction, operands, false),
                })
            }
            (Opcode::CALL, &[high, low, amount, _]) => {
                instruction.callee_name()?.starts_with("llvm.fshl.").then_some(())?;
                whole(self.funnel_shift(high, Some(low), amount)?)
            }
            _ if operands.iter().any(|&operand| width(operand).is_none()) => None,
            (Opcode::ZEXT | Opcode::TRUNC, &[from]) => {
                let from = self.residue(from);
                Some(Residue { bits: from.bits.min(bits), ..from })
            }
            (Opcode::SEXT, &[from]) => whole(self.signed(from)?),
            (Opcode::ADD | Opcode::SUB, &[a, b]) => whole(self.sum(instruction, [a, b])),
            (Opcode::MUL, &[a, b]) => {
                // ptxas needs no carries for a product that has one digit, or that is cut to two.
                let max = self.max(a)?.saturating_mul(self.max(b)?);
                (max > ones(32) && max <= ones(bits)).then_some(())?;
                // The copies of a sign would be multiplied as digits.
                let mut is_signed = |factor: Value| {
                    factor.is(Opcode::SEXT)
                        || factor.is_instruction()
                            && self.residue(factor).number.range.min < Bound::ZERO
                };
                (bits <= 64 || !is_signed(a) && !is_signed(b)).then_some(())?;
                let [a, b] = [a, b].map(|factor| self.unsigned(factor));
                whole(self.columns.multiply(&a, &b))
            }
            (Opcode::SHL, &[from, amount]) => whole(self.funnel_shift(from, None, amount)?),
            (Opcode::LSHR | Opcode::ASHR, &[from, amount]) => {
                self.shift_right(opcode, from, amount)
            }
            (Opcode::ICMP, _) => whole(self.compare(instruction)?),
            (Opcode::AND | Opcode::OR | Opcode::SELECT, _) if bits == 1 => {
                whole(self.join_flags(instruction)?)
            }
            (Opcode::AND, &[from, mask]) => {
                let (from, mask) = (self.residue(from), mask.as_u128()?);
                let kept = [32, 64, 96].into_iter().find(|&kept| ones(kept) == mask)?;
                Some(Residue { bits: from.bits.min(kept), ..from })
            }
            (Opcode::OR, &[a, b]) => whole(self.unsigned(a).overlay(&self.unsigned(b))?),
            (Opcode::XOR, &[flag, one]) if one.as_u128()? == 1 && self.max(flag)? == 1 => {
                whole(self.negate_flag(instruction, flag))
            }
            _ => None,
        }?;
        let is_reduced = residue.number.range.is_within(Range::unsigned(residue.bits));
        (is_reduced || residue.bits.is_multiple_of(32)).then_some(residue)
    }

    /// Adds or subtracts the unsigned values of two integers.
    pub(super) fn exact_sum(&mut self, of: [Value; 2], sign: i32, limit: Option<Range>) -> Number {
        let [a, b] = of.map(|operand| self.unsigned(operand));
        self.columns.add(&a, &b, sign, limit)
    }

    fn sum(&mut self, instruction: Value, operands: [Value; 2]) -> Number {
        let sign = if instruction.is(Opcode::ADD) { 1 } else { -1 };
        if instruction.has_no_unsigned_wrap() {
            return self.exact_sum(operands, sign, width(instruction).map(Range::unsigned));
        }
        let [a, b] =
            operands.map(|operand| self.signed(operand).unwrap_or_else(|| self.unsigned(operand)));
        self.columns.add(&a, &b, sign, None)
    }

    /// Shifts `high` left by whole digits, and shifts in those at the top of `low`.
    fn funnel_shift(&mut self, high: Value, low: Option<Value>, amount: Value) -> Option<Number> {
        let (bits, amount) = (width(high)?, u32::try_from(amount.as_u128()?).ok()?);
        (amount < bits && (amount | bits).is_multiple_of(32)).then_some(())?;
        let (kept, high) = ((bits - amount) as usize / 32, self.unsigned(high));
        let shifted = self.columns.low(&high, kept).shifted(amount as usize / 32);
        let low = low.map_or(Number::constant(0), |low| self.unsigned(low));
        shifted.overlay(&self.columns.high(&low, kept))
    }

    fn shift_right(&mut self, opcode: Opcode, from: Value, amount: Value) -> Option<Residue> {
        let bits = width(from)?;
        let amount = amount.as_u128().filter(|&amount| amount < bits.into())? as u32;
        let (places, is_whole) = (amount as usize / 32, amount.is_multiple_of(32));
        if opcode == Opcode::LSHR && is_whole {
            let from = self.residue(from);
            let bits = from.bits.checked_sub(amount).filter(|&bits| bits > 0)?;
            return Some(Residue { number: self.columns.high(&from.number, places), bits });
        }
        let from = self.signed(from)?;
        let leaves_sign = from.range.above(places).is_within(Range::signed(1));
        let number = match opcode {
            Opcode::ASHR if leaves_sign => self.columns.sign(&from),
            Opcode::ASHR if is_whole => self.columns.high(&from, places),
            Opcode::LSHR if leaves_sign && amount == bits - 1 => {
                let sign = self.columns.sign(&from);
                self.columns.subtract_from(0, &sign)
            }
            _ => return None,
        };
        Some(Residue { number, bits })
    }
}

/// The width of an integer that can be read.
pub(super) fn width(value: Value) -> Option<u32> {
    value.ty().int_bits().filter(|&bits| bits <= 128)
}

pub(super) fn ones(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

/// The sign of the second operand, if this is an unsigned addition or subtraction that also returns its overflow.
fn overflow_sign(call: Value) -> Option<i32> {
    match call.callee_name()?.split_once(".with.overflow.")?.0 {
        "llvm.uadd" => Some(1),
        "llvm.usub" => Some(-1),
        _ => None,
    }
}
