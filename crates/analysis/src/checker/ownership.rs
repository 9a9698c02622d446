//! Checks an ownership plan: on every path the frame gives up each of its counts exactly once, and no
//! object is used after it may have been freed.
//!
//! One pass simulates the counts that the frame holds. Paths must agree on them at every merge, so a
//! loop needs no second pass. A reference that is used without a count is then traced back to its
//! definition, and nothing on the way may free objects. The time is linear in the live ranges, so
//! every compilation runs this check.
//!
//! It trusts the bases, which [`super::check_slots`] tests, and uses no liveness. It does not check
//! that a release comes as early as it could.

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ownership::{Cleanup, Effect, Ownership, Role, SourceKind, Step};
use crate::set::NodeSet;
use crate::{Block, Function, Node, Op, Roots};

/// How a plan miscounts a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    /// The frame releases or hands over a count that it does not hold.
    MissingCount,
    /// The frame still holds a count when it ends, or when it makes a call that may return twice.
    Leak,
    /// The reference is used, or retained, after its object may have been freed.
    UseAfterFree,
    /// Two paths into a block hold different counts.
    PathsDisagree,
    /// A call's cleanup is absent, or does not release exactly what the frame holds during the call.
    WrongCleanup,
    /// A step follows a terminator, where it cannot be placed.
    StepAfterTerminator,
}

impl Violation {
    /// The rule that is broken, as a sentence.
    pub fn rule(self) -> &'static str {
        match self {
            Self::MissingCount => "a function must hold each count that it releases or hands over",
            Self::Leak => "a function must give up each count that it holds",
            Self::UseAfterFree => {
                "a reference must have a count wherever its object may be freed before a use"
            }
            Self::PathsDisagree => "all paths into a block must hold the same counts",
            Self::WrongCleanup => "an exception must release exactly the counts that the function holds",
            Self::StepAfterTerminator => "no count can change after a terminator",
        }
    }
}

/// The first fault found in a plan.
#[derive(Debug, PartialEq, Eq)]
pub struct Miscount {
    /// What is wrong.
    pub violation: Violation,
    /// The reference that is miscounted, or the call whose cleanup is wrong.
    pub node: Node,
}

type Checked = Result<(), Miscount>;

fn require(holds: bool, violation: Violation, node: Node) -> Checked {
    if holds { Ok(()) } else { Err(Miscount { violation, node }) }
}

/// The counts that the frame holds, as a multiset.
#[derive(Clone, Default, PartialEq)]
struct Counts {
    first: NodeSet,
    /// Second and later counts, sorted. They are rare, and last only until the next node or phi.
    extra: Vec<Node>,
}

impl Counts {
    fn add(&mut self, node: Node) {
        if !self.first.insert(node) {
            self.extra.insert(self.extra.partition_point(|&other| other < node), node);
        }
    }

    /// Returns whether there was a count to remove.
    fn remove(&mut self, node: Node) -> bool {
        self.extra.binary_search(&node).map(|at| self.extra.remove(at)).is_ok() || self.first.remove(node)
    }

    /// A node of which the two hold different counts.
    fn difference(&self, other: &Self) -> Option<Node> {
        if self == other {
            return None;
        }
        let count = |of: &Self, node| {
            usize::from(of.first.contains(node)) + of.extra.iter().filter(|&&extra| extra == node).count()
        };
        self.first.iter().chain(other.first.iter()).find(|&node| count(self, node) != count(other, node))
    }
}

/// Checks `plan` against the function and the roles that it was made for.
pub fn check_ownership(roots: &Roots, roles: &IndexVec<Node, Role>, plan: &Ownership) -> Checked {
    let function = &roots.function;
    let flows_from = |kinds: &[SourceKind]| {
        let sources = function.nodes().filter(|&node| function[node].op == Op::Source);
        let seeds = sources.filter(|&source| kinds.contains(&roles[source].kind));
        function.spread(seeds, |user| function[user].op != Op::Source)
    };
    let mut machine = Machine {
        roots,
        roles,
        plan,
        is_mortal: flows_from(&[SourceKind::Unowned, SourceKind::Owned, SourceKind::New]),
        may_be_borrowed: flows_from(&[SourceKind::Borrowed]),
        cleanups: plan.unwinding.iter().copied().collect(),
        block: Function::ENTRY,
        counts: Counts::default(),
        matching_cleanup: None,
        saved: NodeSet::default(),
        frees: 0,
        frees_at_definition: function.table(0),
        frees_in: function.block_table(0),
        freeing_edges: FxHashSet::default(),
        uncounted_on_entry: Vec::new(),
    };
    let edges: FxHashMap<_, _> = plan.edges.iter().map(|(from, to, steps)| ((*from, *to), steps)).collect();
    let mut entering = function.block_table(None::<Counts>);
    for &block in &roots.flow.order {
        machine.run_block(block, entering[block].get_or_insert_default().clone())?;
        let leaving = std::mem::take(&mut machine.counts);
        for &next in function.successors(block) {
            machine.counts.clone_from(&leaving);
            machine.run_edge(next, edges.get(&(block, next)).map_or(&[], |steps| steps))?;
            let expected = entering[next].get_or_insert_with(|| machine.counts.clone());
            if let Some(node) = expected.difference(&machine.counts) {
                return Err(Miscount { violation: Violation::PathsDisagree, node });
            }
        }
    }
    machine.trace_uncounted_uses()
}

struct Machine<'a> {
    roots: &'a Roots,
    roles: &'a IndexVec<Node, Role>,
    plan: &'a Ownership,
    /// The references that may point to an object that the caller does not keep alive.
    is_mortal: IndexVec<Node, bool>,
    may_be_borrowed: IndexVec<Node, bool>,
    cleanups: FxHashMap<Node, Option<Cleanup>>,
    block: Block,
    counts: Counts,
    /// A cleanup that is known to equal `counts`, which spares a run of calls the comparison.
    matching_cleanup: Option<Option<Cleanup>>,
    /// The bases whose counts a [`Step::Save`] of the current node has moved to memory.
    saved: NodeSet,
    /// How many times objects may have been freed since the current block began.
    frees: u32,
    frees_at_definition: IndexVec<Node, u32>,
    frees_in: IndexVec<Block, u32>,
    freeing_edges: FxHashSet<(Block, Block)>,
    /// Each base that a block other than its own uses without a count, with that block.
    uncounted_on_entry: Vec<(Node, Block)>,
}

impl Machine<'_> {
    fn run_block(&mut self, block: Block, entering: Counts) -> Checked {
        let function = &self.roots.function;
        (self.block, self.counts, self.frees, self.matching_cleanup) = (block, entering, 0, None);
        let nodes = function.nodes_in(block);
        for &node in nodes {
            self.run_steps(&self.plan.before[node])?;
            if function[node].op != Op::Phi {
                self.run_node(node)?;
            }
            self.run_steps(&self.plan.after[node])?;
            self.saved = NodeSet::default();
        }
        self.frees_in[block] = self.frees;
        if let Some(&last) = nodes.last().filter(|_| function.blocks[block].ends_in_safepoint) {
            require(self.plan.after[last].is_empty(), Violation::StepAfterTerminator, last)?;
        }
        if function.successors(block).is_empty() { self.require_counts_only_of(&[]) } else { Ok(()) }
    }

    fn run_node(&mut self, node: Node) -> Checked {
        let (data, role) = (&self.roots.function[node], self.roles[node]);
        let (taken, borrowed) = data.operands.split_at(role.takes);
        // These effects free objects while the node still needs its operands.
        let frees_early = matches!(role.effect, Effect::Frees | Effect::Reenters | Effect::Leaves);
        taken.iter().try_for_each(|&operand| self.give_up(operand))?;
        self.frees += u32::from(frees_early);
        borrowed.iter().try_for_each(|&operand| self.require_alive(operand))?;
        self.frees += u32::from(role.effect == Effect::Overwrites);
        match role.effect {
            // By the second return, the code after the first has already given these counts up.
            Effect::Reenters => self.require_counts_only_of(&[])?,
            Effect::Leaves => self.require_counts_only_of(borrowed)?,
            _ => {}
        }
        if role.unwinds {
            require(self.has_matching_cleanup(node), Violation::WrongCleanup, node)?;
        }
        self.frees_at_definition[node] = self.frees;
        if data.op == Op::Source && matches!(role.kind, SourceKind::Owned | SourceKind::New) {
            self.acquire(node);
        }
        Ok(())
    }

    /// Runs the steps of an edge from the current block, and then assigns the phis, all at once.
    fn run_edge(&mut self, to: Block, steps: &[Step]) -> Checked {
        let (function, from) = (&self.roots.function, self.block);
        self.frees = self.frees_in[from];
        self.run_steps(steps)?;
        if self.frees > self.frees_in[from] {
            self.freeing_edges.insert((from, to));
        }
        let edge = function.predecessors(to).binary_search(&from).expect("an edge has two ends");
        let is_owned = |phi: &Node| self.plan.is_owned[*phi];
        for phi in
            function.phis(to).filter(|phi| !is_owned(phi) && self.base(*phi) == *phi).collect::<Vec<_>>()
        {
            self.require_alive(function[phi].operands[edge])?;
        }
        function.phis(to).filter(is_owned).try_for_each(|phi| self.give_up(function[phi].operands[edge]))?;
        function.phis(to).filter(is_owned).for_each(|phi| self.acquire(phi));
        Ok(())
    }

    fn run_steps(&mut self, steps: &[Step]) -> Checked {
        for &step in steps {
            match step {
                Step::Retain(value) => {
                    self.require_alive(value)?;
                    self.acquire(value);
                }
                // A save releases what it saved the last time that it ran.
                Step::Release(value) | Step::Save(value) => {
                    self.give_up(value)?;
                    self.frees += 1;
                }
            }
            if let Step::Save(value) = step {
                self.saved.insert(value);
            }
        }
        Ok(())
    }

    fn base(&self, value: Node) -> Node {
        self.roots.bases.of(value).unwrap_or(Function::CONSTANT)
    }

    /// The name under which a count of `value` is kept, or `None` if it refers to no object. A derived
    /// pointer may have left its object, so its count cannot stand in for its base's.
    fn counted_as(&self, value: Node) -> Option<Node> {
        let base = self.base(value);
        let is_separate = self.roots.bases.is_derived(value) && self.roles[base].kind != SourceKind::New;
        (self.is_mortal[value] || self.may_be_borrowed[value]).then_some(if is_separate {
            value
        } else {
            base
        })
    }

    fn acquire(&mut self, value: Node) {
        if let Some(name) = self.counted_as(value) {
            self.counts.add(name);
            self.matching_cleanup = None;
        }
    }

    fn give_up(&mut self, value: Node) -> Checked {
        let Some(name) = self.counted_as(value) else { return Ok(()) };
        self.matching_cleanup = None;
        require(self.counts.remove(name), Violation::MissingCount, value)
    }

    fn require_alive(&mut self, value: Node) -> Checked {
        let base = self.base(value);
        if !self.is_mortal[base] || self.counts.first.contains(base) || self.saved.contains(base) {
            return Ok(());
        }
        if self.roots.function[base].block == self.block {
            return require(self.frees == self.frees_at_definition[base], Violation::UseAfterFree, base);
        }
        self.uncounted_on_entry.push((base, self.block));
        require(self.frees == 0, Violation::UseAfterFree, base)
    }

    fn require_counts_only_of(&self, values: &[Node]) -> Checked {
        let is_allowed = |held| values.iter().any(|&value| self.base(value) == held);
        self.counts.first.iter().try_for_each(|held| require(is_allowed(held), Violation::Leak, held))
    }

    fn has_matching_cleanup(&mut self, call: Node) -> bool {
        let Some(&cleanup) = self.cleanups.get(&call) else { return false };
        if self.matching_cleanup.replace(cleanup) == Some(cleanup) {
            return true;
        }
        let mut released = Counts::default();
        for list in std::iter::successors(cleanup, |&list| self.plan.cleanups[list].1) {
            released.add(self.plan.cleanups[list].0);
        }
        released == self.counts
    }

    /// Walks back from each use without a count to the definition, and looks for anything that frees.
    fn trace_uncounted_uses(mut self) -> Checked {
        let function = &self.roots.function;
        // Sorted by base, so that one table can tell which blocks the current base has visited.
        self.uncounted_on_entry.sort_unstable();
        let mut visited_for = function.block_table(None);
        while let Some((base, block)) = self.uncounted_on_entry.pop() {
            if visited_for[block].replace(base) == Some(base) {
                continue;
            }
            for &from in function.predecessors(block) {
                let defines = function[base].block == from;
                let frees = self.frees_in[from] - if defines { self.frees_at_definition[base] } else { 0 };
                let is_safe = frees == 0 && !self.freeing_edges.contains(&(from, block));
                require(is_safe, Violation::UseAfterFree, base)?;
                self.uncounted_on_entry.extend((!defines).then_some((base, from)));
            }
        }
        Ok(())
    }
}
