//! Finds conditionals: branches whose ways, panics aside, soon meet again without looping.

use super::checks::Check;
use crate::llvm::Block;

/// The most blocks in a conditional.
const MAX_BLOCKS: usize = 16;

/// A block, and the blocks that can run between it and the first one that must follow it.
pub(crate) struct Conditional {
    /// Each comes after its predecessors. Only the first can be entered from elsewhere.
    pub(crate) blocks: Vec<Block>,
    /// The block where the ways meet. Other blocks may lead there too.
    pub(crate) join: Block,
}

impl Conditional {
    /// The conditional that starts with a block's terminator. If that is a jump or a check, it is the block alone.
    pub(crate) fn starting(fork: Block) -> Option<Conditional> {
        let (mut blocks, mut frontier) = (Vec::new(), vec![fork]);
        loop {
            let is_ready = |block: &Block| {
                blocks.is_empty() || block.predecessors().iter().all(|from| blocks.contains(from))
            };
            let block = frontier.remove(frontier.iter().position(is_ready)?);
            blocks.push(block);
            let onwards = ways_on(block);
            let loops_back = onwards.iter().any(|next| blocks.contains(next));
            (!onwards.is_empty() && !loops_back && blocks.len() <= MAX_BLOCKS).then_some(())?;
            for next in onwards {
                if !frontier.contains(&next) {
                    frontier.push(next);
                }
            }
            if let [join] = frontier[..] {
                return Some(Conditional { blocks, join });
            }
        }
    }

    /// Whether the join can be reached only through this conditional.
    pub(crate) fn is_closed(&self) -> bool {
        self.join.predecessors().iter().all(|from| self.blocks.contains(from))
    }

    pub(crate) fn checks(&self) -> impl Iterator<Item = Check> {
        self.blocks.iter().copied().filter_map(Check::ending)
    }
}

/// The successors of a block, less the one that only panics.
fn ways_on(block: Block) -> Vec<Block> {
    Check::ending(block).map_or_else(|| block.successors(), |check| vec![check.next])
}
