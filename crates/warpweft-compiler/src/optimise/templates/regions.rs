//! Divides a function into the code that several coarsened threads can run in step, and the regions that they cannot.
//!
//! A value *varies* if it can differ between those threads. A branch on such a value lies in a *region*, which has one
//! way in and one way out, and which the threads must run one after another.

use std::collections::HashSet;

use crate::analysis::graph::closure;
use crate::analysis::loops::{self, Dominators};
use crate::llvm::{Block, Value};

pub(super) struct Region {
    /// Its blocks. The first has nothing but a terminator, and is the only one that is entered from outside.
    pub(super) blocks: Vec<Block>,
    /// The block that follows it.
    pub(super) exit: Block,
}

pub(super) struct Divergence {
    pub(super) varying: HashSet<Value>,
    /// The outermost regions.
    pub(super) regions: Vec<Region>,
}

/// The part of a function that is being coarsened. Each terminator with several successors is alone in its block.
pub(super) struct Body<'a> {
    /// Its blocks, in reverse postorder.
    pub(super) blocks: &'a [Block],
    /// The block that every path through it reaches last.
    pub(super) end: Block,
}

impl Body<'_> {
    /// A block's successors, without the rare one by which it may leave the body.
    pub(super) fn successors(&self, block: Block) -> Vec<Block> {
        Vec::from_iter(block.successors().into_iter().filter(|next| self.blocks.contains(next)))
    }

    /// Finds what depends on `position`. Fails if a branch that does has no region around it.
    pub(super) fn divergence(&self, position: Value) -> Option<Divergence> {
        let dominators = loops::dominators(self.end.function());
        let (mut regions, mut seeds) = (Vec::<Region>::new(), vec![position]);
        loop {
            let varying = HashSet::from_iter(closure(&seeds, Value::users));
            let diverges = |block: &Block| {
                let branch = block.terminator();
                let is_guard = branch.as_branch().is_some() && self.successors(*block).len() == 1;
                varying.contains(&branch) && !is_guard
            };
            let is_covered =
                |block: &Block| regions.iter().any(|region| region.blocks.contains(block));
            let Some(fork) =
                self.blocks.iter().copied().find(|block| diverges(block) && !is_covered(block))
            else {
                return Some(Divergence { varying, regions });
            };
            let region = self.region_around(fork, &dominators)?;
            regions.retain(|inner| !inner.blocks.iter().all(|block| region.blocks.contains(block)));
            let overlaps =
                |other: &Region| other.blocks.iter().any(|block| region.blocks.contains(block));
            (!regions.iter().any(overlaps)).then_some(())?;
            seeds.extend(region.blocks.iter().flat_map(|block| block.instructions()));
            seeds.extend(region.exit.phis());
            regions.push(region);
        }
    }

    /// The smallest region that holds a branch.
    fn region_around(&self, fork: Block, dominators: &Dominators) -> Option<Region> {
        let heads = dominators.chain(fork).take_while(|block| self.blocks.contains(block));
        heads.filter(|head| head.instructions().len() == 1).find_map(|head| {
            let is_exit = |&exit: &Block| {
                exit != fork
                    && exit != head
                    && [head, fork].iter().all(|&from| self.always_passes(from, exit))
            };
            // A breadth-first search meets the blocks that every path passes in their order along those paths.
            let exit = self.reachable(fork, None).into_iter().find(is_exit)?;
            let blocks = self.reachable(head, Some(exit));
            let is_inside = |from: &Block| blocks.contains(from);
            // A block that only a rare path reached is dead, but may still branch into the body.
            let is_inside_or_dead = |from: &Block| is_inside(from) || !self.blocks.contains(from);
            let has_one_entry = !head.predecessors().iter().any(is_inside)
                && blocks[1..]
                    .iter()
                    .all(|block| block.predecessors().iter().all(is_inside_or_dead));
            (has_one_entry && blocks.contains(&fork)).then_some(Region { blocks, exit })
        })
    }

    /// Whether every path from a block to the end passes another.
    fn always_passes(&self, from: Block, block: Block) -> bool {
        !self.reachable(from, Some(block)).contains(&self.end)
    }

    fn reachable(&self, from: Block, avoiding: Option<Block>) -> Vec<Block> {
        closure(&[from], |block| {
            Vec::from_iter(
                self.successors(block).into_iter().filter(|&next| Some(next) != avoiding),
            )
        })
    }
}
