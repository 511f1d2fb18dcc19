//! Finds the loops that might never end once another thread has ended early.
//!
//! In a kernel whose threads communicate, that is a loop whose exit depends, through data or through
//! branches, on a value that may come from another thread: the result of a shuffle, a vote or an atomic,
//! or a load of memory that the kernel can write. Values that pass through memory or calls are not
//! followed, and count as such. Branches to a panic are neither exits nor dependences.
//!
//! In any other kernel, a thread can only wait by reading a cell over and over. That loop changes
//! nothing that its exit depends on, and the optimiser often leaves it with no exit at all.

use std::collections::{HashMap, HashSet};

use warpweft_image::Access;

use super::facts::may_spin;
use crate::graph;
use crate::llvm::{AddressSpace, Block, Opcode, Value};
use crate::optimise::loops::{self, Loop};
use crate::plan::Kernel;

/// What a loop's turns are like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// It reads atomically or sleeps, so each is slow.
    Spins,
    Computes,
}

/// The first block of each such loop. `kernel` is the one whose entry `function` is, if any.
pub(super) fn find(
    function: Value,
    kernel: Option<&Kernel>,
    communicates: bool,
) -> Vec<(Block, Kind)> {
    let (order, loops) = (loops::reverse_postorder(function), loops::find(function));
    let mut found = Vec::new();
    if !loops.is_empty() {
        let mut flow = Flow::new(function, kernel, &order, &loops);
        for natural in loops.iter() {
            let waits = if communicates { flow.depends_on_others(natural) } else { flow.idles(natural) };
            if waits && !has_few_turns(natural) {
                found.push((natural.header, kind(natural)));
            }
        }
    }
    // A cycle with several entries is not analysed.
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

fn kind(natural: &Loop) -> Kind {
    let sleeps = |callee: Value| match callee.is_assembly() {
        true => callee.assembly_text().starts_with("nanosleep"),
        false => callee.name() == "llvm.nvvm.nanosleep",
    };
    let spins = |instruction: Value| instruction.callee().is_some_and(sleeps) || may_spin(instruction);
    if natural.instructions().any(spins) { Kind::Spins } else { Kind::Computes }
}

/// Whether each turn compares a counter with a constant that ends the loop within a thousand turns.
fn has_few_turns(natural: &Loop) -> bool {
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
        // Among values that no type of counter wraps or reads as negative, all comparisons agree.
        let most = i64::MAX >> 64u32.saturating_sub(counter.ty().int_bits()?);
        let values = (i64::from(tested == next)..=FEW)
            .map_while(|turn| start.checked_add(step.checked_mul(turn)?));
        let mut values = values.take_while(|value| limit >= 0 && (0..=most).contains(value));
        values.find(|value| !goes_on.accepts(value.cmp(&limit)))
    };
    natural.blocks.iter().any(|&block| natural.dominates(block, latch) && bounds(block).is_some())
}

/// The dependences among one function's values.
struct Flow<'a> {
    loops: &'a [Loop],
    dominators: HashMap<Block, Block>,
    /// The blocks from which every path leads to a panic.
    doomed: HashSet<Block>,
    is_entry: bool,
    /// The entry's parameters that point at memory which nothing writes.
    read_only: Vec<Value>,
    /// Values that are known not to depend on another thread.
    own: HashSet<Value>,
}

impl<'a> Flow<'a> {
    fn new(function: Value, kernel: Option<&Kernel>, order: &[Block], loops: &'a [Loop]) -> Self {
        let mut doomed = HashSet::new();
        for &block in order.iter().rev() {
            let returns = block.terminator().is(Opcode::RET);
            if !returns && block.successors().iter().all(|next| doomed.contains(next)) {
                doomed.insert(block);
            }
        }
        let params = kernel.iter().flat_map(|kernel| kernel.spec.params.iter().zip(kernel.values(function)));
        let read_only = params
            .filter(|(param, _)| param.access.is_none_or(|access| access == Access::Read))
            .flat_map(|(_, values)| values)
            .collect();
        let (dominators, is_entry) = (loops::dominators(function), kernel.is_some());
        Flow { loops, dominators, doomed, is_entry, read_only, own: HashSet::new() }
    }

    /// Whether a loop's end depends on another thread.
    fn depends_on_others(&mut self, natural: &Loop) -> bool {
        let deciders = self.deciders(natural);
        if deciders.is_empty() {
            return true;
        }
        let (mut seen, mut pending) = (HashSet::new(), deciders);
        while let Some(value) = pending.pop() {
            if !self.own.contains(&value) && seen.insert(value) {
                if self.may_come_from_others(value) {
                    return true;
                }
                pending.extend(self.sources(value));
            }
        }
        self.own.extend(seen);
        false
    }

    /// Whether a loop's end depends on nothing that it carries from turn to turn, or keeps in its own memory.
    fn idles(&self, natural: &Loop) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), self.deciders(natural));
        while let Some(value) = pending.pop() {
            if !natural.is_invariant(value) && seen.insert(value) {
                let is_carried = value.is(Opcode::PHI) && value.block() == natural.header;
                let is_private = value.is(Opcode::LOAD)
                    && value.operand(0).ty().address_space() == AddressSpace::GENERIC;
                if is_carried || is_private || value.is_call() {
                    return false;
                }
                pending.extend(self.sources(value));
            }
        }
        true
    }

    /// The branches that decide when a loop ends: its exits, and those that can pass an exit by.
    fn deciders(&self, natural: &Loop) -> Vec<Value> {
        let leaves = |next: &Block| !natural.contains(*next) && !self.doomed.contains(next);
        let mut deciders = Vec::new();
        for &exit in natural.blocks.iter().filter(|block| block.successors().iter().any(leaves)) {
            deciders.push(exit.terminator());
            if !natural.latches.iter().all(|&latch| natural.dominates(exit, latch)) {
                deciders.extend(self.branches_between(natural.header, exit.predecessors()));
            }
        }
        deciders
    }

    /// The branches on the paths from `start`, which dominates them, to the ends of `ends`.
    fn branches_between(&self, start: Block, ends: Vec<Block>) -> Vec<Value> {
        let (mut seen, mut pending, mut branches) = (HashSet::new(), ends, Vec::new());
        while let Some(block) = pending.pop() {
            if !seen.insert(block) {
                continue;
            }
            if block.successors().iter().filter(|next| !self.doomed.contains(next)).count() > 1 {
                branches.push(block.terminator());
            }
            if block != start {
                pending.extend(block.predecessors());
            }
        }
        branches
    }

    /// The values and branches that an instruction's result depends on directly.
    fn sources(&self, value: Value) -> Vec<Value> {
        if !value.is_instruction() {
            return Vec::new();
        }
        let (block, mut sources) = (value.block(), value.operands());
        sources.retain(|source| source.is_instruction() || block.function().params().contains(source));
        // What a loop leaves behind depends on when it ended.
        let was_left = |natural: &&Loop| {
            !natural.contains(block) && sources.iter().any(|&source| !natural.is_invariant(source))
        };
        let ends: Vec<_> = self.loops.iter().filter(was_left).flat_map(|left| self.deciders(left)).collect();
        sources.extend(ends);
        if value.is(Opcode::PHI) {
            let (mut entries, mut latches) = (block.predecessors(), Vec::new());
            if let Some(natural) = self.loops.iter().find(|natural| natural.header == block) {
                (latches, entries) = entries.into_iter().partition(|&from| natural.contains(from));
            }
            for (start, ends) in [(self.dominators.get(&block), entries), (Some(&block), latches)] {
                let choices: HashSet<_> = ends.iter().map(|&end| value.incoming_from(end)).collect();
                if let Some(&start) = start.filter(|_| choices.len() > 1) {
                    sources.extend(self.branches_between(start, ends));
                }
            }
        }
        sources
    }

    fn may_come_from_others(&self, value: Value) -> bool {
        match value.opcode() {
            // It is a parameter.
            None => !self.is_entry,
            Some(Opcode::ATOMIC_RMW | Opcode::CMP_XCHG) => true,
            _ if value.is(Opcode::LOAD) || value.is_masked_load() => {
                !value.has_metadata("invariant.load") && !self.is_read_only(value.operand(0))
            }
            // Shuffles, votes and all PTX that is not pure are convergent.
            _ => value.callee().is_some_and(|callee| match callee.is_assembly() {
                true => value.is_marked("convergent") || !value.is_marked("willreturn"),
                false => !callee.is_intrinsic() || callee.is_marked("convergent"),
            }),
        }
    }

    /// Whether all that an address can point into stays as it is while the kernel runs.
    fn is_read_only(&self, address: Value) -> bool {
        let bases = |pointer: Value| match pointer.opcode() {
            Some(Opcode::GEP | Opcode::ADDRESS_SPACE_CAST | Opcode::FREEZE) => vec![pointer.operand(0)],
            Some(Opcode::SELECT) => pointer.operands().split_off(1),
            Some(Opcode::PHI) => pointer.operands(),
            _ => Vec::new(),
        };
        graph::closure(&[address], bases).into_iter().all(|pointer| {
            !bases(pointer).is_empty()
                || self.read_only.contains(&pointer)
                || pointer.is_variable()
                    && (pointer.is_read_only()
                        || pointer.ty().address_space() == AddressSpace::CONSTANT)
        })
    }
}
