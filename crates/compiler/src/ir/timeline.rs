//! The epoch of every instruction, for values that `rootward_analysis` does not track, such as integers.
//!
//! Each safepoint starts a new epoch. So two points have the same epoch exactly if no safepoint may come
//! between them.

use rootward_analysis::{Epoch, Epochs, Flow, Node, Op, Safepoint};
use rustc_hash::FxHashMap;

use super::graph::Skeleton;
use crate::llvm::{Block, Value, op};

pub struct Timeline {
    before: FxHashMap<Value, Epoch>,
    after: FxHashMap<Value, Epoch>,
    safepoints: FxHashMap<Node, Value>,
}

/// A function's blocks, each after those that dominate it.
pub fn dominators_first(function: Value) -> Vec<Block> {
    let skeleton = Skeleton::new(function);
    Flow::new(&skeleton.function).order.iter().map(|&block| skeleton.blocks[block]).collect()
}

impl Timeline {
    pub fn new(function: Value, is_safepoint: impl Fn(Value) -> bool) -> Self {
        let Skeleton { function: mut graph, blocks, .. } = Skeleton::new(function);
        let mut after = FxHashMap::default();
        let mut safepoints = FxHashMap::default();
        for (index, block) in blocks.iter_enumerated() {
            for call in block.instructions().filter(|&instruction| is_safepoint(instruction)) {
                let node = graph.push(index, Op::Use, Some(Safepoint::Hot), 0);
                after.insert(call, Epoch::After(node));
                safepoints.insert(node, call);
            }
        }
        let epochs = Epochs::new(&graph);
        let mut before = FxHashMap::default();
        for (index, block) in blocks.iter_enumerated() {
            block.instructions().fold(epochs.at_top(index), |epoch, instruction| {
                before.insert(instruction, epoch);
                after.get(&instruction).copied().unwrap_or(epoch)
            });
        }
        Self { before, after, safepoints }
    }

    /// The epoch in which an instruction starts.
    pub fn before(&self, instruction: Value) -> Epoch {
        self.before.get(&instruction).copied().unwrap_or(Epoch::Entry)
    }

    /// The epoch in which an instruction ends, or an argument is defined.
    pub fn after(&self, value: Value) -> Epoch {
        self.after.get(&value).copied().unwrap_or_else(|| self.before(value))
    }

    /// The epoch in which an operand is read.
    pub fn of_use(&self, user: Value, operand: usize) -> Epoch {
        if user.is(op::Phi) { self.after(user.point_of_operand(operand)) } else { self.before(user) }
    }

    /// Whether a safepoint may come between an operand's definition and this use.
    pub fn is_stale(&self, user: Value, operand: usize) -> bool {
        let value = user.operand(operand);
        !value.is_constant() && self.of_use(user, operand) != self.after(value)
    }

    /// Describes the safepoint that starts an epoch, for a message.
    pub fn describe(&self, epoch: Epoch) -> String {
        let call = if let Epoch::After(node) = epoch { self.safepoints.get(&node) } else { None };
        match call
            .and_then(|call| call.called_function())
            .filter(|callee| !callee.name().starts_with("llvm."))
        {
            Some(callee) => format!("the call of @{}, which may collect", callee.name()),
            None => "a call that may collect".to_owned(),
        }
    }
}

/// A block of every cycle, irreducible ones too.
pub fn loop_headers(function: Value) -> Vec<Block> {
    let mut headers = dominators_first(function);
    let position: FxHashMap<Block, usize> = headers.iter().copied().zip(0..).collect();
    headers.retain(|block| block.predecessors().any(|from| position.get(&from) >= position.get(block)));
    headers
}
