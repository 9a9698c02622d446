//! Which references are roots at each safepoint. Every lowering starts from this plan.

use index_vec::IndexVec;

use crate::{Bases, Epoch, Epochs, Flow, Function, Liveness, Node, Op};

/// The longest chain of cheap derivations that is rematerialized at a use.
const MAX_RECOMPUTED_CHAIN: u32 = 8;

/// Which references a lowering can keep as roots over a safepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carry {
    /// Only bases. A derived pointer is rematerialized from its base.
    Bases,
    /// Also derived pointers that are not cheap to rematerialize, each beside its base.
    DerivedPointers,
    /// Only bases, and from their definition to every use, as counting needs them.
    Counts,
}

/// The roots of a function. A use is *stale* if a safepoint may lie between it and the definition of its
/// value. A stale use gets the value's root from after the safepoint, and rematerializes the value from it.
pub struct Roots {
    /// The function, with the base merges that it needs.
    pub function: Function,
    /// Its control flow.
    pub flow: Flow,
    /// Its epochs.
    pub epochs: Epochs,
    /// Its bases.
    pub bases: Bases,
    /// The roots over each safepoint.
    pub liveness: Liveness,
    root_of: IndexVec<Node, Option<Node>>,
    chain_start: IndexVec<Node, (Node, u32)>,
}

impl Roots {
    /// Analyses `function`.
    pub fn new(mut function: Function, carry: Carry) -> Self {
        let flow = Flow::new(&function);
        let mut epochs = Epochs::new(&function);
        let mut bases = Bases::new(&function);
        let wanted = stale_values(&function, &epochs, carry).collect();
        bases.add_base_merges(&mut function, wanted);
        for &(_, merge) in &bases.base_merges {
            epochs.before.push(epochs.before[merge]);
        }

        let chain_start = chain_starts(&function, &flow, carry);
        let root_of: IndexVec<Node, Option<Node>> = function
            .nodes()
            .map(|node| match chain_start[node].0 {
                _ if !bases.moves(node) => None,
                start if carry == Carry::DerivedPointers && bases.is_derived(start) => Some(start),
                _ => bases.of(node),
            })
            .collect();
        let kept_by_use = |node: Node| [root_of[node], root_of[node].and(bases.of(node))];
        let mut is_root = function.table(false);
        stale_values(&function, &epochs, carry)
            .flat_map(kept_by_use)
            .flatten()
            .for_each(|root| is_root[root] = true);
        let keeps =
            function.nodes().map(|node| kept_by_use(node).map(|kept| kept.filter(|&kept| is_root[kept])));
        let liveness = Liveness::new(&function, &flow, keeps.collect());
        Self { function, flow, epochs, bases, liveness, root_of, chain_start }
    }

    /// The root from which `value` is rematerialized after a safepoint. Constants need none.
    pub fn root_of(&self, value: Node) -> Option<Node> {
        self.root_of[value]
    }

    /// The start of the short chain of cheap derivations that ends in `value`, or `value` itself.
    pub fn chain_start(&self, value: Node) -> Node {
        self.chain_start[value].0
    }

    /// The liveness of every reference that may move, whether or not it is a root.
    pub fn liveness_of_all(&self) -> Liveness {
        let keeps = |node| [Some(node).filter(|&node| self.bases.moves(node)), self.liveness.keeps[node][0]];
        Liveness::new(&self.function, &self.flow, self.function.nodes().map(keeps).collect())
    }

    /// The epoch in which `value` is defined.
    pub fn epoch_of(&self, value: Node) -> Epoch {
        self.epochs.of_definition(&self.function, value)
    }

    /// Whether `value` is a root at some safepoint.
    pub fn is_root(&self, value: Node) -> bool {
        self.liveness.keeps[value][0] == Some(value)
    }

    /// Whether an operand has to be rematerialized from its root.
    pub fn is_stale(&self, user: Node, operand: usize) -> bool {
        self.bases.moves(self.function[user].operands[operand])
            && self.epochs.is_stale(&self.function, user, operand)
    }
}

fn stale_values(function: &Function, epochs: &Epochs, carry: Carry) -> impl Iterator<Item = Node> {
    function
        .uses()
        .filter(move |&(user, index, _)| carry == Carry::Counts || epochs.is_stale(function, user, index))
        .map(|(.., value)| value)
}

/// For each node, the start of its chain of cheap derivations and the length of that chain.
fn chain_starts(function: &Function, flow: &Flow, carry: Carry) -> IndexVec<Node, (Node, u32)> {
    let mut chain_start: IndexVec<Node, (Node, u32)> = function.nodes().map(|node| (node, 0)).collect();
    for &node in flow.order.iter().flat_map(|&block| function.nodes_in(block)) {
        if function[node].op == (Op::Derive { cheap: true }) {
            let (start, length) = chain_start[function[node].operands[0]];
            if length < MAX_RECOMPUTED_CHAIN {
                chain_start[node] = (start, length + 1);
            } else if carry == Carry::Bases {
                // Adding a saved offset to the base is cheaper than a long chain, so every later link
                // starts a chain of its own.
                chain_start[node] = (node, length);
            }
        }
    }
    chain_start
}
