//! Turns the goals that a pass wants proved into conditions on the region's inputs.

use super::bounds::is_vacuous;
use super::facts::{Context, Known};
use super::{Condition, Kind, Ranges, Region, Term, Trust};
use crate::analysis::checks::conjuncts;
use crate::analysis::interval::Interval;
use crate::analysis::polynomial::{Atom, Polynomial};
use crate::analysis::values::{self, width};
use crate::llvm::{Block, Opcode, Predicate, Value};

/// How deeply nested `||`s are followed.
const MAX_DEPTH: u32 = 2;

impl Ranges<'_> {
    /// Adds conditions under which `test` is `wanted` whenever a block runs, if valid inputs are likely to
    /// meet them. Returns whether it did.
    pub(crate) fn require(&mut self, test: Value, wanted: bool, block: Block) -> bool {
        let at = self.context(block);
        self.refuel();
        let Some(mut conditions) = self.conditions_for(test, wanted, at, 0) else { return false };
        if self.conditions.is_cautious {
            conditions.iter_mut().for_each(|any| any.0.retain(|needs| self.are_safe(needs)));
            if conditions.iter().any(|any| any.0.is_empty()) {
                return false;
            }
        }
        conditions.iter_mut().for_each(|condition| self.allow_skipping(condition, at));
        self.conditions.add_all(conditions, usize::MAX)
    }

    /// Like [`Self::require`], for an integer to lie in an interval when it is read as signed. The new
    /// conditions must cost no more than `budget` operations.
    pub(crate) fn require_within(
        &mut self,
        value: Value,
        within: Interval,
        block: Block,
        budget: usize,
    ) -> bool {
        let (at, term) = (self.context(block), self.term(value));
        let mut goals = vec![&term.value - within.least, -&term.value + within.most];
        goals.extend(term.provided);
        self.refuel();
        let needs = self.prove_safely(&goals, at);
        needs.is_some_and(|needs| self.conditions.add_all(vec![Condition(vec![needs])], budget))
    }

    /// Estimates the number of operations that test the likeliest form of the conditions so far.
    pub(crate) fn cost(&self) -> usize {
        let needs = self.conditions.all().iter().flat_map(|condition| &condition.0[0]);
        needs.map(|need| self.conditions.uniforms.cost(need)).sum()
    }

    /// Whether an integer is likely to be about as large as the region's sizes and indices. It is not if one
    /// of its inputs could be a seed or, unless `may_multiply`, if it has a product of two large numbers.
    pub(crate) fn is_index(&mut self, value: Value, may_multiply: bool) -> bool {
        let (term, uniforms) = (self.term(value).value, &self.conditions.uniforms);
        let asked = self.conditions.all().iter().flat_map(|condition| &condition.0[0]);
        let sizes = Vec::from_iter(asked.flat_map(|need| uniforms.inputs(need)));
        let fits =
            |atom: Atom, bits| Interval::of_type(bits, true).contains(self.interval_of(atom));
        let is_size = |atom: Atom| {
            atom.varies()
                || uniforms
                    .inputs(&atom.into())
                    .into_iter()
                    .all(|input| fits(input, 32) || sizes.contains(&input))
        };
        let is_linear = |(factor, atoms): (i128, &[Atom])| {
            atoms.iter().filter(|&&atom| !fits(atom, 12)).count() + usize::from(factor.abs() > 16)
                <= 1
        };
        may_multiply || term.atoms().all(is_size) && term.terms().all(is_linear)
    }

    fn conditions_for(
        &mut self,
        test: Value,
        wanted: bool,
        at: Context,
        depth: u32,
    ) -> Option<Vec<Condition>> {
        let mut conditions = Vec::new();
        for (part, wanted) in conjuncts(test, wanted) {
            let choices = conjuncts(part, !wanted);
            conditions.extend(
                if matches!(self.region, Region::Loop(loop_) if loop_.is_invariant(part)) {
                    let flag = self.term(part).value;
                    self.all_of(&[Term::from(if wanted { flag - 1 } else { -&flag })], at)?
                } else if choices.len() > 1 && depth < MAX_DEPTH {
                    let choices = choices
                        .into_iter()
                        .map(|(choice, truth)| self.conditions_for(choice, !truth, at, depth + 1));
                    vec![Condition::any_of(choices.flatten().collect())?]
                } else {
                    self.conditions_for_part(part, wanted, at)?
                },
            );
        }
        Some(conditions)
    }

    fn conditions_for_part(
        &mut self,
        part: Value,
        wanted: bool,
        at: Context,
    ) -> Option<Vec<Condition>> {
        if part.is(Opcode::EXTRACT_VALUE) && !wanted {
            let call = part.operand(0);
            let (operation, is_signed) = values::checked_operation(call)?;
            let all = Interval::of_type(width(call.operand(0))?, is_signed);
            let [a, b] = [0, 1].map(|index| self.exact(call.operand(index), is_signed));
            let result = values::arithmetic(&operation, &a.value, &b.value)?;
            let goals = [&result - all.least, -&result + all.most];
            return self.all_of(&goals.map(|goal| Term::from_parts(goal, &[&a, &b])), at);
        }
        let predicate = part.predicate().filter(|_| width(part.operand(0)).is_some())?;
        let predicate = if wanted { predicate } else { predicate.inverse() };
        let ([left, right], (order, is_signed)) =
            ([0, 1].map(|index| part.operand(index)), predicate.unsigned());
        let (a, b) = (self.term(left), self.term(right));
        let difference = (&a.value - &b.value).wrapped(width(left)?);
        let differences =
            [-&difference, difference].map(|value| Term::from_parts(value, &[&a, &b]));
        match order {
            // Two numbers that vary can be shown to be equal by allowing each only one value.
            Predicate::EQUAL => self.all_of(&differences, at).filter(|all| {
                differences[0].value.is_uniform() || !all.iter().any(|one| self.is_unlikely(one))
            }),
            Predicate::UNEQUAL => {
                let size = 1 << width(left)?;
                let apart = |mut term: Term| {
                    term.provide(-&term.value + (size - 1));
                    self.all_of(&[Term { value: term.value - 1, ..term }], at)
                };
                Some(vec![Condition::any_of(
                    differences.into_iter().rev().filter_map(apart).collect(),
                )?])
            }
            Predicate::BELOW | Predicate::AT_MOST => {
                self.ordered(left, right, is_signed, order == Predicate::BELOW, at)
            }
            _ => self.ordered(right, left, is_signed, order == Predicate::ABOVE, at),
        }
    }

    /// The conditions for `low < high` or, if not `is_strict`, for `low <= high`.
    fn ordered(
        &mut self,
        low: Value,
        high: Value,
        is_signed: bool,
        is_strict: bool,
        at: Context,
    ) -> Option<Vec<Condition>> {
        let all = Interval::of_type(width(low)?, is_signed);
        let [a, mut b] = [low, high].map(|operand| match operand.is_constant() {
            true => self.exact(operand, is_signed),
            false => self.term(operand),
        });
        b.provide(-&b.value + all.most);
        let gap = Term::from_parts(&b.value - &a.value - i128::from(is_strict), &[&a, &b]);
        let floor = &a.value - all.least;
        match is_signed {
            true => {
                self.all_of(&[Term { provided: [gap.provided, vec![floor]].concat(), ..gap }], at)
            }
            false => {
                // Reject a proof that an index is not negative if it needs small sizes, which a launch rarely
                // has.
                let (gap, floor) = (self.all_of(&[gap], at)?, self.all_of(&[floor.into()], at)?);
                (!floor.iter().any(|one| self.is_unlikely(one))).then(|| [gap, floor].concat())
            }
        }
    }

    /// Whether a launch's condition needs sizes to be small in each of its alternatives.
    fn is_unlikely(&self, condition: &Condition) -> bool {
        let is_limit = |need: &Polynomial| is_vacuous(need) && !self.conditions.imply(need);
        matches!(self.region, Region::Launch { .. })
            && condition.0.iter().all(|needs| needs.iter().any(is_limit))
    }

    /// Returns the conditions under which every term in `goals` is at least zero.
    fn all_of(&mut self, goals: &[Term], at: Context) -> Option<Vec<Condition>> {
        let mut conditions = Vec::new();
        for goal in goals {
            let trust = (!self.may_be_guarded(&goal.value, at)).then_some(Trust::Tight);
            let proofs =
                Some(self.proofs(&goal.value, at, trust)).filter(|proofs| !proofs.is_empty())?;
            conditions.extend([
                Condition(proofs),
                Condition(vec![self.prove_safely(&goal.provided, at)?]),
            ]);
        }
        Some(conditions)
    }

    /// Whether a test that yields no bound, such as `i % 2 == 0`, may be what keeps a goal true.
    fn may_be_guarded(&self, goal: &Polynomial, at: Context) -> bool {
        let origins = self.origins(goal);
        let shares =
            |atom: Atom| self.origins(&atom.into()).iter().any(|&origin| goal.mentions(origin));
        let is_part = |atom: &Atom| {
            self.varying.get(atom).is_some_and(|known| matches!(known.kind, Kind::Part(_)))
        };
        self.nodes(at).any(|node| match &node.known {
            Known::Tested(fact) => fact
                .slack
                .innermost()
                .filter(is_part)
                .is_some_and(|part| !origins.contains(&part) && shares(part)),
            // A test of uniform numbers alone is a flag. Uniform atoms in other tests are ignored, since a
            // thread's index always includes one: its block's size.
            Known::Opaque(atoms) => {
                atoms.iter().all(|atom| !atom.varies()) || atoms.iter().any(|&atom| shares(atom))
            }
            Known::Implied(_) => false,
        })
    }

    /// Weakens a condition so that it also holds when a uniform flag skips its block, since the buffers that
    /// only that block uses may then be empty.
    fn allow_skipping(&mut self, condition: &mut Condition, at: Context) {
        const MAX_FLAGS: usize = 3;
        let uniforms = &self.conditions.uniforms;
        let used =
            Vec::from_iter(condition.0.iter().flatten().flat_map(|need| uniforms.inputs(need)));
        let is_flag = |slack: &Polynomial| match self.region {
            _ if !slack.is_uniform() => false,
            Region::Launch { .. } => {
                uniforms.inputs(slack).iter().all(|input| !used.contains(input))
            }
            Region::Loop(_) => true,
        };
        let flags = self.nodes(at).filter_map(|node| match &node.known {
            Known::Tested(fact) if is_flag(&fact.slack) => Some((fact.clone(), node.tail)),
            _ => None,
        });
        for (fact, context) in Vec::from_iter(flags.take(MAX_FLAGS)) {
            let needs = self.prove_safely(&fact.provided, context);
            condition.0.extend(needs.map(|needs| [needs, vec![-&fact.slack - 1]].concat()));
        }
    }
}
