//! Translates an integer of a kernel, at one place in it, into the steps that bound it over a launch.

use std::collections::{HashMap, HashSet};

use warpweft_image::Operation::*;
use warpweft_image::Step;

use super::facts::Facts;
use super::terms::{Term, Terms};
use crate::llvm::{Block, Module, Opcode, Predicate, Value};
use crate::optimise::covered::REGISTER;
use crate::optimise::loops::Loop;

/// How many choices within one another are translated, each under its own condition.
const DEEPEST: u32 = 3;

/// What is known of an entry.
pub(super) struct Scope<'a> {
    pub(super) module: &'a Module,
    /// The integers that come straight from the launch's arguments.
    pub(super) arguments: HashMap<Value, Step>,
    pub(super) loops: Vec<Loop>,
    pub(super) dominators: HashMap<Block, Block>,
    /// Whether a byte of data counts as bounded. A table that it indexes need not have 256 entries, but
    /// the index is still small.
    pub(super) bounds_bytes: bool,
}

/// The translation of values at one place.
pub(super) struct Translation<'a, 'b> {
    pub(super) scope: &'a Scope<'a>,
    pub(super) terms: &'a mut Terms<'b>,
    facts: Facts,
    known: HashMap<Value, Option<Term>>,
    /// The values whose facts have gone into some term.
    heeded: HashSet<Value>,
    depth: u32,
}

impl<'a, 'b> Translation<'a, 'b> {
    pub(super) fn new(scope: &'a Scope, terms: &'a mut Terms<'b>, facts: Facts) -> Self {
        Translation { scope, terms, facts, known: HashMap::new(), heeded: HashSet::new(), depth: 0 }
    }

    /// Requires a condition to have this value in every thread, if good launches are likely to meet that.
    pub(super) fn require(mut self, condition: Value, wanted: bool) -> Option<()> {
        let term = self.of(condition).filter(|term| term.is_tight())?;
        let term = if wanted { term } else { self.terms.not(term)? };
        // A test of the same indices in another form may be just what keeps the condition true.
        let is_unheeded = |&&(left, _, right): &&(Value, _, Value)| {
            !self.heeded.contains(&left) && !self.heeded.contains(&right)
        };
        let unheeded = self.facts.comparisons.iter().filter(is_unheeded).map(|fact| fact.0);
        for tested in Vec::from_iter(unheeded.chain(self.facts.otherwise_tested.iter().copied())) {
            (!self.of(tested).is_some_and(|tested| self.terms.follows_from(tested, term)))
                .then_some(())?;
        }
        self.terms.require(term)
    }

    /// `None` for what is no integer of up to 64 bits.
    pub(super) fn of(&mut self, value: Value) -> Option<Term> {
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        let bits = value.ty().int_bits().filter(|&bits| bits <= 64)?;
        if let Some(number) = value.as_int() {
            return self.terms.constant(number as u64, bits);
        }
        // While a value is being worked out, whatever leads back to it sees data. While it is being limited
        // by the facts, they see it as it was before.
        let data = self.terms.data(bits)?;
        self.known.insert(value, Some(data));
        let mut term = self.computed(value, bits).unwrap_or(data);
        self.known.insert(value, Some(term));
        for (subject, predicate, other) in self.facts.comparisons.clone() {
            term = self.limited(term, value, subject, predicate, other).unwrap_or(term);
        }
        self.known.insert(value, Some(term));
        Some(term)
    }

    /// Applies a fact about `value`, or about its extension or its sum with a constant.
    fn limited(
        &mut self,
        term: Term,
        value: Value,
        subject: Value,
        predicate: Predicate,
        other: Value,
    ) -> Option<Term> {
        if subject != value && (subject.is(Opcode::ZEXT) || subject.is(Opcode::SEXT)) {
            (subject.operand(0) == value).then_some(())?;
            let bits = subject.ty().int_bits().filter(|&bits| bits <= 64)?;
            let wide = if subject.is(Opcode::ZEXT) {
                self.terms.resized(term, bits)
            } else {
                self.terms.sign_extended(term, bits)
            };
            let wide = self.limited(wide?, subject, subject, predicate, other)?;
            return self.terms.resized(wide, term.bits);
        } else if subject != value {
            (subject.is_sum() && subject.operand(0) == value).then_some(())?;
            let offset = subject.operand(1).as_int()? as u64;
            let sum = self.terms.with_constant(Add, term, offset)?;
            let sum = self.limited(sum, subject, subject, predicate, other)?;
            return self.terms.with_constant(Sub, sum, offset);
        }
        (term.is_bounded() || !is_flag(other)).then_some(())?;
        // A uniform value gains little from a limit that is computed, and no value gains from data.
        (!term.is_uniform() || other.is_constant()).then_some(())?;
        let other = self.of(other).filter(|other| other.is_bounded())?;
        self.heeded.insert(subject);
        self.terms.limited(term, predicate, other)
    }

    fn computed(&mut self, value: Value, bits: u32) -> Option<Term> {
        if let Some(&step) = self.scope.arguments.get(&value) {
            return self.terms.uniform(step, bits);
        }
        let name = value.opcode().filter(|_| value.is_instruction())?.name()?;
        match name {
            "phi" => return self.phi(value),
            "select" => return self.select(value),
            "call" => return self.call(value, bits),
            "extractvalue" => return self.checked(value.operand(0), value.field_index()),
            "load" => return None,
            _ => {}
        }
        let first = self.of(*value.operands().first()?)?;
        match name {
            "freeze" => return Some(first),
            "zext" if first.bits == 1 || first.bits <= 8 && self.scope.bounds_bytes => {
                let first = if first.is_bounded() { first } else { self.terms.any(first.bits)? };
                return self.terms.resized(first, bits);
            }
            "zext" | "trunc" => return self.terms.resized(first, bits),
            "sext" => return self.terms.sign_extended(first, bits),
            _ => {}
        }
        let (second, constant) = (self.of(*value.operands().get(1)?)?, value.operand(1).as_int());
        // A larger factor makes a hash, which is as good as data.
        const LARGEST_SHIFT: i64 = 24;
        let terms = &mut *self.terms;
        match (name, constant) {
            ("icmp", _) => terms.compare(value.predicate()?, first, second),
            _ if value.is_sum() => terms.apply(Add, first, second),
            ("sub", _) => terms.apply(Sub, first, second),
            ("xor", Some(-1)) => terms.not(first),
            ("mul", Some(factor)) if factor.unsigned_abs() > 1 << LARGEST_SHIFT => None,
            ("mul", Some(factor @ ..0)) => {
                let (zero, product) = (
                    terms.constant(0, bits)?,
                    terms.with_constant(Mul, first, factor.unsigned_abs())?,
                );
                terms.apply(Sub, zero, product)
            }
            ("mul", _) => terms.apply(Mul, first, second),
            ("shl", Some(shift)) => terms.with_constant(
                Mul,
                first,
                1 << Some(shift).filter(|shift| (0..=LARGEST_SHIFT).contains(shift))?,
            ),
            ("shl", None) => {
                terms.power_of_two(second).and_then(|factor| terms.apply(Mul, first, factor))
            }
            ("lshr", Some(shift @ 0..64)) if (shift as u32) < bits => {
                terms.with_constant(Div, first, 1 << shift)
            }
            ("lshr", None) => {
                terms.power_of_two(second).and_then(|divisor| terms.apply(Div, first, divisor))
            }
            ("udiv", _) => terms.apply(Div, first, second),
            ("urem", _) if !first.is_bounded() && is_flag(value.operand(1)) => None,
            ("urem", _) => terms.apply(Rem, first, second),
            // A constant mask often takes a field out of a word, and says little about the field's values.
            ("and", Some(mask))
                if !(first.is_bounded()
                    || self.scope.bounds_bytes && (0..=255).contains(&mask)) =>
            {
                None
            }
            ("and", _) => terms.apply(And, first, second),
            ("or", _) => terms.apply(Or, first, second),
            // On numbers that are not negative, these are the unsigned operations.
            ("sdiv" | "srem" | "ashr", _) => {
                let divisor = if name == "ashr" { terms.power_of_two(second)? } else { second };
                let result = terms.apply(if name == "srem" { Rem } else { Div }, first, divisor)?;
                let larger = terms.apply(Max, first, divisor)?;
                let is_natural = terms.with_constant(Below, larger, 1 << (bits - 1))?;
                terms.provided(result, is_natural)
            }
            _ => None,
        }
    }

    fn call(&mut self, call: Value, bits: u32) -> Option<Term> {
        let name = call.callee_name()?;
        if let Some(register) = name.strip_prefix(REGISTER) {
            let (register, axis) = register.split_once('.')?;
            let axis = ["x", "y", "z"].iter().position(|&known| known == axis)? as u8;
            let size = match register {
                "tid" | "ntid" => self.terms.uniform(Step::BlockSize(axis), bits)?,
                "ctaid" | "nctaid" => self.terms.uniform(Step::GridSize(axis), bits)?,
                _ => return None,
            };
            let (zero, last) =
                (self.terms.constant(0, bits)?, self.terms.with_constant(Sub, size, 1)?);
            return if register.starts_with('n') {
                Some(size)
            } else {
                self.terms.varying(zero, last)
            };
        }
        let [a, b] = call.arguments()[..] else { return None };
        let (is_flag, a, b) = (is_flag(b), self.of(a)?, self.of(b)?);
        (a.is_bounded() || !is_flag).then_some(())?;
        match name.strip_prefix("llvm.")?.rsplit_once('.')?.0 {
            "umin" => self.terms.extreme(Min, a, b, false),
            "umax" => self.terms.extreme(Max, a, b, false),
            "smin" => self.terms.extreme(Min, a, b, true),
            "smax" => self.terms.extreme(Max, a, b, true),
            "usub.sat" => self.terms.apply(Excess, a, b),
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
            return self.terms.apply(operation, a, b);
        }
        // With a factor of zero this says no, since a divisor of zero counts as one.
        let most = self.terms.constant(u64::MAX, a.bits)?;
        let room = self.terms.apply(if operation == Add { Sub } else { Div }, most, b)?;
        self.terms.apply(Below, room, a)
    }

    fn select(&mut self, select: Value) -> Option<Term> {
        let mut choice = |index: usize| {
            let mut facts = self.facts.clone();
            facts.add(select.operand(0), index == 1);
            self.under(facts, select.operand(index))
        };
        let (then, otherwise) = (choice(1)?, choice(2)?);
        self.terms.either(then, otherwise)
    }

    fn phi(&mut self, phi: Value) -> Option<Term> {
        if let Some(header_of) = self.scope.loops.iter().find(|of| of.header == phi.block()) {
            return self.counter(header_of, phi);
        }
        let mut choices = Vec::new();
        for (value, from) in phi.incoming() {
            // The facts here may be about a later run of `value`'s instruction, so only the edge's own apply.
            let mut facts = Facts::at(from, &self.scope.dominators, false);
            facts.add_edge(from, phi.block());
            choices.push(self.under(facts, value)?);
        }
        let first = choices.pop()?;
        choices.into_iter().try_fold(first, |all, choice| self.terms.either(all, choice))
    }

    /// Translates a value where other facts hold.
    fn under(&mut self, facts: Facts, value: Value) -> Option<Term> {
        if !value.is_constant() {
            self.terms.arms_left =
                self.terms.arms_left.checked_sub(1).filter(|_| self.depth < DEEPEST)?;
        }
        let mut inner = Translation {
            depth: self.depth + 1,
            ..Translation::new(self.scope, self.terms, facts)
        };
        let term = inner.of(value);
        self.heeded.extend(inner.heeded);
        term
    }
}

/// Whether a limit on data is a constant so large that it is more likely a flag or a sentinel than the length
/// of a buffer.
fn is_flag(limit: Value) -> bool {
    limit.as_int().is_some_and(|number| number.unsigned_abs() >= 1 << 12)
}
