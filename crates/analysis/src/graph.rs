//! A function in SSA form, reduced to the instructions that touch references or may collect.
//!
//! Every block is reachable from the first, and definitions dominate their uses.

use index_vec::{IndexVec, define_index_type};

/// A list that is nearly always short. One allocation for each would cost more than the analyses.
pub type Few<T> = smallvec::SmallVec<[T; 4]>;

define_index_type! {
    /// A basic block. The first is the entry.
    pub struct Block = u32;
}

define_index_type! {
    /// An instruction or argument, and the reference it defines if it defines one.
    pub struct Node = u32;
}

/// How a node's reference comes from its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// The node defines no reference.
    Use,
    /// Stands for every constant. Constants never move.
    Constant,
    /// A base: an argument, or the result of a load or call.
    Source,
    /// Its one operand, plus an offset.
    Derive {
        /// Whether it is cheaper to rematerialize than to relocate.
        cheap: bool,
    },
    /// The base of its one operand.
    BaseOf,
    /// One of its operands, unchanged: a select, or with one operand a cast.
    Choice,
    /// The operand of the predecessor that control came from.
    Phi,
    /// Vector lanes taken from its operands. The same operation on their bases gives its base.
    Lanes {
        /// Whether it also adds an offset.
        derives: bool,
    },
}

/// A node that may collect, after it reads its operands and before it defines its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safepoint {
    /// An ordinary call.
    Hot,
    /// A call that is seldom reached.
    Cold,
    /// A call that may return again from any later safepoint, like `setjmp`.
    Reentry,
}

/// What the analyses know of a node.
#[derive(Clone, Debug)]
pub struct NodeData {
    /// Where it is.
    pub block: Block,
    /// What it defines.
    pub op: Op,
    /// The references it reads. A phi has one for each of its block's predecessors, in their order.
    pub operands: Few<Node>,
    /// Whether it may collect.
    pub safepoint: Option<Safepoint>,
    /// How many references it defines: more than one for a vector.
    pub width: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BlockData {
    pub nodes: Few<Node>,
    pub predecessors: Few<Block>,
    pub successors: Few<Block>,
    /// The last node is the block's terminator.
    pub ends_in_safepoint: bool,
    /// No block can be put on the edges that leave it.
    pub has_fixed_edges: bool,
}

/// The graph.
#[derive(Clone, Debug)]
pub struct Function {
    pub(crate) blocks: IndexVec<Block, BlockData>,
    pub(crate) nodes: IndexVec<Node, NodeData>,
}

impl Function {
    /// The only node with [`Op::Constant`].
    pub const CONSTANT: Node = Node::from_raw_unchecked(0);
    /// The first block.
    pub const ENTRY: Block = Block::from_raw_unchecked(0);

    /// A function with the given number of empty blocks.
    pub fn new(blocks: usize) -> Self {
        let mut function = Self { blocks: vec![BlockData::default(); blocks].into(), nodes: IndexVec::new() };
        function.push(Self::ENTRY, Op::Constant, None, 1);
        function
    }

    /// Adds an edge, unless it is there. All edges from one block are added together.
    pub fn connect(&mut self, from: Block, to: Block) {
        if self.blocks[to].predecessors.last() != Some(&from) {
            self.blocks[to].predecessors.push(from);
            self.blocks[from].successors.push(to);
        }
    }

    /// Appends a node with no operands yet. Phis come before a block's other nodes.
    pub fn push(&mut self, block: Block, op: Op, safepoint: Option<Safepoint>, width: u32) -> Node {
        let node = self.nodes.push(NodeData { block, op, operands: Few::new(), safepoint, width });
        self.blocks[block].nodes.push(node);
        node
    }

    /// Gives a node its operands.
    pub fn set_operands(&mut self, node: Node, operands: Few<Node>) {
        self.nodes[node].operands = operands;
    }

    /// Notes that the block's last node is its terminator and may collect.
    pub fn end_in_safepoint(&mut self, block: Block) {
        self.blocks[block].ends_in_safepoint = true;
    }

    /// Notes that the edges from this block cannot be split.
    pub fn fix_edges(&mut self, block: Block) {
        self.blocks[block].has_fixed_edges = true;
    }

    /// Every block.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        self.blocks.indices()
    }

    /// Every node, by number.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node> + use<> {
        self.nodes.indices()
    }

    /// A block's nodes, in order.
    pub fn nodes_in(&self, block: Block) -> &[Node] {
        &self.blocks[block].nodes
    }

    /// A block's phis.
    pub fn phis(&self, block: Block) -> impl Iterator<Item = Node> {
        self.nodes_in(block).iter().copied().take_while(|&node| self[node].op == Op::Phi)
    }

    /// The blocks that jump to `block`, each once.
    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.blocks[block].predecessors
    }

    /// The blocks that `block` jumps to, each once.
    pub fn successors(&self, block: Block) -> &[Block] {
        &self.blocks[block].successors
    }

    /// The block in which an operand is read: for a phi, at the end of a predecessor.
    pub fn block_of_use(&self, user: Node, operand: usize) -> Block {
        let block = self[user].block;
        if self[user].op == Op::Phi { self.predecessors(block)[operand] } else { block }
    }

    /// Every operand, as its user, its index and its value.
    pub fn uses(&self) -> impl Iterator<Item = (Node, usize, Node)> {
        self.nodes.iter_enumerated().flat_map(|(user, data)| {
            data.operands.iter().enumerate().map(move |(index, &value)| (user, index, value))
        })
    }

    /// The nodes reached from `seeds` by going from operands to those users that `passes` accepts.
    pub fn spread(
        &self,
        seeds: impl Iterator<Item = Node>,
        passes: impl Fn(Node) -> bool,
    ) -> IndexVec<Node, bool> {
        let mut users: IndexVec<Node, Few<Node>> = self.table(Few::new());
        for (user, _, value) in self.uses().filter(|&(user, ..)| passes(user)) {
            users[value].push(user);
        }
        let mut reached = self.table(false);
        let mut pending: Vec<Node> = seeds.collect();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut reached[node], true) {
                pending.extend(&users[node]);
            }
        }
        reached
    }

    /// A table with `value` for each node.
    pub fn table<T: Clone>(&self, value: T) -> IndexVec<Node, T> {
        vec![value; self.nodes.len()].into()
    }

    /// A table with `value` for each block.
    pub fn block_table<T: Clone>(&self, value: T) -> IndexVec<Block, T> {
        vec![value; self.blocks.len()].into()
    }
}

impl std::ops::Index<Node> for Function {
    type Output = NodeData;

    fn index(&self, node: Node) -> &NodeData {
        &self.nodes[node]
    }
}
