//! Where a function retains and releases references.
//!
//! Only bases are counted, and each is one of three things for its whole life. A *stable* one is kept
//! alive by the caller. A *held* one has a count that belongs to the frame, from its definition to its
//! last use, which takes the count over if it can. A *loose* one is found in memory, and needs no
//! count because nothing can be freed while it is live.
//!
//! All that can be loose starts so. A pass over the function makes held whatever is loose where
//! something may be freed; releasing it then is another such place, so passes repeat until none changes.

use index_vec::{IndexVec, define_index_type};
use rustc_hash::FxHashMap;

use crate::set::NodeSet;
use crate::{Block, Node, Op, Roots};

/// After so many passes nothing stays loose, which bounds the time.
const MAX_PASSES: usize = 12;

/// What a function may assume of the reference that an [`Op::Source`] gives it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Claim {
    /// It refers to no object of the heap.
    Inert,
    /// It lives until the function returns.
    Lent,
    /// It lives until something is next freed.
    #[default]
    Found,
    /// It comes with a count.
    Given,
    /// So does this, and whatever is derived from it and handed on refers to the same object.
    New,
}

/// What a node may do to objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    /// Nothing.
    #[default]
    None,
    /// It frees nothing, but the program could tell that a release was put off past it.
    Observes,
    /// It may free objects, once it has finished with its operands.
    Overwrites,
    /// It may free objects, and needs its operands meanwhile.
    Frees,
    /// The same, and it may return again after any later release, like `setjmp`.
    Reenters,
    /// It ends the frame: a return or a tail call.
    Leaves,
}

/// What counting needs to know of a node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    /// Matters for a source only.
    pub claim: Claim,
    /// What it does.
    pub effect: Effect,
    /// It takes a count of its first so many operands.
    pub takes: usize,
    /// It may unwind out of the function.
    pub unwinds: bool,
}

/// A change of counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// One more.
    Retain(Node),
    /// One less.
    Release(Node),
    /// Moves the frame's count to memory that keeps it until this step runs again, or the frame ends.
    Shelve(Node),
}

define_index_type! {
    /// A list of references to release when unwinding. Lists share their tails.
    pub struct Cleanup = u32;
}

/// The plan.
pub struct Ownership {
    /// What to do just before each node.
    pub before: IndexVec<Node, Vec<Step>>,
    /// What to do just after it. A terminator has nothing here.
    pub after: IndexVec<Node, Vec<Step>>,
    /// The edges on which there is something to do. Retains come first.
    pub edges: Vec<(Block, Block, Vec<Step>)>,
    /// The nodes that may unwind, each with what the frame holds then.
    pub unwinding: Vec<(Node, Option<Cleanup>)>,
    /// The head of each list, and its tail, which has a lower number.
    pub cleanups: IndexVec<Cleanup, (Node, Option<Cleanup>)>,
}

impl Ownership {
    /// Plans a function whose roots were found with [`crate::Carry::Counts`].
    pub fn new(roots: &Roots, roles: &IndexVec<Node, Role>) -> Self {
        let function = &roots.function;
        let reached_by = |wanted: fn(Claim) -> bool| {
            let is_seed = |&node: &Node| function[node].op == Op::Source && wanted(roles[node].claim);
            function.spread(function.nodes().filter(is_seed), |node| {
                !matches!(function[node].op, Op::Use | Op::Source)
            })
        };
        let is_given = |node: Node| {
            function[node].op == Op::Source && matches!(roles[node].claim, Claim::Given | Claim::New)
        };
        let mut planner = Planner {
            roots,
            roles,
            may_be_object: reached_by(|claim| claim != Claim::Inert),
            is_unstable: reached_by(|claim| !matches!(claim, Claim::Inert | Claim::Lent)),
            is_held: function.nodes().map(is_given).collect(),
            has_changed: false,
            held: NodeSet::default(),
            loose: NodeSet::default(),
            overdue: Vec::new(),
            cleanup: None,
            known_cleanups: FxHashMap::default(),
            plan: Self::empty(roots),
        };
        let deaths: IndexVec<Block, _> =
            function.blocks().map(|block| roots.liveness.deaths(function, block)).collect();
        for pass in 1.. {
            roots.flow.order.iter().for_each(|&block| planner.plan_block(block, &deaths[block]));
            if !std::mem::take(&mut planner.has_changed) {
                break;
            }
            if pass == MAX_PASSES {
                planner.is_held = function.table(true);
            }
            planner.plan = Self::empty(roots);
            planner.known_cleanups.clear();
        }
        planner.plan
    }

    fn empty(roots: &Roots) -> Self {
        let steps = || roots.function.table(Vec::new());
        Self {
            before: steps(),
            after: steps(),
            edges: Vec::new(),
            unwinding: Vec::new(),
            cleanups: IndexVec::new(),
        }
    }
}

struct Planner<'a> {
    roots: &'a Roots,
    roles: &'a IndexVec<Node, Role>,
    may_be_object: IndexVec<Node, bool>,
    is_unstable: IndexVec<Node, bool>,
    is_held: IndexVec<Node, bool>,
    has_changed: bool,
    /// The live bases of either kind, at the place that the pass has come to.
    held: NodeSet,
    loose: NodeSet,
    /// Held and dead. Their release waits a little for the loose ones to die too.
    overdue: Vec<Node>,
    /// The cleanup for `held`, if it is known.
    cleanup: Option<Option<Cleanup>>,
    known_cleanups: FxHashMap<(Node, Option<Cleanup>), Cleanup>,
    plan: Ownership,
}

impl Planner<'_> {
    /// The base of a reference, unless that is stable.
    fn base(&self, node: Node) -> Option<Node> {
        self.roots.root_of(node).filter(|&base| self.is_unstable[base])
    }

    fn is_base(&self, node: Node) -> bool {
        self.base(node) == Some(node)
    }

    fn make_live(&mut self, base: Node) {
        if self.is_held[base] {
            self.held.insert(base);
            self.cleanup = None;
        } else {
            self.loose.insert(base);
        }
    }

    fn let_go(&mut self, base: Node) -> bool {
        let was_held = self.held.remove(base);
        if was_held {
            self.cleanup = None;
        }
        was_held
    }

    fn promote(&mut self, base: Node) {
        self.has_changed |= !std::mem::replace(&mut self.is_held[base], true);
    }

    /// Something may be freed here.
    fn disturb(&mut self) {
        for base in std::mem::take(&mut self.loose).iter() {
            self.promote(base);
            self.make_live(base);
        }
    }

    fn release_overdue(&mut self) -> Vec<Step> {
        if !self.overdue.is_empty() {
            self.disturb();
        }
        self.overdue.drain(..).map(Step::Release).collect()
    }

    fn plan_block(&mut self, block: Block, deaths: &[Vec<Node>]) {
        let function = &self.roots.function;
        (self.held, self.loose, self.cleanup) = Default::default();
        for node in self.roots.liveness.entering[block].iter().chain(function.phis(block)) {
            if self.is_base(node) {
                self.make_live(node);
            }
        }
        let nodes = function.nodes_in(block);
        for (index, (&node, dying)) in nodes.iter().zip(deaths).enumerate() {
            self.plan_node(node, dying);
            let is_last = index + 1 == nodes.len();
            if is_last && function.blocks[block].ends_in_safepoint {
                self.overdue.drain(..).for_each(|base| _ = self.held.insert(base));
            } else if is_last || self.loose.iter().next().is_none() {
                let steps = self.release_overdue();
                self.plan.after[node].extend(steps);
            }
        }
        function.successors(block).iter().for_each(|&next| self.plan_edge(block, next));
    }

    fn plan_node(&mut self, node: Node, dying: &[Node]) {
        let (role, op) = (self.roles[node], self.roots.function[node].op);
        if role.effect != Effect::None {
            self.plan.before[node] = self.release_overdue();
        }
        if role.takes > 0 {
            self.hand_over(node, dying);
        }
        match role.effect {
            Effect::None | Effect::Observes => {}
            Effect::Overwrites => {
                dying.iter().for_each(|&base| _ = self.loose.remove(base));
                self.disturb();
            }
            Effect::Frees => self.disturb(),
            Effect::Reenters => {
                self.disturb();
                for base in self.held.iter() {
                    self.plan.before[node].push(Step::Shelve(base));
                    self.plan.after[node].push(Step::Retain(base));
                }
            }
            Effect::Leaves => self.leave(node),
        }
        if role.unwinds {
            let cleanup = self.cleanup();
            self.plan.unwinding.push((node, cleanup));
        }
        if op != Op::Phi && self.is_base(node) {
            self.make_live(node);
            if self.is_held[node] && (op != Op::Source || role.claim == Claim::Found) {
                self.plan.after[node].push(Step::Retain(node));
            }
        }
        for &base in dying {
            self.loose.remove(base);
            if self.let_go(base) {
                self.overdue.push(base);
            }
        }
    }

    /// Gives a node a count of each operand that it takes: the frame's own if that is done with it.
    fn hand_over(&mut self, node: Node, dying: &[Node]) {
        let (taken, others) = self.roots.function[node].operands.split_at(self.roles[node].takes);
        let others: Vec<Node> = others.iter().filter_map(|&other| self.base(other)).collect();
        // A move lowers no count, so if it closed a garbage cycle nothing would be suspected. It cannot
        // while the object that is stored to has a count from outside the heap.
        let mut movable = NodeSet::default();
        if others.iter().all(|&other| self.is_held[other]) {
            dying.iter().for_each(|&base| _ = movable.insert(base));
            others.iter().for_each(|&other| _ = movable.remove(other));
        }
        for &operand in taken {
            let is_same_object =
                |&base: &Node| !self.roots.bases.is_derived(operand) || self.roles[base].claim == Claim::New;
            let base = self.base(operand).filter(is_same_object);
            if !base.is_some_and(|base| movable.remove(base) && self.let_go(base))
                && self.may_be_object[operand]
            {
                self.plan.before[node].push(Step::Retain(operand));
            }
        }
    }

    /// Releases what is left before the frame ends, except what the node still needs.
    fn leave(&mut self, node: Node) {
        let (taken, others) = self.roots.function[node].operands.split_at(self.roles[node].takes);
        for &operand in taken {
            let is_needed = |&base: &Node| others.iter().any(|&other| self.base(other) == Some(base));
            let Some(base) = self.base(operand).filter(|base| !is_needed(base)) else { continue };
            self.loose.remove(base);
            if self.let_go(base) {
                self.plan.before[node].push(Step::Release(base));
            }
        }
        self.disturb();
    }

    fn cleanup(&mut self) -> Option<Cleanup> {
        let prepend = |tail, head| {
            Some(
                *self
                    .known_cleanups
                    .entry((head, tail))
                    .or_insert_with(|| self.plan.cleanups.push((head, tail))),
            )
        };
        *self.cleanup.get_or_insert_with(|| self.held.iter().fold(None, prepend))
    }

    fn plan_edge(&mut self, from: Block, to: Block) {
        let (function, entering) = (&self.roots.function, &self.roots.liveness.entering[to]);
        let mut dying = self.held.without(entering);
        let phis: Vec<Node> = function.phis(to).filter(|&phi| self.is_base(phi)).collect();
        let mut steps = Vec::new();
        // Predecessors are listed in the order of their numbers.
        let edge = function.predecessors(to).partition_point(|&earlier| earlier < from);
        for &phi in phis.iter().filter(|&&phi| self.is_held[phi]) {
            let operand = function[phi].operands[edge];
            if !self.base(operand).is_some_and(|base| dying.remove(base)) && self.may_be_object[operand] {
                steps.push(Step::Retain(operand));
            }
        }
        if dying.iter().next().is_some() {
            let crossing = self.loose.without(&self.loose.without(entering));
            crossing.iter().chain(phis).for_each(|base| self.promote(base));
            steps.extend(dying.iter().map(Step::Release));
        }
        if !steps.is_empty() {
            self.plan.edges.push((from, to, steps));
        }
    }
}
