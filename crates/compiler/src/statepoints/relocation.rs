//! Turns a function's calls into statepoints, and gives each use of a reference the version of its epoch.
//!
//! Blocks are visited after their dominators. A safepoint dominates the epoch that it starts, so its token
//! exists by the time that one of its relocates is needed.
//!
//! - Needs: the function is normalized, and its aggregates are split.
//! - Ensures: each safepoint is a statepoint that lists the live roots, and no use reads an address from
//!   before one.
//!
//! ```diff
//! -call void @may_collect()
//! -%x = load i64, ptr addrspace(1) %a
//! +%token = call token @llvm.experimental.gc.statepoint(... @may_collect ...) [ "gc-live"(%a) ]
//! +%a.relocated = call ptr addrspace(1) @llvm.experimental.gc.relocate(token %token, i32 0, i32 0)
//! +%x = load i64, ptr addrspace(1) %a.relocated
//! ```

use std::cell::OnceCell;

use rootward_analysis::{self as analysis, Bases, Carry, Epoch, LiveSet, Node, Op, Safepoint};
use rustc_hash::{FxHashMap, FxHashSet};

use super::debugging;
use super::limits::inexpressible;
use super::wrapping::{Wrapped, Wrapper};
use crate::diagnostic::Fallible;
use crate::ir::addresses::{Addresses, sink_operand};
use crate::ir::graph::Graph;
use crate::ir::statepoint::DEOPT;
use crate::llvm::{Builder, Kind, Module, Type, Value, op};
use crate::transform::rooted::{Rooted, base_of};

pub fn run(wrapper: &Wrapper, function: Value, sites: &[Value]) -> Fallible {
    let module = wrapper.module;
    let deopt_bases = sites.iter().map(|&site| (site, ask_for_deopt_bases(module, site))).collect();
    let mut rewriter = Rewriter::new(wrapper, function, deopt_bases);
    let phi_uses = rewriter.rooted.phi_uses();
    for block in rewriter.rooted.roots.flow.order.clone() {
        rewriter.visit(block, &phi_uses[block])?;
    }
    let Rewriter { mut rooted, mut relocates, .. } = rewriter;
    rooted.finish(&mut |rooted, root, epoch| relocates.of_root(rooted, root, epoch));
    debugging::follow_relocation(&rooted, function);
    rooted.resolve_base_queries();
    relocates.blocked.map_or(Ok(()), |pad| {
        let what =
            "a reference that is live into a landing pad, in a function that reads or resumes its exceptions";
        Err(inexpressible(pad, what, "give the landing pads the type `token`"))
    })
}

/// The runtime reads deoptimization state during the call, so its references are relocated too.
fn ask_for_deopt_bases(module: &Module, site: Value) -> Vec<Value> {
    let references = site.bundle(DEOPT).into_iter().flatten().filter(|value| value.is_reference());
    references.map(|reference| base_of(&Builder::before(module, site), reference)).collect()
}

/// The references that seem to come only from constants, but must be relocated. One kind is an object's
/// address that is added to null. The other is a lane of a vector, which LLVM's safepoint verifier does not
/// see through.
fn relocated_constants(module: &Module, function: Value, graph: &Graph) -> FxHashSet<Value> {
    let (addresses, bases) = (OnceCell::new(), OnceCell::new());
    let is_wanted = |&node: &Node| {
        let value = graph.values[node];
        match graph.function[node].op {
            Op::Lanes { .. } if !value.is(op::Gep) => {
                !bases.get_or_init(|| Bases::new(&graph.function)).moves(node)
            }
            Op::Derive { .. } => sink_operand(value).is_some_and(|index| {
                addresses
                    .get_or_init(|| Addresses::new(module, function, |_| false))
                    .contains(value.operand(index))
            }),
            _ => false,
        }
    };
    graph.function.nodes().filter(is_wanted).map(|node| graph.values[node]).collect()
}

struct Rewriter<'m> {
    rooted: Rooted<'m>,
    relocates: Relocates<'m>,
    /// For each site, a query for the base of each reference in its `deopt` bundle.
    deopt_bases: FxHashMap<Value, Vec<Value>>,
    /// The derived pointers that were rematerialized in the current block and epoch.
    rematerialized: FxHashMap<Node, Value>,
}

impl<'m> Rewriter<'m> {
    fn new(wrapper: &'m Wrapper, function: Value, deopt_bases: FxHashMap<Value, Vec<Value>>) -> Self {
        let safepoint = |call| deopt_bases.contains_key(&call).then_some(Safepoint::Hot);
        let mut graph = Graph::new(function, &FxHashSet::default(), safepoint);
        let relocated_constants = relocated_constants(wrapper.module, function, &graph);
        if !relocated_constants.is_empty() {
            graph = Graph::new(function, &relocated_constants, safepoint);
        }
        let mut rooted = Rooted::new(wrapper.module, graph, Carry::DerivedPointers);
        rooted.names_versions = wrapper.names_values;
        let liveness = &rooted.roots.liveness;
        let members = liveness.sets().map(|set| liveness.members(set).collect()).collect();
        let (tokens, last, made) = Default::default();
        let builder = Builder::at_entry(wrapper.module, function);
        let relocates = Relocates { wrapper, builder, members, tokens, last, made, blocked: None };
        Self { rooted, relocates, deopt_bases, rematerialized: FxHashMap::default() }
    }

    fn visit(&mut self, block: analysis::Block, phi_uses: &[(Node, usize)]) -> Fallible {
        self.rematerialized.clear();
        for node in self.rooted.roots.function.nodes_in(block).to_vec() {
            let data = &self.rooted.roots.function[node];
            let is_safepoint = data.safepoint.is_some();
            if data.op != Op::Phi && !data.operands.is_empty() {
                let instruction = self.rooted.values[node];
                let operands = Vec::from_iter(
                    (0..data.operands.len()).map(|index| self.current(node, index, instruction)),
                );
                self.rooted.set_operands(node, &operands);
            }
            if is_safepoint {
                self.wrap(node)?;
                self.rematerialized.clear();
            }
        }
        for &(phi, index) in phi_uses {
            if let Some(value) = self.current(phi, index, self.rooted.blocks[block].terminator()) {
                self.rooted.set_operand(phi, index, value);
            }
        }
        Ok(())
    }

    /// The value that must replace an operand that is read just before `at`, or `None` if the operand is not
    /// stale.
    fn current(&mut self, user: Node, index: usize, at: Value) -> Option<Value> {
        let roots = &self.rooted.roots;
        let value = roots.function[user].operands[index];
        let root = roots.root_of(value).filter(|_| roots.is_stale(user, index))?;
        let starts_chain = roots.chain_start(value) == value;
        let address = self.version(root, roots.epochs.of_use(&roots.function, user, index));
        let rematerialize =
            || self.rooted.rematerialize(&Builder::before(self.rooted.module, at), value, address);
        Some(if starts_chain {
            address
        } else {
            *self.rematerialized.entry(value).or_insert_with(rematerialize)
        })
    }

    fn version(&mut self, root: Node, epoch: Epoch) -> Value {
        self.rooted
            .version(root, epoch, &mut |rooted, root, epoch| self.relocates.of_root(rooted, root, epoch))
    }

    fn wrap(&mut self, node: Node) -> Fallible {
        let (call, roots) = (self.rooted.values[node], &self.rooted.roots);
        let epoch = roots.epochs.before(node);
        let members = self.relocates.members_over(&self.rooted, node).to_vec();
        let mut live = Vec::from_iter(members.into_iter().map(|root| self.version(root, epoch)));
        if live.iter().any(|root| root.ty().kind() == Kind::ScalableVector) {
            let what = "a scalable vector of references that is live over a call";
            return Err(inexpressible(call, what, "use vectors of a fixed width"));
        }
        let deopt_pairs = self.list_deopt_state(call, &mut live);
        let returns = match call.is(op::Invoke) {
            true => Epoch::Landing(
                node,
                self.rooted.roots.function.successors(self.rooted.roots.function[node].block)[0],
            ),
            false => Epoch::After(node),
        };

        let defined = self.rooted.nodes.remove(&call);
        let Wrapped { token, result } = self.relocates.wrapper.wrap(call, live);
        if let (Some(defined), Some(result)) = (defined, result) {
            self.rooted.values[defined] = result;
        }
        self.relocates.tokens.insert(node, token);
        self.relocates.last.extend(result.map(|result| (returns, result)));
        for (ty, pair) in deopt_pairs {
            if !self.relocates.made.contains_key(&(returns, pair)) {
                let relocate = self.relocates.build(&self.rooted, returns, ty, pair);
                self.relocates.made.insert((returns, pair), relocate);
            }
        }
        Ok(())
    }

    /// Adds the references of the `deopt` bundle and their bases to `live`, and gives their positions.
    fn list_deopt_state(&mut self, call: Value, live: &mut Vec<Value>) -> Vec<(Type, [u32; 2])> {
        let Some(queries) = self.deopt_bases.remove(&call).filter(|queries| !queries.is_empty()) else {
            return Vec::new();
        };
        let mut positions: FxHashMap<Value, u32> = live.iter().copied().zip(0..).collect();
        let mut position = |value: Value| {
            *positions.entry(value).or_insert_with(|| {
                live.push(value);
                live.len() as u32 - 1
            })
        };
        let references = call.bundle(DEOPT).into_iter().flatten().filter(|value| value.is_reference());
        let bases = &self.rooted.roots.bases;
        let moving = references.zip(queries).filter(|(_, query)| bases.moves(self.rooted.nodes[query]));
        let pair = |(reference, query): (Value, Value)| {
            let is_derived = self.rooted.nodes.get(&reference).is_none_or(|&node| bases.is_derived(node));
            let base = query.operand(0);
            (reference.ty(), [base, if is_derived { reference } else { base }].map(&mut position))
        };
        moving.map(pair).collect()
    }
}

/// Makes relocates on demand.
struct Relocates<'m> {
    wrapper: &'m Wrapper<'m>,
    builder: Builder<'m>,
    /// The roots of each live set, ascending, which is their order in `gc-live`.
    members: analysis::IndexVec<LiveSet, Vec<Node>>,
    tokens: FxHashMap<Node, Value>,
    /// For each epoch, the last `gc.result` or relocate at its start. The next relocate goes after it.
    last: FxHashMap<Epoch, Value>,
    /// The relocates of deoptimization state.
    made: FxHashMap<(Epoch, [u32; 2]), Value>,
    /// A landing pad that needs a relocate and cannot become a token.
    blocked: Option<Value>,
}

impl Relocates<'_> {
    fn members_over(&self, rooted: &Rooted, safepoint: Node) -> &[Node] {
        rooted.roots.liveness.over(safepoint).map_or(&[], |set| &self.members[set])
    }

    fn of_root(&mut self, rooted: &Rooted, root: Node, epoch: Epoch) -> Value {
        let members = self.members_over(rooted, safepoint_of(epoch));
        let position = |node| members.binary_search(&node).expect("what is read later is live") as u32;
        let pair = [rooted.roots.bases.of(root).expect("a root has its base"), root].map(position);
        let made = self.made.get(&(epoch, pair)).copied();
        made.unwrap_or_else(|| self.build(rooted, epoch, rooted.values[root].ty(), pair))
    }

    fn build(&mut self, rooted: &Rooted, epoch: Epoch, ty: Type, pair: [u32; 2]) -> Value {
        let statepoint = self.tokens[&safepoint_of(epoch)];
        let pad =
            if let Epoch::Landing(_, block) = epoch { rooted.blocks[block].landing_pad() } else { None };
        let token = match pad {
            None => statepoint,
            Some(pad) if pad.ty().kind() == Kind::Token => pad,
            Some(pad) if self.blocked.is_none() && retype_pads(rooted.module, pad.function()) => {
                return self.build(rooted, epoch, ty, pair);
            }
            Some(pad) => {
                self.blocked.get_or_insert(pad);
                return ty.poison();
            }
        };
        let last = self.last.entry(epoch).or_insert(token);
        self.builder.go_before(last.first_point_of_use());
        self.builder.locate_like(statepoint);
        *last = self.wrapper.relocate(&self.builder, token, ty, pair);
        *last
    }
}

fn safepoint_of(epoch: Epoch) -> Node {
    let (Epoch::After(safepoint) | Epoch::Landing(safepoint, _)) = epoch else {
        unreachable!("only a safepoint relocates")
    };
    safepoint
}

/// Gives all of a function's landing pads the type `token`, which is possible if no exception is read or
/// resumed. Returns whether it did.
fn retype_pads(module: &Module, function: Value) -> bool {
    let blocks = function.blocks();
    let pads = Vec::from_iter(blocks.iter().filter_map(|block| block.landing_pad()));
    if pads.iter().any(|pad| pad.is_used()) || blocks.iter().any(|block| block.terminator().is(op::Resume)) {
        return false;
    }
    for pad in pads {
        Builder::before(module, pad).landing_pad(module.token(), Some(pad)).named_after(pad, ".token");
        pad.erase();
    }
    true
}
