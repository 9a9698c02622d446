//! Copies a function's references and safepoints into the graph of `rootward_analysis`.
//!
//! The function must have no unreachable block, its aggregates must be split, and each edge of an invoke
//! that carries a reference must have a block of its own.

use rootward_analysis::{self as analysis, Function, IndexVec, Node, Op, Safepoint};
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::BASE_OF;
use crate::llvm::{Block, Value, op};

/// Intrinsics that return the reference they are given.
const IDENTITIES: [&str; 3] =
    ["llvm.launder.invariant.group", "llvm.strip.invariant.group", "llvm.ptr.annotation"];
/// If one of these intrinsics returns references, it only picks lanes of its operands.
const SHUFFLES: [&str; 2] = ["llvm.vector.", "llvm.experimental.vector."];

/// A function's control flow graph, with no nodes in its blocks.
pub struct Skeleton {
    pub function: Function,
    pub blocks: IndexVec<analysis::Block, Block>,
    pub index: FxHashMap<Block, analysis::Block>,
}

impl Skeleton {
    pub fn new(function: Value) -> Self {
        let blocks = IndexVec::<analysis::Block, _>::from(function.blocks());
        let index: FxHashMap<_, _> = blocks.iter_enumerated().map(|(index, &block)| (block, index)).collect();
        let mut function = Function::new(blocks.len());
        for (from, block) in blocks.iter_enumerated() {
            block.terminator().successors().for_each(|to| function.connect(from, index[&to]));
            if matches!(block.terminator().opcode(), Some(op::IndirectBr | op::CallBr)) {
                function.fix_edges(from);
            }
        }
        Self { function, blocks, index }
    }
}

pub struct Graph {
    pub function: Function,
    pub blocks: IndexVec<analysis::Block, Block>,
    /// An invoke that returns a reference has two nodes: the call, and its result on the normal edge.
    pub values: IndexVec<Node, Value>,
    /// The node that defines each reference.
    pub nodes: FxHashMap<Value, Node>,
}

/// The indices of an instruction's operands that are references. They are its node's operands.
pub fn reference_operands(instruction: Value) -> impl Iterator<Item = usize> {
    (0..instruction.operand_count()).filter(move |&index| instruction.operand(index).is_reference())
}

impl Graph {
    /// `bases` are references that count as bases although they are computed from another.
    pub fn new(
        function: Value,
        bases: &FxHashSet<Value>,
        safepoint: impl Fn(Value) -> Option<Safepoint>,
    ) -> Self {
        let Skeleton { function: graph, blocks, index } = Skeleton::new(function);
        let mut graph =
            Self { function: graph, blocks, values: vec![function].into(), nodes: FxHashMap::default() };
        for parameter in function.parameters().into_iter().filter(|parameter| parameter.is_reference()) {
            graph.add(Function::ENTRY, parameter, Op::Source, None);
        }
        let mut readers = Vec::new();
        for block in graph.function.blocks() {
            if let [from] = *graph.function.predecessors(block)
                && let invoke = graph.blocks[from].terminator()
                && invoke.is_reference()
                && invoke.successor(0) == graph.blocks[block]
            {
                graph.add(block, invoke, Op::Source, None);
            }
            for instruction in graph.blocks[block].instructions() {
                let safepoint = instruction.is_call().then(|| safepoint(instruction)).flatten();
                let op = match instruction.is_reference() && !instruction.is_terminator() {
                    true if bases.contains(&instruction) => Op::Source,
                    true => operation(instruction),
                    false if safepoint.is_some() || reference_operands(instruction).next().is_some() => {
                        Op::Use
                    }
                    false => continue,
                };
                readers.push(graph.add(block, instruction, op, safepoint));
                if safepoint.is_some() && instruction.is_terminator() {
                    graph.function.end_in_safepoint(block);
                }
            }
        }
        for node in readers {
            let (instruction, block) = (graph.values[node], graph.function[node].block);
            let operands = if graph.function[node].op == Op::Phi {
                let incoming: FxHashMap<_, _> =
                    instruction.incoming().map(|(value, from)| (index[&from], value)).collect();
                graph.function.predecessors(block).iter().map(|from| graph.node(incoming[from])).collect()
            } else {
                reference_operands(instruction).map(|index| graph.node(instruction.operand(index))).collect()
            };
            graph.function.set_operands(node, operands);
        }
        graph
    }

    fn add(&mut self, block: analysis::Block, value: Value, op: Op, safepoint: Option<Safepoint>) -> Node {
        let width = value.ty().lanes();
        let node = self.function.push(block, op, safepoint, width);
        self.values.push(value);
        if op != Op::Use {
            self.nodes.insert(value, node);
        }
        node
    }

    pub fn node(&self, reference: Value) -> Node {
        if reference.is_constant() { Function::CONSTANT } else { self.nodes[&reference] }
    }
}

fn operation(instruction: Value) -> Op {
    match instruction.opcode() {
        Some(op::Phi) => Op::Phi,
        Some(op::BitCast) if instruction.operand(0).ty() != instruction.ty() => Op::Lanes { derives: false },
        Some(op::Select | op::Freeze | op::BitCast) => Op::Choice,
        Some(op::Gep) => {
            let derives = !instruction.operands().skip(1).all(|index| index.is_constant() && index.is_zero());
            match instruction.operand(0).ty() == instruction.ty() {
                false => Op::Lanes { derives },
                true if derives => Op::Derive { cheap: true },
                true => Op::Choice,
            }
        }
        Some(op::ExtractElement | op::InsertElement | op::ShuffleVector) => Op::Lanes { derives: false },
        Some(op::Call) if instruction.calls("llvm.ptrmask") => Op::Derive { cheap: true },
        Some(op::Call) if instruction.calls(BASE_OF) => Op::BaseOf,
        Some(op::Call) if IDENTITIES.iter().any(|name| instruction.calls(name)) => Op::Choice,
        Some(op::Call) if SHUFFLES.iter().any(|name| instruction.calls(name)) => Op::Lanes { derives: false },
        _ => Op::Source,
    }
}
