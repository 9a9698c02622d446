//! The shape of control flow: block order, dominance and loop depth.

use std::ops::Range;

use index_vec::IndexVec;

use crate::dominators::Tree;
use crate::{Block, Function};

/// Answers dominance in constant time and searches a block's dominators in logarithmic time.
pub struct Flow {
    /// Reverse postorder: a block comes after its dominators.
    pub order: Vec<Block>,
    parent: IndexVec<Block, Block>,
    /// A more distant dominator, at a skew-binary distance, which makes searches logarithmic.
    jump: IndexVec<Block, Block>,
    /// For each block, the preorder numbers of the blocks that it dominates. Its own is the first.
    span: IndexVec<Block, Range<u32>>,
    loop_depth: IndexVec<Block, u32>,
}

impl Flow {
    /// Analyses `function`.
    pub fn new(function: &Function) -> Self {
        let tree = Tree::new(function.blocks.len(), |block| function.successors(block));
        let (parent, order) = (tree.parent, Vec::from_iter(tree.postorder.into_iter().rev()));
        let mut size = function.block_table(1);
        for &block in order[1..].iter().rev() {
            size[parent[block]] += size[block];
        }
        let mut span = function.block_table(0..size[Function::ENTRY]);
        let mut next_child = function.block_table(1);
        let mut depth = function.block_table(0u32);
        let mut jump = function.block_table(Function::ENTRY);
        for &block in &order[1..] {
            let above = parent[block];
            let first = next_child[above];
            span[block] = first..first + size[block];
            (next_child[above], next_child[block]) = (span[block].end, first + 1);
            depth[block] = depth[above] + 1;
            let (once, twice) = (jump[above], jump[jump[above]]);
            jump[block] =
                if depth[above] - depth[once] == depth[once] - depth[twice] { twice } else { above };
        }
        let mut flow = Self { order, parent, jump, span, loop_depth: function.block_table(0) };
        flow.find_loops(function);
        flow
    }

    /// Whether every path to `below` goes through `above`.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        self.span[above].contains(&self.span[below].start)
    }

    /// The immediate dominator of a block other than the entry.
    pub fn parent(&self, block: Block) -> Block {
        self.parent[block]
    }

    /// The nearest dominator of `block`, itself included, for which `accepts` is true. It must be
    /// true for the entry, and for every dominator of a block for which it is true.
    pub fn nearest_dominator(&self, mut block: Block, accepts: impl Fn(Block) -> bool) -> Block {
        while !accepts(block) {
            block = if accepts(self.jump[block]) { self.parent[block] } else { self.jump[block] };
        }
        block
    }

    /// How many natural loops hold `block`. Irreducible cycles are not counted, so this is a guide
    /// to cost and nothing more.
    pub fn loop_depth(&self, block: Block) -> u32 {
        self.loop_depth[block]
    }

    /// Collapses each loop into its header, inner loops first.
    fn find_loops(&mut self, function: &Function) {
        let mut header = function.block_table(None);
        let mut collapsed: IndexVec<Block, Block> = function.blocks().collect();
        for &head in self.order.iter().rev() {
            let entering = function.predecessors(head).iter().copied();
            let mut pending: Vec<Block> = entering.filter(|&latch| self.dominates(head, latch)).collect();
            self.loop_depth[head] = u32::from(!pending.is_empty());
            while let Some(mut block) = pending.pop() {
                while collapsed[block] != block {
                    collapsed[block] = collapsed[collapsed[block]];
                    block = collapsed[block];
                }
                if block != head {
                    (collapsed[block], header[block]) = (head, Some(head));
                    pending.extend(function.predecessors(block));
                }
            }
        }
        for &block in &self.order {
            self.loop_depth[block] += header[block].map_or(0, |head| self.loop_depth[head]);
        }
    }
}
