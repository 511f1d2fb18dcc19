//! Arithmetic on the steps of a premise, which keeps track of how far a step's range can be trusted.
//!
//! Any step is sound: the runtime's range holds every value. But a range can be far too wide, and a
//! requirement on it would then fail on good launches, and send them all to the general entry. That happens
//! where a value comes from data, and where one varying number pushes it both up and down, since a range
//! cannot tell that `x - x` is zero.

use warpweft_image::Operation::{self, *};
use warpweft_image::Step;

use crate::llvm::Predicate;
use crate::steps::Steps;

#[derive(Clone, Copy)]
pub(super) struct Term {
    step: u16,
    pub(super) bits: u32,
    /// The sets of varying numbers, such as thread indices and counters, that raise it and that lower it.
    rises_with: u64,
    falls_with: u64,
    /// The set of varying numbers that it is a polynomial in. A quotient or a remainder is one of its own.
    atoms: u64,
    /// Whether it comes from data with nothing to limit it from below, and from above.
    is_open: [bool; 2],
    /// Whether it comes from data at all, so that its range is as wide as its limits allow.
    has_data: bool,
}

impl Term {
    pub(super) fn is_uniform(self) -> bool {
        self.atoms == 0 && self.is_bounded()
    }

    pub(super) fn is_bounded(self) -> bool {
        self.is_open == [false; 2]
    }

    /// Whether the ends of its range are likely to be values that it really takes.
    pub(super) fn is_tight(self) -> bool {
        self.is_bounded() && self.rises_with & self.falls_with == 0
    }

    fn mirrored(self) -> Term {
        let [below, above] = self.is_open;
        Term {
            rises_with: self.falls_with,
            falls_with: self.rises_with,
            is_open: [above, below],
            ..self
        }
    }
}

/// Each method gives `None` once there is no room for more steps.
pub(super) struct Terms<'a> {
    steps: &'a mut Steps,
    /// The varying numbers, in the order of their bits in a [`Term`]. Each has its step, and the set of
    /// itself and those that it is computed from.
    varying: Vec<(u16, u64)>,
    /// How many more arms of choices may be translated. Each is translated afresh under its own facts, so
    /// a long chain of choices would take very long.
    pub(super) arms_left: u32,
}

impl<'a> Terms<'a> {
    pub(super) fn new(steps: &'a mut Steps) -> Self {
        Terms { steps, varying: Vec::new(), arms_left: 20_000 }
    }

    /// Adds to the premise that a term is never zero.
    pub(super) fn require(&mut self, term: Term) -> Option<()> {
        self.steps.require(term.step)
    }

    /// A number that is the same in every thread.
    pub(super) fn uniform(&mut self, step: Step, bits: u32) -> Option<Term> {
        Some(Term {
            step: self.steps.add(step)?,
            bits,
            rises_with: 0,
            falls_with: 0,
            atoms: 0,
            has_data: false,
            is_open: [false; 2],
        })
    }

    pub(super) fn constant(&mut self, number: u64, bits: u32) -> Option<Term> {
        self.uniform(Step::Constant(number & u64::MAX >> (64 - bits)), bits)
    }

    /// Any number of this width.
    pub(super) fn any(&mut self, bits: u32) -> Option<Term> {
        let (zero, most) = (self.constant(0, bits)?, self.constant(u64::MAX, bits)?);
        Some(Term { has_data: true, ..self.apply(Between, zero, most)? })
    }

    /// The same, for a number that is likely to be much smaller than its type allows.
    pub(super) fn data(&mut self, bits: u32) -> Option<Term> {
        Some(Term { is_open: [true; 2], ..self.any(bits)? })
    }

    /// A new varying number, which takes the values from `first` to `last`, both unsigned.
    pub(super) fn varying(&mut self, first: Term, last: Term) -> Option<Term> {
        let term = self.apply(Between, first, last)?;
        let atom = self.atom(term);
        Some(Term { rises_with: term.rises_with | atom, atoms: atom, ..term })
    }

    /// The bit of a term as a varying number of its own.
    fn atom(&mut self, term: Term) -> u64 {
        let index =
            self.varying.iter().position(|&(step, _)| step == term.step).unwrap_or_else(|| {
                let origins = self
                    .origins(term.atoms)
                    .fold(1 << self.varying.len().min(63), |all, more| all | more);
                self.varying.push((term.step, origins));
                self.varying.len() - 1
            });
        1 << index.min(63)
    }

    /// What each of these varying numbers is computed from.
    fn origins(&self, atoms: u64) -> impl Iterator<Item = u64> {
        let numbered = self.varying.iter().zip(0..64);
        numbered.filter(move |(_, bit)| atoms >> bit & 1 != 0).map(|(&(_, origins), _)| origins)
    }

    /// Whether a varying term is computed from nothing but what `other` is made of, so that a test of it may
    /// say something about `other`.
    pub(super) fn follows_from(&self, term: Term, other: Term) -> bool {
        term.is_bounded()
            && term.atoms != 0
            && self.origins(term.atoms).all(|origins| origins & other.atoms != 0)
    }

    pub(super) fn apply(&mut self, operation: Operation, a: Term, b: Term) -> Option<Term> {
        let bits = if operation == Below { 1 } else { a.bits };
        let step = self.steps.add(Step::Apply(operation, a.step, b.step, bits as u8))?;
        let is_bounded = match operation {
            // These bound an unsigned number, whose lower end is zero.
            Min | And => a.is_bounded() || b.is_bounded(),
            Rem => b.is_bounded(),
            _ => a.is_bounded() && b.is_bounded(),
        };
        let (a, b) = match operation {
            Sub | Excess | Div => (a, b.mirrored()),
            Below => (a.mirrored(), b),
            Provided => (a, a),
            _ => (a, b),
        };
        let (rises_with, falls_with) = (a.rises_with | b.rises_with, a.falls_with | b.falls_with);
        let term = Term {
            step,
            bits,
            rises_with,
            falls_with,
            atoms: a.atoms | b.atoms,
            has_data: a.has_data || b.has_data,
            is_open: [!is_bounded; 2],
        };
        let is_own = matches!(operation, Div | Rem) && term.atoms != 0;
        Some(if is_own { Term { atoms: self.atom(term), ..term } } else { term })
    }

    /// Two to the power of a number, unless that is data, whose range would reach every bit.
    pub(super) fn power_of_two(&mut self, exponent: Term) -> Option<Term> {
        (!exponent.has_data).then(|| self.apply(PowerOfTwo, exponent, exponent))?
    }

    pub(super) fn with_constant(&mut self, operation: Operation, a: Term, b: u64) -> Option<Term> {
        let b = self.constant(b, a.bits)?;
        self.apply(operation, a, b)
    }

    /// `term`, whose range is right only where `condition` holds.
    pub(super) fn provided(&mut self, term: Term, condition: Term) -> Option<Term> {
        match condition.is_tight() {
            true => self.apply(Provided, term, condition),
            false => self.data(term.bits),
        }
    }

    /// A number that is one of two.
    pub(super) fn either(&mut self, a: Term, b: Term) -> Option<Term> {
        let is_open = [0, 1].map(|end| a.is_open[end] || b.is_open[end]);
        Some(Term { is_open, ..self.apply(Either, a, b)? })
    }

    pub(super) fn not(&mut self, term: Term) -> Option<Term> {
        let ones = self.constant(u64::MAX, term.bits)?;
        Some(Term { is_open: term.mirrored().is_open, ..self.apply(Sub, ones, term)? })
    }

    /// Adds half the range if `is_signed`, which makes unsigned operations order values as signed ones do.
    pub(super) fn flipped(&mut self, term: Term, is_signed: bool) -> Option<Term> {
        match is_signed {
            true => Some(Term {
                is_open: term.is_open,
                ..self.with_constant(Add, term, 1 << (term.bits - 1))?
            }),
            false => Some(term),
        }
    }

    /// Truncates a number, or extends it with zeros.
    pub(super) fn resized(&mut self, term: Term, bits: u32) -> Option<Term> {
        // A constant's step does not say how wide it is, but needs no extension either.
        self.with_constant(Add, Term { bits, ..term }, 0)
    }

    pub(super) fn sign_extended(&mut self, term: Term, bits: u32) -> Option<Term> {
        let flipped = self.flipped(term, true)?;
        let extended = self.with_constant(Sub, Term { bits, ..flipped }, 1 << (term.bits - 1))?;
        Some(Term { is_open: term.is_open, ..extended })
    }

    /// A `Min` or a `Max`.
    pub(super) fn extreme(
        &mut self,
        operation: Operation,
        a: Term,
        b: Term,
        is_signed: bool,
    ) -> Option<Term> {
        let (a, b) = (self.flipped(a, is_signed)?, self.flipped(b, is_signed)?);
        let mut extreme = self.apply(operation, a, b)?;
        if is_signed {
            let (limited, free) = if operation == Min { (1, 0) } else { (0, 1) };
            extreme.is_open[limited] = a.is_open[limited] && b.is_open[limited];
            extreme.is_open[free] = a.is_open[free] || b.is_open[free];
        }
        self.flipped(extreme, is_signed)
    }

    pub(super) fn compare(&mut self, predicate: Predicate, a: Term, b: Term) -> Option<Term> {
        let (predicate, is_signed) = predicate.unsigned();
        let (a, b) = (self.flipped(a, is_signed)?, self.flipped(b, is_signed)?);
        match predicate {
            Predicate::BELOW => self.apply(Below, a, b),
            Predicate::ABOVE => self.apply(Below, b, a),
            Predicate::UNEQUAL => {
                let (less, more) = (self.apply(Below, a, b)?, self.apply(Below, b, a)?);
                self.apply(Or, less, Term { rises_with: 0, falls_with: 0, ..more })
            }
            _ => self.compare(predicate.inverse(), a, b).and_then(|fails| self.not(fails)),
        }
    }

    /// `term`, where it is known to compare so with `other`.
    pub(super) fn limited(
        &mut self,
        term: Term,
        predicate: Predicate,
        other: Term,
    ) -> Option<Term> {
        let (predicate, is_signed) = predicate.unsigned();
        let (operation, limit) = match predicate {
            Predicate::EQUAL => return Some(other),
            Predicate::UNEQUAL => {
                return Some(Term { is_open: term.is_open, ..self.apply(Except, term, other)? });
            }
            Predicate::AT_MOST => (Min, other),
            Predicate::AT_LEAST => (Max, other),
            // The limit is never the value that this would wrap, but its range may hold that.
            Predicate::BELOW => (Min, self.predecessor(other, is_signed)?),
            _ => {
                let mirrored = self.not(other)?;
                let before = self.predecessor(mirrored, is_signed)?;
                (Max, self.not(before)?)
            }
        };
        self.extreme(operation, term, limit, is_signed)
    }

    /// One less, unless the number is the least of its type.
    fn predecessor(&mut self, term: Term, is_signed: bool) -> Option<Term> {
        let flipped = self.flipped(term, is_signed)?;
        let less = Term { is_open: term.is_open, ..self.with_constant(Excess, flipped, 1)? };
        self.flipped(less, is_signed)
    }
}
