//! Brings together the accesses to neighbouring elements that branches lie between, so that they can become a
//! [wide](super::widen) one.
//!
//! The vectoriser looks at one block at a time, and any `if` in the work on an element ends a block. Here the loads of 16
//! bytes move up to the first of them, and the stores down to the last, past branches that are certain to rejoin.

use std::collections::HashMap;

use super::Passes;
use super::unroll::is_plain_global;
use super::widen::{self, WIDEST};
use crate::Error;
use crate::analysis::loops;
use crate::analysis::progress::{between_fork_and_join, returns};
use crate::llvm::{AddressSpace, Block, Builder, Module, Opcode, Place, Value};

/// The most instructions from the first access of a group to its last, which bounds the time to test them.
const MAX_DISTANCE: usize = 4000;

/// A plain access to a buffer, at a constant offset from some address.
#[derive(Clone, Copy)]
struct Access {
    instruction: Value,
    base: Value,
    offset: i64,
    size: i64,
}

impl Access {
    fn of(module: &Module, instruction: Value) -> Option<Access> {
        let is_load = instruction.is(Opcode::LOAD);
        ((is_load || instruction.is(Opcode::STORE)) && is_plain_global(instruction))
            .then_some(())?;
        let (base, offset) =
            module.strip_offset(instruction.operand(instruction.address_operand()?));
        let value = if is_load { instruction } else { instruction.operand(0) };
        Some(Access { instruction, base, offset, size: module.size_of(value.ty()) as i64 })
    }

    fn is_load(self) -> bool {
        self.instruction.is(Opcode::LOAD)
    }

    /// Whether it may change places with an instruction.
    fn commutes_with(self, module: &Module, other: Value) -> bool {
        if !returns(other) {
            return false;
        } else if self.instruction.has_metadata("invariant.load") {
            return true;
        }
        let Some(address) = other.address_operand().map(|index| other.operand(index)) else {
            // A `memory` attribute of zero means `memory(none)`.
            let is_pure =
                |owner: Value| owner.attribute_value(Place::Function, "memory") == Some(0);
            let only_computes =
                |callee: Value| is_pure(other) || callee.is_function() && is_pure(callee);
            return !other.is(Opcode::FENCE) && other.callee().is_none_or(only_computes);
        };
        let Some(other) = Access::of(module, other) else {
            return address.ty().address_space() == AddressSpace::SHARED
                && other.ordering().is_none()
                && !other.is_volatile();
        };
        let function = self.instruction.function();
        let buffer = |access: Access| {
            let root = module.split_address(access.base).0;
            function.params().iter().position(|&param| param == root)
        };
        let are_apart = |(own, theirs): (usize, usize)| {
            own != theirs && [own, theirs].iter().any(|&param| function.param_has(param, "noalias"))
        };
        self.is_load() && other.is_load()
            || self.base == other.base
                && (self.offset.saturating_add(self.size) <= other.offset
                    || other.offset.saturating_add(other.size) <= self.offset)
            || buffer(self).zip(buffer(other)).is_some_and(are_apart)
    }
}

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let (module, dominators) = (passes.module(), loops::dominators(passes.function));
    // Each run has blocks that all run if its first does, each after the blocks that lie between it and the last.
    let (mut runs, mut ends) = (Vec::<Vec<(Vec<Block>, Block)>>::new(), HashMap::new());
    for block in loops::reverse_postorder(passes.function) {
        let link = dominators.immediate(block).and_then(|fork| {
            let between = between_fork_and_join(fork, block)?;
            Some((ends.remove(&fork)?, between.into_iter().filter(|&own| own != fork).collect()))
        });
        let (index, between) = link.unwrap_or_else(|| {
            runs.push(Vec::new());
            (runs.len() - 1, Vec::new())
        });
        runs[index].push((between, block));
        ends.insert(block, index);
    }
    let moved = |run: &Vec<_>| {
        groups(module, run).iter().filter_map(|group| gather(module, run, group)).count()
    };
    match runs.iter().filter(|run| run.len() > 1).map(moved).sum() {
        0usize => Ok(()),
        // A later pass could otherwise sink the loads again.
        _ => widen::combine(passes),
    }
}

/// The sets of narrow loads, and of narrow stores, that lie in the same 16 bytes and in several of a run's blocks.
fn groups(module: &Module, run: &[(Vec<Block>, Block)]) -> Vec<Vec<Access>> {
    let (mut groups, mut places) = (Vec::<Vec<Access>>::new(), HashMap::new());
    let certain = run.iter().flat_map(|(_, block)| block.instructions());
    for access in certain.filter_map(|each| Access::of(module, each)).filter(|own| own.size <= 4) {
        let key = (access.is_load(), access.base, access.offset.div_euclid(WIDEST as i64));
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(access);
    }
    groups.retain(|group| {
        let is_aligned = |own: &Access| own.instruction.alignment() > own.size as u64;
        group[0].instruction.block() != group[group.len() - 1].instruction.block()
            && group.iter().any(is_aligned)
    });
    groups
}

/// Moves a group into one block, if all of it can go there.
fn gather(module: &Module, run: &[(Vec<Block>, Block)], group: &[Access]) -> Option<()> {
    let blocks = run.iter().flat_map(|(between, block)| between.iter().chain([block]));
    let order = Vec::from_iter(blocks.flat_map(|block| block.instructions()));
    let place = |access: &Access| order.iter().position(|&each| each == access.instruction);
    let (first, last) = (&group[0], &group[group.len() - 1]);
    let (start, end) = (place(first)?, place(last)?);
    (end - start <= MAX_DISTANCE).then_some(())?;
    for access in group {
        let own = place(access)?;
        let passed = if access.is_load() { &order[start..own] } else { &order[own..end] };
        let is_member = |other: &Value| group.iter().any(|own| own.instruction == *other);
        let mut others = passed.iter().filter(|other| !is_member(other));
        others.all(|&other| access.commutes_with(module, other)).then_some(())?;
    }
    let anchor = if first.is_load() { first.instruction } else { last.instruction };
    for access in group.iter().filter(|access| access.instruction != anchor) {
        if access.is_load() {
            let address = Builder::before(anchor).offset(access.base, access.offset as u64);
            access.instruction.set_operand(0, address);
        }
        access.instruction.move_before(anchor);
    }
    Some(())
}
