//! Chooses where in a function its frame is linked.
//!
//! It is linked on each path from one *hot* call to another, and so once for a whole loop. Paths that lead to no
//! such call, as the base case of a recursion does, never touch the list.

use rustc_hash::FxHashSet;

use crate::llvm::{Block, Value, op};

pub struct Region {
    /// The blocks at whose top, and at whose bottom, the frame is to be linked.
    tops: FxHashSet<Block>,
    bottoms: FxHashSet<Block>,
}

impl Region {
    /// Every invoke is hot, so that a landing pad need not tell its edges apart.
    pub fn new(function: Value, is_hot: impl Fn(Value) -> bool) -> Self {
        let blocks = function.blocks();
        let successors = |block: Block| block.terminator().successors();
        // No code can go on the edges of these, so the whole function is linked.
        let has_fixed_edges = |block: &Block| {
            let opcode = block.terminator().opcode();
            matches!(opcode, Some(op::IndirectBr | op::CallBr | op::CatchSwitch | op::CleanupRet))
        };
        if blocks.iter().any(has_fixed_edges) {
            let bottoms =
                blocks.iter().copied().filter(|&block| successors(block).next().is_some()).collect();
            return Self { tops: blocks[1..].iter().copied().collect(), bottoms };
        }
        let hot =
            FxHashSet::from_iter(blocks.iter().copied().filter(|block| block.instructions().any(&is_hot)));
        let (after, before) = (beyond(&hot, successors), beyond(&hot, Block::predecessors));
        let tops =
            after.iter().copied().filter(|block| hot.contains(block) || before.contains(block)).collect();
        let is_linked_below = |block: &Block| {
            block.terminator().is(op::Invoke)
                || before.contains(block) && (hot.contains(block) || after.contains(block))
        };
        Self { tops, bottoms: blocks.into_iter().filter(is_linked_below).collect() }
    }

    pub fn is_linked_below(&self, block: Block) -> bool {
        self.bottoms.contains(&block)
    }

    /// Whether the frame is linked as a block starts, and the predecessors whose edges must change that.
    pub fn entering(&self, block: Block) -> (bool, Vec<Block>) {
        let mut seen = FxHashSet::default();
        let predecessors = block.predecessors().filter(|&from| seen.insert(from));
        let (linked, unlinked): (Vec<Block>, Vec<Block>) =
            predecessors.partition(|&from| self.is_linked_below(from));
        match (linked.is_empty(), unlinked.is_empty()) {
            (false, false) if self.tops.contains(&block) => (true, unlinked),
            (false, false) => (false, linked),
            (none_is_linked, _) => (!none_is_linked, Vec::new()),
        }
    }
}

/// The blocks that one or more edges lead to from `starts`.
fn beyond<Edges: Iterator<Item = Block>>(
    starts: &FxHashSet<Block>,
    edges: impl Fn(Block) -> Edges,
) -> FxHashSet<Block> {
    let (mut reached, mut pending) = (FxHashSet::default(), Vec::from_iter(starts.iter().copied()));
    while let Some(block) = pending.pop() {
        pending.extend(edges(block).filter(|&next| reached.insert(next)));
    }
    reached
}
