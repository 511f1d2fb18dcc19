//! Proves by induction what holds in every turn of a loop.
//!
//! A counter is its start plus a multiple of the number of turns, so what limits it is a fact about that
//! number: the loop's test passed in the turn before. For any other phi a few facts are guessed, such as
//! that it never rises. They are all assumed, those that a turn would break are dropped, and that is repeated.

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

/// A way into a loop's header: what holds on it, and what the header's atoms then become.
struct Edge {
    context: Context,
    values: HashMap<Atom, Term>,
}

impl Ranges<'_> {
    pub(super) fn find_invariants(&mut self) {
        let loops = match self.region {
            Region::Launch { .. } => self.loops,
            Region::Loop(of) => std::slice::from_ref(of),
        };
        for of in loops {
            let turn = self.add_atom(of.header, Interval::of_type(64, false), Kind::Position);
            self.turns.insert(of.header, turn);
        }
        loops.iter().for_each(|of| _ = self.find_in(of));
    }

    fn find_in(&mut self, of: &Loop) -> Option<()> {
        let ((preheader, latch), turn) = (of.ends()?, self.turns[&of.header]);
        let (before, inside) = (self.context(preheader), self.context(latch));
        let count = Polynomial::from(turn);
        let edge =
            |context, count: Polynomial| Edge { context, values: [(turn, count.into())].into() };
        let mut edges =
            [edge(before, 0.into()), edge(self.across(inside, latch, of.header), &count + 1)];

        let within = self
            .nodes(edges[1].context)
            .take(self.nodes(edges[1].context).count() - self.nodes(before).count());
        let limits = within.filter_map(|node| match &node.known {
            Known::Tested(fact) if fact.slack.innermost() == Some(turn) => Some(fact.clone()),
            _ => None,
        });
        for limit in Vec::from_iter(limits) {
            if self.interval(&limit.slack.split(turn).0).least < 0 {
                let slack = limit.slack.substituted(turn, &(&count - 1));
                self.establish(vec![Fact { slack, provided: Vec::new(), ..limit }], &edges, true);
            }
        }

        let mut gains = Vec::new();
        for phi in
            of.header.phis().into_iter().filter(|&phi| width(phi) >= Some(32) && reaches_index(phi))
        {
            let own = self.term(phi).value;
            let Some(atom) = own
                .innermost()
                .filter(|&atom| atom != turn && own == atom.into() && !self.is_invariant(&own, of))
            else {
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
            if gains.is_empty() { None } else { self.carried_tests(of) }.unwrap_or_default();
        let mut guesses = Vec::new();
        for (atom, gain) in &gains {
            // Two that the loop's test compares head for each other. Wrong guesses make every proof longer.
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
        let is_known =
            |atom: Atom| edges[0].values.contains_key(&atom) || self.is_invariant(&atom.into(), of);
        guesses.retain(|(slack, _)| slack.atoms().all(is_known));
        let guesses = guesses.into_iter().map(|(slack, trust)| Term::from(slack).into_fact(trust));
        self.establish(guesses.collect(), &edges, false);
        Some(())
    }

    /// The latch's comparisons of the next turn's values, as they would be of this turn's.
    fn carried_tests(&mut self, of: &Loop) -> Option<Vec<Polynomial>> {
        let (latch, phis) = (of.latches[0], of.header.phis());
        let (condition, [then, _]) = latch.terminator().as_branch()?;
        let carried = |next: Value| match of.is_invariant(next) {
            true => Some(next),
            false => phis.iter().copied().find(|phi| phi.incoming_from(latch) == Some(next)),
        };
        let test = |(part, truth)| {
            let (predicate, left, right) =
                comparison(part, truth).filter(|test| test.0 != Predicate::EQUAL)?;
            width(left)?;
            Some(self.comparison_facts(predicate, carried(left)?, carried(right)?))
        };
        let facts = conjuncts(condition, then == of.header).into_iter().filter_map(test);
        Some(facts.flatten().map(|fact| fact.slack).collect())
    }

    /// Adds to their atoms those of the guesses that hold in every turn. Unless they `may_ask`, they must do
    /// so whatever the inputs are, so long as nothing wraps.
    fn establish(&mut self, mut guesses: Vec<Fact>, [first, next]: &[Edge; 2], may_ask: bool) {
        let mut needs = Vec::new();
        guesses.retain(|guess| {
            self.holds_on(first, guess, may_ask).map(|more| needs.push(more)).is_some()
        });
        let atoms = Vec::from_iter(next.values.keys().copied());
        let kept = Vec::from_iter(
            atoms.iter().filter_map(|atom| Some((*atom, self.varying.get(atom)?.facts.len()))),
        );
        while !guesses.is_empty() {
            self.assume(&guesses, &atoms);
            let proofs =
                Vec::from_iter(guesses.iter().map(|guess| self.holds_on(next, guess, may_ask)));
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
                // A fact that limits a phi by the number of turns says nothing of use about that number.
                let is_own = |&&atom: &&Atom| {
                    let is_turn = self.turns.values().any(|&turn| turn == atom);
                    fact.slack.innermost() == Some(atom) || !is_turn && fact.slack.mentions(atom)
                };
                for atom in Vec::from_iter(atoms.iter().filter(is_own).copied()) {
                    self.define(atom, |known| known.facts.push(fact.clone()));
                }
            }
        }
    }

    /// What the inputs must meet for a guess to hold once control has crossed an edge.
    fn holds_on(&mut self, edge: &Edge, guess: &Fact, may_ask: bool) -> Option<Vec<Polynomial>> {
        let goal = guess.slack.mapped(|atom| edge.values.get(&atom).map(|term| &term.value));
        let used = guess.slack.atoms().filter_map(|atom| edge.values.get(&atom));
        let provided = Term::from_parts(0.into(), &Vec::from_iter(used)).provided;
        self.refuel();
        let proof = self
            .proofs(&goal, edge.context, may_ask.then_some(Trust::Tight))
            .into_iter()
            .find(|needs| self.are_safe(needs))?;
        Some([proof, self.prove_safely(&provided, edge.context)?].concat())
    }
}

/// Whether an address or a comparison of integers is computed from a value, in a few steps.
fn reaches_index(value: Value) -> bool {
    const FARTHEST: usize = 3;
    let mut users = value.users();
    for _ in 0..FARTHEST {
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
