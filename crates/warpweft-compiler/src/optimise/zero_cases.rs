//! Removes a branch to a special case for zero, where the general case gives the same result.
//!
//! `skip(n)` asks for the next element if `n` is zero, and for the `n`th if it is not. On a GPU `n` is usually the
//! thread's index, so the branch diverges. It also hides from the range analysis that the first index is in range.

use super::speculate::{flagged_beyond, is_pure};
use super::{Passes, THREAD};
use crate::Error;
use crate::analysis::forms::Forms;
use crate::analysis::induction::comparison;
use crate::analysis::values::width;
use crate::llvm::{Block, Module, Predicate, Value};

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
    are_alike.then_some(())?;
    // The flags in the general case may hold only because it never gets a zero.
    let mut flagged = flagged_beyond(test, &[zero, own_test])?;
    for phi in [then, otherwise].into_iter().flat_map(Block::phis) {
        let (own, other) = (phi.incoming_from(special)?, phi.incoming_from(general)?);
        let form = forms.of(own);
        (form == forms.of(other) && !form.is_lost()).then_some(())?;
        flagged.extend(flagged_beyond(other, &[zero, own_test, own])?);
    }
    flagged.into_iter().for_each(Value::drop_flags);
    // The rest of the general case's block only computes its assumptions.
    let steps = general.instructions().into_iter().rev().skip(1);
    steps.filter(|step| !step.is_used()).for_each(Value::erase);
    block.terminator().set_condition(condition.ty().constant((!is_zero).into()));
    Some(())
}
