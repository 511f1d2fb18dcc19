//! Removes a branch to a special case for zero, where the general case gives the same.
//!
//! `skip(n)` asks for the next element if `n` is zero, and for the `n`th if it is not. On a GPU `n` is usually the
//! thread's index, so the branch diverges. It also hides from the range analysis that the first index is in range.

use super::speculate::is_pure;
use super::{Passes, THREAD};
use crate::Error;
use crate::analysis::forms::Forms;
use crate::analysis::induction::comparison;
use crate::analysis::values::width;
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

    let mut forms = Forms::new(module, [zero, other]);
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
