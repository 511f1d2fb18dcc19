//! Uniform atoms, which depend only on a region's inputs, and so can be computed before it runs.

use std::collections::HashMap;

use warpweft_image::Step;

use crate::analysis::interval::Interval;
use crate::analysis::polynomial::{Atom, Polynomial};
use crate::llvm::Value;

/// An input of a region. It is read as signed if its interval has negative members.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    /// An argument, or a size of the block or of the grid.
    Launch(Step),
    Value(Value),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Uniform {
    Input(Input),
    Min(Polynomial, Polynomial),
    /// The quotient, rounded down. A divisor below one counts as one.
    Quotient(Polynomial, Polynomial),
    Remainder(Polynomial, Polynomial),
    /// Two to the power of a number, which is first clamped between zero and a limit.
    Power(Polynomial, u32),
}

#[derive(Clone, Default)]
pub(crate) struct Uniforms {
    /// For each input whose interval has been narrowed, an atom that keeps the original interval.
    unlimited: HashMap<Atom, Atom>,
    all: Vec<(Uniform, Interval)>,
    atoms: HashMap<Uniform, Atom>,
}

impl Uniforms {
    pub(crate) fn input(&mut self, input: Input, interval: Interval) -> Atom {
        self.intern(Uniform::Input(input), interval)
    }

    /// Assumes from now on that an input lies within `limits`. Returns an atom for the input that lacks the
    /// assumption, with which to test it.
    pub(super) fn limit(&mut self, input: Atom, limits: Interval) -> Atom {
        let known = self.all[input.0 as usize - 1].clone();
        self.all[input.0 as usize - 1].1 = known.1.clamped(limits);
        *self.unlimited.entry(input).or_insert_with(|| {
            self.all.push(known);
            Atom(self.all.len() as u32)
        })
    }

    /// Whether an atom is an input that [`Uniforms::limit`] can take.
    pub(super) fn can_limit(&self, atom: Atom) -> bool {
        self.atoms.get(self.get(atom)) == Some(&atom) && matches!(self.get(atom), Uniform::Input(_))
    }

    fn intern(&mut self, uniform: Uniform, interval: Interval) -> Atom {
        *self.atoms.entry(uniform).or_insert_with_key(|uniform| {
            self.all.push((uniform.clone(), interval));
            Atom(self.all.len() as u32)
        })
    }

    fn formula(&mut self, uniform: Uniform, interval: Interval) -> Polynomial {
        interval.as_number().map_or_else(|| self.intern(uniform, interval).into(), Polynomial::from)
    }

    pub(super) fn get(&self, atom: Atom) -> &Uniform {
        &self.all[atom.0 as usize - 1].0
    }

    pub(crate) fn interval(&self, atom: Atom) -> Interval {
        self.all.get(atom.0 as usize - 1).map_or(Interval::ALL, |known| known.1)
    }

    /// An interval for a polynomial. Measuring each atom from its least value shows that `a * b - a` is not
    /// negative when `b` is at least one.
    pub(super) fn range(&self, polynomial: &Polynomial) -> Interval {
        let plain = polynomial.interval(|atom| self.interval(atom));
        if plain.least >= 0 || plain.most < 0 || polynomial.terms().all(|term| term.1.len() < 2) {
            return plain;
        }
        let least = |atom| Some(self.interval(atom).least).filter(|&least| least > 0).unwrap_or(0);
        let mut atoms = Vec::from_iter(polynomial.atoms().filter(|&atom| least(atom) > 0));
        atoms.sort_unstable();
        atoms.dedup();
        let shifted = atoms.into_iter().fold(polynomial.clone(), |shifted, atom| {
            shifted.substituted(atom, &(Polynomial::from(atom) + least(atom)))
        });
        shifted.interval(|atom| self.interval(atom) - Interval::only(least(atom))).clamped(plain)
    }

    /// Whether `a` is at least `b` whatever the inputs are.
    pub(super) fn is_at_least(&self, a: &Polynomial, b: &Polynomial) -> bool {
        a == b && !a.is_lost() || self.range(&(a - b)).least >= 0
    }

    pub(crate) fn min(&mut self, a: &Polynomial, b: &Polynomial) -> Polynomial {
        match self.range(&(a - b)) {
            _ if !a.is_uniform() || !b.is_uniform() => Atom::LOST.into(),
            difference if difference.least >= 0 => b.clone(),
            difference if difference.most <= 0 => a.clone(),
            _ => {
                let interval = self.range(a).combine(self.range(b), i128::min);
                self.formula(Uniform::Min(a.clone(), b.clone()), interval)
            }
        }
    }

    pub(crate) fn max(&mut self, a: &Polynomial, b: &Polynomial) -> Polynomial {
        -&self.min(&-a, &-b)
    }

    /// The quotient, rounded down, by a divisor that is at least one.
    pub(crate) fn quotient(&mut self, dividend: &Polynomial, divisor: &Polynomial) -> Polynomial {
        if !dividend.is_uniform() || !divisor.is_uniform() {
            return Atom::LOST.into();
        }
        let divisors = self.divisors(divisor);
        let divide =
            |interval: Interval| match Interval::new(-1 << 120, 1 << 120).contains(interval) {
                true => interval.combine(divisors, i128::div_euclid),
                false => Interval::ALL,
            };
        let (whole, rest) = dividend.divided(divisor);
        match divide(self.range(&rest)).as_number() {
            Some(number) => whole + number,
            None => {
                let interval = divide(self.range(dividend));
                self.formula(Uniform::Quotient(dividend.clone(), divisor.clone()), interval)
            }
        }
    }

    /// Returns the remainder that goes with [`Self::quotient`].
    pub(crate) fn remainder(&mut self, dividend: &Polynomial, divisor: &Polynomial) -> Polynomial {
        let (rest, divisors) = (dividend.divided(divisor).1, self.divisors(divisor));
        match rest.as_number().zip(divisors.as_number()) {
            _ if !rest.is_uniform() || !divisor.is_uniform() => Atom::LOST.into(),
            Some((rest, divisor)) => rest.rem_euclid(divisor).into(),
            None if Interval::new(0, divisors.least - 1).contains(self.range(&rest)) => rest,
            None => {
                let interval = Interval::new(0, divisors.most - 1);
                self.formula(Uniform::Remainder(rest, divisor.clone()), interval)
            }
        }
    }

    /// Two to the power of a number, which is first clamped between zero and `limit`.
    pub(super) fn power(&mut self, exponent: &Polynomial, limit: u32) -> Polynomial {
        let exponents = self.range(exponent).clamped(Interval::new(0, limit.into()));
        let interval = Interval::new(1 << exponents.least, 1 << exponents.most);
        match exponent.is_uniform() {
            true => self.formula(Uniform::Power(exponent.clone(), limit), interval),
            false => Atom::LOST.into(),
        }
    }

    fn divisors(&self, divisor: &Polynomial) -> Interval {
        self.range(divisor).clamped(Interval::new(1, Interval::ALL.most))
    }

    /// Estimates the number of operations that compute a polynomial.
    pub(super) fn cost(&self, polynomial: &Polynomial) -> usize {
        const DIVISION: usize = 20;
        let of_atom = |atom| match self.get(atom) {
            Uniform::Input(_) => 1,
            Uniform::Min(a, b) => 1 + self.cost(a) + self.cost(b),
            Uniform::Quotient(a, b) | Uniform::Remainder(a, b) => {
                self.cost(a) + if b.as_number().is_some() { 1 } else { DIVISION + self.cost(b) }
            }
            Uniform::Power(exponent, _) => 3 + self.cost(exponent),
        };
        polynomial.atoms().map(of_atom).sum()
    }

    /// The inputs that a polynomial is computed from.
    pub(super) fn inputs(&self, polynomial: &Polynomial) -> Vec<Atom> {
        let operands = |atom| match self.get(atom) {
            Uniform::Input(_) => Vec::new(),
            Uniform::Min(a, b) | Uniform::Quotient(a, b) | Uniform::Remainder(a, b) => {
                a.atoms().chain(b.atoms()).collect()
            }
            Uniform::Power(exponent, _) => exponent.atoms().collect(),
        };
        let mut found =
            crate::analysis::graph::closure(&Vec::from_iter(polynomial.atoms()), operands);
        found.retain(|&atom| matches!(self.get(atom), Uniform::Input(_)));
        found
    }
}
