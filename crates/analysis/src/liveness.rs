//! Which references are live, solved once by backward dataflow on sparse sets.
//!
//! Safepoints with the same live references share one set, so memory grows with the number of
//! changes in liveness, and not with roots times calls.

use index_vec::{IndexVec, define_index_type};
use rustc_hash::FxHashMap;

use crate::set::NodeSet;
use crate::{Block, Flow, Function, Node, Op};

define_index_type! {
    /// A set of references that are live over some safepoint.
    pub struct LiveSet = u32;
}

/// For each reference, what a use of it keeps live: its root and its base.
pub(crate) type Keeps = IndexVec<Node, [Option<Node>; 2]>;

/// The solution.
pub struct Liveness {
    pub(crate) keeps: Keeps,
    /// What is live as each block starts, apart from its own phis.
    pub(crate) entering: IndexVec<Block, NodeSet>,
    /// What the phis of each block's successors read at its end.
    leaving: IndexVec<Block, NodeSet>,
    sets: IndexVec<LiveSet, NodeSet>,
    over: IndexVec<Node, Option<LiveSet>>,
}

impl Liveness {
    pub(crate) fn new(function: &Function, flow: &Flow, keeps: Keeps) -> Self {
        let mut leaving = function.block_table(NodeSet::default());
        for (phi, index, value) in function.uses().filter(|&(user, ..)| function[user].op == Op::Phi) {
            for &kept in keeps[value].iter().flatten() {
                leaving[function.block_of_use(phi, index)].insert(kept);
            }
        }
        let entering = function.block_table(NodeSet::default());
        let mut liveness =
            Self { keeps, entering, leaving, sets: IndexVec::new(), over: function.table(None) };
        liveness.solve(function, flow);
        liveness.intern_safepoints(function);
        liveness
    }

    /// Each reference that is live in a block, with its definition and its last use if they are there.
    pub fn live_ranges(&self, function: &Function, block: Block) -> Vec<(Node, Option<Node>, Option<Node>)> {
        let nodes = function.nodes_in(block);
        let deaths = nodes.iter().zip(self.deaths(function, block));
        let last: FxHashMap<Node, Node> =
            deaths.flat_map(|(&at, dead)| dead.into_iter().map(move |node| (node, at))).collect();
        let entering = self.entering[block].iter().map(|node| (node, None));
        let defined =
            nodes.iter().filter(|&&node| self.keeps[node][0] == Some(node)).map(|&node| (node, Some(node)));
        entering.chain(defined).map(|(node, first)| (node, first, last.get(&node).copied())).collect()
    }

    fn solve(&mut self, function: &Function, flow: &Flow) {
        let mut outdated = function.block_table(true);
        while outdated.contains(&true) {
            for &block in flow.order.iter().rev() {
                if !std::mem::take(&mut outdated[block]) {
                    continue;
                }
                let mut live = self.at_end(function, block);
                for &node in function.nodes_in(block).iter().rev() {
                    live.remove(node);
                    for kept in self.kept_by(function, node) {
                        live.insert(kept);
                    }
                }
                if live != self.entering[block] {
                    self.entering[block] = live;
                    function.predecessors(block).iter().for_each(|&earlier| outdated[earlier] = true);
                }
            }
        }
    }

    fn intern_safepoints(&mut self, function: &Function) {
        let mut known = FxHashMap::default();
        for block in function.blocks() {
            let mut live = self.at_end(function, block);
            let mut current = None;
            for &node in function.nodes_in(block).iter().rev() {
                if live.remove(node) {
                    current = None;
                }
                if function[node].safepoint.is_some() {
                    let intern =
                        || *known.entry(live.clone()).or_insert_with(|| self.sets.push(live.clone()));
                    self.over[node] = Some(*current.get_or_insert_with(intern));
                }
                for kept in self.kept_by(function, node) {
                    if live.insert(kept) {
                        current = None;
                    }
                }
            }
        }
    }

    pub(crate) fn at_end(&self, function: &Function, block: Block) -> NodeSet {
        let mut live = self.leaving[block].clone();
        function.successors(block).iter().for_each(|&next| live.union(&self.entering[next]));
        live
    }

    /// What must be live just before `node`. A phi's operands are live in the predecessors instead.
    pub(crate) fn kept_by(&self, function: &Function, node: Node) -> impl Iterator<Item = Node> {
        let operands = if function[node].op == Op::Phi { &[][..] } else { &function[node].operands };
        operands.iter().flat_map(|&operand| self.keeps[operand]).flatten()
    }

    /// For each node of a block, the references whose last use it is. An unused node is listed as its own.
    pub(crate) fn deaths(&self, function: &Function, block: Block) -> Vec<Vec<Node>> {
        let mut live = self.at_end(function, block);
        let last_uses = |&node: &Node| {
            let unused = (!live.remove(node)).then_some(node);
            self.kept_by(function, node).filter(|&kept| live.insert(kept)).chain(unused).collect()
        };
        let mut deaths: Vec<_> = function.nodes_in(block).iter().rev().map(last_uses).collect();
        deaths.reverse();
        deaths
    }

    /// The set that is live over `node`, if it is a safepoint.
    pub fn over(&self, node: Node) -> Option<LiveSet> {
        self.over[node]
    }

    /// Every set.
    pub fn sets(&self) -> impl Iterator<Item = LiveSet> + use<> {
        self.sets.indices()
    }

    /// The references in a set, by number.
    pub fn members(&self, set: LiveSet) -> impl Iterator<Item = Node> {
        self.sets[set].iter()
    }
}
