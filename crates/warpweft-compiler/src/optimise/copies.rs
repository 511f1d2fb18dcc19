//! Helpers for the passes that copy a loop's blocks.

use crate::analysis::induction::Induction;
use crate::analysis::loops::Loop;
use crate::llvm::{Block, Builder, Copies, Opcode, Value};

pub(super) fn opens_scope(instruction: Value) -> bool {
    instruction.callee_name().as_deref() == Some("llvm.experimental.noalias.scope.decl")
}

/// Removes the `noalias` scopes of calls that were inlined into a loop. They hold only within one call, but
/// copies of the body would claim that they hold between iterations too.
pub(super) fn remove_alias_scopes(loop_: &Loop) {
    if loop_.instructions().any(opens_scope) {
        for instruction in loop_.instructions() {
            instruction.remove_metadata("alias.scope");
            instruction.remove_metadata("noalias");
        }
    }
}

/// Replaces a loop that never starts more than `count` iterations by that many copies of its body.
pub(super) fn unroll_fully(induction: &Induction, count: u64) -> Option<()> {
    let Induction { loop_, preheader, latch, .. } = *induction;
    let (phis, mut values, nexts) = induction.carried()?;
    remove_alias_scopes(loop_);
    latch.terminator().remove_metadata("llvm.loop");
    let (jump, start, never) =
        (preheader.terminator(), loop_.header.insert_before(), loop_.header.insert_before());
    // The next `simplifycfg` removes the original loop, which is now unreachable.
    Builder::before(jump).branch(induction.module.context().int(1).all_ones(), start, loop_.header);
    jump.erase();
    Builder::at_end(start).jump(never);
    Builder::at_end(never).unreachable();
    let mut last = (start.terminator(), never);
    for _ in 0..count {
        let mut body = Copies::default();
        phis.iter().zip(&values).for_each(|(&phi, &value)| body.substitute(phi, value));
        body.copy(&loop_.blocks, loop_.header);
        last.0.retarget(last.1, body.block(loop_.header));
        values = nexts.iter().map(|&next| body.of(next)).collect();
        last = (body.block(latch).terminator(), body.block(loop_.header));
    }
    last.0.retarget(last.1, never);
    Some(())
}

/// Unrolls a loop `count` times, keeping the exit tests in every copy of the body.
pub(super) fn unroll_with_exits(induction: &Induction, count: u64) -> Option<()> {
    /// The most instructions in all the copies.
    const MAX_SIZE: u64 = 20_000;
    let Induction { loop_, latch, .. } = *induction;
    let (phis, _, nexts) = induction.carried()?;
    (count * loop_.instructions().count() as u64 <= MAX_SIZE).then_some(())?;
    remove_alias_scopes(loop_);
    let (mut values, mut bodies) = (nexts.clone(), Vec::new());
    latch.terminator().remove_metadata("llvm.loop");
    for _ in 1..count {
        let mut body = Copies::default();
        phis.iter().zip(&values).for_each(|(&phi, &value)| body.substitute(phi, value));
        body.copy(&loop_.blocks, loop_.header);
        values = nexts.iter().map(|&next| body.of(next)).collect();
        bodies.push((body.block(loop_.header), body.block(latch)));
    }
    let mut last = (loop_.header, latch);
    for body in bodies {
        last.1.terminator().retarget(last.0, body.0);
        last = body;
    }
    last.1.terminator().retarget(last.0, loop_.header);
    last.1.terminator().set_loop_property("llvm.loop.unroll.disable", None);
    let renewed =
        phis.iter().zip(values).map(|(phi, next)| phi.with_incoming(latch, Some((next, last.1))));
    phis.iter().zip(Vec::from_iter(renewed)).for_each(|(old, new)| old.replace(new));
    Some(())
}

/// Demotes to stack slots the values that are live out of `blocks`, so that the blocks can be copied. LLVM's
/// `mem2reg` then builds the phis that are needed.
pub(super) fn demote_live_outs(blocks: &[Block]) {
    for value in blocks.iter().flat_map(|block| block.instructions()) {
        let mut uses = Vec::new();
        for user in value.users() {
            let operands =
                user.operands().into_iter().enumerate().filter(|&(_, operand)| operand == value);
            let place = |index: usize| {
                if user.is(Opcode::PHI) { user.incoming()[index].1.terminator() } else { user }
            };
            uses.extend(
                operands
                    .map(|(index, _)| (user, index, place(index)))
                    .filter(|(.., place)| !blocks.contains(&place.block())),
            );
        }
        if uses.is_empty() {
            continue;
        }
        let slot = Builder::at_start(value.function()).slot(value.ty());
        Builder::after(value).store(value, slot);
        // A phi must have one value for a block that it lists twice.
        let mut loads = std::collections::HashMap::new();
        for (user, index, place) in uses {
            user.set_operand(
                index,
                *loads
                    .entry(place)
                    .or_insert_with(|| Builder::before(place).load(value.ty(), slot)),
            );
        }
    }
}
