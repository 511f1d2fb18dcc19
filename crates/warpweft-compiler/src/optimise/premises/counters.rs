//! Bounds a loop's counters.
//!
//! The loop's test is first brought into a form that counts upwards, unsigned. That bounds the tested
//! counter and the number of turns, which bounds every other counter.

use warpweft_image::Operation::*;

use super::terms::Term;
use super::translate::Translation;
use crate::llvm::{Predicate, Value};
use crate::optimise::induction::{Induction, Test};
use crate::optimise::loops::Loop;

/// What a test compares, in that form.
struct Ascent {
    first: Term,
    /// No value that is compared is greater, unless the first is.
    last: Term,
    step: Term,
    /// The condition under which that holds: that the value cannot step over its bound, or wrap.
    is_valid: Term,
}

impl Translation<'_, '_> {
    pub(super) fn counter(&mut self, of: &Loop, phi: Value) -> Option<Term> {
        let induction = Induction::new(self.scope.module, of)?;
        let (counter, test) = (induction.counter(phi)?, induction.test()?);
        let Ascent { first, last, step, is_valid } = self.ascent(&test)?;
        let value = if phi == test.counter.phi {
            let compared = self.terms.varying(first, last)?;
            let (compared, offset) = (self.turned(&test, compared)?, self.of(test.offset)?);
            self.terms.apply(Sub, compared, offset)?
        } else {
            // A loop whose counter stands still may never end.
            let (distance, zero) =
                (self.terms.apply(Excess, last, first)?, self.terms.constant(0, step.bits)?);
            let (turns, moves) =
                (self.terms.apply(Div, distance, step)?, self.terms.apply(Below, zero, step)?);
            let (turn, start) = (self.terms.varying(zero, turns)?, self.of(counter.start)?);
            let (turn, own_step) = (self.terms.resized(turn, start.bits)?, self.of(counter.step)?);
            let moved = self.terms.apply(Mul, turn, own_step)?;
            let value = self.terms.apply(Add, start, moved)?;
            self.terms.provided(value, moves)?
        };
        self.terms.provided(value, is_valid)
    }

    fn ascent(&mut self, test: &Test) -> Option<Ascent> {
        let (start, offset) = (self.of(test.counter.start)?, self.of(test.offset)?);
        let (first, bound) = (self.terms.apply(Add, start, offset)?, self.of(test.bound)?);
        let (first, bound) = (self.turned(test, first)?, self.turned(test, bound)?);
        let (step, zero) = (self.of(test.counter.step)?, self.terms.constant(0, start.bits)?);
        let step = if test.counts_down()? { self.terms.apply(Sub, zero, step)? } else { step };

        let (last, is_valid) = match test.predicate.unsigned().0 {
            Predicate::UNEQUAL => {
                test.counter.step.as_int().filter(|step| step.unsigned_abs() == 1)?;
                (bound, self.terms.compare(Predicate::AT_MOST, first, bound)?)
            }
            predicate => {
                let is_strict = matches!(predicate, Predicate::BELOW | Predicate::ABOVE);
                let greatest_going_on =
                    self.terms.with_constant(Excess, bound, is_strict.into())?;
                let room = self.terms.not(step)?;
                let has_room = self.terms.compare(Predicate::AT_MOST, greatest_going_on, room)?;
                (self.terms.apply(Add, greatest_going_on, step)?, has_room)
            }
        };
        Some(Ascent { first, last, step, is_valid })
    }

    /// Takes a value into the test's upward form, or back from it.
    fn turned(&mut self, test: &Test, term: Term) -> Option<Term> {
        let term = self.terms.flipped(term, test.predicate.unsigned().1)?;
        if test.counts_down()? { self.terms.not(term) } else { Some(term) }
    }
}
