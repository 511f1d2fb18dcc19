//! Translates an integer into a polynomial.
//!
//! Sums, products and truncations preserve congruence, so they translate directly. An extension, a division
//! or a comparison needs the exact number, and so gets a proviso that the polynomial lies in the range of its
//! type. Any other value becomes an atom, which stands for its value on the machine.

use warpweft_image::Step;

use super::{Fact, Input, Kind, Ranges, Region, Term, Trust};
use crate::analysis::induction::integer_counter;
use crate::analysis::interval::Interval;
use crate::analysis::polynomial::{Atom, Polynomial};
use crate::analysis::values::{self, width};
use crate::llvm::{Opcode, Predicate, Value};

/// The recursion limit for following operands, which bounds the stack.
const MAX_DEPTH: u32 = 64;
/// A value with a larger factor is treated as a hash, and so as unknown data.
const MAX_FACTOR: u128 = 1 << 24;
/// The most provisos and terms of an integer that is followed.
const MAX_LENGTH: usize = 24;

impl Ranges<'_> {
    /// A term for an integer of up to 64 bits.
    pub(super) fn term(&mut self, value: Value) -> Term {
        if let Some(known) = self.terms.get(&value) {
            return known.clone();
        }
        let Some(bits) = width(value).filter(|_| !value.is_undefined()) else {
            return Polynomial::from(Atom::LOST).into();
        };
        if let Some(number) = value.as_int() {
            return Polynomial::from(i128::from(if bits == 1 { number & 1 } else { number }))
                .into();
        }
        self.depth += 1;
        let is_simple = |term: &Term| {
            let mut factors = term.value.terms().filter(|term| !term.1.is_empty());
            term.provided.len().max(term.value.terms().count()) <= MAX_LENGTH
                && !term.value.is_lost()
                && factors.all(|(factor, _)| factor.unsigned_abs() <= MAX_FACTOR)
        };
        let term = self.input(value).or_else(|| self.compute(value, bits).filter(is_simple));
        let term = term.unwrap_or_else(|| self.data(value));
        self.depth -= 1;
        self.terms.insert(value, term.clone());
        term
    }

    /// A term that equals an integer, read as signed or as unsigned.
    pub(super) fn exact(&mut self, value: Value, is_signed: bool) -> Term {
        let term = self.term(value);
        self.within(term, width(value).unwrap_or(64), is_signed)
    }

    /// Adds the provisos under which a term is a value of an integer type.
    pub(super) fn within(&self, mut term: Term, bits: u32, is_signed: bool) -> Term {
        let (all, interval) = (Interval::of_type(bits, is_signed), self.interval(&term.value));
        if let Some(number) = term.value.as_number() {
            term.value = Interval::only(number).wrapped(bits, is_signed).least.into();
            return term;
        }
        if interval.least < all.least {
            term.provide(&term.value - all.least);
        }
        if interval.most > all.most {
            term.provide(-&term.value + all.most);
        }
        term
    }

    fn input(&mut self, value: Value) -> Option<Term> {
        let atom = match self.region {
            Region::Launch { arguments, .. } => *arguments.get(&value)?,
            Region::Loop(loop_) if loop_.is_invariant(value) => {
                let interval = self.natural_interval(value, true).0;
                self.conditions.uniforms.input(Input::Value(value), interval)
            }
            Region::Loop(_) => return None,
        };
        Some(self.number(atom).into())
    }

    /// Returns an atom as a polynomial, which is a constant if the atom has only one possible value.
    fn number(&self, atom: Atom) -> Polynomial {
        self.interval_of(atom).as_number().map_or(atom.into(), Polynomial::from)
    }

    /// The narrower of an integer's signed and unsigned intervals, and whether that is the signed one.
    fn natural_interval(&mut self, value: Value, prefers_signed: bool) -> (Interval, bool) {
        let prefers_signed = prefers_signed && width(value) != Some(1);
        let readings = [prefers_signed, !prefers_signed];
        let [first, second] = readings.map(|sign| (self.values.of(value, sign), sign));
        let len = |interval: Interval| interval.most - interval.least;
        if len(second.0) < len(first.0) { second } else { first }
    }

    /// Guesses from its users whether an integer is best read as signed.
    pub(super) fn seems_signed(&mut self, value: Value) -> bool {
        let sign = |user: Value| match user.predicate() {
            Some(Predicate::EQUAL | Predicate::UNEQUAL) => None,
            Some(predicate) => Some(predicate.unsigned().1),
            None if user.is(Opcode::ZEXT) => Some(user.is_non_negative_zext()),
            None => user.is(Opcode::SEXT).then_some(true),
        };
        let signs = Vec::from_iter(value.users().into_iter().filter_map(sign));
        let is_unsigned = value.is(Opcode::LOAD) && !signs.is_empty() && !signs.contains(&true);
        self.natural_interval(value, !is_unsigned).1
    }

    fn data(&mut self, value: Value) -> Term {
        let is_signed = self.seems_signed(value);
        let atom = self.derived(value, is_signed, &[], Kind::Data).0;
        self.number(atom).into()
    }

    /// Creates the atoms for the block and thread indices.
    pub(super) fn add_positions(&mut self, function: Value) {
        let start = function.blocks()[0];
        let mut position = |step: Step, sizes: Interval| {
            let size = self.conditions.uniforms.input(Input::Launch(step), sizes);
            let atom = self.add_atom(start, Interval::new(0, sizes.most - 1), Kind::Position);
            let fact = Term::from(self.number(size) - 1 - Polynomial::from(atom));
            self.define(atom, |known| known.facts.push(fact.into_fact(Trust::Tight)));
            atom
        };
        let blocks =
            [0, 1, 2].map(|axis| position(Step::GridSize(axis), values::grid_sizes(axis.into())));
        let threads = [0, 1, 2].map(|axis| {
            position(Step::BlockSize(axis), values::block_sizes(function, axis.into()))
        });
        self.positions = blocks.into_iter().zip(threads).map(Into::into).collect();
    }

    fn register(&mut self, call: Value) -> Option<Term> {
        let (name, axis) = values::register(call)?;
        let &[block, thread] = self.positions.get(axis)?;
        let mut size = |step| self.conditions.uniforms.input(Input::Launch(step), Interval::ALL);
        let atom = match name.as_str() {
            "ctaid" => block,
            "tid" => thread,
            "nctaid" => size(Step::GridSize(axis as u8)),
            "ntid" => size(Step::BlockSize(axis as u8)),
            _ => return None,
        };
        Some(self.number(atom).into())
    }

    fn compute(&mut self, value: Value, bits: u32) -> Option<Term> {
        (value.is_instruction() && self.depth <= MAX_DEPTH).then_some(())?;
        let name = value.opcode()?.name()?;
        let operand = |index| value.operand(index);
        let mut polynomial = |name: &str, [left, right]: [Value; 2]| {
            let (left, right) = (self.term(left), self.term(right));
            let result = values::arithmetic(name, &left.value, &right.value)?.wrapped(bits);
            Some(Term::from_parts(result, &[&left, &right]))
        };
        match name {
            "add" | "sub" | "mul" => polynomial(name, [operand(0), operand(1)]),
            "or" if value.is_sum() => polynomial("add", [operand(0), operand(1)]),
            "extractvalue" if value.field_index() == 0 => {
                let call = operand(0);
                polynomial(&values::checked_operation(call)?.0, [call.operand(0), call.operand(1)])
            }
            "trunc" | "freeze" => Some(self.term(operand(0))),
            "zext" | "sext" => {
                let is_signed = name == "sext" || value.is_non_negative_zext();
                self.extension(value, operand(0), width(operand(0))?, is_signed)
            }
            "phi" => self.phi(value),
            "select" => {
                let arms = [true, false].map(|truth| {
                    (
                        self.term(operand(if truth { 1 } else { 2 })),
                        self.facts_of(operand(0), truth),
                    )
                });
                let is_signed = self.seems_signed(value);
                Some(self.choice(value, is_signed, arms.into()).1)
            }
            "call" => self.register(value).or_else(|| self.intrinsic(value, bits)),
            _ => self.operation(value, name, bits),
        }
    }

    /// The term for `value`, which extends the low `bits` of `source`.
    pub(super) fn extension(
        &mut self,
        value: Value,
        source: Value,
        bits: u32,
        is_signed: bool,
    ) -> Option<Term> {
        if width(source) == Some(1) && source.is(Opcode::ICMP) {
            let arms =
                [(true, if is_signed { -1 } else { 1 }), (false, 0)].map(|(truth, number)| {
                    (Polynomial::from(number).into(), self.facts_of(source, truth))
                });
            return Some(self.choice(value, is_signed, arms.into()).1);
        }
        let plain = self.term(source);
        let exact = self.within(plain.clone(), bits, is_signed);
        let (is_certain, has_data) =
            (exact.provided.len() == plain.provided.len(), self.has_data(&exact.value));
        // An index seldom wraps in 32 bits, but a narrower number often does, and so may data.
        if is_certain && (bits > 8 || !has_data) || bits >= 32 && !has_data {
            return Some(exact);
        }
        let (atom, term) = self.derived(value, is_signed, &[&exact], Kind::derived(has_data));
        let trust = if bits >= 32 || is_certain { Trust::Tight } else { Trust::Loose };
        let mut facts = Vec::from(self.equal(&term, &exact, trust));
        if bits <= 8 && !is_signed {
            let trust = if source.is(Opcode::LOAD) { Trust::Loose } else { self.trust_in_fields() };
            facts.push(Term::from(-&term.value + ((1 << bits) - 1)).into_fact(trust));
        }
        self.define(atom, |known| known.facts = facts);
        Some(term)
    }

    /// The facts that two terms are equal.
    pub(super) fn equal(&self, a: &Term, b: &Term, trust: Trust) -> [Fact; 2] {
        [(a, b), (b, a)]
            .map(|(a, b)| Term::from_parts(&a.value - &b.value, &[a, b]).into_fact(trust))
    }

    /// The trust in a bound that comes from the width of a bit field in data. A table that such a field
    /// indexes is likely to cover all its values, but need not. A wrong guess costs a loop its fast copy, but
    /// would cost a launch its whole fast entry.
    pub(super) fn trust_in_fields(&self) -> Trust {
        match self.region {
            Region::Launch { .. } => Trust::Loose,
            Region::Loop(_) => Trust::Tight,
        }
    }

    /// A new atom for an instruction, read as signed or as unsigned, which is computed from these terms.
    pub(super) fn derived(
        &mut self,
        value: Value,
        is_signed: bool,
        from: &[&Term],
        kind: Kind,
    ) -> (Atom, Term) {
        let interval = self.values.of(value, is_signed);
        let atom = match value.is_instruction() {
            true => self.add_atom(value.block(), interval, kind),
            false => Atom::LOST,
        };
        let sources = from.iter().flat_map(|term| term.value.atoms()).filter(|atom| atom.varies());
        self.define(atom, |known| known.sources = sources.collect());
        (atom, Polynomial::from(atom).into())
    }

    /// A new atom for `value`, which is congruent to one of these terms, whose facts then hold.
    pub(super) fn choice(
        &mut self,
        value: Value,
        is_signed: bool,
        arms: Vec<(Term, Vec<Fact>)>,
    ) -> (Atom, Term) {
        let terms = Vec::from_iter(arms.iter().map(|(term, _)| term));
        let (atom, own) = self.derived(value, is_signed, &terms, Kind::Derived);
        let case =
            |(term, facts)| (self.within(term, width(value).unwrap_or(64), is_signed), facts);
        let cases = arms.into_iter().map(case).collect();
        self.define(atom, |known| known.cases = cases);
        (atom, own)
    }

    fn phi(&mut self, phi: Value) -> Option<Term> {
        const MAX_ARMS: usize = 8;
        let (block, incoming) = (phi.block(), phi.incoming());
        if let Some(loop_) = self.loops.iter().find(|loop_| loop_.header == block) {
            let (iteration, counter) =
                (*self.iterations.get(&block)?, integer_counter(loop_, phi)?);
            let (start, step) = (self.term(counter.start), self.term(counter.step));
            let value = &start.value + &step.value * Polynomial::from(iteration);
            return Some(Term::from_parts(value, &[&start, &step]));
        } else if let [(only, _)] = incoming[..] {
            return Some(self.term(only));
        }
        let place = |block| self.places.get(&block).map(|place| place.0);
        let is_forward =
            incoming.iter().all(|&(_, from)| place(from).is_some() && place(from) < place(block));
        (is_forward && incoming.len() <= MAX_ARMS).then_some(())?;
        let arms = incoming
            .into_iter()
            .map(|(value, from)| (self.term(value), self.facts_towards(from, block)));
        let (arms, is_signed) = (arms.collect(), self.seems_signed(phi));
        Some(self.choice(phi, is_signed, arms).1)
    }
}
