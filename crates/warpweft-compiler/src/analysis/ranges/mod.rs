//! The range analysis: finds conditions on a region's inputs under which a test in it always passes.
//!
//! A region is a whole launch, whose inputs are its arguments and its grid, or one loop, whose inputs are
//! the values computed before it. The analysis serves the fast entry's preconditions, the narrowing of
//! indices, and loop versioning.
//!
//! 1. [`translate`] writes an integer as a polynomial that is congruent to it. The unknowns are *uniform*
//!    atoms, which the inputs decide, and *varying* ones, such as a thread's index or iteration number.
//! 2. [`facts`] turns the branches on the way to a block into inequalities, and [`invariants`] proves by
//!    induction what holds in every iteration of a loop.
//! 3. [`bounds`] eliminates the varying atoms from a goal, the innermost first, as Fourier and Motzkin do.
//! 4. [`goals`] puts what is left into [`Conditions`], which [`emit`] turns into code.
//!
//! Every step is sound, wrapping arithmetic included. But a condition that is far stronger than the test
//! would fail on good launches, and send them to slow code. So each bound says how far it is to be trusted.

mod bounds;
mod conditions;
mod conversions;
mod describe;
pub(crate) mod emit;
mod facts;
mod goals;
mod invariants;
mod operations;
#[cfg(test)]
mod tests;
mod translate;
mod uniforms;

use std::collections::HashMap;

use self::bounds::Bound;
pub(crate) use self::conditions::{Condition, Conditions};
pub(crate) use self::facts::assumptions;
use self::facts::{Context, Node};
pub(crate) use self::uniforms::{Input, Uniforms};
use super::interval::Interval;
use super::loops::{self, Dominators, Loop};
use super::polynomial::{Atom, Polynomial};
use super::values::Values;
use crate::llvm::{Block, Value};

/// The scope of one analysis: a whole launch, or one loop.
pub(crate) enum Region<'a> {
    Launch {
        /// The integers that come straight from the launch's arguments.
        arguments: &'a HashMap<Value, Atom>,
        /// Whether a check's condition is treated as a fact after the check.
        assumes_checks: bool,
    },
    Loop(&'a Loop),
}

/// The expected tightness of a bound: how close it is likely to be to a value that really occurs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Trust {
    /// The bound is close enough to decide a check.
    #[default]
    Tight,
    /// The bound has the right magnitude, so it can show that a number fits its type.
    Loose,
    /// The bound comes from a type's own limits, so it is useful only if it leaves nothing to test at run
    /// time.
    TypeLimit,
}

/// A polynomial that is congruent to an integer if its *provisos* hold: each polynomial in `provided` is at least zero.
#[derive(Clone, Default)]
struct Term {
    value: Polynomial,
    provided: Vec<Polynomial>,
}

/// The inequality `slack >= 0`, which holds if each polynomial in `provided` is at least zero.
#[derive(Clone)]
struct Fact {
    slack: Polynomial,
    provided: Vec<Polynomial>,
    trust: Trust,
}

/// The properties of a varying atom that hold wherever it occurs.
#[derive(Clone)]
struct Varying {
    interval: Interval,
    /// The facts about the atom. They mention no later atom.
    facts: Vec<Fact>,
    /// If this is not empty, the atom equals one of these terms, and that term's facts then hold.
    cases: Vec<(Term, Vec<Fact>)>,
    /// The varying atoms that this atom is computed from.
    sources: Vec<Atom>,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    /// An index in the grid, or a loop's iteration number.
    Position,
    /// A value that the analysis cannot follow, such as a load, or one computed from such a value.
    Data,
    Derived,
    /// A remainder or a bit field of the atom's sources, with a term that equals the atom if such a term exists.
    Part(Option<Term>),
    /// A power of two, given by the exponent's term and the exponent's maximum.
    Power(Term, u32),
}

impl Kind {
    fn derived(has_data: bool) -> Kind {
        if has_data { Kind::Data } else { Kind::Derived }
    }
}

/// The analysis of one region. It is valid until the function's control flow or integers change.
pub(crate) struct Ranges<'a> {
    region: Region<'a>,
    conditions: &'a mut Conditions,
    loops: &'a [Loop],
    dominators: Dominators,
    /// Each block's index in reverse postorder, and the number of atoms that it has.
    places: HashMap<Block, (u32, u32)>,
    values: Values,
    varying: HashMap<Atom, Varying>,
    /// The indices of the block and of the thread, for each axis.
    positions: Vec<[Atom; 2]>,
    /// The atom for each loop's iteration number, by header.
    iterations: HashMap<Block, Atom>,
    terms: HashMap<Value, Term>,
    /// Two to the power of each shift amount.
    powers: HashMap<Value, Term>,
    nodes: Vec<Node>,
    contexts: HashMap<Block, Context>,
    bounds: HashMap<(Polynomial, Context), Vec<Bound>>,
    /// How many more atoms may be eliminated, for the current goal and for the whole region.
    fuel: [u32; 2],
    depth: u32,
}

impl<'a> Ranges<'a> {
    /// Starts the analysis of a region. `loops` are the function's loops, each with a preheader and one latch.
    pub(crate) fn new(
        function: Value,
        loops: &'a [Loop],
        region: Region<'a>,
        conditions: &'a mut Conditions,
    ) -> Self {
        let (order, dominators) = match region {
            Region::Launch { .. } => {
                (loops::reverse_postorder(function), loops::dominators(function))
            }
            Region::Loop(loop_) => (loop_.blocks.clone(), loop_.dominators.clone()),
        };
        let mut ranges = Ranges {
            region,
            conditions,
            loops,
            dominators,
            places: order.iter().zip(0..).map(|(&block, place)| (block, (place, 0))).collect(),
            values: Values::default(),
            varying: HashMap::new(),
            positions: Vec::new(),
            iterations: HashMap::new(),
            terms: HashMap::new(),
            powers: HashMap::new(),
            nodes: Vec::new(),
            contexts: HashMap::new(),
            bounds: HashMap::new(),
            fuel: [0, bounds::FUEL_IN_ALL],
            depth: 0,
        };
        if matches!(ranges.region, Region::Launch { .. }) {
            ranges.add_positions(function);
        }
        ranges.find_invariants();
        ranges
    }

    /// A new varying atom, for a value of this block.
    fn add_atom(&mut self, block: Block, interval: Interval, kind: Kind) -> Atom {
        let Some((place, count)) = self.places.get_mut(&block) else { return Atom::LOST };
        if *count >> ATOM_BITS != 0 || *place >> (30 - ATOM_BITS) != 0 {
            return Atom::LOST;
        }
        let atom = Atom(Atom::FIRST_VARYING.0 | *place << ATOM_BITS | *count);
        *count += 1;
        let (facts, cases, sources) = Default::default();
        self.varying.insert(atom, Varying { interval, facts, cases, sources, kind });
        atom
    }

    /// Whether a polynomial has the same value in all iterations of a loop.
    fn is_invariant(&self, polynomial: &Polynomial, loop_: &Loop) -> bool {
        let first = Atom(Atom::FIRST_VARYING.0 | self.places[&loop_.header].0 << ATOM_BITS);
        polynomial.innermost().is_none_or(|atom| atom < first)
    }

    /// Updates an atom's [`Varying`] record, unless the atom is [`Atom::LOST`].
    fn define(&mut self, atom: Atom, change: impl FnOnce(&mut Varying)) {
        self.varying.get_mut(&atom).map(change);
    }

    fn interval_of(&self, atom: Atom) -> Interval {
        match atom.varies() {
            true => self.varying.get(&atom).map_or(Interval::ALL, |known| known.interval),
            false => self.conditions.uniforms.interval(atom),
        }
    }

    fn interval(&self, polynomial: &Polynomial) -> Interval {
        polynomial.interval(|atom| self.interval_of(atom))
    }

    fn has_data(&self, polynomial: &Polynomial) -> bool {
        let is_data = |known: &Varying| matches!(known.kind, Kind::Data);
        polynomial.atoms().any(|atom| atom.varies() && self.varying.get(&atom).is_none_or(is_data))
    }

    /// Returns a polynomial's varying atoms, and their transitive sources.
    fn origins(&self, polynomial: &Polynomial) -> Vec<Atom> {
        let own = Vec::from_iter(polynomial.atoms().filter(|atom| atom.varies()));
        crate::analysis::graph::closure(&own, |atom| {
            self.varying.get(&atom).map(|known| known.sources.clone()).unwrap_or_default()
        })
    }
}

/// The low bits of a varying atom number it within its block, and the rest are the block's index.
const ATOM_BITS: u32 = 13;

impl From<Polynomial> for Term {
    fn from(value: Polynomial) -> Term {
        Term { value, provided: Vec::new() }
    }
}

impl Term {
    /// Returns a term for `value` that inherits the provisos of `parts`.
    fn from_parts(value: Polynomial, parts: &[&Term]) -> Term {
        let mut term = Term::from(value);
        parts.iter().flat_map(|part| &part.provided).for_each(|goal| term.provide(goal.clone()));
        term
    }

    fn provide(&mut self, goal: Polynomial) {
        if !self.provided.contains(&goal) {
            self.provided.push(goal);
        }
    }

    /// Converts the term into the fact `value >= 0`, with the same provisos.
    fn into_fact(self, trust: Trust) -> Fact {
        Fact { slack: self.value, provided: self.provided, trust }
    }
}
