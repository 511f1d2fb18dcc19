//! Finds a function's natural loops and dominators.

use std::collections::{HashMap, HashSet};

use crate::llvm::{Block, Value};

/// A natural loop.
pub(crate) struct Loop {
    pub(crate) header: Block,
    /// The blocks that branch back to the header.
    pub(crate) latches: Vec<Block>,
    /// The loop's blocks, each after its dominators.
    pub(crate) blocks: Vec<Block>,
    pub(crate) is_innermost: bool,
    /// The dominator tree of the loop's blocks, rooted at the header.
    pub(super) dominators: Dominators,
}

/// A dominator tree.
#[derive(Clone)]
pub(crate) struct Dominators(HashMap<Block, Block>);

impl Dominators {
    /// A block's immediate dominator. The root has none, and neither has an unreachable block.
    pub(crate) fn immediate(&self, block: Block) -> Option<Block> {
        self.0.get(&block).copied()
    }

    /// A block and then its dominators, nearest first.
    pub(crate) fn chain(&self, block: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(Some(block), |&block| self.immediate(block))
    }

    pub(crate) fn dominates(&self, first: Block, second: Block) -> bool {
        self.chain(second).any(|block| block == first)
    }
}

impl Loop {
    pub(crate) fn contains(&self, block: Block) -> bool {
        block == self.header || self.dominators.immediate(block).is_some()
    }

    /// Whether a value is computed outside the loop.
    pub(crate) fn is_invariant(&self, value: Value) -> bool {
        !value.is_instruction() || !self.contains(value.block())
    }

    /// Whether every iteration that reaches `second` has been through `first`.
    pub(crate) fn dominates(&self, first: Block, second: Block) -> bool {
        self.dominators.dominates(first, second)
    }

    /// Whether a block can branch out of the loop.
    pub(crate) fn leaves_from(&self, block: Block) -> bool {
        block.successors().into_iter().any(|next| !self.contains(next))
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|block| block.instructions())
    }

    /// The preheader and the one latch, if the loop has them.
    pub(crate) fn ends(&self) -> Option<(Block, Block)> {
        let outside: Vec<_> =
            self.header.predecessors().into_iter().filter(|&block| !self.contains(block)).collect();
        match (&outside[..], &self.latches[..]) {
            (&[preheader], &[latch]) if preheader.successors().len() == 1 => {
                Some((preheader, latch))
            }
            _ => None,
        }
    }

    /// Whether the loop already has an unroll hint.
    pub(crate) fn has_hint(&self) -> bool {
        self.is_hinted("")
    }

    /// Whether the loop has an unroll hint that starts with this word, such as `full`.
    pub(crate) fn is_hinted(&self, how: &str) -> bool {
        self.properties().any(|name| {
            name.strip_prefix("llvm.loop.unroll.").is_some_and(|own| own.starts_with(how))
        })
    }

    /// Returns the names of the loop's metadata properties.
    pub(crate) fn properties(&self) -> impl Iterator<Item = String> {
        self.latches.iter().filter_map(|latch| latch.terminator().loop_properties()).flatten()
    }

    /// Adds a loop property that has no value.
    pub(crate) fn add_property(&self, name: &str) {
        self.latches.iter().for_each(|latch| latch.terminator().add_loop_property(name));
    }

    /// Adds an unroll hint for LLVM to the loop: `full`, `disable`, or `count` with a value.
    pub(crate) fn hint(&self, how: &str, value: Option<u32>) {
        for latch in &self.latches {
            latch.terminator().set_loop_property(&format!("llvm.loop.unroll.{how}"), value);
        }
    }
}

/// A function's loops, outer ones first.
pub(crate) fn find(function: Value) -> Vec<Loop> {
    let order = reverse_postorder(function);
    let predecessors = predecessors(&order);
    let dominator = immediate_dominators(&predecessors);
    let dominates = |first: usize, mut second: usize| {
        while second > first {
            second = dominator[second];
        }
        second == first
    };

    let mut found = Vec::new();
    for header in 0..order.len() {
        let mut latches: Vec<_> = predecessors[header]
            .iter()
            .copied()
            .filter(|&block| dominates(header, block))
            .collect();
        latches.dedup();
        let (mut members, mut pending) = (HashSet::from([header]), latches.clone());
        while let Some(block) = pending.pop() {
            if members.insert(block) {
                pending.extend(&predecessors[block]);
            }
        }
        if !latches.is_empty() {
            let mut members = Vec::from_iter(members);
            members.sort_unstable();
            let edges = members[1..].iter().map(|&block| (order[block], order[dominator[block]]));
            found.push(Loop {
                header: order[header],
                latches: latches.into_iter().map(|block| order[block]).collect(),
                blocks: members.iter().map(|&block| order[block]).collect(),
                // An edge to an earlier block closes a cycle, natural or not.
                is_innermost: members[1..]
                    .iter()
                    .all(|&block| predecessors[block].iter().all(|&from| from < block)),
                dominators: Dominators(edges.collect()),
            });
        }
    }
    found
}

pub(crate) fn dominators(function: Value) -> Dominators {
    let order = reverse_postorder(function);
    let dominators = immediate_dominators(&predecessors(&order));
    let edges = order.iter().zip(dominators).skip(1).map(|(&block, above)| (block, order[above]));
    Dominators(edges.collect())
}

/// The predecessors of each block, as indices into `order`.
fn predecessors(order: &[Block]) -> Vec<Vec<usize>> {
    let place: HashMap<Block, usize> = order.iter().copied().zip(0..).collect();
    let mut predecessors = vec![Vec::new(); order.len()];
    for (from, block) in order.iter().enumerate() {
        block.successors().iter().for_each(|to| predecessors[place[to]].push(from));
    }
    predecessors
}

/// The reachable blocks, each before its successors unless a cycle prevents it.
pub(crate) fn reverse_postorder(function: Value) -> Vec<Block> {
    let (mut order, mut seen) = (Vec::new(), HashSet::new());
    let mut pending = vec![(function.blocks()[0], false)];
    while let Some((block, finished)) = pending.pop() {
        if finished {
            order.push(block);
        } else if seen.insert(block) {
            pending.push((block, true));
            pending.extend(block.successors().into_iter().map(|next| (next, false)));
        }
    }
    order.reverse();
    order
}

/// Cooper, Harvey and Kennedy's iteration, over blocks that are numbered in reverse postorder.
fn immediate_dominators(predecessors: &[Vec<usize>]) -> Vec<usize> {
    const UNKNOWN: usize = usize::MAX;
    let mut dominator = vec![UNKNOWN; predecessors.len()];
    dominator[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in 1..predecessors.len() {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    (a, b) = (a.min(b), dominator[a.max(b)]);
                }
                a
            };
            let known =
                predecessors[block].iter().copied().filter(|&from| dominator[from] != UNKNOWN);
            let new = known.reduce(common).unwrap_or(UNKNOWN);
            changed |= std::mem::replace(&mut dominator[block], new) != new;
        }
    }
    dominator
}
