//! Finds conditionals: small acyclic regions in which a branch's paths rejoin, not counting paths that panic.

use super::checks::Check;
use crate::llvm::Block;

/// The most blocks in a conditional.
const MAX_BLOCKS: usize = 16;

/// An acyclic region from a block up to its nearest post-dominator, not counting paths that panic.
pub(crate) struct Conditional {
    /// The region's blocks, in topological order. Only the first can be entered from outside the region.
    pub(crate) blocks: Vec<Block>,
    /// The block where the paths rejoin. It may also have predecessors outside the region.
    pub(crate) join: Block,
}

impl Conditional {
    /// Returns the conditional that starts at the terminator of `fork`. For a jump or a check, the region is
    /// `fork` alone.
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

/// Returns a block's successors, without the panicking successor of a check.
fn ways_on(block: Block) -> Vec<Block> {
    Check::ending(block).map_or_else(|| block.successors(), |check| vec![check.next])
}
