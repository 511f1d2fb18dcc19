//! Finds induction variables that are hidden in sums, by writing a loop's integers as polynomials modulo
//! their type's size.
//!
//! - A phi whose steps add up to a loop-invariant amount gets that as its single step.
//! - A phi that only holds an earlier value of some counters is computed from them.
//! - A loop that tests a linear function of its counters, such as how much of a slice is left, gets a counter
//!   for that.

use std::collections::HashMap;

use crate::analysis::induction::Induction;
use crate::analysis::polynomial::{Atom, Polynomial};
use crate::analysis::values::{arithmetic, width};
use crate::llvm::{Builder, Opcode, Type, Value};

/// The recursion limit for following operands, and the most terms in a polynomial that is turned back into IR.
const MAX_DEPTH: u32 = 10;
const MAX_LENGTH: usize = 4;

pub(super) fn rewrite(induction: &Induction) -> usize {
    let Some((phis, starts, nexts)) = induction.carried() else { return 0 };
    let mut forms = Forms {
        induction,
        leaves: Vec::new(),
        known: HashMap::new(),
        starts: HashMap::new(),
        steps: HashMap::new(),
    };
    let (mut others, mut changes) = (Vec::new(), 0);
    for ((phi, start), next) in
        phis.into_iter().zip(starts).zip(nexts).filter(|((phi, _), _)| width(*phi) >= Some(8))
    {
        let (atom, start, next) = (forms.atom(phi), forms.of(start, 0), forms.of(next, 0));
        let step = &next - Polynomial::from(atom);
        if !forms.is_invariant(&step) {
            others.push((phi, start, next));
            continue;
        }
        if induction.counter(phi).is_none() && step != 0.into() {
            let step =
                forms.write(&Builder::before(induction.preheader.terminator()), &step, phi.ty());
            induction.set_next(phi, Builder::before(induction.latch.terminator()).add(phi, step));
            changes += 1;
        }
        forms.starts.insert(atom, start);
        forms.steps.insert(atom, step);
    }
    changes += usize::from(forms.count_what_is_tested().is_some());
    let trailing = Vec::from_iter(
        others
            .into_iter()
            .filter_map(|(phi, start, next)| Some((phi, forms.trailing(phi, &start, &next)?))),
    );
    trailing.iter().for_each(|&(phi, value)| phi.replace(value));
    changes + trailing.len()
}

struct Forms<'a> {
    induction: &'a Induction<'a>,
    /// The value that each atom stands for, starting with atom 1.
    leaves: Vec<Value>,
    known: HashMap<Value, Polynomial>,
    /// Each counter's initial value and step.
    starts: HashMap<Atom, Polynomial>,
    steps: HashMap<Atom, Polynomial>,
}

impl Forms<'_> {
    fn atom(&mut self, value: Value) -> Atom {
        let place = self.leaves.iter().position(|&leaf| leaf == value).unwrap_or_else(|| {
            self.leaves.push(value);
            self.leaves.len() - 1
        });
        Atom(place as u32 + 1)
    }

    fn of(&mut self, value: Value, depth: u32) -> Polynomial {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let form = value
            .as_int()
            .map(|number| i128::from(number).into())
            .or_else(|| self.compute(value, depth));
        let form = form
            .filter(|form| !form.is_lost() && form.terms().count() <= MAX_LENGTH)
            .unwrap_or_else(|| self.atom(value).into());
        self.known.insert(value, form.clone());
        form
    }

    fn compute(&mut self, value: Value, depth: u32) -> Option<Polynomial> {
        let (bits, header) = (width(value)?, self.induction.loop_.header);
        let name =
            value.opcode().filter(|_| value.is_instruction() && depth < MAX_DEPTH)?.name()?;
        let mut operand = |index| self.of(value.operand(index), depth + 1);
        let form = match name {
            "add" | "sub" | "mul" => arithmetic(name, operand(0), operand(1))?,
            "or" if value.is_sum() => operand(0) + operand(1),
            "xor" if value.operand(1).as_int() == Some(-1) => -&operand(0) - 1,
            "shl" => {
                operand(0)
                    * (1 << value.operand(1).as_int().filter(|shift| (0..64).contains(shift))?)
            }
            "phi" if value.block() != header => {
                let forms = Vec::from_iter((0..value.operands().len()).map(operand));
                // Leaves that all the incoming values share dominate the phi.
                forms
                    .first()
                    .filter(|&first| {
                        forms.iter().all(|form| form == first) && !self.leaves.contains(&value)
                    })?
                    .clone()
            }
            _ => return None,
        };
        Some(form.wrapped(bits))
    }

    fn is_invariant(&self, form: &Polynomial) -> bool {
        !form.is_lost()
            && form
                .atoms()
                .all(|atom| self.induction.loop_.is_invariant(self.leaves[atom.0 as usize - 1]))
    }

    /// Returns a polynomial in the counters as it will be `iterations` iterations later, or `None` if it also
    /// depends on another value that changes in the loop.
    fn later(&self, form: &Polynomial, iterations: i128) -> Option<Polynomial> {
        let moved = self
            .steps
            .iter()
            .map(|(&atom, step)| (atom, step * iterations + Polynomial::from(atom)));
        let moved = HashMap::<_, _>::from_iter(moved);
        self.is_invariant(&self.at_start(form)).then(|| form.mapped(|atom| moved.get(&atom)))
    }

    fn at_start(&self, form: &Polynomial) -> Polynomial {
        form.mapped(|atom| self.starts.get(&atom))
    }

    fn write(&self, builder: &Builder, form: &Polynomial, ty: Type) -> Value {
        let term = |(factor, atoms): (i128, &[Atom])| {
            atoms.iter().fold(ty.constant(factor as u64), |product, atom| {
                builder.mul(self.leaves[atom.0 as usize - 1], product)
            })
        };
        form.terms().map(term).fold(ty.zero(), |sum, term| builder.add(term, sum))
    }

    /// Builds a closed form for a phi from the counters. The phi's next value must be a function of the
    /// counters, and its initial value must be that function's value one iteration before the start.
    fn trailing(&self, phi: Value, start: &Polynomial, next: &Polynomial) -> Option<Value> {
        let form = self.later(next, -1)?;
        let is_counted = |atom| self.steps.contains_key(&atom);
        (form.atoms().any(is_counted)
            && (self.at_start(&form) - start).wrapped(width(phi)?) == 0.into())
        .then_some(())?;
        let first = self.induction.loop_.header.instructions()[0].past_phis();
        Some(self.write(&Builder::before(first), &form, phi.ty()))
    }

    fn count_what_is_tested(&mut self) -> Option<()> {
        let Induction { loop_, preheader, latch, .. } = *self.induction;
        let tests = self
            .induction
            .exits()
            .flat_map(|(block, parts)| parts.into_iter().map(move |part| (block, part)))
            .filter(|&(block, part)| self.induction.test_in(block, part).is_none())
            .map(|(_, part)| part)
            .map(|(part, _)| part)
            .filter(|part| part.is(Opcode::ICMP));
        Vec::from_iter(tests).into_iter().find_map(|test| {
            let side = (0..2).find(|&side| {
                loop_.is_invariant(test.operand(1 - side))
                    && !loop_.is_invariant(test.operand(side))
            })?;
            let (tested, ty) = (test.operand(side), test.operand(side).ty());
            let form = width(tested).map(|_| self.of(tested, 0))?;
            let step = self.later(&form, 1)? - &form;
            let is_new = form.terms().filter(|term| !term.1.is_empty()).count() > 1
                || form.terms().any(|term| term.0 != 1 && !term.1.is_empty());
            (is_new && self.is_invariant(&step) && step != 0.into()).then_some(())?;
            let before = Builder::before(preheader.terminator());
            let counter = Builder::before(loop_.header.instructions()[0]).phi(ty);
            counter.add_incoming(self.write(&before, &self.at_start(&form), ty), preheader);
            counter.add_incoming(
                Builder::before(latch.terminator()).add(counter, self.write(&before, &step, ty)),
                latch,
            );
            test.replace(Builder::before(test).compare(
                test.predicate()?,
                if side == 0 { counter } else { test.operand(0) },
                if side == 1 { counter } else { test.operand(1) },
            ));
            Some(())
        })
    }
}
