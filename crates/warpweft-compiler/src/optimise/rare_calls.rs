//! Joins two branches on one condition that make the same rare call.
//!
//! The sine and the cosine of an angle each branch to reduce it, if it is huge. LLVM threads no jumps on a GPU, so
//! it does not see that both get the same result, and computes all that follows twice.

use super::speculate::is_pure;
use super::{Passes, TIDY};
use crate::Error;
use crate::analysis::loops::{self, Dominators};
use crate::llvm::{Block, Builder, Opcode, Place, Value};

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let blocks = loops::reverse_postorder(passes.function).into_iter();
    let detours = Vec::from_iter(blocks.filter_map(Detour::through));
    if detours.len() < 2 {
        return Ok(());
    }
    let dominators = loops::dominators(passes.function);
    let (mut kept, mut has_changed) = (Vec::<Detour>::new(), false);
    for later in detours {
        match kept.iter().find_map(|earlier| earlier.absorb(&later, &dominators)) {
            Some(()) => has_changed = true,
            None => kept.push(later),
        }
    }
    if has_changed { passes.run(&format!("early-cse,{TIDY}")) } else { Ok(()) }
}

/// A block between `fork` and `join` that `fork` may skip, and that calls a cold, pure function.
struct Detour {
    call: Value,
    fork: Block,
    join: Block,
}

impl Detour {
    fn through(arm: Block) -> Option<Detour> {
        let is_rare = |callee: Value| {
            callee.is_function()
                && callee.is_marked("cold")
                && callee.attribute_value(Place::Function, "memory") == Some(0)
        };
        let call =
            arm.instructions().into_iter().find(|call| call.callee().is_some_and(is_rare))?;
        let (&[fork], &[join]) = (&arm.predecessors()[..], &arm.successors()[..]) else {
            return None;
        };
        let (_, targets) = fork.terminator().as_branch()?;
        (targets.contains(&join) && join.predecessors().len() == 2).then_some(Detour {
            call,
            fork,
            join,
        })
    }

    /// The condition, and its value where the call is made.
    fn condition(&self) -> Option<(Value, bool)> {
        let (condition, [then, _]) = self.fork.terminator().as_branch()?;
        Some((condition, then != self.join))
    }

    /// Moves the instructions and phis of a later detour into this detour, if both are taken under the same condition.
    fn absorb(&self, later: &Detour, dominators: &Dominators) -> Option<()> {
        let (arm, later_arm, phis) = (self.call.block(), later.call.block(), later.join.phis());
        let mut steps = later_arm.instructions();
        steps.retain(|&step| step != later.call && step != later_arm.terminator());
        let is_ready = |value: Value| {
            !value.is_instruction()
                || value.block() == later_arm
                || dominators.dominates(value.block(), self.fork)
        };
        (self.condition() == later.condition()
            && self.call.operands() == later.call.operands()
            && dominators.dominates(self.join, later.fork)
            && steps.iter().all(|&step| is_pure(step) && !step.is(Opcode::CALL))
            && steps.iter().chain(&phis).flat_map(|step| step.operands()).all(is_ready))
        .then_some(())?;
        later.call.replace(self.call);
        steps.into_iter().for_each(|step| step.move_before(arm.terminator()));
        for phi in phis {
            let early = Builder::before(self.join.instructions()[0]).phi(phi.ty());
            for (value, from) in phi.incoming() {
                early.add_incoming(value, if from == later_arm { arm } else { self.fork });
            }
            phi.replace(early);
        }
        Some(())
    }
}
