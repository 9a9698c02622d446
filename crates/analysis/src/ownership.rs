//! Plans where a function retains and releases references.
//!
//! Only bases are counted, and each has one of three kinds of ownership for its whole life:
//!
//! - A *borrowed* base is kept alive by the caller, and needs no count.
//! - An *owned* base has a count that belongs to the frame, from its definition to its last use. That
//!   use takes the count over if it can, and a release follows it otherwise.
//! - An *unowned* base was read from memory, and needs no count because nothing is freed while it is live.
//!
//! Every base that can be unowned starts so. A pass over the function promotes to owned each base that is
//! live where something may be freed. Its release is then another such place, so the pass repeats until
//! nothing changes. [`crate::checker::check_ownership`] checks the result.

use index_vec::{IndexVec, define_index_type};
use rustc_hash::FxHashMap;

use crate::set::NodeSet;
use crate::{Block, Node, Op, Roots};

/// After this many passes every base becomes owned, which bounds the time.
const MAX_PASSES: usize = 12;

/// What a function may assume of the reference that an [`Op::Source`] gives it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SourceKind {
    /// The reference points to no object of the heap.
    Trivial,
    /// The object lives until the function returns.
    Borrowed,
    /// The object lives until something is next freed.
    #[default]
    Unowned,
    /// The reference comes with a count.
    Owned,
    /// The reference comes with a count, and is a new object: a pointer that is derived from it and
    /// handed on is known to stay inside that object.
    New,
}

/// What a node may do to objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    /// The node does nothing to them.
    #[default]
    None,
    /// The node frees nothing, but the program could notice a release that was delayed past it.
    Observes,
    /// The node may free objects, after it has finished with its operands.
    Overwrites,
    /// The node may free objects while it still needs its operands.
    Frees,
    /// Like `Frees`, and the node may return a second time after any later release, as `setjmp` does.
    Reenters,
    /// The node ends the frame: it is a return or a tail call.
    Leaves,
}

/// What counting needs to know of a node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    /// The ownership of the result. It matters only for an [`Op::Source`].
    pub kind: SourceKind,
    /// What the node may do to objects.
    pub effect: Effect,
    /// How many of its leading operands the node takes a count of.
    pub takes: usize,
    /// Whether the node may unwind out of the function. Such a node has an effect other than `None`.
    pub unwinds: bool,
}

/// A change of counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Adds a count.
    Retain(Node),
    /// Removes a count, which may free objects.
    Release(Node),
    /// Moves the frame's count to a stack slot, where it survives a `longjmp`. The slot keeps the count
    /// until this step runs again or the frame ends.
    Save(Node),
}

define_index_type! {
    /// A list of references to release when unwinding. Lists share their tails.
    pub struct Cleanup = u32;
}

/// The plan.
#[derive(Clone)]
pub struct Ownership {
    /// Whether each node is an owned base. An owned phi takes a count of its operand on every edge.
    pub is_owned: IndexVec<Node, bool>,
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
        let reached_by = |wanted: fn(SourceKind) -> bool| {
            let is_seed = |&node: &Node| function[node].op == Op::Source && wanted(roles[node].kind);
            function.spread(function.nodes().filter(is_seed), |node| {
                !matches!(function[node].op, Op::Use | Op::Source)
            })
        };
        let comes_with_count = |node: Node| {
            function[node].op == Op::Source && matches!(roles[node].kind, SourceKind::Owned | SourceKind::New)
        };
        let mut planner = Planner {
            roots,
            roles,
            may_be_object: reached_by(|kind| kind != SourceKind::Trivial),
            may_need_count: reached_by(|kind| !matches!(kind, SourceKind::Trivial | SourceKind::Borrowed)),
            is_owned: function.nodes().map(comes_with_count).collect(),
            has_changed: false,
            owned: NodeSet::default(),
            unowned: NodeSet::default(),
            delayed: Vec::new(),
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
                planner.is_owned = function.table(true);
            }
            planner.plan = Self::empty(roots);
            planner.known_cleanups.clear();
        }
        let is_owned = function.nodes().map(|node| planner.is_owned[node] && planner.is_base(node)).collect();
        Self { is_owned, ..planner.plan }
    }

    fn empty(roots: &Roots) -> Self {
        let steps = || roots.function.table(Vec::new());
        Self {
            is_owned: IndexVec::new(),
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
    may_need_count: IndexVec<Node, bool>,
    is_owned: IndexVec<Node, bool>,
    has_changed: bool,
    /// The live bases of each kind, at the point that the pass has reached.
    owned: NodeSet,
    unowned: NodeSet,
    /// Owned bases that are dead. A release would promote every live unowned base, so it is delayed
    /// until those are dead too, but not past the next effect or the end of the block.
    delayed: Vec<Node>,
    /// The cleanup for `owned`, if it is known.
    cleanup: Option<Option<Cleanup>>,
    known_cleanups: FxHashMap<(Node, Option<Cleanup>), Cleanup>,
    plan: Ownership,
}

impl Planner<'_> {
    /// The base of a reference, unless that is borrowed or trivial and so never counted.
    fn base(&self, node: Node) -> Option<Node> {
        self.roots.root_of(node).filter(|&base| self.may_need_count[base])
    }

    fn is_base(&self, node: Node) -> bool {
        self.base(node) == Some(node)
    }

    fn make_live(&mut self, base: Node) {
        if self.is_owned[base] {
            self.owned.insert(base);
            self.cleanup = None;
        } else {
            self.unowned.insert(base);
        }
    }

    fn disown(&mut self, base: Node) -> bool {
        let was_owned = self.owned.remove(base);
        if was_owned {
            self.cleanup = None;
        }
        was_owned
    }

    fn promote(&mut self, base: Node) {
        self.has_changed |= !std::mem::replace(&mut self.is_owned[base], true);
    }

    /// Promotes every live unowned base, because something may be freed here.
    fn promote_live(&mut self) {
        for base in std::mem::take(&mut self.unowned).iter() {
            self.promote(base);
            self.make_live(base);
        }
    }

    fn release_delayed(&mut self) -> Vec<Step> {
        if !self.delayed.is_empty() {
            self.promote_live();
        }
        self.delayed.drain(..).map(Step::Release).collect()
    }

    fn plan_block(&mut self, block: Block, deaths: &[Vec<Node>]) {
        let function = &self.roots.function;
        (self.owned, self.unowned, self.cleanup) = Default::default();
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
                self.delayed.drain(..).for_each(|base| _ = self.owned.insert(base));
            } else if is_last || self.unowned.iter().next().is_none() {
                let steps = self.release_delayed();
                self.plan.after[node].extend(steps);
            }
        }
        function.successors(block).iter().for_each(|&next| self.plan_edge(block, next));
    }

    fn plan_node(&mut self, node: Node, dying: &[Node]) {
        let (role, op) = (self.roles[node], self.roots.function[node].op);
        if role.effect != Effect::None {
            self.plan.before[node] = self.release_delayed();
        }
        if role.takes > 0 {
            self.hand_over(node, dying);
        }
        match role.effect {
            Effect::None | Effect::Observes => {}
            Effect::Overwrites => {
                dying.iter().for_each(|&base| _ = self.unowned.remove(base));
                self.promote_live();
            }
            Effect::Frees => self.promote_live(),
            Effect::Reenters => {
                self.promote_live();
                for base in self.owned.iter() {
                    self.plan.before[node].push(Step::Save(base));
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
            if self.is_owned[node] && (op != Op::Source || role.kind == SourceKind::Unowned) {
                self.plan.after[node].push(Step::Retain(node));
            }
        }
        for &base in dying {
            self.unowned.remove(base);
            if self.disown(base) {
                self.delayed.push(base);
            }
        }
    }

    /// Gives a node a count of each operand that it takes. The frame's own count is moved if this is the
    /// last use, and the operand is retained otherwise.
    fn hand_over(&mut self, node: Node, dying: &[Node]) {
        let (taken, others) = self.roots.function[node].operands.split_at(self.roles[node].takes);
        let others: Vec<Node> = others.iter().filter_map(|&other| self.base(other)).collect();
        // A move lowers no count, so the cycle collector would never hear of a garbage cycle that it
        // closed. No such cycle can form while the frame owns the object that is stored to.
        let mut movable = NodeSet::default();
        if others.iter().all(|&other| self.is_owned[other]) {
            dying.iter().for_each(|&base| _ = movable.insert(base));
            others.iter().for_each(|&other| _ = movable.remove(other));
        }
        for &operand in taken {
            let is_same_object = |&base: &Node| {
                !self.roots.bases.is_derived(operand) || self.roles[base].kind == SourceKind::New
            };
            let base = self.base(operand).filter(is_same_object);
            if !base.is_some_and(|base| movable.remove(base) && self.disown(base))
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
            self.unowned.remove(base);
            if self.disown(base) {
                self.plan.before[node].push(Step::Release(base));
            }
        }
        self.promote_live();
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
        *self.cleanup.get_or_insert_with(|| self.owned.iter().fold(None, prepend))
    }

    fn plan_edge(&mut self, from: Block, to: Block) {
        let (function, entering) = (&self.roots.function, &self.roots.liveness.entering[to]);
        let mut dying = self.owned.without(entering);
        let phis: Vec<Node> = function.phis(to).filter(|&phi| self.is_base(phi)).collect();
        let mut steps = Vec::new();
        // Predecessors are listed in the order of their numbers.
        let edge = function.predecessors(to).partition_point(|&earlier| earlier < from);
        for &phi in phis.iter().filter(|&&phi| self.is_owned[phi]) {
            let operand = function[phi].operands[edge];
            if !self.base(operand).is_some_and(|base| dying.remove(base)) && self.may_be_object[operand] {
                steps.push(Step::Retain(operand));
            }
        }
        if dying.iter().next().is_some() {
            let crossing = self.unowned.without(&self.unowned.without(entering));
            crossing.iter().chain(phis).for_each(|base| self.promote(base));
            steps.extend(dying.iter().map(Step::Release));
        }
        if !steps.is_empty() {
            self.plan.edges.push((from, to, steps));
        }
    }
}
