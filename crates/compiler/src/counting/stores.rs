//! Counts the stores of references.
//!
//! - Needs: each stored value comes with a count (`values`).
//! - Ensures: each store releases the reference that it overwrites. If only the runtime can tell whether the
//!   word owns a count, the runtime does the store.
//!
//! ```diff
//! +%old = load ptr addrspace(1), ptr addrspace(1) %field
//!  store ptr addrspace(1) %new, ptr addrspace(1) %field
//! +call void @rootward_release(ptr addrspace(1) %old)
//! ```

use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::runtime::{call_runtime, lanes, release};
use crate::ir::calls;
use crate::ir::contents::{self, Holds};
use crate::ir::place::{self, Place};
use crate::llvm::{Builder, Module, Value, op, word_bytes};

/// The stores of a function that may overwrite a reference.
pub struct Stores {
    in_order: Vec<Value>,
    members: FxHashSet<Value>,
}

impl Stores {
    /// Leaves out the first store to each word of a new object, if it is in the allocation's block and the
    /// object has not escaped yet.
    pub fn new(module: &Module, function: Value) -> Self {
        let mut in_order = Vec::new();
        for block in function.blocks() {
            let mut written: FxHashMap<Value, FxHashSet<i64>> = FxHashMap::default();
            for instruction in block.instructions() {
                if calls::is_allocation(instruction) {
                    written.insert(instruction, FxHashSet::default());
                } else if instruction.is(op::Store) && instruction.operand(0).is_reference() {
                    let Place { root, offset, .. } = Place::of(module, instruction.operand(1));
                    match offset.filter(|_| instruction.operand(0).ty() == module.reference()) {
                        Some(offset) if written.get_mut(&root).is_some_and(|words| words.insert(offset)) => {}
                        Some(_) => in_order.push(instruction),
                        None => {
                            written.remove(&root);
                            in_order.push(instruction);
                        }
                    }
                }
                if !written.is_empty() && !instruction.is(op::Gep) {
                    escaping(instruction)
                        .for_each(|pointer| _ = written.remove(&Place::of(module, pointer).root));
                } else if instruction.is(op::Gep) && Place::of(module, instruction).root.is(op::Gep) {
                    // The chain is too long to follow.
                    written.clear();
                }
            }
        }
        Self { members: in_order.iter().copied().collect(), in_order }
    }

    pub fn overwrites(&self, instruction: Value) -> bool {
        self.members.contains(&instruction)
    }

    pub fn count(self, module: &Module) {
        for store in self.in_order {
            if is_known_owner(module, store) {
                release_overwritten(module, store);
                continue;
            }
            let builder = Builder::before(module, store);
            let address = builder.convert(store.operand(1), module.pointer());
            for (index, lane) in (0..).zip(lanes(&builder, store.operand(0))) {
                call_runtime(
                    &builder,
                    symbol::COUNTED_STORE,
                    &[builder.offset(address, index * word_bytes()), lane],
                );
            }
            store.erase();
        }
    }
}

fn escaping(instruction: Value) -> impl Iterator<Item = Value> {
    let operands = instruction.operands().enumerate();
    operands
        .filter(move |&(index, operand)| {
            operand.is_reference() && !place::is_address_operand(instruction, index)
        })
        .map(|(_, operand)| operand)
}

/// Whether the word that a store overwrites certainly owns a count. For any other word, only the runtime can
/// tell.
pub fn is_known_owner(module: &Module, store: Value) -> bool {
    let place = Place::of(module, store.operand(1));
    place.may_be_heap()
        || place.is_fixed()
            && place.declared_type().is_some()
            && contents::word_at(module, &place) != Holds::No
}

pub fn release_overwritten(module: &Module, store: Value) {
    let old = Builder::before(module, store).load(store.operand(0).ty(), store.operand(1));
    release(&Builder::after(module, store), old.aligned(store.alignment()).volatile(store.is_volatile()));
}
