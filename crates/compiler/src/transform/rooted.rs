//! A function together with its root analysis, and the edits that every lowering shares: inserting base
//! merges, finding a root's version in an epoch, and rematerializing derived pointers.
//!
//! A *version* of a root is the SSA value that holds its address in one epoch.

use rootward_analysis::{self as analysis, Carry, Epoch, Function, IndexVec, Node, Op, Roots};
use rustc_hash::FxHashMap;

use crate::ir::graph::{Graph, reference_operands};
use crate::ir::{calls, place};
use crate::llvm::{Block, Builder, Kind, Module, Value, op};

/// The longest chain of constant offsets that is followed back in search of a known distance.
const MAX_SUMMED_OFFSETS: usize = 16;

const MAX_CHAINED_DISTANCES: usize = 32;

pub struct Rooted<'m> {
    pub module: &'m Module,
    pub roots: Roots,
    pub blocks: IndexVec<analysis::Block, Block>,
    pub values: IndexVec<Node, Value>,
    pub nodes: FxHashMap<Value, Node>,
    /// Whether versions are named after their roots. Naming a version takes as long as making it.
    pub names_versions: bool,
    /// Whether every [`MAX_CHAINED_DISTANCES`]th distance is made opaque. The back end takes quadratic time
    /// over a chain of distances in which each is computed from the one before.
    pub cuts_chains: bool,
    /// The derived pointers that are rematerialized as their base plus a distance, and that distance.
    distances: FxHashMap<Node, Option<Value>>,
    /// Each of those distances as the sum of a run-time value, if any, and a constant.
    sums: FxHashMap<Node, (Option<Value>, i64)>,
    versions: FxHashMap<(Node, Epoch), Value>,
    /// Phis of versions that have no operands yet.
    open_joins: Vec<(Node, analysis::Block, Value)>,
    /// For each phi, the new operand on each edge that has one.
    phi_operands: FxHashMap<Node, FxHashMap<Block, Operand>>,
}

/// An operand that is set later. A node's instruction may be replaced until then, as a call is by
/// its `gc.result`.
#[derive(Clone, Copy)]
enum Operand {
    Node(Node),
    Other(Value),
}

impl<'m> Rooted<'m> {
    /// Analyses the graph, and inserts the base merges into the IR.
    pub fn new(module: &'m Module, graph: Graph, carry: Carry) -> Self {
        let Graph { function, blocks, values, nodes } = graph;
        let roots = Roots::new(function, carry);
        let chain_starts = roots
            .function
            .uses()
            .filter(|&(user, index, _)| roots.is_stale(user, index))
            .map(|(.., value)| roots.chain_start(value));
        let is_distant = |&start: &Node| roots.bases.is_derived(start) && roots.root_of(start) != Some(start);
        let distances = chain_starts.filter(is_distant).map(|start| (start, None)).collect();
        let (sums, versions, open_joins, phi_operands) = Default::default();
        let mut rooted = Self {
            module,
            roots,
            blocks,
            values,
            nodes,
            names_versions: true,
            cuts_chains: false,
            distances,
            sums,
            versions,
            open_joins,
            phi_operands,
        };
        rooted.add_base_merges();
        rooted
    }

    fn add_base_merges(&mut self) {
        for &(_, merge) in &self.roots.bases.base_merges {
            let merge = self.values[merge];
            let builder = Builder::before(self.module, merge);
            let base_merge = match merge.is(op::Gep) {
                true => builder.advance(merge.operand(0), merge.ty().with_lane(self.module.word()).zero()),
                false => builder.copy(merge),
            };
            base_merge.set_metadata("is_base_value", Some(self.module.empty_node()));
            self.values.push(base_merge.named_after(merge, ".base"));
        }
        let function = &self.roots.function;
        let queries = function.nodes().filter(|&node| function[node].op == Op::BaseOf);
        for node in self
            .roots
            .bases
            .base_merges
            .iter()
            .map(|&(base_merge, _)| base_merge)
            .chain(queries)
            .collect::<Vec<_>>()
        {
            let instruction = self.values[node];
            let types: Vec<_> =
                reference_operands(instruction).map(|index| instruction.operand(index).ty()).collect();
            for (index, base) in self.roots.function[node].operands.clone().into_iter().enumerate() {
                // For `get.pointer.base`, a value that comes only from constants is its own base.
                if base != Function::CONSTANT {
                    self.set_operand(node, index, self.values[base]);
                } else if self.roots.function[node].op != Op::BaseOf {
                    self.set_operand(node, index, types[index].zero());
                }
            }
        }
    }

    /// Changes an operand. A phi changes only in [`Self::finish`].
    pub fn set_operand(&mut self, user: Node, index: usize, value: Value) {
        let instruction = self.values[user];
        if self.roots.function[user].op == Op::Phi {
            let from = self.blocks[self.roots.function.block_of_use(user, index)];
            let operand = self.nodes.get(&value).map_or(Operand::Other(value), |&node| Operand::Node(node));
            self.phi_operands.entry(user).or_default().insert(from, operand);
        } else if let Some(position) = reference_operands(instruction).nth(index) {
            instruction.set_operand(position, value);
        }
    }

    fn resolve(&self, operand: Operand) -> Value {
        match operand {
            Operand::Node(node) => self.values[node],
            Operand::Other(value) => value,
        }
    }

    /// What a phi reads on the edge of this operand.
    pub fn phi_operand(&self, phi: Node, index: usize) -> Value {
        let value = self.roots.function[phi].operands[index];
        if value != Function::CONSTANT {
            return self.values[value];
        }
        let from = self.blocks[self.roots.function.block_of_use(phi, index)];
        let changed = self
            .phi_operands
            .get(&phi)
            .and_then(|changed| changed.get(&from))
            .map(|&operand| self.resolve(operand));
        let original = || self.values[phi].incoming().find(|edge| edge.1 == from).map(|edge| edge.0);
        changed.or_else(original).expect("a phi has an operand for each predecessor")
    }

    /// Changes the operands of a node other than a phi, in one pass over them.
    pub fn set_operands(&self, user: Node, values: &[Option<Value>]) {
        let instruction = self.values[user];
        for (position, value) in reference_operands(instruction).zip(values) {
            value.iter().for_each(|&value| instruction.set_operand(position, value));
        }
    }

    /// The operands that phis read as control leaves `block`, as phi and index.
    pub fn phi_uses(&self) -> IndexVec<analysis::Block, Vec<(Node, usize)>> {
        let function = &self.roots.function;
        let mut uses = function.block_table(Vec::new());
        for (phi, index, _) in function.uses().filter(|&(user, ..)| function[user].op == Op::Phi) {
            uses[function.block_of_use(phi, index)].push((phi, index));
        }
        uses
    }

    /// Whether [`Self::measure`] must be called where this node is defined.
    pub fn needs_distance(&self, node: Node) -> bool {
        self.distances.contains_key(&node)
    }

    /// Computes the distance of a derived pointer from its base, which no collection changes.
    pub fn measure(&mut self, builder: &Builder, derived: Node, base: Value) {
        let (measured, offset) = self.known_sum(derived).unwrap_or_else(|| {
            let distance = builder.distance(self.values[derived], base);
            let ends_chain = self.cuts_chains
                && self.sums.len() % MAX_CHAINED_DISTANCES == MAX_CHAINED_DISTANCES - 1
                && distance.ty() == self.module.word();
            (Some(if ends_chain { builder.opaque_copy(distance) } else { distance }), 0)
        });
        let constant = self.module.usize(offset as u64);
        let distance = match measured {
            Some(measured) if offset == 0 => measured,
            Some(measured) => builder.binary(op::Add, measured, constant),
            None => constant,
        };
        self.sums.insert(derived, (measured, offset));
        self.distances.insert(derived, Some(distance));
    }

    /// The distance of a pointer that lies a constant away from its base, or from one that has been
    /// measured. LLVM would take quadratic time to simplify a chain of measurements.
    fn known_sum(&self, derived: Node) -> Option<(Option<Value>, i64)> {
        let (mut link, mut offset) = (derived, 0i64);
        for _ in 0..MAX_SUMMED_OFFSETS {
            let (step, data) = (self.values[link], &self.roots.function[link]);
            if !matches!(data.op, Op::Derive { .. })
                || !step.is(op::Gep)
                || step.ty().kind() != Kind::Reference
            {
                return None;
            }
            (link, offset) = (data.operands[0], offset.wrapping_add(place::gep_offset(self.module, step)?));
            if self.roots.bases.of(derived) == Some(link) {
                return Some((None, offset));
            } else if let Some(&(measured, known)) = self.sums.get(&link) {
                return Some((measured, known.wrapping_add(offset)));
            }
        }
        None
    }

    /// Computes `value` again from `root`, the current address of its root.
    pub fn rematerialize(&self, builder: &Builder, value: Node, root: Value) -> Value {
        let start = self.roots.chain_start(value);
        let first = self
            .distances
            .get(&start)
            .copied()
            .flatten()
            .map_or(root, |distance| builder.advance(root, distance));
        let steps =
            std::iter::successors(Some(value), |&step| self.roots.function[step].operands.first().copied());
        let chain: Vec<Node> = steps.take_while(|&step| step != start).collect();
        chain.into_iter().rev().fold(first, |from, step| {
            let copy = builder.copy(self.values[step]).named_after(self.values[step], ".remat");
            copy.set_operand(0, from);
            copy
        })
    }

    /// The version of a root in an epoch. The first time that the version after a safepoint is needed,
    /// `relocate` makes it.
    pub fn version(
        &mut self,
        root: Node,
        epoch: Epoch,
        relocate: &mut impl FnMut(&Self, Node, Epoch) -> Value,
    ) -> Value {
        if epoch == self.roots.epoch_of(root) {
            return self.values[root];
        }
        if let Some(&known) = self.versions.get(&(root, epoch)) {
            return known;
        }
        let version = if let Epoch::Join(block) = epoch {
            let phi = Builder::phi_at_top(self.module, self.blocks[block], self.values[root].ty());
            self.open_joins.push((root, block, phi));
            phi
        } else {
            relocate(self, root, epoch)
        };
        if self.names_versions {
            version.named_after(self.values[root], ".relocated");
        }
        self.versions.insert((root, epoch), version);
        version
    }

    /// Each version that was made, with its root, in no particular order.
    pub fn versions(&self) -> impl Iterator<Item = (Node, Value)> {
        self.versions.iter().map(|(&(root, _), &version)| (root, version))
    }

    /// Completes the phis of versions, and applies the changes that [`Self::set_operand`] put off.
    pub fn finish(&mut self, relocate: &mut impl FnMut(&Self, Node, Epoch) -> Value) {
        let mut edges: FxHashMap<analysis::Block, Vec<analysis::Block>> = FxHashMap::default();
        while let Some((root, block, phi)) = self.open_joins.pop() {
            let edges = edges.entry(block).or_insert_with(|| self.edges_into(block));
            for &from in &*edges {
                phi.add_incoming(
                    self.version(root, self.roots.epochs.at_bottom(from), relocate),
                    self.blocks[from],
                );
            }
        }
        for node in self.roots.function.nodes() {
            let instruction = self.values[node];
            if let Some(changed) = self.phi_operands.remove(&node) {
                for index in 0..instruction.operand_count() {
                    changed
                        .get(&instruction.incoming_block(index))
                        .iter()
                        .for_each(|&&operand| instruction.set_operand(index, self.resolve(operand)));
                }
            }
        }
    }

    /// Replaces each `get.pointer.base` by its operand, which is now the base. Afterwards `values` may hold
    /// erased instructions.
    pub fn resolve_base_queries(&self) {
        for node in self.roots.function.nodes().filter(|&node| self.roots.function[node].op == Op::BaseOf) {
            let (query, intrinsic) = (self.values[node], self.values[node].callee());
            query.replace(query.operand(0));
            // The declaration must go too, since LLVM's verifier rejects it for vectors.
            if !intrinsic.is_used() {
                intrinsic.erase_global();
            }
        }
    }

    /// The predecessor of each edge: a switch may have several to one block.
    fn edges_into(&self, block: analysis::Block) -> Vec<analysis::Block> {
        let edges_from = |&from: &analysis::Block| {
            self.blocks[from]
                .terminator()
                .successors()
                .filter(|&to| to == self.blocks[block])
                .map(move |_| from)
        };
        self.roots.function.predecessors(block).iter().flat_map(edges_from).collect()
    }
}

/// Emits a `get.pointer.base`, which [`Rooted::resolve_base_queries`] later resolves.
pub fn base_of(builder: &Builder, reference: Value) -> Value {
    builder.call(builder.module.intrinsic(calls::BASE_OF, &[reference.ty(); 2]), &[reference])
}
