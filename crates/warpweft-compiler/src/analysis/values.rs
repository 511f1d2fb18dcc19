//! Finds an interval for an integer from its operands alone, ignoring branches.

use std::collections::HashMap;

use super::interval::Interval;
use crate::llvm::{Opcode, Predicate, Value};

/// The prefix of the intrinsics that read special registers.
pub(crate) const REGISTER: &str = "llvm.nvvm.read.ptx.sreg.";

/// The recursion limit for following operands, which bounds the stack.
const MAX_DEPTH: u32 = 48;

/// The intervals that have been found or given. A value is congruent to a member of its interval.
#[derive(Default)]
pub(crate) struct Values {
    pub(crate) known: HashMap<Value, Interval>,
    depth: u32,
}

/// The width of an integer of up to 64 bits.
pub(crate) fn width(value: Value) -> Option<u32> {
    value.ty().int_bits().filter(|&bits| bits <= 64)
}

/// The name of a generic intrinsic that a value calls, without `llvm.` and the types.
pub(crate) fn intrinsic(value: Value) -> Option<String> {
    let name = value.callee_name()?;
    Some(name.strip_prefix("llvm.")?.rsplit_once(".i")?.0.into())
}

/// The special register that a value reads, such as `tid`, and its axis.
pub(crate) fn register(value: Value) -> Option<(String, usize)> {
    let name = value.callee_name()?;
    let (register, axis) = name.strip_prefix(REGISTER)?.split_once('.')?;
    Some((register.into(), ["x", "y", "z"].iter().position(|&known| known == axis)?))
}

/// Whether a value reads a special register along an axis, or extends such a read.
pub(crate) fn reads(value: Value, name: &str, axis: usize) -> bool {
    let read = if value.is(Opcode::ZEXT) { value.operand(0) } else { value };
    register(read) == Some((name.into(), axis))
}

/// Whether a value is the product of a block's index and its size, along an axis.
pub(crate) fn is_block_offset(value: Value, axis: usize) -> bool {
    let fixed = || block_sizes(value.function(), axis).as_number().map(|size| size as i64);
    let is_fixed = |size: Option<i64>| size.is_some() && size == fixed();
    let is_block = |index: usize| reads(value.operand(index), "ctaid", axis);
    let is_size = |size: Value| reads(size, "ntid", axis) || is_fixed(size.as_int());
    match value.opcode() {
        Some(Opcode::MUL) => (0..2).any(|at| is_block(at) && is_size(value.operand(1 - at))),
        Some(Opcode::SHL) => {
            let size = value.operand(1).as_int().and_then(|bits| 1i64.checked_shl(bits as u32));
            is_block(0) && is_fixed(size)
        }
        _ => false,
    }
}

/// The sizes that a function's blocks can have along an axis.
pub(crate) fn block_sizes(function: Value, axis: usize) -> Interval {
    let read = |key, place| function.marked_with(key)?.split(',').nth(place)?.parse().ok();
    let most = read("nvvm.maxntid", 0).unwrap_or(1024).min([1024, 1024, 64][axis]);
    read("nvvm.reqntid", axis).map_or(Interval::new(1, most), Interval::only)
}

/// The sizes that a grid can have along an axis.
pub(crate) fn grid_sizes(axis: usize) -> Interval {
    Interval::new(1, if axis == 0 { i32::MAX.into() } else { u16::MAX.into() })
}

impl Values {
    /// The values that an integer of up to 64 bits can have, read as signed or as unsigned.
    pub(crate) fn of(&mut self, value: Value, is_signed: bool) -> Interval {
        width(value).map_or(Interval::ALL, |bits| self.congruent(value).wrapped(bits, is_signed))
    }

    /// Whether a condition is known to be true or false.
    pub(crate) fn truth(&mut self, condition: Value) -> Option<bool> {
        self.of(condition, false).as_number().map(|bit| bit != 0)
    }

    /// An interval with a member that is congruent to the value.
    pub(crate) fn congruent(&mut self, value: Value) -> Interval {
        if let Some(&known) = self.known.get(&value) {
            return known;
        } else if let Some(number) = value.as_int() {
            return Interval::only(number.into());
        }
        let is_followed = value.is_instruction() && self.depth < MAX_DEPTH;
        let Some(bits) = width(value).filter(|_| is_followed) else { return Interval::ALL };
        // A cycle of phis finds this placeholder.
        self.known.insert(value, Interval::ALL);
        self.depth += 1;
        let found = self.compute(value, bits).unwrap_or(Interval::ALL);
        self.depth -= 1;
        let found = if found.as_number().is_some() { found.wrapped(bits, true) } else { found };
        self.known.insert(value, found);
        found
    }

    fn compute(&mut self, value: Value, bits: u32) -> Option<Interval> {
        let name = value.opcode()?.name()?;
        let operand = |index| value.operand(index);
        let mut read = |index, is_signed| self.of(operand(index), is_signed);
        Some(match name {
            "zext" | "sext" => read(0, name == "sext"),
            "trunc" | "freeze" => self.congruent(operand(0)),
            "add" | "sub" | "mul" => {
                arithmetic(name, self.congruent(operand(0)), self.congruent(operand(1)))?
            }
            "shl" | "lshr" | "ashr" => {
                let amounts = read(1, false).clamped(Interval::new(0, (bits - 1).into()));
                let powers = Interval::new(1 << amounts.least, 1 << amounts.most);
                match name {
                    "shl" => self.congruent(operand(0)) * powers,
                    _ => read(0, name == "ashr").combine(powers, i128::div_euclid),
                }
            }
            "udiv" | "sdiv" | "urem" | "srem" => {
                let is_signed = name.starts_with('s');
                let (dividend, divisor) = (read(0, is_signed), read(1, is_signed));
                (divisor.least >= 0).then_some(())?;
                let divisor = divisor.clamped(Interval::new(1, u64::MAX.into()));
                match (dividend.as_number(), divisor.as_number()) {
                    _ if name.ends_with("div") => dividend.combine(divisor, |a, b| a / b),
                    (Some(dividend), Some(divisor)) => Interval::only(dividend % divisor),
                    _ => dividend
                        .hull(Interval::only(0))
                        .clamped(Interval::new(1 - divisor.most, divisor.most - 1)),
                }
            }
            "xor" if operand(1).as_int() == Some(-1) => {
                Interval::only(-1) - self.congruent(operand(0))
            }
            "and" | "or" | "xor" => logic(name, read(0, false), read(1, false)),
            "icmp" => {
                let (predicate, is_signed) = value.predicate()?.unsigned();
                compare(predicate, read(0, is_signed) - read(1, is_signed))?
            }
            "select" => match self.truth(operand(0)) {
                Some(truth) => self.congruent(operand(if truth { 1 } else { 2 })),
                None => self.congruent(operand(1)).hull(self.congruent(operand(2))),
            },
            "phi" => {
                let values = value.operands().into_iter().map(|value| self.congruent(value));
                values.reduce(Interval::hull)?
            }
            "extractvalue" => {
                let (exact, of_type) = self.unchecked(operand(0))?;
                match value.field_index() {
                    0 => exact,
                    _ if of_type.contains(exact) => Interval::only(0),
                    _ => exact.as_number().map(|_| Interval::only(1))?,
                }
            }
            "call" => return self.call(value, bits),
            _ => return None,
        })
    }

    /// The exact result of an operation that reports overflow, and the range of its type.
    fn unchecked(&mut self, call: Value) -> Option<(Interval, Interval)> {
        let (operation, is_signed) = checked_operation(call)?;
        let [left, right] = [0, 1].map(|index| self.of(call.operand(index), is_signed));
        let of_type = Interval::of_type(width(call.operand(0))?, is_signed);
        Some((arithmetic(&operation, left, right)?, of_type))
    }

    fn call(&mut self, call: Value, bits: u32) -> Option<Interval> {
        if let Some((register, axis)) = register(call) {
            let sizes = match register.trim_start_matches('n') {
                "tid" => block_sizes(call.function(), axis),
                "ctaid" => grid_sizes(axis),
                _ => return None,
            };
            let is_size = register.starts_with('n');
            return Some(if is_size { sizes } else { Interval::new(0, sizes.most - 1) });
        } else if call.callee_name()?.strip_prefix(REGISTER) == Some("laneid") {
            return Some(Interval::new(0, 31));
        }
        let name = intrinsic(call)?;
        let is_signed = name.starts_with('s') || name == "abs";
        let mut read = |index| self.of(call.operand(index), is_signed);
        Some(match name.as_str() {
            "umin" | "smin" => read(0).combine(read(1), i128::min),
            "umax" | "smax" => read(0).combine(read(1), i128::max),
            "uadd.sat" | "sadd.sat" | "usub.sat" | "ssub.sat" => {
                arithmetic(&name[1..4], read(0), read(1))?
                    .clamped(Interval::of_type(bits, is_signed))
            }
            "abs" => read(0).as_number().map_or_else(
                || Interval::new(0, read(0).most.max(-read(0).least)),
                |number| Interval::only(number.abs()),
            ),
            "ctpop" | "ctlz" | "cttz" => Interval::new(0, bits.into()),
            _ => return None,
        })
    }
}

/// For a call of a `with.overflow` intrinsic, its operation (`add`, `sub` or `mul`) and whether it is signed.
pub(crate) fn checked_operation(call: Value) -> Option<(String, bool)> {
    let name = intrinsic(call)?;
    let (sign, operation) = name.strip_suffix(".with.overflow")?.split_at(1);
    Some((operation.into(), sign == "s"))
}

/// Applies the operation with this name, which is `add`, `sub` or `mul`.
pub(crate) fn arithmetic<T, Output>(name: &str, left: T, right: T) -> Option<Output>
where
    T: std::ops::Add<Output = Output>
        + std::ops::Sub<Output = Output>
        + std::ops::Mul<Output = Output>,
{
    match name {
        "add" => Some(left + right),
        "sub" => Some(left - right),
        "mul" => Some(left * right),
        _ => None,
    }
}

/// A bitwise operation on unsigned numbers.
fn logic(name: &str, left: Interval, right: Interval) -> Interval {
    let all_ones = (1 << (128 - (left.most | right.most).leading_zeros())) - 1;
    match (name, left.as_number().zip(right.as_number())) {
        ("and", Some((left, right))) => Interval::only(left & right),
        ("or", Some((left, right))) => Interval::only(left | right),
        (_, Some((left, right))) => Interval::only(left ^ right),
        ("and", _) => Interval::new(0, left.most.min(right.most)),
        ("or", _) => Interval::new(left.least.max(right.least), all_ones.min((left + right).most)),
        _ => Interval::new(0, all_ones),
    }
}

/// Returns the possible results of a comparison, given the interval of its operands' difference, or `None` if
/// that interval is unbounded.
fn compare(predicate: Predicate, difference: Interval) -> Option<Interval> {
    let orders = (difference.least.signum()..=difference.most.signum()).map(|sign| sign.cmp(&0));
    let results = orders.map(|order| Interval::only(predicate.accepts(order).into()));
    results.reduce(Interval::hull).filter(|_| difference != Interval::ALL)
}
