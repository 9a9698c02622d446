//! Epochs: the stretches of a function between safepoints.
//!
//! Think of the heap as one variable that every safepoint assigns, and put it in minimal SSA form.
//! Its versions are the epochs. A safepoint lies on some path from a definition to a use exactly
//! when their epochs differ, so that takes one comparison and no dataflow per value. And a
//! reference has one address per epoch, so a value and an epoch name a reload, a relocation or a phi.

use index_vec::{IndexVec, define_index_type};

use crate::dominators::Tree;
use crate::{Block, Few, Function, Node, Op};

define_index_type! {
    /// The root, or the top or bottom of a block.
    struct Point = u32;
}

/// An epoch, named by where it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Epoch {
    /// At the function's entry.
    Entry,
    /// Right after a safepoint.
    After(Node),
    /// At the top of a block whose only predecessor ends in this safepoint.
    Landing(Node, Block),
    /// At the top of a block whose predecessors end in different epochs.
    Join(Block),
}

impl Epoch {
    /// The block it starts in.
    pub fn block(self, function: &Function) -> Block {
        match self {
            Self::Entry => Function::ENTRY,
            Self::After(safepoint) => function[safepoint].block,
            Self::Landing(_, block) | Self::Join(block) => block,
        }
    }
}

/// The epoch of every point of a function.
pub struct Epochs {
    top: IndexVec<Block, Epoch>,
    bottom: IndexVec<Block, Epoch>,
    pub(crate) before: IndexVec<Node, Epoch>,
}

impl Epochs {
    /// Analyses `function`.
    pub fn new(function: &Function) -> Self {
        let last_safepoint: IndexVec<Block, Option<Node>> = function
            .blocks()
            .map(|block| {
                function.nodes_in(block).iter().copied().rfind(|&node| function[node].safepoint.is_some())
            })
            .collect();
        let top = Self::at_tops(function, &last_safepoint);
        let mut before = function.table(Epoch::Entry);
        let mut bottom = top.clone();
        for (block, epoch) in bottom.iter_mut_enumerated() {
            for &node in function.nodes_in(block) {
                before[node] = *epoch;
                if function[node].safepoint.is_some() {
                    *epoch = Epoch::After(node);
                }
            }
        }
        Self { top, bottom, before }
    }

    /// Finds the epoch at the top of each block with [`Tree::branches`]. The graph has a vertex for the top
    /// and the bottom of each block, and its root leads to every vertex at which an epoch starts.
    fn at_tops(
        function: &Function,
        last_safepoint: &IndexVec<Block, Option<Node>>,
    ) -> IndexVec<Block, Epoch> {
        let top = |block: Block| Point::new(1 + 2 * block.index());
        let root = Point::new(0);
        let mut epochs: IndexVec<Point, Epoch> = vec![Epoch::Entry].into();
        let mut flows_to: IndexVec<Point, Few<Point>> =
            vec![Few::new(); 1 + 2 * function.blocks.len()].into();
        for block in function.blocks() {
            let own = match *function.predecessors(block) {
                [] => Some(Epoch::Entry),
                [only] if function.blocks[only].ends_in_safepoint => {
                    last_safepoint[only].map(|safepoint| Epoch::Landing(safepoint, block))
                }
                _ => None,
            };
            epochs.push(own.unwrap_or(Epoch::Join(block)));
            epochs.push(last_safepoint[block].map_or(Epoch::Entry, Epoch::After));
            if own.is_some() {
                flows_to[root].push(top(block));
            }
            flows_to[if last_safepoint[block].is_some() { root } else { top(block) }].push(top(block) + 1);
            flows_to[top(block) + 1].extend(function.successors(block).iter().map(|&next| top(next)));
        }
        let source = Tree::new(flows_to.len(), |point: Point| &flows_to[point]).branches();
        function.blocks().map(|block| epochs[source[top(block)]]).collect()
    }

    /// The epoch as a block starts.
    pub fn at_top(&self, block: Block) -> Epoch {
        self.top[block]
    }

    /// The epoch as a block ends.
    pub fn at_bottom(&self, block: Block) -> Epoch {
        self.bottom[block]
    }

    /// The epoch in which a node other than a phi reads its operands.
    pub fn before(&self, node: Node) -> Epoch {
        self.before[node]
    }

    /// The epoch in which a node defines its reference.
    pub fn of_definition(&self, function: &Function, node: Node) -> Epoch {
        if function[node].safepoint.is_some() { Epoch::After(node) } else { self.before[node] }
    }

    /// The epoch in which an operand is read.
    pub fn of_use(&self, function: &Function, user: Node, operand: usize) -> Epoch {
        match function[user].op {
            Op::Phi => self.bottom[function.block_of_use(user, operand)],
            _ => self.before[user],
        }
    }

    /// Whether a safepoint may come between an operand's definition and this use.
    pub fn is_stale(&self, function: &Function, user: Node, operand: usize) -> bool {
        let value = function[user].operands[operand];
        self.of_use(function, user, operand) != self.of_definition(function, value)
    }
}
