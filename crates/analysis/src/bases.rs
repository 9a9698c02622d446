//! Base pointer inference, in near-linear time over the whole graph of phis and selects.
//!
//! Every reference has an *origin* (in LLVM's terms, its base defining value): the one source or merge
//! through which all its addresses come. An origin that no derived pointer reaches is a base. Any other
//! origin needs a *base merge*, which is the same phi or select over the bases of its operands. So a
//! base merge is made only where bases really differ:
//!
//! ```text
//! %p      = phi [%a.field, %left], [%b.field, %right]
//! %p.base = phi [%a, %left], [%b, %right]                ; the base merge of %p
//! ```

use index_vec::IndexVec;

use crate::dominators::Tree;
use crate::{Function, Node, NodeData, Op};

/// The base of every reference of a function.
pub struct Bases {
    /// [`Function::CONSTANT`] for what comes only from constants.
    origin: IndexVec<Node, Node>,
    derived: IndexVec<Node, bool>,
    base_merge: IndexVec<Node, Option<Node>>,
    /// Each base merge that was added to the function, with the merge whose base it is.
    pub base_merges: Vec<(Node, Node)>,
}

impl Bases {
    /// Analyses `function`.
    pub fn new(function: &Function) -> Self {
        let op = |node| function[node].op;
        let passes_on = |node| !matches!(op(node), Op::Use | Op::Source);
        let moves = function.spread(function.nodes().filter(|&node| op(node) == Op::Source), passes_on);
        let derives =
            |node| moves[node] && matches!(op(node), Op::Derive { .. } | Op::Lanes { derives: true });
        let derived = function.spread(function.nodes().filter(|&node| derives(node)), |node| {
            passes_on(node) && op(node) != Op::BaseOf
        });

        // The constant is node 0, so it is the root, and a merge with a constant is its own origin.
        let mut flows_to: IndexVec<Node, Vec<Node>> = function.table(Vec::new());
        for node in function.nodes().filter(|&node| moves[node]) {
            if matches!(op(node), Op::Source | Op::Lanes { .. }) {
                flows_to[Function::CONSTANT].push(node);
                continue;
            }
            for &operand in &function[node].operands {
                flows_to[if moves[operand] { operand } else { Function::CONSTANT }].push(node);
            }
        }
        let mut origin = Tree::new(flows_to.len(), |node: Node| &flows_to[node]).branches();
        function.nodes().filter(|&node| !moves[node]).for_each(|node| origin[node] = Function::CONSTANT);
        Self { origin, derived, base_merge: function.table(None), base_merges: Vec::new() }
    }

    /// Whether the reference may point into the heap.
    pub fn moves(&self, node: Node) -> bool {
        self.origin[node] != Function::CONSTANT
    }

    /// Whether the reference may differ from its base.
    pub fn is_derived(&self, node: Node) -> bool {
        self.derived[node]
    }

    /// The base, unless it would be a base merge that nothing asked for.
    pub fn of(&self, node: Node) -> Option<Node> {
        let origin = self.origin[node];
        if self.derived[origin] { self.base_merge[origin] } else { Some(origin) }
    }

    /// Adds to `function` the base merges that the bases of `wanted` need, each just before its merge,
    /// and points every [`Op::BaseOf`] at its base.
    pub fn add_base_merges(&mut self, function: &mut Function, mut wanted: Vec<Node>) {
        let queries: Vec<Node> = function.nodes().filter(|&node| function[node].op == Op::BaseOf).collect();
        wanted.extend(&queries);
        let mut needs_base_merge = function.table(false);
        while let Some(node) = wanted.pop() {
            let origin = self.origin[node];
            if self.derived[origin] && !std::mem::replace(&mut needs_base_merge[origin], true) {
                wanted.extend(&function[origin].operands);
            }
        }
        for merge in function.nodes().filter(|&merge| needs_base_merge[merge]) {
            let data = function[merge].clone();
            let op = if let Op::Lanes { .. } = data.op { Op::Lanes { derives: false } } else { data.op };
            let base = function.nodes.push(NodeData { op, ..data });
            self.base_merge[merge] = Some(base);
            self.base_merges.push((base, merge));
            self.origin.push(base);
            self.derived.push(false);
            self.base_merge.push(None);
        }
        for node in self.base_merges.iter().map(|&(base, _)| base).chain(queries) {
            for operand in &mut function.nodes[node].operands {
                *operand = self.of(*operand).expect("the operands of a base merge have bases");
            }
        }
        for block in &mut function.blocks {
            block.nodes = block
                .nodes
                .iter()
                .flat_map(|&node| self.base_merge[node].into_iter().chain([node]))
                .collect();
        }
    }
}
