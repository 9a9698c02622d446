//! Gives each word that may be a pointer, and is live over a safepoint, a slot in the frame.
//!
//! Nothing moves, so a slot is only a copy for the collector, and no use reloads it.
//!
//! - Needs: control flow and the set of safepoints are final.
//! - Ensures: each such word is in its slot at every safepoint that it is live over. An argument counts as live
//!   over its call, unless the callee is sure to be managed code that has a slot for it.
//!
//! ```diff
//!  %next = load ptr, ptr %node
//! +store ptr %next, ptr %roots
//!  call void @may_collect()
//!  ret ptr %next
//! ```

use rootward_analysis::{Block, Carry, Few, Function, Home, IndexVec, Node, Op, Roots, Safepoint, Slots};
use rootward_map::abi::WORD;
use rustc_hash::{FxHashMap, FxHashSet};

use super::words;
use crate::diagnostic::{Fallible, refuse};
use crate::fast_paths::poll;
use crate::ir::calls::{self, Calls};
use crate::ir::graph::Skeleton;
use crate::llvm::{Builder, Module, Value, op};
use crate::lower::frame::Frame;
use crate::lower::sites::{self, Sites};
use crate::lower::thunks;
use crate::options::Step;
use crate::transform::edges;
use crate::unit::Unit;

/// A longer chain of values that stand for one another is not followed, and its end gets a slot of its own.
const MAX_STEPS: usize = 64;

pub fn place(
    unit: &Unit,
    calls: &Calls,
    slow_paths: &FxHashSet<Value>,
    frame: &mut Frame,
) -> Fallible<Sites> {
    let (module, function) = (&unit.module, frame.function);
    edges::isolate_returns(
        module,
        &Vec::from_iter(function.blocks().into_iter().map(|block| block.terminator())),
    );
    let safepoint = |call: Value| match () {
        () if calls::returns_twice(call) => Some(Safepoint::Reentry),
        () if !sites::is_safepoint(calls, call) => None,
        () if call.is(op::Call) && (slow_paths.contains(&call) || poll::is_poll(call)) => {
            Some(Safepoint::Cold)
        }
        () => Some(Safepoint::Hot),
    };
    let Graph { skeleton, values, .. } = Graph::new(module, function, safepoint)?;
    let roots = Roots::new(skeleton.function, Carry::Bases);
    let slots = Slots::new(&roots);
    frame.add_slots(&slots);

    let store = |root: Node, builder: Builder| {
        let (builder, value) = (builder.unlocated(), values[root]);
        if module.size_of(value.ty()).is_none() {
            let cause = "a scalable vector that may hold pointers is live over a call that may collect";
            return refuse(value, cause, "use a vector of fixed width, or load it again after the call");
        }
        if unit.takes(Step::WordSlots) {
            builder.store(value, frame.slot(&builder, slots.of(&roots, root).start)).aligned(WORD as u32);
        }
        Ok(())
    };
    for node in roots.function.nodes() {
        match slots.home[node] {
            Some(Home::Stored(block)) if block != roots.function[node].block => {
                store(node, Builder::before(module, skeleton.blocks[block].first_point()))?;
            }
            Some(Home::Stored(_) | Home::Merged) => store(node, Builder::after(module, values[node]))?,
            Some(Home::Register) | None => {}
        }
        if let (Some(Safepoint::Cold), Some(live)) =
            (roots.function[node].safepoint, roots.liveness.over(node))
        {
            let mut in_registers =
                roots.liveness.members(live).filter(|&root| slots.home[root] == Some(Home::Register));
            in_registers.try_for_each(|root| store(root, Builder::before(module, values[node])))?;
        }
    }
    Ok(sites::of_roots(&roots, &values, &slots, frame, calls, |_| Vec::new()))
}

/// A function's words and safepoints, in the graph of `rootward_analysis`.
struct Graph {
    skeleton: Skeleton,
    values: IndexVec<Node, Value>,
    nodes: FxHashMap<Value, Node>,
    words: FxHashSet<Value>,
}

impl Graph {
    fn new(
        module: &Module,
        function: Value,
        safepoint: impl Fn(Value) -> Option<Safepoint>,
    ) -> Fallible<Self> {
        let (skeleton, words) = (Skeleton::new(function), words::find(module, function));
        let mut graph = Self { skeleton, values: vec![function].into(), nodes: FxHashMap::default(), words };
        function
            .parameters()
            .into_iter()
            .for_each(|parameter| graph.define(module, Function::ENTRY, parameter));
        // Each node that reads words, with those. A word may be defined in a block that comes later.
        let mut readers = Vec::<(Node, Vec<Value>)>::new();
        for (index, block) in graph.skeleton.blocks.clone().into_iter_enumerated() {
            let finish_call = |graph: &mut Self, readers: &mut Vec<_>, call: Value| {
                if safepoint(call).is_some() && keeps_arguments(call) {
                    readers.push((graph.push(index, call, Op::Use, None, 0), call.arguments().collect()));
                }
                graph.define(module, index, call);
            };
            let invoke = block.only_predecessor().map(|from| from.terminator());
            if let Some(invoke) = invoke.filter(|end| end.is(op::Invoke) && end.successor(0) == block) {
                finish_call(&mut graph, &mut readers, invoke);
            }
            for at in block.instructions() {
                if at.is(op::Phi) {
                    graph.define(module, index, at);
                    let incoming = FxHashMap::from_iter(at.incoming().map(|(value, from)| (from, value)));
                    let from = graph.skeleton.function.predecessors(index).iter();
                    let operands = from.map(|&from| incoming[&graph.skeleton.blocks[from]]);
                    readers.extend(graph.nodes.get(&at).map(|&phi| (phi, operands.collect())));
                    continue;
                }
                let kind = at.is_call().then(|| safepoint(at)).flatten();
                let read = Vec::from_iter(at.operands().filter(|operand| graph.words.contains(operand)));
                if kind.is_some() || !read.is_empty() {
                    readers.push((graph.push(index, at, Op::Use, kind, 0), read));
                }
                match at.opcode() {
                    Some(op::Invoke) => {
                        kind.into_iter().for_each(|_| graph.skeleton.function.end_in_safepoint(index))
                    }
                    Some(op::CallBr) if graph.words.contains(&at) && at.is_used() => {
                        let cause = "an `asm goto` has an output that may be a pointer";
                        return refuse(at, cause, "have it write the output to a variable");
                    }
                    Some(op::Call) => finish_call(&mut graph, &mut readers, at),
                    _ => graph.define(module, index, at),
                }
            }
        }
        for (node, read) in readers {
            let operands: Few<Node> = match graph.skeleton.function[node].op {
                Op::Phi => read.into_iter().map(|value| graph.holders(value)[0]).collect(),
                _ => read.into_iter().flat_map(|value| graph.holders(value)).collect(),
            };
            graph.skeleton.function.set_operands(node, operands);
        }
        Ok(graph)
    }

    fn push(&mut self, block: Block, value: Value, op: Op, safepoint: Option<Safepoint>, width: u32) -> Node {
        self.values.push(value);
        self.skeleton.function.push(block, op, safepoint, width)
    }

    fn define(&mut self, module: &Module, block: Block, value: Value) {
        if self.words.contains(&value) && self.holder(value) == value {
            let width = module.size_of(value.ty()).unwrap_or(WORD).div_ceil(WORD).min(u32::MAX.into()) as u32;
            let node =
                self.push(block, value, if value.is(op::Phi) { Op::Phi } else { Op::Source }, None, width);
            self.nodes.insert(value, node);
        }
    }

    /// The word whose slot keeps alive what `value` points to.
    fn holder(&self, value: Value) -> Value {
        let next = |&value: &Value| words::stand_in(value).filter(|operand| self.words.contains(operand));
        let mut chain = std::iter::successors(Some(value), next).take(MAX_STEPS);
        chain.find(|link| next(link).is_none()).unwrap_or(value)
    }

    /// The nodes that a use of `value` keeps alive. An offset that is not `inbounds` may lead out of its object, or
    /// into another, so both ends count.
    fn holders(&self, value: Value) -> [Node; 2] {
        let node = |value| self.nodes.get(&value).copied().unwrap_or(Function::CONSTANT);
        let holder = self.holder(value);
        let bases =
            std::iter::successors(Some(holder), |it| it.is(op::Gep).then(|| self.holder(it.operand(0))));
        [holder, bases.take(MAX_STEPS).last().unwrap_or(holder)].map(node)
    }
}

/// Whether a call's arguments may be where no map of the callee's covers them.
fn keeps_arguments(call: Value) -> bool {
    let is_managed = |callee: Value| callee.is_exact_definition() && !thunks::is_thunk(callee);
    call.call_type().is_variadic() || !call.called_function().is_some_and(is_managed)
}
