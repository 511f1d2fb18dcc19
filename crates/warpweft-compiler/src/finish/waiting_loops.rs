//! Finds the loops that might never end once another thread has ended early.
//!
//! In a kernel whose threads communicate, that is a loop whose exit depends on a value that may come from
//! another thread: the result of a shuffle, a vote or an atomic, or a load of memory that the kernel can
//! write.
//!
//! In any other kernel, a thread can only wait by reading a cell over and over. That loop changes
//! nothing that its exit depends on, and the optimiser often leaves it with no exit at all.

use std::collections::HashMap;

use super::dependences::{Dependences, Origin};
use crate::analysis::checks::is_vote;
use crate::analysis::loops::Loop;
use crate::analysis::spins::may_spin;
use crate::llvm::{AddressSpace, Block, Opcode, Value};

/// Why a loop might not end, which decides how often it polls for a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The loop waits with atomic reads or sleeps, so each iteration is slow.
    Spins,
    /// The loop waits in some other way.
    Computes,
    /// The loop only counts up to a bound that it got beforehand. Any failure that corrupted the bound has
    /// already happened.
    Counts,
}

/// The header and kind of each such loop in a function. `checks` lists the instructions before which a thread
/// already checks for a failure in its own block.
pub(super) fn find(
    dependences: &Dependences,
    communicates: bool,
    checks: &[Value],
) -> Vec<(Block, Kind)> {
    let Dependences { order, loops, .. } = dependences;
    let classify = |natural: &Loop| {
        let exit_branches = dependences.exit_branches(natural);
        let depends_on =
            |origin: &dyn Fn(Value) -> Origin| dependences.reach(exit_branches.clone(), origin);
        let from_others_unless = |is_exempt: &dyn Fn(Value) -> bool| {
            depends_on(&|value| match dependences.origin(value) {
                Origin::Found if is_exempt(value) => Origin::Derived,
                origin => origin,
            })
        };
        let is_in_each_iteration = |check: &Value| {
            natural.latches.iter().all(|&latch| natural.dominates(check.block(), latch))
        };
        if has_few_iterations(natural) {
            None
        } else if !depends_on(&|value| progress(natural, value)) {
            Some(kind(natural))
        } else if !communicates || !from_others_unless(&|_| false) {
            None
        } else if !from_others_unless(&|value| natural.is_invariant(value)) {
            Some(Kind::Counts)
        } else if checks.iter().any(is_in_each_iteration) && !from_others_unless(&is_from_own_block)
        {
            None
        } else {
            Some(kind(natural))
        }
    };
    let mut found: Vec<_> =
        loops.iter().filter_map(|natural| Some((natural.header, classify(natural)?))).collect();
    // An irreducible cycle is not analysed, and always gets a poll.
    let place: HashMap<_, _> = order.iter().copied().zip(0..).collect();
    for &block in order.iter().filter(|_| communicates) {
        for next in block.successors().into_iter().filter(|next| place[next] <= place[&block]) {
            let is_natural = loops.iter().any(|each| each.header == next && each.contains(block));
            if !is_natural && found.iter().all(|&(header, _)| header != next) {
                found.push((next, Kind::Computes));
            }
        }
    }
    found
}

/// Whether a value that comes from another thread is the result of a shuffle or a vote, or is in shared memory.
fn is_from_own_block(value: Value) -> bool {
    match value.callee() {
        Some(callee) if callee.is_assembly() => is_vote(&callee.assembly_text()),
        Some(callee) => callee.name().starts_with("llvm.nvvm.shfl"),
        None => {
            value.is(Opcode::LOAD) && value.operand(0).ty().address_space() == AddressSpace::SHARED
        }
    }
}

/// Classifies a value by whether the loop may change it by itself from one iteration to the next.
fn progress(natural: &Loop, value: Value) -> Origin {
    if natural.is_invariant(value) {
        return Origin::Harmless;
    }
    let is_carried = value.is(Opcode::PHI) && value.block() == natural.header;
    let may_be_private =
        value.is(Opcode::LOAD) && value.operand(0).ty().address_space() == AddressSpace::GENERIC;
    if is_carried || may_be_private || value.is_call() { Origin::Found } else { Origin::Derived }
}

fn kind(natural: &Loop) -> Kind {
    let sleeps = |callee: Value| match callee.is_assembly() {
        true => callee.assembly_text().starts_with("nanosleep"),
        false => callee.name() == "llvm.nvvm.nanosleep",
    };
    let spins =
        |instruction: Value| instruction.callee().is_some_and(sleeps) || may_spin(instruction);
    if natural.instructions().any(spins) { Kind::Spins } else { Kind::Computes }
}

/// Whether every iteration compares a counter with a constant that ends the loop within about a thousand.
fn has_few_iterations(natural: &Loop) -> bool {
    const FEW: i64 = 1024;
    let &[latch] = &natural.latches[..] else { return false };
    let bounds = |block: Block| {
        let (test, [then, otherwise]) = block.terminator().as_branch()?;
        let (predicate, _) = test.predicate()?.unsigned();
        let goes_on = match (natural.contains(then), natural.contains(otherwise)) {
            (true, false) => predicate,
            (false, true) => predicate.inverse(),
            _ => return None,
        };
        let (tested, limit) = (test.operand(0), test.operand(1).as_int()?);
        let is_tested = |phi: &Value| *phi == tested || phi.incoming_from(latch) == Some(tested);
        let counter = natural.header.phis().into_iter().find(is_tested)?;
        let next = counter.incoming_from(latch).filter(|next| next.is(Opcode::ADD))?;
        let step = next.operand(1).as_int().filter(|_| next.operand(0) == counter)?;
        let [(first, _), (second, _)] = counter.incoming()[..] else { return None };
        let start = first.as_int().or(second.as_int())?;
        // Signed and unsigned comparisons agree on the values that neither wrap nor look negative.
        let most = i64::MAX >> 64u32.saturating_sub(counter.ty().int_bits()?);
        let values = (i64::from(tested == next)..=FEW)
            .map_while(|iteration| start.checked_add(step.checked_mul(iteration)?));
        let mut values = values.take_while(|value| limit >= 0 && (0..=most).contains(value));
        values.find(|value| !goes_on.accepts(value.cmp(&limit)))
    };
    natural.blocks.iter().any(|&block| natural.dominates(block, latch) && bounds(block).is_some())
}
