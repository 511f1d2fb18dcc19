//! What the passes that copy a loop's blocks have in common.

use crate::analysis::induction::Induction;
use crate::analysis::loops::Loop;
use crate::llvm::{Block, Builder, Copies, Opcode, Value};

pub(super) fn opens_scope(instruction: Value) -> bool {
    instruction.callee_name().as_deref() == Some("llvm.experimental.noalias.scope.decl")
}

/// The references that an inlined function took are apart only within that call. Copies of a loop's
/// body would claim that they are apart from the next iteration's too.
pub(super) fn forget_scopes(of: &Loop) {
    if of.instructions().any(opens_scope) {
        for instruction in of.instructions() {
            instruction.remove_metadata("alias.scope");
            instruction.remove_metadata("noalias");
        }
    }
}

/// Replaces a loop that never starts more than `count` iterations by that many copies of its body.
pub(super) fn unroll_fully(induction: &Induction, count: u64) -> Option<()> {
    let Induction { of, preheader, latch, .. } = *induction;
    let (phis, mut values, nexts) = induction.carried()?;
    forget_scopes(of);
    latch.terminator().remove_metadata("llvm.loop");
    let (jump, start, never) =
        (preheader.terminator(), of.header.insert_before(), of.header.insert_before());
    // The next tidying removes the loop that is branched past.
    Builder::before(jump).branch(induction.module.context().int(1).all_ones(), start, of.header);
    jump.erase();
    Builder::at_end(start).jump(never);
    Builder::at_end(never).unreachable();
    let mut last = (start.terminator(), never);
    for _ in 0..count {
        let mut body = Copies::default();
        phis.iter().zip(&values).for_each(|(&phi, &value)| body.substitute(phi, value));
        body.copy(&of.blocks, of.header);
        last.0.retarget(last.1, body.block(of.header));
        values = nexts.iter().map(|&next| body.of(next)).collect();
        last = (body.block(latch).terminator(), body.block(of.header));
    }
    last.0.retarget(last.1, never);
    Some(())
}

/// Makes one turn of a loop run `count` copies of its body, each of which can leave it as the first does.
pub(super) fn unroll_with_exits(induction: &Induction, count: u64) -> Option<()> {
    /// The most instructions in all the copies.
    const LARGEST: u64 = 20_000;
    let Induction { of, latch, .. } = *induction;
    let (phis, _, nexts) = induction.carried()?;
    (count * of.instructions().count() as u64 <= LARGEST).then_some(())?;
    forget_scopes(of);
    let (mut values, mut bodies) = (nexts.clone(), Vec::new());
    latch.terminator().remove_metadata("llvm.loop");
    for _ in 1..count {
        let mut body = Copies::default();
        phis.iter().zip(&values).for_each(|(&phi, &value)| body.substitute(phi, value));
        body.copy(&of.blocks, of.header);
        values = nexts.iter().map(|&next| body.of(next)).collect();
        bodies.push((body.block(of.header), body.block(latch)));
    }
    let mut last = (of.header, latch);
    for body in bodies {
        last.1.terminator().retarget(last.0, body.0);
        last = body;
    }
    last.1.terminator().retarget(last.0, of.header);
    last.1.terminator().set_loop_property("llvm.loop.unroll.disable", None);
    let renewed =
        phis.iter().zip(values).map(|(phi, next)| phi.with_incoming(latch, Some((next, last.1))));
    phis.iter().zip(Vec::from_iter(renewed)).for_each(|(old, new)| old.replace(new));
    Some(())
}

/// Has the code outside `blocks` get their values through stack slots, so that the blocks can be copied.
/// LLVM's `mem2reg` then makes the phis that are needed.
pub(super) fn pass_through_memory(blocks: &[Block]) {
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
        let after = std::iter::successors(value.next(), |next| next.next())
            .find(|next| !next.is(Opcode::PHI));
        Builder::before(after.expect("a block has a terminator")).store(value, slot);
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
