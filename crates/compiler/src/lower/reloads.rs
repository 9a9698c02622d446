//! Carries out the slot assignment of [`super::roots`]: stores each root once, and reloads it where it is
//! used in a later epoch.

use rootward_analysis::{Block, Epoch, Function, Home, IndexVec, Node, Op, Safepoint, Slots};
use rustc_hash::FxHashMap;

use super::debugging;
use super::frame::Frame;
use crate::diagnostic::{Fallible, refuse};
use crate::llvm::{Builder, Kind, Value, op, word_bytes};
use crate::options::Step;
use crate::transform::funclets;
use crate::transform::rooted::Rooted;
use crate::unit::Unit;

struct Reloads<'a, 'm> {
    unit: &'a Unit,
    rooted: &'a mut Rooted<'m>,
    slots: &'a Slots,
    frame: &'a Frame<'a>,
    /// For each block, where a reload at its top is hoisted to: in front of the enclosing loops that have no
    /// safepoint.
    outside_loops: IndexVec<Block, Block>,
    /// The latest reload of a root in an epoch.
    loaded: FxHashMap<(Node, Epoch), (Block, Value)>,
    /// The stores that each edge makes to the slots of phis that live only in memory.
    edge_stores: Vec<(Block, Block, Node, Value)>,
}

/// A place at which to use a reference.
#[derive(Clone, Copy)]
struct Point {
    block: Block,
    epoch: Epoch,
    before: Value,
}

pub fn run(unit: &Unit, rooted: &mut Rooted, slots: &Slots, frame: &Frame) -> Fallible {
    let nodes = rooted.roots.function.nodes();
    let is_scalable = |value: &Value| value.ty().kind() == Kind::ScalableVector;
    if let Some(value) =
        nodes.filter(|&node| rooted.roots.is_root(node)).map(|root| rooted.values[root]).find(is_scalable)
    {
        let cause = "a scalable vector of references is live over a call that may collect";
        return refuse(value, cause, "use a vector of fixed width, or load it again after the call");
    }
    let mut stored_at_top = rooted.roots.function.block_table(Vec::new());
    for (root, &home) in slots.home.iter_enumerated() {
        if let Some(Home::Stored(block)) =
            home.filter(|&home| home != Home::Stored(rooted.roots.function[root].block))
        {
            stored_at_top[block].push(root);
        }
    }
    let variables = debugging::Variables::new(frame.function);
    let (outside_loops, phi_uses) = (outside_loops(rooted), rooted.phi_uses());
    let tops: IndexVec<Block, Value> = rooted.blocks.iter().map(|block| block.first_point()).collect();
    let mut reloads = Reloads {
        unit,
        rooted,
        slots,
        frame,
        outside_loops,
        loaded: FxHashMap::default(),
        edge_stores: Vec::new(),
    };
    for block in reloads.rooted.roots.flow.order.clone() {
        reloads.visit_block(block, tops[block], &stored_at_top[block], &phi_uses[block]);
    }
    variables.follow(reloads.rooted, slots, frame, &tops);
    reloads.finish();
    Ok(())
}

fn outside_loops(rooted: &Rooted) -> IndexVec<Block, Block> {
    let (flow, epochs) = (&rooted.roots.flow, &rooted.roots.epochs);
    let mut outside: IndexVec<Block, Block> = rooted.roots.function.blocks().collect();
    for &block in &flow.order[1..] {
        let (above, epoch) = (flow.parent(block), epochs.at_top(block));
        let end = rooted.blocks[above].terminator();
        if epochs.at_bottom(above) == epoch && !end.is_call() && !end.is(op::CatchSwitch) {
            let candidate = if epochs.at_top(above) == epoch { outside[above] } else { above };
            if flow.loop_depth(candidate) < flow.loop_depth(block) {
                outside[block] = candidate;
            }
        }
    }
    outside
}

fn load(builder: &Builder, frame: &Frame, slots: &Slots, rooted: &Rooted, root: Node) -> Value {
    let address = frame.slot(builder, slots.of(&rooted.roots, root).start);
    builder
        .load(rooted.values[root].ty(), address)
        .aligned(word_bytes() as u32)
        .named_after(rooted.values[root], ".reloaded")
}

/// Returns a function that reloads a root after a cold safepoint. Elsewhere such a root stays in a register.
fn after_cold_safepoint(frame: &Frame, slots: &Slots) -> impl FnMut(&Rooted, Node, Epoch) -> Value {
    move |rooted, root, epoch| {
        let Epoch::After(safepoint) = epoch else { unreachable!("only calls are cold") };
        load(&Builder::after(rooted.module, rooted.values[safepoint]), frame, slots, rooted, root)
    }
}

impl Reloads<'_, '_> {
    fn function(&self) -> &Function {
        &self.rooted.roots.function
    }

    fn visit_block(&mut self, block: Block, top: Value, stored_at_top: &[Node], phi_uses: &[(Node, usize)]) {
        for &root in stored_at_top {
            let value = self.rooted.values[root];
            if top.is(op::CatchSwitch) {
                funclets::ways_in(top.block(), value)
                    .into_iter()
                    .for_each(|(at, _)| self.store(root, value, at));
            } else {
                self.store(root, value, top);
            }
        }
        for node in self.function().nodes_in(block).to_vec() {
            let value = self.rooted.values[node];
            // Phis, arguments and the results of invokes are all defined at the top of the block.
            let is_at_top = self.function()[node].op == Op::Phi
                || !value.is_instruction()
                || value.block() != self.rooted.blocks[block];
            if !is_at_top {
                let at = Point { block, epoch: self.rooted.roots.epochs.before(node), before: value };
                let operands = Vec::from_iter(
                    (0..self.function()[node].operands.len()).map(|index| self.operand(node, index, at)),
                );
                self.rooted.set_operands(node, &operands);
                if self.unit.takes(Step::ColdSpills) {
                    self.spill(node, at);
                }
            }
            let is_stored = self.slots.home[node] == Some(Home::Stored(block));
            if is_stored || self.rooted.needs_distance(node) {
                let before = if is_at_top { top } else { value.first_point_of_use() };
                if is_stored {
                    self.store(node, value, before);
                } else if let Some(base) = self.rooted.roots.root_of(node) {
                    let base =
                        self.current(base, Point { block, epoch: self.rooted.roots.epoch_of(node), before });
                    self.rooted.measure(&Builder::before(self.rooted.module, before), node, base);
                }
            }
        }
        let end = Point {
            block,
            epoch: self.rooted.roots.epochs.at_bottom(block),
            before: self.rooted.blocks[block].terminator(),
        };
        phi_uses.iter().for_each(|&(phi, index)| self.feed_phi(phi, index, end));
    }

    fn feed_phi(&mut self, phi: Node, index: usize, end: Point) {
        if self.slots.home[phi] != Some(Home::Merged) {
            self.operand(phi, index, end)
                .into_iter()
                .for_each(|value| self.rooted.set_operand(phi, index, value));
        } else if !self.slots.is_in_place(&self.rooted.roots, phi, index) {
            let value = self.operand(phi, index, end).unwrap_or_else(|| self.rooted.phi_operand(phi, index));
            self.edge_stores.push((end.block, self.function()[phi].block, phi, value));
        }
    }

    /// What must take the place of an operand, if anything.
    fn operand(&mut self, user: Node, index: usize, at: Point) -> Option<Value> {
        let value = self.function()[user].operands[index];
        if self.rooted.roots.is_stale(user, index) {
            let root = self.current(self.rooted.roots.root_of(value)?, at);
            return Some(self.rooted.rematerialize(
                &Builder::before(self.rooted.module, at.before),
                value,
                root,
            ));
        }
        (self.slots.home[value] == Some(Home::Merged)).then(|| self.current(value, at))
    }

    /// The address that a base has at a point.
    fn current(&mut self, root: Node, at: Point) -> Value {
        let (roots, home) = (&self.rooted.roots, self.slots.home[root]);
        if at.epoch == roots.epoch_of(root) && home != Some(Home::Merged) || !self.unit.takes(Step::Reloads) {
            return self.rooted.values[root];
        }
        if home == Some(Home::Register) {
            return self.rooted.version(root, at.epoch, &mut after_cold_safepoint(self.frame, self.slots));
        }
        if let Some(&(_, value)) =
            self.loaded.get(&(root, at.epoch)).filter(|known| roots.flow.dominates(known.0, at.block))
        {
            return value;
        }
        let outside = self.outside_loops[at.block];
        let hoists = outside != at.block
            && roots.epochs.at_top(at.block) == at.epoch
            && roots.flow.dominates(roots.function[root].block, outside);
        let (block, before) =
            if hoists { (outside, self.rooted.blocks[outside].terminator()) } else { (at.block, at.before) };
        let value =
            load(&Builder::before(self.rooted.module, before), self.frame, self.slots, self.rooted, root);
        self.loaded.insert((root, at.epoch), (block, value));
        value
    }

    fn store(&self, root: Node, value: Value, before: Value) {
        if !self.unit.takes(Step::SlotStores) {
            return;
        }
        // A breakpoint on the next line must find the variable in its slot.
        let builder = Builder::before(self.rooted.module, before).unlocated();
        builder
            .store(value, self.frame.slot(&builder, self.slots.of(&self.rooted.roots, root).start))
            .aligned(word_bytes() as u32);
    }

    /// Stores the roots that are in registers, if this is a cold safepoint.
    fn spill(&mut self, node: Node, at: Point) {
        let liveness = &self.rooted.roots.liveness;
        let Some(set) =
            liveness.over(node).filter(|_| self.function()[node].safepoint == Some(Safepoint::Cold))
        else {
            return;
        };
        for root in Vec::from_iter(
            liveness.members(set).filter(|&root| self.slots.home[root] == Some(Home::Register)),
        ) {
            let value = self.current(root, at);
            self.store(root, value, at.before);
        }
    }

    fn finish(mut self) {
        self.rooted.finish(&mut after_cold_safepoint(self.frame, self.slots));
        // These stores come after every reload at the end of their block, so phis that swap their values
        // stay correct.
        let mut detours: IndexVec<Block, Vec<_>> = self.function().block_table(Vec::new());
        let mut edge_stores = std::mem::take(&mut self.edge_stores);
        edge_stores.sort_by_key(|&(from, to, ..)| (from, to));
        let module = self.rooted.module;
        for edge in edge_stores.chunk_by(|one, other| (one.0, one.1) == (other.0, other.1)) {
            let (from, to) = (self.rooted.blocks[edge[0].0], self.rooted.blocks[edge[0].1]);
            let mut end = from.terminator();
            if self.function().successors(edge[0].0).len() > 1 {
                let detour = to.add_before();
                end = Builder::at_end(module, detour).located_like(end).unreachable();
                detours[edge[0].1].push((from, detour));
            }
            edge.iter().for_each(|&(.., phi, value)| self.store(phi, value, end));
        }
        self.rooted.resolve_base_queries();
        for (phi, _) in self.slots.home.iter_enumerated().filter(|(_, home)| **home == Some(Home::Merged)) {
            self.rooted.values[phi].replace(self.rooted.values[phi].ty().poison());
        }
        for (to, detours) in detours.iter_enumerated().filter(|(_, detours)| !detours.is_empty()) {
            detours.iter().for_each(|(_, detour)| detour.terminator().erase());
            self.rooted.blocks[to].add_detours(module, detours);
        }
    }
}
