//! The rules for `--references=all`, for the values that are surely pointers: parameters and loads of that type.

use rustc_hash::FxHashSet;

use super::body::{Body, Id};
use super::types::{Class, Types};
use super::{FunctionInfo, callees, require};
use crate::diagnostic::Fallible;
use crate::llvm::{Kind, Value, op};

/// So many offsets are followed from an address to its pointer.
const MAX_STEPS: usize = 8;

pub fn check(info: &FunctionInfo, types: &mut Types) -> Fallible {
    let FunctionInfo { body, frame, valid_from, .. } = info;
    for store in body.stores.iter().filter(|store| body.is(store.node, op::Store)) {
        let instruction = body.nodes[store.node].value;
        if pointer_under(body, store.address).is_some() && pointer_under(body, store.value).is_some() {
            let rule = "the store of a pointer through a pointer must follow the marking of a card";
            require(instruction.previous().is_some_and(marks_card), instruction, rule)?;
        }
    }
    if !body.calls.iter().any(|call| call.is_safepoint()) {
        return Ok(());
    }
    let is_root = |word| frame.is_slot(word) || word >= frame.layout.slots as usize;
    let stored = frame.accesses.iter().filter(|access| is_root(access.words.start));
    let stored = FxHashSet::from_iter(stored.filter_map(|access| access.stored));
    for user in body.ids().filter(|&id| !body.is(id, op::Phi)) {
        let instruction = body.nodes[user].value;
        for pointer in body.operands(user).filter_map(|operand| pointer_under(body, operand)) {
            let rule = "a pointer that is used after a safepoint must be stored in a slot that is listed";
            require(pointer >= valid_from[user] || stored.contains(&pointer), instruction, rule)?;
        }
        if instruction.is_instruction() && instruction.is_static_alloca() && Some(user) != body.roots {
            let is_narrow = types.size(instruction.allocated_type()).is_some_and(|bytes| bytes < 8);
            let is_scratch = instruction.users().filter_map(Value::called_function).any(callees::is_thunk);
            require(
                is_narrow || is_scratch,
                instruction,
                "stack memory of a word or more must be in the block of roots",
            )?;
        }
    }
    Ok(())
}

/// The parameter or the load from which a value is computed by offsets, unless it leads to the stack.
fn pointer_under(body: &Body, value: Id) -> Option<Id> {
    let steps = std::iter::successors(Some(value), |&id| body.is(id, op::Gep).then(|| body.operand(id, 0)));
    let pointer = steps.take(MAX_STEPS).last()?;
    let node = &body.nodes[pointer];
    let is_source = match node.opcode {
        Some(op::Load) => Some(body.nodes[body.operand(pointer, 0)].place.root) != body.roots,
        None => body.ids().contains(&pointer) && node.value.is_argument() && node.is_typed.is_none(),
        _ => false,
    };
    (is_source && matches!(node.class, Class::Pointer | Class::Reference)).then_some(pointer)
}

fn marks_card(store: Value) -> bool {
    let is_table = |table: Value| table.is(op::Load) && table.operand(0).name() == "rootward.cards";
    store.is(op::Store)
        && store.operand(0).ty().kind() == Kind::Integer(8)
        && store.operand(1).is(op::Gep)
        && is_table(store.operand(1).operand(0))
}
