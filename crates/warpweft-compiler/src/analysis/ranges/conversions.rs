//! Bounds the result of a float-to-integer conversion, as in `x.clamp(0.0, (n - 1) as f32) as usize`.
//!
//! A float has a limit where it is a constant, an integer that converts exactly, or a minimum or maximum of those.

use super::{Kind, Ranges, Term, Trust};
use crate::analysis::interval::Interval;
use crate::analysis::nans::operation;
use crate::analysis::polynomial::Polynomial;
use crate::llvm::{Opcode, Value};

/// The recursion limit for looking through minima, maxima and roundings.
const MAX_DEPTH: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Lower,
    Upper,
}

/// An upper or lower bound on the floor of a float.
#[derive(Clone)]
struct Limit {
    term: Term,
    trust: Trust,
    /// Whether the float may be a NaN, to which the bound does not apply.
    may_be_nan: bool,
}

/// A floating-point minimum or maximum.
struct Extreme {
    operands: [Value; 2],
    /// The side on which each operand bounds the result: `Upper` for a minimum, and `Lower` for a maximum.
    limits: Side,
    /// Whether the result is the other operand when one operand is a NaN. If not, the result may be either operand.
    ignores_nan: bool,
}

impl Side {
    /// Returns the slack, which is at least zero exactly when `number` respects `limit`.
    fn slack(self, number: &Polynomial, limit: &Polynomial) -> Polynomial {
        if self == Side::Upper { limit - number } else { number - limit }
    }
}

impl Ranges<'_> {
    /// The term for a saturating conversion, which rounds towards zero and takes a NaN to zero.
    pub(super) fn conversion(&mut self, call: Value, bits: u32, is_signed: bool) -> Term {
        let limits =
            [Side::Upper, Side::Lower].map(|side| (side, self.limits(call.operand(0), side, 0)));
        let (atom, own) = self.derived(call, is_signed, &[], Kind::Data);
        let mut facts = Vec::new();
        for (side, limits) in limits {
            for Limit { mut term, trust, may_be_nan } in limits {
                // A negative float rounds up, but never past zero.
                if may_be_nan || side == Side::Upper {
                    term.provide(side.slack(&0.into(), &term.value));
                } else {
                    term.provide(-&term.value + Interval::of_type(bits, is_signed).most);
                }
                let slack = side.slack(&own.value, &term.value);
                facts.push(Term::from_parts(slack, &[&term]).into_fact(trust));
            }
        }
        self.define(atom, |known| known.facts = facts);
        own
    }

    fn limits(&mut self, float: Value, side: Side, depth: u32) -> Vec<Limit> {
        if depth == MAX_DEPTH || !float.is_instruction() {
            return Vec::from_iter(constant(float));
        } else if operation(float) == "llvm.floor" {
            return self.limits(float.operand(0), side, depth + 1);
        }
        let Some(Extreme { operands, limits, ignores_nan }) = Extreme::of(float) else {
            return Vec::from_iter(self.shifted_integer(float, side));
        };
        let [first, second] = operands.map(|operand| self.limits(operand, side, depth + 1));
        if side == limits {
            let numbers = first.into_iter().chain(second).filter(|limit| !limit.may_be_nan);
            return numbers.map(|limit| Limit { may_be_nan: !ignores_nan, ..limit }).collect();
        }
        // On the other side, the limit of one operand holds provided that the other's is within it.
        let Some((first, second)) = first.first().zip(second.first()) else { return Vec::new() };
        let wider = |(outer, inner): (&Limit, &Limit)| {
            let mut term = Term::from_parts(outer.term.value.clone(), &[&outer.term, &inner.term]);
            term.provide(side.slack(&inner.term.value, &outer.term.value));
            Limit { term, trust: outer.trust, may_be_nan: outer.may_be_nan || inner.may_be_nan }
        };
        [(first, second), (second, first)].map(wider).into()
    }

    /// Returns a bound for `n as f32`, or for that plus a constant. Rounding never takes a sum past an
    /// exactly representable integer.
    fn shifted_integer(&mut self, float: Value, side: Side) -> Option<Limit> {
        let (converted, shift) = match operation(float).as_str() {
            "fadd" => (float.operand(0), float.operand(1).as_float()?),
            _ => (float, 0.0),
        };
        let is_signed = match converted.opcode()?.name()? {
            "sitofp" => true,
            "uitofp" => false,
            _ => return None,
        };
        let precision = match float.ty().float_bits()? {
            32 => f32::MANTISSA_DIGITS,
            64 => f64::MANTISSA_DIGITS,
            _ => return None,
        };
        let whole = integer(if side == Side::Upper { shift.ceil() } else { shift.floor() })?;
        let mut term = self.exact(converted.operand(0), is_signed);
        for number in [term.value.clone(), &term.value + whole] {
            term.provide(&number + (1 << precision));
            term.provide(-&number + (1 << precision));
        }
        term.value = &term.value + whole;
        let trust = if shift.fract() == 0.0 { Trust::Tight } else { Trust::Loose };
        Some(Limit { term, trust, may_be_nan: false })
    }
}

/// Returns the floor of a constant, which is both its upper and its lower bound.
fn constant(float: Value) -> Option<Limit> {
    let term = Polynomial::from(integer(float.as_float()?.floor())?).into();
    Some(Limit { term, trust: Trust::Tight, may_be_nan: false })
}

/// Converts an integral float to an integer, unless it is too large to bound an index.
fn integer(whole: f64) -> Option<i128> {
    (whole.abs() <= f64::from(i32::MAX)).then_some(whole as i128)
}

impl Extreme {
    fn of(float: Value) -> Option<Extreme> {
        let (limits, ignores_nan) = match operation(float).as_str() {
            "llvm.minimumnum" => (Side::Upper, true),
            "llvm.maximumnum" => (Side::Lower, true),
            _ => return Extreme::of_choice(Some(float).filter(|float| float.is(Opcode::SELECT))?),
        };
        Some(Extreme { operands: [float.operand(0), float.operand(1)], limits, ignores_nan })
    }

    /// Recognises a select between the two floats that its condition compares, which is the form that `clamp` has.
    fn of_choice(choice: Value) -> Option<Extreme> {
        let test = Some(choice.operand(0)).filter(|&test| operation(test) == "fcmp")?;
        let takes_less = match test.predicate_name().get(1..)? {
            "lt" | "le" => true,
            "gt" | "ge" => false,
            _ => return None,
        };
        let [left, right] = [0, 1].map(|index| match test.operand(index) {
            veiled if operation(veiled) == "llvm.canonicalize" => veiled.operand(0),
            plain => plain,
        });
        let operands = [choice.operand(1), choice.operand(2)];
        let is_in_order =
            [[right, left], [left, right]].iter().position(|&pair| pair == operands)? == 1;
        let limits = if takes_less == is_in_order { Side::Upper } else { Side::Lower };
        Some(Extreme { operands, limits, ignores_nan: false })
    }
}
