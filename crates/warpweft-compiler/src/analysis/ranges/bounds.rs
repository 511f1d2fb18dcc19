//! Finds uniform lower bounds of a polynomial, by eliminating its varying atoms from the innermost outwards.
//!
//! To eliminate an atom, a multiple of some fact is subtracted that makes it cancel. Several facts may do
//! that, as with an index that both the grid and an `if` limit, and each gives an alternative.

use std::collections::VecDeque;

use super::facts::Context;
use super::{Fact, Kind, Ranges, Region, Term, Trust, Varying};
use crate::analysis::interval::Interval;
use crate::analysis::polynomial::{Atom, Polynomial};

/// How many atoms may be eliminated for one goal, and for a whole region.
const FUEL: u32 = 400;
pub(super) const FUEL_IN_ALL: u32 = 40_000;
const MAX_DEPTH: u32 = 40;
const MAX_ALTERNATIVES: usize = 6;
/// The most side conditions that one bound may have. Each level of a proof could otherwise multiply them.
const MAX_NEEDS: usize = 128;
/// The most facts from branches that are tried on one atom.
const MAX_FACTS: usize = 4;

/// A lower bound: the polynomial is at least the minimum of `values`, provided that none of `needs` is
/// negative.
#[derive(Clone)]
pub(super) struct Bound {
    values: Vec<Polynomial>,
    needs: Vec<Polynomial>,
    trust: Trust,
}

impl Bound {
    fn requiring(mut self, needs: &[Polynomial], trust: Trust) -> Bound {
        for need in needs {
            if !self.needs.contains(need) {
                self.needs.push(need.clone());
            }
        }
        Bound { trust: self.trust.max(trust), ..self }
    }
}

/// Whether a side condition is mild: it only says that sizes are positive, or far from huge.
pub(super) fn is_mild(need: &Polynomial) -> bool {
    need.terms().all(|(factor, atoms)| factor > 0 || atoms.is_empty() && factor == -1)
        || need.constant() >= 1 << 24
}

/// Whether a side condition is a small upper limit on sizes, which may hold only if there is no work to do.
pub(super) fn is_vacuous(need: &Polynomial) -> bool {
    !is_mild(need) && need.terms().all(|(factor, atoms)| factor < 0 || atoms.is_empty())
}

/// Caps a side condition's constant term so that it fits 64 bits, which can only strengthen the condition.
fn computable(need: Polynomial) -> Polynomial {
    let excess = (need.constant() - (1 << 60)).max(0);
    need - excess
}

impl Ranges<'_> {
    pub(super) fn refuel(&mut self) {
        let [left, in_all] = self.fuel;
        let taken = (left + in_all).min(FUEL);
        self.fuel = [taken, left + in_all - taken];
    }

    /// The ways to prove that `goal` is not negative, the likeliest to hold first. Each lists uniform
    /// polynomials that must not be negative. A proof that needs more than the absence of wrapping must have
    /// at least this trust.
    pub(super) fn proofs(
        &mut self,
        goal: &Polynomial,
        at: Context,
        trust: Option<Trust>,
    ) -> Vec<Vec<Polynomial>> {
        if self.interval(goal).least >= 0 {
            return vec![Vec::new()];
        }
        let mut proofs = Vec::new();
        for bound in self.least(goal, at) {
            let open = Vec::from_iter(self.unknown(bound.values, at).into_iter().map(computable));
            let is_possible =
                open.iter().all(|value| self.conditions.uniforms.range(value).most >= 0);
            if open.is_empty() && bound.needs.is_empty() {
                return vec![Vec::new()];
            } else if open.is_empty() || is_possible && Some(bound.trust) <= trust {
                proofs.push((
                    (!bound.needs.iter().all(is_mild), !open.is_empty()),
                    [open, bound.needs].concat(),
                ));
            }
        }
        proofs.sort_by_key(|(rank, _)| *rank);
        proofs.into_iter().map(|(_, needs)| needs).collect()
    }

    /// The conditions that prove some provisos. They may require one input to be less than another.
    pub(super) fn prove_all(
        &mut self,
        provided: &[Polynomial],
        at: Context,
    ) -> Option<Vec<Polynomial>> {
        let mut all = Vec::new();
        for goal in provided {
            let proofs = self.proofs(goal, at, Some(Trust::Loose));
            let mild = proofs.iter().find(|needs| needs.iter().all(is_mild));
            all.extend_from_slice(
                mild.or_else(|| proofs.iter().find(|needs| !needs.iter().any(is_vacuous)))?,
            );
        }
        Some(all)
    }

    /// Like [`Self::prove_all`], but only with conditions that every input of an ordinary size meets. It
    /// prefers a proof that adds no new condition.
    pub(super) fn prove_safely(
        &mut self,
        goals: &[Polynomial],
        at: Context,
    ) -> Option<Vec<Polynomial>> {
        let mut all = Vec::new();
        for goal in goals {
            let proofs = self.proofs(goal, at, Some(Trust::Loose));
            if !proofs.iter().any(|needs| needs.iter().all(|need| self.conditions.imply(need))) {
                all.extend(proofs.into_iter().find(|needs| self.are_safe(needs))?);
            }
        }
        Some(all)
    }

    /// Whether these conditions may be required even though no check depends on them. In a loop region any
    /// condition may be, since a loop has to require that its range is not empty.
    pub(super) fn are_safe(&self, needs: &[Polynomial]) -> bool {
        matches!(self.region, Region::Loop(_))
            || needs.iter().all(|need| is_mild(need) || self.conditions.imply(need))
    }

    /// What must still be shown for some uniform polynomials not to be negative in a context. One that a branch has
    /// tested needs only that fact's provisos. Requiring it of the launch would turn away those that skip the branch.
    fn unknown(&self, values: Vec<Polynomial>, at: Context) -> Vec<Polynomial> {
        const MAX_STEPS: usize = 64;
        let uniforms = &self.conditions.uniforms;
        let mut pending = VecDeque::from_iter(values.into_iter().map(|value| (value, at)));
        let (mut open, mut steps) = (Vec::new(), 0);
        while let Some((value, at)) = pending.pop_front() {
            if uniforms.range(&value).least >= 0 || open.contains(&value) {
                continue;
            }
            let doubts = |fact: &Fact| {
                Vec::from_iter(
                    fact.provided.iter().filter(|goal| uniforms.range(goal).least < 0).cloned(),
                )
            };
            // A proviso that asks for as much as the value itself would gain nothing.
            let shows = |(fact, _): &(&Fact, Context)| {
                [&fact.slack].into_iter().chain(&fact.provided).all(Polynomial::is_uniform)
                    && fact.slack.atoms().all(|atom| value.mentions(atom))
                    && uniforms.is_at_least(&value, &fact.slack)
                    && doubts(fact).iter().all(|goal| !uniforms.is_at_least(&value, goal))
            };
            let facts = self.nodes(at).filter_map(|node| Some((node.known.fact()?, node.tail)));
            match facts.filter(shows).min_by_key(|(fact, _)| doubts(fact).len()) {
                Some((fact, tail)) if steps < MAX_STEPS => {
                    steps += 1;
                    pending.extend(doubts(fact).into_iter().map(|goal| (goal, tail)));
                }
                _ => open.push(value),
            }
        }
        open
    }

    fn least(&mut self, polynomial: &Polynomial, at: Context) -> Vec<Bound> {
        let (varying, uniform) = polynomial.split_uniform();
        let Some(atom) = varying.innermost() else {
            return vec![Bound { values: vec![uniform], needs: Vec::new(), trust: Trust::Tight }];
        };
        let key = (varying, at);
        let mut bounds = match self.bounds.get(&key) {
            Some(known) => known.clone(),
            None if self.fuel[0] == 0 || self.depth >= MAX_DEPTH => return Vec::new(),
            None => {
                // A circular use of facts finds this empty result.
                self.bounds.insert(key.clone(), Vec::new());
                (self.fuel[0], self.depth) = (self.fuel[0] - 1, self.depth + 1);
                let found = self.eliminate(&key.0, atom, at);
                self.depth -= 1;
                match self.fuel[0] {
                    0 => self.bounds.remove(&key),
                    _ => self.bounds.insert(key, found.clone()),
                };
                found
            }
        };
        bounds
            .iter_mut()
            .flat_map(|bound| &mut bound.values)
            .for_each(|value| *value = &*value + &uniform);
        bounds.retain(|bound| bound.values.iter().all(Polynomial::is_uniform));
        bounds
    }

    /// The lower bounds of a polynomial, each as a single polynomial.
    fn least_as_one(&mut self, polynomial: &Polynomial, at: Context) -> Vec<Fact> {
        const MAX_COUNT: usize = 3;
        let bounds = self.least(polynomial, at).into_iter().take(MAX_COUNT);
        let one = |Bound { values, needs, trust }| {
            let slack = values.into_iter().reduce(|a, b| self.conditions.uniforms.min(&a, &b))?;
            Some(Fact { slack, provided: needs, trust })
        };
        bounds.filter_map(one).collect()
    }

    fn eliminate(&mut self, goal: &Polynomial, atom: Atom, at: Context) -> Vec<Bound> {
        let Some(known) = self.varying.get(&atom).cloned() else { return Vec::new() };
        let (factor, own) = (goal.split(atom).0, Polynomial::from(atom));
        let mut facts = self.facts_about(atom, &known, at);
        let mut found = Vec::new();
        let mut best_trust = Trust::Tight;
        if let Kind::Part(exact) = &known.kind
            && known.sources.iter().any(|&source| goal.mentions(source))
        {
            best_trust = Trust::Loose;
            // A remainder or a bit field does not reach its extremes where its source does, so its bounds are
            // loose.
            facts.iter_mut().for_each(|(fact, _)| fact.trust = fact.trust.max(Trust::Loose));
            found.extend(exact.as_ref().map(|exact| self.least_with(goal, atom, exact, at)));
        }
        // Data need not come near zero either.
        if matches!(known.kind, Kind::Data) {
            best_trust = Trust::Loose;
        }
        let Interval { least, most } = self.interval(&factor);
        let (has_sign, needs_upper) = (least >= 0 || most <= 0, least < 0);
        if let Kind::Power(exponent, limit) = &known.kind {
            let limits = self.power_limits(atom, exponent, *limit, needs_upper && has_sign, at);
            facts.extend(limits.into_iter().map(|fact| (fact, at)));
        }
        let own_limit = match needs_upper && has_sign {
            true => Term::from(-&own + known.interval.most).into_fact(Trust::TypeLimit),
            false => Term::from(&own - known.interval.least)
                .into_fact(if known.interval.least >= 0 { best_trust } else { Trust::TypeLimit }),
        };

        let mut is_defined = false;
        if has_sign {
            facts.retain(|(fact, _)| {
                let slope = self.interval(&fact.slack.split(atom).0);
                if needs_upper { slope.least < 0 } else { slope.most > 0 }
            });
            // The fact that the programmer relied on is likely to be the one that leaves the fewest terms in
            // the goal.
            facts.sort_by_cached_key(|(fact, _)| {
                let rest = goal - factor.divided(&fact.slack.split(atom).0).0 * &fact.slack;
                (fact.trust, rest.split_uniform().0.terms().count())
            });
            let mut tried = 0;
            // Only the facts that define an atom are proved in the goal's own context.
            for (fact, context) in &facts {
                if tried < MAX_FACTS || *context == at {
                    let bounds = self.apply(goal, atom, fact, [*context, at]);
                    tried += usize::from(!bounds.is_empty());
                    is_defined |= known.facts.iter().any(|own| own.slack == fact.slack)
                        && bounds.iter().any(|bound| bound.trust < Trust::TypeLimit);
                    found.push(bounds);
                }
            }
        }
        if !is_defined && !known.cases.is_empty() {
            found.push(self.by_cases(goal, atom, &known, at));
        }
        let is_bounded = found.iter().flatten().any(|bound| bound.trust < Trust::TypeLimit);
        if has_sign && (own_limit.trust < Trust::TypeLimit || !is_bounded) {
            found.push(self.apply(goal, atom, &own_limit, [at; 2]));
        } else if !is_bounded {
            let is_floor = |(fact, _): &(Fact, Context)| fact.slack.split(atom).0 == 1.into();
            let floor =
                facts.into_iter().find(is_floor).filter(|_| own_limit.trust == Trust::TypeLimit);
            let (floor, context) = floor.unwrap_or((own_limit, at));
            found.extend(self.with_either_sign(goal, &factor, &floor, [context, at]));
        }
        self.best(found)
    }

    /// The facts that mention an atom, the likeliest first, each with the context that its provisos must hold in.
    fn facts_about(&self, atom: Atom, known: &Varying, at: Context) -> Vec<(Fact, Context)> {
        // A guard on a thread's global index says little about its block's index.
        let is_block = self.positions.iter().any(|[block, _]| *block == atom);
        let is_about = |fact: &Fact| {
            fact.slack.mentions(atom) && (!is_block || fact.slack.innermost() == Some(atom))
        };
        let tested = self.nodes(at).filter_map(|node| {
            Some((node.known.fact().filter(|fact| is_about(fact))?.clone(), node.tail))
        });
        let mut facts = Vec::from_iter(tested);
        facts.sort_by_key(|(fact, _)| (fact.trust, fact.slack.innermost() != Some(atom)));
        facts.extend(known.facts.iter().map(|fact| (fact.clone(), at)));
        facts
    }

    /// Eliminates an atom, whose factor in the goal has a known sign, by one fact.
    fn apply(
        &mut self,
        goal: &Polynomial,
        atom: Atom,
        fact: &Fact,
        [context, at]: [Context; 2],
    ) -> Vec<Bound> {
        let (factor, (slope, rest)) = (goal.split(atom).0, fact.slack.split(atom));
        let Some(needs) = self.prove_all(&fact.provided, context).filter(|_| !slope.mentions(atom))
        else {
            return Vec::new();
        };
        let (multiple, left_over) = factor.divided(&slope);
        let mut found = Vec::new();
        if left_over == 0.into() && self.interval(&multiple).least >= 0 {
            // This ignores rounding, and no later step compensates for that if the slope varies.
            let trust = if slope.is_uniform() { Trust::Tight } else { Trust::Loose };
            found.push(
                self.least(&(goal - multiple * &fact.slack), at)
                    .into_iter()
                    .map(|bound| bound.requiring(&[], trust))
                    .collect(),
            );
        }
        // The atom is a quotient, as a midpoint is, and the goal compares it with other varying numbers.
        if let Some(scale @ 2..=16) = slope.as_number().map(i128::abs)
            && left_over != 0.into()
            && goal.atoms().any(|other| other != atom)
        {
            let multiple = (&factor * scale).divided(&slope).0;
            let mut bounds = match self.interval(&multiple).least >= 0 {
                true => self.least(&(goal * scale - multiple * &fact.slack), at),
                false => Vec::new(),
            };
            for value in bounds.iter_mut().flat_map(|bound| &mut bound.values) {
                *value = self.conditions.uniforms.quotient(&(&*value + (scale - 1)), &scale.into());
            }
            found.push(bounds);
        }
        if slope.is_uniform() && slope.as_number().is_none_or(|slope| slope.abs() != 1) {
            let sign = if self.interval(&factor).least < 0 { -1 } else { 1 };
            let divisor = slope * sign;
            for least in self.least_as_one(&-&rest, at) {
                let limit = self.conditions.uniforms.quotient(&-&least.slack, &divisor);
                let mut rounded = Fact { slack: limit + Polynomial::from(atom) * sign, ..least };
                rounded.provided.push(&divisor - 1);
                found.push(self.apply(goal, atom, &rounded, [at; 2]));
            }
        }
        self.best(found).into_iter().map(|bound| bound.requiring(&needs, fact.trust)).collect()
    }

    /// Bounds a goal in which an atom's factor may have either sign. `floor` is a lower bound on the atom.
    /// Its slack is not negative, so the slack's factor can be replaced by a minimum that is not positive.
    fn with_either_sign(
        &mut self,
        goal: &Polynomial,
        factor: &Polynomial,
        floor: &Fact,
        [context, at]: [Context; 2],
    ) -> Option<Vec<Bound>> {
        let needs = self.prove_all(&floor.provided, context)?;
        let least = self.least_as_one(factor, at).into_iter().next()?;
        let worst = self.conditions.uniforms.min(&least.slack, &0.into());
        let bounds = self.least(&(goal + (worst - factor) * &floor.slack), at).into_iter();
        Some(
            bounds
                .map(|bound| {
                    bound.requiring(&needs, floor.trust).requiring(&least.provided, least.trust)
                })
                .collect(),
        )
    }

    /// The facts that limit a power of two from above, or from below.
    fn power_limits(
        &mut self,
        atom: Atom,
        exponent: &Term,
        limit: u32,
        is_upper: bool,
        at: Context,
    ) -> Vec<Fact> {
        let sign = if is_upper { -1 } else { 1 };
        let bounds = self.least_as_one(&(&exponent.value * sign), at);
        let fact = |least: Fact| {
            let power = self.conditions.uniforms.power(&(least.slack * sign), limit);
            let provided = [&least.provided[..], &exponent.provided].concat();
            Fact { slack: (Polynomial::from(atom) - power) * sign, provided, trust: least.trust }
        };
        bounds.into_iter().map(fact).collect()
    }

    /// Bounds a goal after substituting an equal term for an atom.
    fn least_with(
        &mut self,
        goal: &Polynomial,
        atom: Atom,
        term: &Term,
        at: Context,
    ) -> Vec<Bound> {
        let Some(needs) = self.prove_all(&term.provided, at) else { return Vec::new() };
        let bounds = self.least(&goal.substituted(atom, &term.value), at).into_iter();
        bounds.map(|bound| bound.requiring(&needs, Trust::Tight)).collect()
    }

    /// Bounds a goal separately for each value that an atom can take, and combines the cases' bounds rank by
    /// rank.
    fn by_cases(
        &mut self,
        goal: &Polynomial,
        atom: Atom,
        known: &Varying,
        at: Context,
    ) -> Vec<Bound> {
        let mut all: Vec<Bound> = Vec::new();
        for (term, facts) in &known.cases {
            // Other facts could not bound the goal, and would only prevent the reuse of cached results.
            let is_relevant = |fact: &&Fact| {
                let mut atoms = fact.slack.atoms().filter(|atom| atom.varies());
                atoms.any(|atom| term.value.mentions(atom) || goal.mentions(atom))
            };
            let context = self.with_facts(at, facts.iter().filter(is_relevant).cloned().collect());
            let bounds = self.least_with(goal, atom, term, context);
            if bounds.is_empty() || all.is_empty() {
                all = bounds;
            } else {
                let nth =
                    |bounds: &[Bound], index: usize| bounds[index.min(bounds.len() - 1)].clone();
                all = (0..all.len().max(bounds.len()))
                    .map(|index| self.both(nth(&all, index), nth(&bounds, index)))
                    .collect();
            }
            if all.is_empty() {
                break;
            }
        }
        all
    }

    fn both(&self, mut first: Bound, second: Bound) -> Bound {
        let uniforms = &self.conditions.uniforms;
        for value in second.values {
            if !first.values.iter().any(|own| uniforms.is_at_least(&value, own)) {
                first.values.retain(|own| !uniforms.is_at_least(own, &value));
                first.values.push(value);
            }
        }
        first.requiring(&second.needs, second.trust)
    }

    /// Merges these lists of alternative bounds by rank, dropping each bound that is no better than another.
    fn best(&self, lists: Vec<Vec<Bound>>) -> Vec<Bound> {
        let uniforms = &self.conditions.uniforms;
        let is_as_good = |a: &Bound, b: &Bound| {
            a.trust <= b.trust
                && a.needs.iter().all(|need| b.needs.contains(need))
                && a.values
                    .iter()
                    .all(|own| b.values.iter().any(|other| uniforms.is_at_least(own, other)))
        };
        let mut all =
            Vec::from_iter(lists.into_iter().flat_map(|list| list.into_iter().enumerate()));
        all.retain(|(_, bound)| bound.needs.len() <= MAX_NEEDS);
        all.sort_by_key(|(rank, bound)| (bound.trust, *rank));
        let mut best: Vec<Bound> = Vec::new();
        for (_, bound) in all {
            if best.iter().any(|kept| is_as_good(kept, &bound)) {
                continue;
            }
            match best.iter().position(|kept| is_as_good(&bound, kept)) {
                Some(worse) => best[worse] = bound,
                None if best.len() < MAX_ALTERNATIVES => best.push(bound),
                None => {}
            }
        }
        best
    }
}
