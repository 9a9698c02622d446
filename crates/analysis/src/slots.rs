//! Frame slots for roots: which slot, and where it is written.
//!
//! Live ranges in SSA form nest along the dominator tree, so taking the first free slot at each
//! definition, dominators first, needs no interference graph.

use index_vec::IndexVec;

use crate::{Block, LiveSet, Node, Op, Roots, Safepoint};

/// A cold safepoint with more roots than this counts as hot, or its spills would grow with roots
/// times calls. The limit is roughly the number of registers.
const MAX_SPILLS: usize = 12;

/// How a root gets into its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// The root is live only over cold safepoints. It stays in a register, and is stored and reloaded around each.
    Register,
    /// The root is stored once, early in this block, and reloaded where a later epoch uses it.
    Stored(Block),
    /// A phi that exists only in its slot: each edge writes its operand there, unless it is
    /// [there already](Slots::is_in_place).
    Merged,
}

/// The slots of one function.
#[derive(Clone)]
pub struct Slots {
    /// How many slots are shared between roots, and reported where those are live.
    pub shared: u32,
    /// How many there are in all. Those past the shared ones hold the roots of a
    /// [`Safepoint::Reentry`], so they are cleared on entry and reported at every safepoint.
    pub total: u32,
    /// The first slot of each root.
    pub slot: IndexVec<Node, Option<u32>>,
    /// The home of each root.
    pub home: IndexVec<Node, Option<Home>>,
}

impl Slots {
    /// Places `roots`, which were found with [`crate::Carry::Bases`].
    pub fn new(roots: &Roots) -> Self {
        let function = &roots.function;
        let hot = live_over(roots, |kind, set| {
            kind != Safepoint::Cold || roots.liveness.members(set).nth(MAX_SPILLS).is_some()
        });
        let is_permanent = live_over(roots, |kind, _| kind == Safepoint::Reentry);
        let home = stale_use_dominators(roots).into_iter_enumerated().map(|(root, dominator)| {
            dominator.map(|block| {
                if hot[root] { Home::Stored(store_block(roots, root, block)) } else { Home::Register }
            })
        });
        let mut slots = Self { shared: 0, total: 0, slot: function.table(None), home: home.collect() };
        slots.colour(roots, &is_permanent);
        slots.total = slots.shared;
        for root in function.nodes().filter(|&root| is_permanent[root]) {
            slots.slot[root] = Some(slots.total);
            slots.total += function[root].width;
        }
        for phi in roots.flow.order.iter().flat_map(|&block| function.phis(block)) {
            if slots.is_better_merged(roots, phi) {
                slots.home[phi] = Some(Home::Merged);
            }
        }
        slots
    }

    /// Numbers the shared slots from the other end, so that the busiest come last.
    pub fn reverse(&mut self, roots: &Roots) {
        for (root, slot) in self.slot.iter_mut_enumerated() {
            if let Some(slot) = slot.as_mut().filter(|slot| **slot < self.shared) {
                *slot = self.shared - *slot - roots.function[root].width;
            }
        }
    }

    /// The slots of a root.
    pub fn of(&self, roots: &Roots, root: Node) -> std::ops::Range<u32> {
        self.slot[root].map_or(0..0, |first| first..first + roots.function[root].width)
    }

    /// The shared slots that a safepoint with this set reports.
    pub fn reported(&self, roots: &Roots, set: LiveSet) -> impl Iterator<Item = u32> {
        roots.liveness.members(set).flat_map(|root| self.of(roots, root)).filter(|&slot| slot < self.shared)
    }

    /// Whether the slot of `phi` holds this operand as control leaves the operand's predecessor.
    pub fn is_in_place(&self, roots: &Roots, phi: Node, operand: usize) -> bool {
        let value = roots.function[phi].operands[operand];
        self.slot[value] == self.slot[phi]
            && match self.home[value] {
                Some(Home::Stored(block)) => {
                    roots.flow.dominates(block, roots.function.block_of_use(phi, operand))
                }
                Some(Home::Merged) => true,
                Some(Home::Register) | None => false,
            }
    }

    /// Merging saves a load and a store on each edge where the operand waits in the same slot.
    fn is_better_merged(&self, roots: &Roots, phi: Node) -> bool {
        let function = &roots.function;
        let predecessors = function.predecessors(function[phi].block);
        matches!(self.home[phi], Some(Home::Stored(_)))
            && predecessors.iter().all(|&block| !function.blocks[block].has_fixed_edges)
            && (0..predecessors.len()).any(|operand| {
                let in_memory = self.home[function[phi].operands[operand]] == Some(Home::Merged);
                self.is_in_place(roots, phi, operand) && (in_memory || roots.is_stale(phi, operand))
            })
    }

    fn colour(&mut self, roots: &Roots, is_permanent: &IndexVec<Node, bool>) {
        let function = &roots.function;
        let shares = |node: Node| roots.is_root(node) && !is_permanent[node];
        let mut feeds = function.table(None);
        for (phi, _, value) in
            function.uses().filter(|&(user, ..)| function[user].op == Op::Phi && shares(user))
        {
            feeds[value].get_or_insert(phi);
        }
        // For a phi that has no slot yet, the slot of one of its operands. Sharing it saves a copy.
        let mut preferred = function.table(None);
        for &block in &roots.flow.order {
            let nodes = function.nodes_in(block);
            if !nodes.iter().any(|&node| shares(node)) {
                continue;
            }
            let mut taken = Taken(vec![false; self.shared as usize]);
            roots.liveness.entering[block].iter().for_each(|root| taken.set(self.of(roots, root), true));
            // Every phi first tries its operands' slots, before a phi with no preference can take them.
            for phi in function.phis(block).filter(|&phi| shares(phi)) {
                let operands = function[phi].operands.iter().filter_map(|&operand| self.slot[operand]);
                self.slot[phi] = taken.take_any(operands, function[phi].width);
            }
            for (&node, deaths) in nodes.iter().zip(roots.liveness.deaths(function, block)) {
                deaths.into_iter().for_each(|root| taken.set(self.of(roots, root), false));
                if !shares(node) {
                    continue;
                }
                let width = function[node].width;
                let preference = feeds[node].and_then(|phi| self.slot[phi].or(preferred[phi]));
                let slot =
                    self.slot[node].or_else(|| taken.take_any(preference.into_iter().chain(0..), width));
                self.slot[node] = slot;
                if let Some(phi) = feeds[node] {
                    preferred[phi] = preferred[phi].or(slot);
                }
            }
            self.shared = taken.0.len() as u32;
        }
    }
}

/// The slots in use at one point.
struct Taken(Vec<bool>);

impl Taken {
    fn set(&mut self, slots: std::ops::Range<u32>, taken: bool) {
        self.0.resize(self.0.len().max(slots.end as usize), false);
        self.0[slots.start as usize..slots.end as usize].fill(taken);
    }

    fn take_any(&mut self, mut candidates: impl Iterator<Item = u32>, width: u32) -> Option<u32> {
        let is_free = |slot: u32| self.0.get(slot as usize) != Some(&true);
        let first = candidates.find(|&first| (first..first + width).all(is_free))?;
        self.set(first..first + width, true);
        Some(first)
    }
}

/// The roots that are live over some safepoint for which `counts` is true.
fn live_over(roots: &Roots, counts: impl Fn(Safepoint, LiveSet) -> bool) -> IndexVec<Node, bool> {
    let mut seen: IndexVec<LiveSet, bool> = roots.liveness.sets().map(|_| false).collect();
    let mut live = roots.function.table(false);
    for node in roots.function.nodes() {
        if let (Some(kind), Some(set)) = (roots.function[node].safepoint, roots.liveness.over(node))
            && !seen[set]
            && counts(kind, set)
        {
            seen[set] = true;
            roots.liveness.members(set).for_each(|root| live[root] = true);
        }
    }
    live
}

/// For each root, the nearest block that dominates all its uses in later epochs.
fn stale_use_dominators(roots: &Roots) -> IndexVec<Node, Option<Block>> {
    let function = &roots.function;
    let mut dominator = function.table(None);
    for (user, operand, value) in function.uses() {
        if let Some(root) = roots.root_of(value).filter(|&root| roots.is_root(root))
            && roots.epochs.of_use(function, user, operand) != roots.epoch_of(root)
        {
            let block = function.block_of_use(user, operand);
            let so_far = dominator[root].unwrap_or(block);
            dominator[root] =
                Some(roots.flow.nearest_dominator(so_far, |above| roots.flow.dominates(above, block)));
        }
    }
    dominator
}

/// The last block before `needed` that no safepoint can precede. Paths that leave earlier, such as
/// the base case of a recursion, then touch no frame.
fn store_block(roots: &Roots, root: Node, needed: Block) -> Block {
    let (flow, defined) = (&roots.flow, roots.function[root].block);
    let is_early =
        |block| flow.dominates(block, defined) || roots.epochs.at_top(block) == roots.epoch_of(root);
    let block = flow.nearest_dominator(needed, is_early);
    if flow.loop_depth(block) > flow.loop_depth(defined) { defined } else { block }
}
