//! Finds the branches that could diverge, and send threads to different waits, once a thread has ended early.
//!
//! A shuffle from a lane that has ended gives an unspecified value, and shared memory that a thread did not
//! write holds any bits. A branch that all threads would have taken the same way can then diverge. Lanes that
//! wait in a shuffle for lanes at a barrier hang, and warps that meet at different kinds of barrier fault. No
//! poll reaches a thread inside such a wait, so a check for a failed launch goes before the branch.
//!
//! A branch needs one if the first waits on its sides differ, and its condition may differ between the
//! threads that those waits involve. So does a collective whose mask may differ between its lanes.

use std::collections::{HashMap, HashSet};

use super::dependences::{Dependences, Origin};
use crate::analysis::checks::is_vote;
use crate::llvm::{Block, Opcode, Value};
use crate::model::DeviceModule;

/// The threads that a wait involves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(super) enum Group {
    Warp,
    /// A block, or more.
    Block,
}

/// The threads that an instruction itself waits for, if it is a barrier or a warp's collective.
pub(super) fn group(device: &DeviceModule, instruction: Value) -> Option<Group> {
    let callee = instruction.callee()?;
    if !callee.is_assembly() {
        let name = callee.name();
        let is_barrier = name.starts_with("llvm.nvvm.bar");
        return is_barrier
            .then_some(Group::Block)
            .or(name.starts_with("llvm.nvvm.shfl").then_some(Group::Warp));
    }
    let text = callee.assembly_text();
    // The compiler's own PTX, for named barriers, has no record.
    let waits = device.ptx_of(instruction).map_or(text.contains("bar.warp"), |ptx| ptx.waits)
        && !text.starts_with("nanosleep");
    let is_of_warp = is_vote(&text)
        || ["bar.warp", "shfl.", "elect."].iter().any(|start| text.starts_with(start));
    waits.then_some(if is_of_warp { Group::Warp } else { Group::Block })
}

/// The branches and collectives of `function` that need a check. A call of a `waiting` function counts as a
/// wait.
pub(super) fn find(
    device: &DeviceModule,
    function: Value,
    dependences: &Dependences,
    waiting: &HashSet<Value>,
) -> Vec<Value> {
    let wait = |instruction: Value| {
        // A return counts as a wait, since the caller may wait next.
        let is_elsewhere = instruction.is(Opcode::RET) && !function.is_kernel()
            || instruction.callee().is_some_and(|callee| waiting.contains(&callee));
        group(device, instruction).or(is_elsewhere.then_some(Group::Block))
    };
    let blocks: Vec<_> = dependences.live_blocks().collect();
    // A warp's lanes have to agree on every wait, and a block's warps only on its barriers.
    let waits = [Group::Warp, Group::Block]
        .map(|group| (group, first_waits(&blocks, |instruction| wait(instruction) >= Some(group))));
    let diverges = |block: &Block| {
        waits.iter().any(|(group, first_waits)| {
            let sides = block.successors().into_iter().filter_map(|next| first_waits.get(&next));
            let sides: Vec<_> = sides.filter(|waits| !waits.is_empty()).collect();
            let origin = |value| origin(dependences, value, *group);
            sides.iter().any(|side| *side != sides[0])
                && dependences.reach(vec![block.terminator()], origin)
        })
    };
    let has_divergent_mask = |&instruction: &Value| {
        let origin = |value| origin(dependences, value, Group::Warp);
        mask(device, instruction).is_some_and(|mask| dependences.reach(vec![mask], origin))
    };
    let collectives =
        blocks.iter().flat_map(|block| block.instructions()).filter(has_divergent_mask);
    blocks.iter().copied().filter(diverges).map(Block::terminator).chain(collectives).collect()
}

/// The member mask of a warp collective, unless it is a constant.
fn mask(device: &DeviceModule, call: Value) -> Option<Value> {
    group(device, call).filter(|&group| group == Group::Warp)?;
    let mask = if call.callee()?.is_assembly() { call.arguments().pop()? } else { call.operand(0) };
    (!mask.is_constant()).then_some(mask)
}

/// For each of `blocks`, the waits that a thread can reach first from the block's start.
fn first_waits(
    blocks: &[Block],
    is_wait: impl Fn(Value) -> bool,
) -> HashMap<Block, HashSet<Value>> {
    let (mut first, mut open) = (HashMap::new(), Vec::new());
    for &block in blocks.iter().rev() {
        let own = block.instructions().into_iter().find(|&instruction| is_wait(instruction));
        open.extend(own.is_none().then_some(block));
        first.insert(block, HashSet::from_iter(own));
    }
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in &open {
            let later = block.successors().into_iter().filter_map(|next| first.get(&next));
            let later: HashSet<_> = later.flatten().copied().collect();
            changed |= later.len() > first[block].len();
            first.insert(*block, later);
        }
    }
    first
}

/// Classifies a value by whether a thread that ended early can make it differ within a group.
fn origin(dependences: &Dependences, value: Value, group: Group) -> Origin {
    let is_broadcast = |callee: Value| {
        callee.name().starts_with("llvm.nvvm.shfl.sync.idx") && value.operand(2).is_constant()
    };
    let agrees = match value.callee() {
        Some(callee) if callee.is_assembly() => {
            let text = callee.assembly_text();
            text.starts_with("barrier.red") || group == Group::Warp && is_vote(&text)
        }
        Some(callee) => group == Group::Warp && is_broadcast(callee),
        // Every thread reads the same word.
        None => value.is(Opcode::LOAD) && value.operand(0).is_constant(),
    };
    if agrees { Origin::Harmless } else { dependences.origin(value) }
}
