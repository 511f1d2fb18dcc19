//! Proves loop invariants by induction.
//!
//! A counter is its start plus a multiple of the iteration number, so its limit is a fact about that number:
//! the loop's test passed in the previous iteration. For any other phi a few facts are guessed, such as that
//! it never rises. All the guesses are assumed, those that an iteration would break are dropped, and that is
//! repeated.

use std::collections::HashMap;

use super::facts::{Context, Known};
use super::{Fact, Kind, Ranges, Region, Term, Trust};
use crate::analysis::checks::conjuncts;
use crate::analysis::induction::comparison;
use crate::analysis::interval::Interval;
use crate::analysis::loops::Loop;
use crate::analysis::polynomial::{Atom, Polynomial};
use crate::analysis::values::width;
use crate::llvm::{Opcode, Predicate, Value};

/// An edge into a loop's header: the facts that hold on it, and the values that the header's atoms take.
struct Edge {
    context: Context,
    values: HashMap<Atom, Term>,
}

impl Ranges<'_> {
    pub(super) fn find_invariants(&mut self) {
        let loops = match self.region {
            Region::Launch { .. } => self.loops,
            Region::Loop(loop_) => std::slice::from_ref(loop_),
        };
        for loop_ in loops {
            let iteration =
                self.add_atom(loop_.header, Interval::of_type(64, false), Kind::Position);
            self.iterations.insert(loop_.header, iteration);
        }
        loops.iter().for_each(|loop_| _ = self.find_in(loop_));
    }

    fn find_in(&mut self, loop_: &Loop) -> Option<()> {
        let ((preheader, latch), iteration) = (loop_.ends()?, self.iterations[&loop_.header]);
        let (before, inside) = (self.context(preheader), self.context(latch));
        let count = Polynomial::from(iteration);
        let edge = |context, count: Polynomial| Edge {
            context,
            values: [(iteration, count.into())].into(),
        };
        let mut edges =
            [edge(before, 0.into()), edge(self.across(inside, latch, loop_.header), &count + 1)];

        let within = self
            .nodes(edges[1].context)
            .take(self.nodes(edges[1].context).count() - self.nodes(before).count());
        let limits = within.filter_map(|node| match &node.known {
            Known::Tested(fact) if fact.slack.innermost() == Some(iteration) => Some(fact.clone()),
            _ => None,
        });
        for limit in Vec::from_iter(limits) {
            if self.interval(&limit.slack.split(iteration).0).least < 0 {
                let slack = limit.slack.substituted(iteration, &(&count - 1));
                self.establish(vec![Fact { slack, provided: Vec::new(), ..limit }], &edges, true);
            }
        }

        let mut gains = Vec::new();
        for phi in loop_
            .header
            .phis()
            .into_iter()
            .filter(|&phi| width(phi) >= Some(32) && reaches_index(phi))
        {
            let own = self.term(phi).value;
            let Some(atom) = own.innermost().filter(|&atom| {
                atom != iteration && own == atom.into() && !self.is_invariant(&own, loop_)
            }) else {
                continue;
            };
            let is_signed = self.interval_of(atom).least < 0;
            for (edge, from) in edges.iter_mut().zip([preheader, latch]) {
                edge.values.insert(atom, self.exact(phi.incoming_from(from)?, is_signed));
            }
            let gain = own - &edges[0].values[&atom].value;
            gains.push((atom, gain));
        }
        let tests =
            if gains.is_empty() { None } else { self.carried_tests(loop_) }.unwrap_or_default();
        let mut guesses = Vec::new();
        for (atom, gain) in &gains {
            // Guess that two phis which the loop's test compares move towards each other. Wrong guesses
            // lengthen every proof.
            let is_other = |other: Atom| other != *atom && edges[0].values.contains_key(&other);
            let test = tests.iter().find(|test| test.mentions(*atom) && test.atoms().any(is_other));
            guesses.extend(match test.and_then(|test| test.split(*atom).0.as_number()) {
                Some(sign) => vec![(gain * -sign.signum(), Trust::Tight)],
                None => vec![
                    (-gain, Trust::Tight),
                    (&count - gain, Trust::Loose),
                    (gain.clone(), Trust::Tight),
                ],
            });
        }
        guesses.extend(tests.into_iter().map(|slack| (slack, Trust::Loose)));
        let is_known = |atom: Atom| {
            edges[0].values.contains_key(&atom) || self.is_invariant(&atom.into(), loop_)
        };
        guesses.retain(|(slack, _)| slack.atoms().all(is_known));
        let guesses = guesses.into_iter().map(|(slack, trust)| Term::from(slack).into_fact(trust));
        self.establish(guesses.collect(), &edges, false);
        Some(())
    }

    /// The latch's comparisons of the next iteration's values, restated for the current iteration's.
    fn carried_tests(&mut self, loop_: &Loop) -> Option<Vec<Polynomial>> {
        let (latch, phis) = (loop_.latches[0], loop_.header.phis());
        let (condition, [then, _]) = latch.terminator().as_branch()?;
        let carried = |next: Value| match loop_.is_invariant(next) {
            true => Some(next),
            false => phis.iter().copied().find(|phi| phi.incoming_from(latch) == Some(next)),
        };
        let test = |(part, truth)| {
            let (predicate, left, right) =
                comparison(part, truth).filter(|test| test.0 != Predicate::EQUAL)?;
            width(left)?;
            Some(self.comparison_facts(predicate, carried(left)?, carried(right)?))
        };
        let facts = conjuncts(condition, then == loop_.header).into_iter().filter_map(test);
        Some(facts.flatten().map(|fact| fact.slack).collect())
    }

    /// Attaches to their atoms the guesses that hold in every iteration. Unless `may_require`, a guess must hold
    /// for all inputs on which nothing wraps.
    fn establish(&mut self, mut guesses: Vec<Fact>, [first, next]: &[Edge; 2], may_require: bool) {
        let mut needs = Vec::new();
        guesses.retain(|guess| {
            self.holds_on(first, guess, may_require).map(|more| needs.push(more)).is_some()
        });
        let atoms = Vec::from_iter(next.values.keys().copied());
        let kept = Vec::from_iter(
            atoms.iter().filter_map(|atom| Some((*atom, self.varying.get(atom)?.facts.len()))),
        );
        while !guesses.is_empty() {
            self.assume(&guesses, &atoms);
            let proofs =
                Vec::from_iter(guesses.iter().map(|guess| self.holds_on(next, guess, may_require)));
            kept.iter()
                .for_each(|&(atom, count)| self.define(atom, |known| known.facts.truncate(count)));
            self.bounds.clear();
            if proofs.iter().all(Option::is_some) {
                let mut all = Term::default();
                needs
                    .into_iter()
                    .chain(proofs.into_iter().flatten())
                    .flatten()
                    .for_each(|need| all.provide(need));
                guesses.iter_mut().for_each(|guess| guess.provided.clone_from(&all.provided));
                return self.assume(&guesses, &atoms);
            }
            let proved =
                guesses.into_iter().zip(needs).zip(proofs).filter(|(_, proof)| proof.is_some());
            (guesses, needs) = proved.map(|(both, _)| both).unzip();
        }
    }

    fn assume(&mut self, facts: &[Fact], atoms: &[Atom]) {
        self.bounds.clear();
        for fact in facts {
            for fact in [vec![fact.clone()], self.implied_by(fact)].concat() {
                // A fact that limits a phi by the iteration number says nothing useful about that number.
                let is_own = |&&atom: &&Atom| {
                    let is_iteration = self.iterations.values().any(|&iteration| iteration == atom);
                    fact.slack.innermost() == Some(atom)
                        || !is_iteration && fact.slack.mentions(atom)
                };
                for atom in Vec::from_iter(atoms.iter().filter(is_own).copied()) {
                    self.define(atom, |known| known.facts.push(fact.clone()));
                }
            }
        }
    }

    /// The conditions on the inputs for a guess to hold after control has crossed an edge.
    fn holds_on(
        &mut self,
        edge: &Edge,
        guess: &Fact,
        may_require: bool,
    ) -> Option<Vec<Polynomial>> {
        let goal = guess.slack.mapped(|atom| edge.values.get(&atom).map(|term| &term.value));
        let used = guess.slack.atoms().filter_map(|atom| edge.values.get(&atom));
        let provided = Term::from_parts(0.into(), &Vec::from_iter(used)).provided;
        self.refuel();
        let proof = self
            .proofs(&goal, edge.context, may_require.then_some(Trust::Tight))
            .into_iter()
            .find(|needs| self.are_safe(needs))?;
        Some([proof, self.prove_safely(&provided, edge.context)?].concat())
    }
}

/// Whether an address or a comparison of integers is computed from a value, in a few steps.
fn reaches_index(value: Value) -> bool {
    const MAX_DISTANCE: usize = 3;
    let mut users = value.users();
    for _ in 0..MAX_DISTANCE {
        if users.iter().any(|user| user.is(Opcode::GEP) || user.is(Opcode::ICMP)) {
            return true;
        }
        users = users
            .into_iter()
            .filter(|user| width(*user).is_some() && !user.is(Opcode::XOR))
            .flat_map(Value::users)
            .collect();
    }
    false
}
