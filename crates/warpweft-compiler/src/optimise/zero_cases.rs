//! Removes a branch to a special case for zero, where the general case gives the same.
//!
//! `skip(n)` asks for the next element if `n` is zero, and for the `n`th if it is not. On a GPU `n` is usually the
//! thread's index, so the branch diverges. It also hides from the range analysis that the first index is in range.

use super::speculate::is_pure;
use super::{Passes, THREAD};
use crate::Error;
use crate::analysis::addresses::Offset;
use crate::analysis::induction::comparison;
use crate::analysis::polynomial::{Atom, Polynomial};
use crate::analysis::values::{arithmetic, width};
use crate::llvm::{Block, Builder, Module, Opcode, Predicate, Value};

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let blocks = passes.function.blocks().into_iter();
    match blocks.filter_map(|block| remove(passes.module(), block)).count() {
        0 => Ok(()),
        _ => passes.run(THREAD),
    }
}

fn remove(module: &Module, block: Block) -> Option<()> {
    let (condition, arms) = block.terminator().as_branch()?;
    let (predicate, zero, other) = comparison(condition, true)?;
    let is_zero = predicate == Predicate::EQUAL;
    (predicate.is_equality() && other.is_zero() && width(zero).is_some()).then_some(())?;
    let [special, general] = if is_zero { arms } else { [arms[1], arms[0]] };
    let is_simple = |arm: Block| {
        let is_harmless = |step: Value| {
            is_pure(step)
                || step == arm.terminator()
                || step.callee_name().as_deref() == Some("llvm.assume")
        };
        arm != block
            && arm.predecessors() == [block]
            && arm.instructions().into_iter().all(is_harmless)
    };
    (is_simple(special) && is_simple(general)).then_some(())?;

    let mut forms = Forms { module, zero, steps: 0, leaves: Vec::new() };
    let (test, [then, otherwise]) = general.terminator().as_branch()?;
    let (own_test, own_targets) = special.terminator().as_branch()?;
    let truth = own_targets == [then, otherwise];
    (then != otherwise && (truth || own_targets == [otherwise, then])).then_some(())?;
    let are_alike = [true, false].into_iter().any(|wanted| {
        let (order, own_order) =
            (forms.below(test, wanted), forms.below(own_test, wanted == truth));
        order.iter().any(|order| own_order.contains(order))
    });
    let phis = [then, otherwise].into_iter().flat_map(Block::phis);
    let is_same = |phi: Value| {
        let [own, other] =
            [special, general].map(|arm| phi.incoming_from(arm).map(|value| forms.of(value)));
        own == other && own.is_some_and(|own| !own.is_lost())
    };
    (are_alike && Vec::from_iter(phis).into_iter().all(is_same)).then_some(())?;

    // What the general case says of its values may hold only because it did not get a zero.
    for step in general.instructions().into_iter().filter(|&step| step != general.terminator()) {
        let (builder, operand) = (Builder::before(step), |index| step.operand(index));
        match (step.opcode()?, step.predicate()) {
            (_, Some(predicate)) => {
                step.replace(builder.compare(predicate, operand(0), operand(1)))
            }
            (Opcode::CALL, _) if !step.is_used() => step.erase(),
            (opcode @ (Opcode::ADD | Opcode::SUB | Opcode::MUL), _) => {
                step.replace(builder.binary(opcode, operand(0), operand(1)));
            }
            _ => {}
        }
    }
    block.terminator().set_condition(condition.ty().constant((!is_zero).into()));
    Some(())
}

/// Writes values as polynomials, modulo 2^64, in the case that one value is zero.
struct Forms<'a> {
    module: &'a Module,
    zero: Value,
    steps: u32,
    /// The value of each atom, from the first.
    leaves: Vec<Value>,
}

impl Forms<'_> {
    fn of(&mut self, value: Value) -> Polynomial {
        const MOST_STEPS: u32 = 200;
        self.steps += 1;
        let number = value.as_int().filter(|_| width(value) == Some(64));
        // A narrower integer stands for its extension with zeros.
        let leaf = if value.is(Opcode::ZEXT) { value.operand(0) } else { value };
        if let Some(number) = (leaf == self.zero).then_some(0).or(number) {
            return i128::from(number).into();
        } else if self.steps > MOST_STEPS {
            return Atom::LOST.into();
        } else if let Some(form) = value.is_instruction().then(|| self.compute(value)).flatten() {
            return form.wrapped(64);
        }
        let place = self.leaves.iter().position(|&known| known == leaf).unwrap_or_else(|| {
            self.leaves.push(leaf);
            self.leaves.len() - 1
        });
        Atom(place as u32 + 1).into()
    }

    fn compute(&mut self, value: Value) -> Option<Polynomial> {
        if value.is(Opcode::GEP) {
            let (offset, base) = (Offset::of(self.module, value)?, self.of(value.operand(0)));
            return offset.indices.iter().try_fold(
                base + i128::from(offset.constant),
                |sum, &(scale, index)| {
                    (width(index) == Some(64)).then(|| sum + self.of(index) * i128::from(scale))
                },
            );
        }
        let name = value.opcode()?.name().filter(|_| width(value) == Some(64))?;
        ["add", "sub", "mul"].contains(&name).then_some(())?;
        arithmetic(name, self.of(value.operand(0)), self.of(value.operand(1)))
    }

    /// The pairs such that a test is `wanted` just where the first is below the second.
    fn below(&mut self, test: Value, wanted: bool) -> Vec<[Polynomial; 2]> {
        let tested = comparison(test, wanted).filter(|(_, left, _)| width(*left).is_some());
        let Some((predicate, left, right)) = tested else { return Vec::new() };
        let [left, right] = [left, right].map(|side| self.of(side));
        match predicate {
            _ if left.is_lost() || right.is_lost() => Vec::new(),
            Predicate::BELOW => vec![[left, right]],
            Predicate::ABOVE => vec![[right, left]],
            Predicate::UNEQUAL => {
                Vec::from([&left - &right, &right - &left].map(|gap| [0.into(), gap.wrapped(64)]))
            }
            _ => Vec::new(),
        }
    }
}
