//! Data and control dependences within a function.
//!
//! Values that pass through memory or calls are not followed, and count as coming from another thread unless
//! the memory is read-only. A branch to a panic is ignored, since the thread then ends.

use std::collections::HashSet;

use warpweft_image::Access;

use crate::analysis::loops::{self, Dominators, Loop};
use crate::analysis::{checks, graph};
use crate::llvm::{AddressSpace, Block, Opcode, Value};
use crate::model::Kernel;

/// The classification of a value in a search of dependences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// The value is one that the search looks for.
    Found,
    /// The value does not match, whatever it depends on.
    Harmless,
    /// The value matches if one of its sources does.
    Derived,
}

/// The dependences among one function's values.
pub(super) struct Dependences {
    /// The blocks, in reverse postorder.
    pub order: Vec<Block>,
    pub loops: Vec<Loop>,
    dominators: Dominators,
    /// The blocks from which every path leads to a panic.
    panicking: HashSet<Block>,
    params: Vec<Value>,
    is_entry: bool,
    /// The entry's parameters that point at memory which nothing writes.
    read_only: Vec<Value>,
}

impl Dependences {
    /// `kernel` is set if `function` is that kernel's entry.
    pub fn new(function: Value, kernel: Option<&Kernel>) -> Self {
        let order = loops::reverse_postorder(function);
        let panicking = checks::panicking_blocks(function);
        let params =
            kernel.iter().flat_map(|kernel| kernel.spec.params.iter().zip(kernel.values(function)));
        let read_only = params
            .filter(|(param, _)| param.access.is_none_or(|access| access == Access::Read))
            .flat_map(|(_, values)| values)
            .collect();
        Dependences {
            order,
            loops: loops::find(function),
            dominators: loops::dominators(function),
            panicking,
            params: function.params(),
            is_entry: function.is_kernel(),
            read_only,
        }
    }

    /// The blocks from which a thread can go on without a panic.
    pub fn live_blocks(&self) -> impl Iterator<Item = Block> {
        self.order.iter().copied().filter(|block| !self.panicking.contains(block))
    }

    /// Whether any of `roots` is, or depends on, a value that `origin` finds.
    pub fn reach(&self, roots: Vec<Value>, origin: impl Fn(Value) -> Origin) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), roots);
        while let Some(value) = pending.pop() {
            match seen.insert(value).then(|| origin(value)) {
                Some(Origin::Found) => return true,
                Some(Origin::Derived) => pending.extend(self.sources(value)),
                _ => {}
            }
        }
        false
    }

    /// Classifies a value in a search for the values that may come from another thread.
    pub fn origin(&self, value: Value) -> Origin {
        if self.may_come_from_others(value) { Origin::Found } else { Origin::Derived }
    }

    /// The branches that decide when a loop ends: its exits, and the branches that can bypass an exit.
    pub fn exit_branches(&self, natural: &Loop) -> Vec<Value> {
        let leaves = |next: &Block| !natural.contains(*next) && !self.panicking.contains(next);
        let mut exit_branches = Vec::new();
        for &exit in natural.blocks.iter().filter(|block| block.successors().iter().any(leaves)) {
            exit_branches.push(exit.terminator());
            if !natural.latches.iter().all(|&latch| natural.dominates(exit, latch)) {
                exit_branches.extend(self.branches_between(natural.header, exit.predecessors()));
            }
        }
        exit_branches
    }

    /// The branches on the paths from `start`, which dominates them, to the ends of `ends`.
    fn branches_between(&self, start: Block, ends: Vec<Block>) -> Vec<Value> {
        let (mut seen, mut pending, mut branches) = (HashSet::new(), ends, Vec::new());
        while let Some(block) = pending.pop() {
            if !seen.insert(block) {
                continue;
            }
            if block.successors().iter().filter(|next| !self.panicking.contains(next)).count() > 1 {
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
        sources.retain(|source| source.is_instruction() || self.params.contains(source));
        // A value that is live out of a loop depends on when the loop ended.
        let was_left = |natural: &&Loop| {
            !natural.contains(block) && sources.iter().any(|&source| !natural.is_invariant(source))
        };
        let ends: Vec<_> =
            self.loops.iter().filter(was_left).flat_map(|left| self.exit_branches(left)).collect();
        sources.extend(ends);
        if value.is(Opcode::PHI) {
            let (mut entries, mut latches) = (block.predecessors(), Vec::new());
            if let Some(natural) = self.loops.iter().find(|natural| natural.header == block) {
                (latches, entries) = entries.into_iter().partition(|&from| natural.contains(from));
            }
            for (start, ends) in
                [(self.dominators.immediate(block), entries), (Some(block), latches)]
            {
                let choices: HashSet<_> =
                    ends.iter().map(|&end| value.incoming_from(end)).collect();
                if let Some(start) = start.filter(|_| choices.len() > 1) {
                    sources.extend(self.branches_between(start, ends));
                }
            }
        }
        sources
    }

    fn may_come_from_others(&self, value: Value) -> bool {
        match value.opcode() {
            // The value is a parameter.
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

    /// Whether every object that an address can point into is unchanged while the kernel runs.
    fn is_read_only(&self, address: Value) -> bool {
        let bases = |pointer: Value| match pointer.opcode() {
            Some(Opcode::GEP | Opcode::ADDRESS_SPACE_CAST | Opcode::FREEZE) => {
                vec![pointer.operand(0)]
            }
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
