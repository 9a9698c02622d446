//! Basic blocks, and the edits of control flow that the C API leaves out.

use llvm_sys::core::*;
use rustc_hash::FxHashMap;

use super::{Block, Builder, Module, UNNAMED, Value, op};

impl Block {
    pub fn as_value(self) -> Value {
        Value(unsafe { LLVMBasicBlockAsValue(self.0) })
    }

    pub fn function(self) -> Value {
        Value(unsafe { LLVMGetBasicBlockParent(self.0) })
    }

    /// The iterator looks one instruction ahead, so collect it before erasing any.
    pub fn instructions(self) -> impl Iterator<Item = Value> {
        std::iter::successors(Value::new(unsafe { LLVMGetFirstInstruction(self.0) }), |at| at.next())
    }

    pub fn phis(self) -> Vec<Value> {
        self.instructions().take_while(|instruction| instruction.is(op::Phi)).collect()
    }

    pub fn landing_pad(self) -> Option<Value> {
        self.pad().filter(|pad| pad.is(op::LandingPad))
    }

    /// The instruction of either form of exception handling that this block starts with, if any.
    pub fn pad(self) -> Option<Value> {
        let first = self.instructions().find(|instruction| !instruction.is(op::Phi));
        first.filter(|it| it.is(op::LandingPad) || it.is(op::CatchSwitch) || it.is_funclet_pad())
    }

    /// The first instruction before which ordinary code can go: past phis, a pad and the allocas
    /// that the entry block starts with. A block with a `catchswitch` has no such place.
    pub fn first_point(self) -> Value {
        let is_head = |at: &Value| {
            at.is(op::Phi) || at.is(op::LandingPad) || at.is_funclet_pad() || at.is_static_alloca()
        };
        self.instructions().find(|at| !is_head(at)).expect("a block ends in a terminator")
    }

    pub fn terminator(self) -> Value {
        Value(unsafe { LLVMGetLastInstruction(self.0) })
    }

    /// A block for each edge into this one.
    pub fn predecessors(self) -> impl Iterator<Item = Block> {
        self.as_value().users().filter(|user| user.is_instruction()).map(Value::block)
    }

    /// The block that the one edge into this one comes from.
    pub fn only_predecessor(self) -> Option<Block> {
        let mut predecessors = self.predecessors();
        predecessors.next().filter(|_| predecessors.next().is_none())
    }

    /// A new, empty block just before this one.
    pub fn add_before(self) -> Block {
        Block(unsafe { LLVMInsertBasicBlockInContext(self.as_value().context(), self.0, UNNAMED) })
    }

    /// Moves the instructions before `at` into a new block, which takes over this block's predecessors, and
    /// returns it without a terminator. This block keeps its successors, so no phi changes.
    pub fn split_before(module: &Module, at: Value) -> Block {
        let tail = at.block();
        let head = tail.add_before();
        let builder = Builder::at_end(module, head);
        let moved: Vec<Value> = tail.instructions().take_while(|&instruction| instruction != at).collect();
        moved.into_iter().for_each(|instruction| instruction.move_to(&builder));
        // Replacing a block's uses also rewrites the phis of its successors. A temporary terminator hides
        // the successors from LLVM.
        let stand_in = Builder::at_end(module, tail).unreachable();
        tail.as_value().replace_uses(head.as_value());
        stand_in.erase();
        head
    }

    /// For each pair in `detours`, sends the edges from the first block to this one through the second,
    /// which has no terminator yet.
    pub fn add_detours(self, module: &Module, detours: &[(Block, Block)]) {
        for &(from, detour) in detours {
            let jump = from.terminator();
            let edges: Vec<usize> =
                jump.successors().enumerate().filter(|edge| edge.1 == self).map(|edge| edge.0).collect();
            edges.into_iter().for_each(|edge| jump.set_successor(edge, detour));
            Builder::at_end(module, detour).located_like(jump).jump(self);
        }
        self.rename_edges(module, &detours.iter().map(|&(from, to)| (from, Some(to))).collect());
    }

    /// Makes this block's phis forget a predecessor.
    pub fn remove_predecessor(self, module: &Module, from: Block) {
        self.rename_edges(module, &FxHashMap::from_iter([(from, None)]));
    }

    /// Rebuilds each phi. The entries for a key of `renamed` become one entry for its value, or are dropped
    /// if that is `None`.
    fn rename_edges(self, module: &Module, renamed: &FxHashMap<Block, Option<Block>>) {
        for old in self.phis() {
            let new = Builder::before(module, old).phi(old.ty());
            let mut pending = renamed.clone();
            for (value, from) in old.incoming() {
                if let Some(from) = pending.get_mut(&from).map_or(Some(from), Option::take) {
                    new.add_incoming(value, from);
                }
            }
            new.copy_metadata(old);
            old.replace(new);
        }
    }
}
