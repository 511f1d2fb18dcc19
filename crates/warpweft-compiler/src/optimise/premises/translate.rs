//! From a condition in a kernel to the steps that bound it over a launch.
//!
//! Whatever is translated is sound. What is refused here is only what would make the premise fail on
//! good launches: a range cannot tell that `x - x` is zero, so a number that differs between threads
//! may push a result up or down, but not both.

use std::collections::HashMap;

use warpweft_image::Operation::{self, *};
use warpweft_image::Step;

use crate::llvm::{Module, Opcode, Predicate, Value};
use crate::optimise::covered::REGISTER;
use crate::optimise::induction::{Ascent, Induction};
use crate::optimise::loops::Loop;
use crate::steps::Steps;

/// What is known of an entry.
pub(super) struct Scope<'a> {
    pub(super) module: &'a Module,
    pub(super) arguments: HashMap<Value, Step>,
    pub(super) loops: Vec<Loop>,
}

/// A step, with the sets of varying numbers that raise it and that lower it.
#[derive(Clone, Copy)]
struct Term {
    step: u16,
    bits: u32,
    rises_with: u64,
    falls_with: u64,
}

impl Term {
    fn varies(self) -> bool {
        self.rises_with | self.falls_with != 0
    }
}

/// The translation of conditions at one place.
pub(super) struct Translation<'a> {
    scope: &'a Scope<'a>,
    steps: &'a mut Steps,
    /// The comparisons that hold there, each both ways round.
    facts: Vec<(Value, Predicate, Value)>,
    known: HashMap<Value, Option<Term>>,
    /// The steps of the varying numbers, in the order of their bits in a [`Term`].
    varying: Vec<u16>,
}

impl<'a> Translation<'a> {
    /// `None` if the place lies behind a test of indices that would go unheeded.
    pub(super) fn new(
        scope: &'a Scope,
        holding: &[(Value, bool)],
        steps: &'a mut Steps,
    ) -> Option<Self> {
        let mut facts = Vec::new();
        for &(condition, truth) in holding {
            let Some(predicate) = condition.predicate() else {
                let joins = [Opcode::AND, Opcode::OR, Opcode::SELECT].map(|it| condition.is(it));
                if joins.contains(&true) { return None } else { continue }
            };
            let (predicate, signed) =
                if truth { predicate } else { predicate.inverse() }.unsigned();
            let (left, right) = (condition.operand(0), condition.operand(1));
            (!signed).then_some(())?;
            facts.extend([(left, predicate, right), (right, predicate.swapped(), left)]);
        }
        Some(Translation { scope, steps, facts, known: HashMap::new(), varying: Vec::new() })
    }

    pub(super) fn require(mut self, condition: Value, wanted: bool) -> Option<()> {
        let term = self.of(condition)?;
        let term = if wanted { term } else { self.not(term)? };
        self.insist(term)
    }

    fn insist(&mut self, term: Term) -> Option<()> {
        (term.rises_with & term.falls_with == 0).then_some(())?;
        self.steps.add(Step::Require(term.step)).map(drop)
    }

    /// While a value is being narrowed by the facts, they see it as it was before.
    fn of(&mut self, value: Value) -> Option<Term> {
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        self.known.insert(value, None);
        let bits = value.ty().int_bits().filter(|&bits| bits <= 64)?;
        if let Some(number) = value.as_int() {
            self.known.remove(&value);
            return self.constant(number as u64, bits);
        }
        let mut term = Term { bits, ..self.computed(value, bits)? };
        self.known.insert(value, Some(term));
        for (subject, predicate, other) in self.facts.clone() {
            term = self.narrowed(term, value, subject, predicate, other).unwrap_or(term);
        }
        self.known.insert(value, Some(term));
        Some(term)
    }

    /// Applies a fact about `value`, or about its sum with a constant.
    fn narrowed(
        &mut self,
        term: Term,
        value: Value,
        subject: Value,
        predicate: Predicate,
        other: Value,
    ) -> Option<Term> {
        if subject != value {
            (subject.is_sum() && subject.operand(0) == value).then_some(())?;
            let offset = self.constant(subject.operand(1).as_int()? as u64, term.bits)?;
            let sum = self.apply(Add, term, offset)?;
            let sum = self.narrowed(sum, subject, subject, predicate, other)?;
            return self.apply(Sub, sum, offset);
        }
        // A number that is the same for all threads learns nothing from one that is not.
        let other = self.of(other).filter(|other| term.varies() || !other.varies())?;
        let one = self.constant(1, term.bits)?;
        let (operation, limit) = match predicate {
            Predicate::EQUAL => return Some(other),
            Predicate::UNEQUAL => (Except, other),
            Predicate::BELOW => (Min, self.apply(Sub, other, one)?),
            Predicate::AT_MOST => (Min, other),
            Predicate::ABOVE => (Max, self.apply(Add, other, one)?),
            _ => (Max, other),
        };
        self.apply(operation, term, limit)
    }

    fn computed(&mut self, value: Value, bits: u32) -> Option<Term> {
        if let Some(&step) = self.scope.arguments.get(&value) {
            return self.uniform(step, bits);
        }
        let opcode = value.opcode().filter(|_| value.is_instruction())?;
        match opcode {
            Opcode::PHI => return self.counter(value),
            Opcode::CALL => return self.call(value, bits),
            Opcode::EXTRACT_VALUE => return self.checked(value.operand(0), value.field_index()),
            _ => {}
        }
        let first = self.of(*value.operands().first()?)?;
        let constant = |index| value.operands().get(index).and_then(|it: &Value| it.as_int());
        let operation = match (opcode, constant(1), constant(2)) {
            (Opcode::ZEXT | Opcode::FREEZE, ..) => return Some(first),
            (Opcode::TRUNC, ..) => {
                let zero = self.constant(0, bits)?;
                return self.apply(Add, Term { bits, ..first }, zero);
            }
            (Opcode::XOR, Some(-1), _) => return self.not(first),
            (Opcode::SHL | Opcode::LSHR, Some(shift @ 0..64), _) if (shift as u32) < bits => {
                let factor = self.constant(1 << shift, bits)?;
                return self.apply(if opcode == Opcode::SHL { Mul } else { Div }, first, factor);
            }
            (Opcode::ICMP, ..) => {
                let second = self.of(value.operand(1))?;
                return self.compare(value.predicate()?, first, second);
            }
            _ if value.is_sum() => Add,
            (Opcode::SUB, ..) => Sub,
            (Opcode::MUL, None | Some(0..), _) => Mul,
            (Opcode::UDIV, ..) => Div,
            (Opcode::UREM, ..) => Rem,
            (Opcode::AND, ..) => And,
            (Opcode::OR, ..) => Or,
            _ => return None,
        };
        let second = self.of(value.operand(1))?;
        self.apply(operation, first, second)
    }

    fn compare(&mut self, predicate: Predicate, a: Term, b: Term) -> Option<Term> {
        let holds = match predicate {
            Predicate::BELOW => return self.apply(Below, a, b),
            Predicate::ABOVE => return self.apply(Below, b, a),
            Predicate::UNEQUAL => {
                let (less, more) = (self.apply(Below, a, b)?, self.apply(Below, b, a)?);
                return self.apply(Or, less, Term { rises_with: 0, falls_with: 0, ..more });
            }
            _ if predicate.unsigned().1 => return None,
            _ => self.compare(predicate.inverse(), a, b)?,
        };
        self.not(holds)
    }

    fn call(&mut self, call: Value, bits: u32) -> Option<Term> {
        let name = call.callee_name()?;
        if let Some(register) = name.strip_prefix(REGISTER) {
            let (register, axis) = register.split_once('.')?;
            let axis = ["x", "y", "z"].iter().position(|&it| it == axis)? as u8;
            let size = match register {
                "tid" | "ntid" => self.uniform(Step::BlockSize(axis), bits)?,
                "ctaid" | "nctaid" => self.uniform(Step::GridSize(axis), bits)?,
                _ => return None,
            };
            let zero = self.constant(0, bits)?;
            return if register.starts_with('n') { Some(size) } else { self.up_to(zero, size) };
        }
        let [a, b] = call.arguments()[..] else { return None };
        let (a, b) = (self.of(a)?, self.of(b)?);
        match name.rsplit_once('.')?.0 {
            "llvm.umin" => self.apply(Min, a, b),
            "llvm.umax" => self.apply(Max, a, b),
            "llvm.usub.sat" if b.varies() => {
                self.apply(Min, a, b).and_then(|b| self.apply(Sub, a, b))
            }
            "llvm.usub.sat" => self.apply(Max, a, b).and_then(|a| self.apply(Sub, a, b)),
            _ => None,
        }
    }

    /// The result of an operation that tells whether it overflowed, or the answer.
    fn checked(&mut self, call: Value, field: u64) -> Option<Term> {
        let name = call.callee_name()?;
        let operation = match name.rsplit_once('.')?.0 {
            "llvm.uadd.with.overflow" => Add,
            "llvm.umul.with.overflow" => Mul,
            _ => return None,
        };
        let (a, b) = (self.of(call.operand(0))?, self.of(call.operand(1))?);
        if field == 0 {
            return self.apply(operation, a, b);
        }
        // With a factor of zero this says no, since a divisor of zero counts as one.
        let most = self.constant(u64::MAX, a.bits)?;
        let room = self.apply(if operation == Add { Sub } else { Div }, most, b)?;
        self.apply(Below, room, a)
    }

    /// The counter that ends its loop, if it goes up.
    fn counter(&mut self, phi: Value) -> Option<Term> {
        let of = self.scope.loops.iter().find(|it| it.header == phi.block())?;
        let test = Induction::new(self.scope.module, of)?.test()?;
        let Ascent { is_exact, tests_next } = test.ascent().filter(|_| test.counter.phi == phi)?;
        let (start, bound) = (self.of(test.counter.start)?, self.of(test.bound)?);
        let step = self.of(test.counter.step)?;
        let end = if tests_next { bound } else { self.apply(Add, bound, step)? };

        // It never wraps, and so never goes below its start.
        let (farthest, room) = (self.apply(Max, start, bound)?, self.not(step)?);
        let has_room = self.apply(Below, farthest, room)?;
        self.insist(has_room)?;
        if is_exact {
            let meets_bound = self.apply(Below, start, end)?;
            self.insist(meets_bound)?;
        }
        self.up_to(start, end)
    }

    /// A varying number that is `start`, or lies from there to just before `end`.
    fn up_to(&mut self, start: Term, end: Term) -> Option<Term> {
        let one = self.constant(1, end.bits)?;
        let last = self.apply(Sub, end, one)?;
        let term = self.apply(Between, start, last)?;
        let index = self.varying.iter().position(|&it| it == term.step).unwrap_or_else(|| {
            self.varying.push(term.step);
            self.varying.len() - 1
        });
        Some(Term { rises_with: term.rises_with | 1u64.checked_shl(index as u32)?, ..term })
    }

    fn not(&mut self, term: Term) -> Option<Term> {
        let ones = self.constant(u64::MAX, term.bits)?;
        self.apply(Sub, ones, term)
    }

    fn constant(&mut self, number: u64, bits: u32) -> Option<Term> {
        self.uniform(Step::Constant(number & u64::MAX >> (64 - bits)), bits)
    }

    fn uniform(&mut self, step: Step, bits: u32) -> Option<Term> {
        Some(Term { step: self.steps.add(step)?, bits, rises_with: 0, falls_with: 0 })
    }

    fn apply(&mut self, operation: Operation, a: Term, b: Term) -> Option<Term> {
        let bits = if operation == Below { 1 } else { a.bits };
        let step = self.steps.add(Step::Apply(operation, a.step, b.step, bits as u8))?;
        let turned = |it: Term| Term { rises_with: it.falls_with, falls_with: it.rises_with, ..it };
        let (a, b) = match operation {
            Sub | Div => (a, turned(b)),
            Below => (turned(a), b),
            _ => (a, b),
        };
        let (rises_with, falls_with) = (a.rises_with | b.rises_with, a.falls_with | b.falls_with);
        Some(Term { step, bits, rises_with, falls_with })
    }
}
