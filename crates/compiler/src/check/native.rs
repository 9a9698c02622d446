//! Memory from the C and C++ allocators, which no collector scans.

use super::accesses;
use super::words::arguments_for;
use crate::ir::place::Place;
use crate::llvm::{Module, Value, op};

const ALLOCATORS: [&str; 4] = ["malloc", "calloc", "realloc", "aligned_alloc"];
/// Every form of `new` and `new[]`.
const OPERATORS: [&str; 2] = ["_Znwm", "_Znam"];
/// Its memory lasts until the exception is caught, which may be before anything collects.
const EXCEPTION_ALLOCATOR: &str = "__cxa_allocate_exception";
/// So many pointers, and sources of each, are looked at to answer one question.
const MAX_POINTERS: usize = 8;

pub fn is_allocation(value: Value) -> bool {
    !value.is_reference()
        && (ALLOCATORS.iter().any(|name| value.calls_exactly(name))
            || OPERATORS.iter().any(|name| value.calls(name)))
}

/// An allocation that `pointer` may come from, through merges, parameters, results and variables.
pub fn possible_allocation(module: &Module, pointer: Value) -> Option<Value> {
    let mut pending = vec![pointer];
    for _ in 0..MAX_POINTERS {
        let root = Place::of(module, pending.pop()?).root;
        if is_allocation(root) || root.calls_exactly(EXCEPTION_ALLOCATOR) {
            return Some(root);
        }
        match root.opcode() {
            _ if root.is_reference() => {}
            Some(op::Phi | op::Select) => pending.extend(root.operands().take(MAX_POINTERS)),
            Some(op::Load) => pending.extend(stored_at(module, Place::of(module, root.operand(0)))),
            Some(op::Call | op::Invoke) => pending.extend(root.called_function().and_then(last_result)),
            _ => pending.extend(arguments_for(root).take(MAX_POINTERS)),
        }
    }
    None
}

/// Some of the values that are stored to a variable's word.
fn stored_at(module: &Module, place: Place) -> impl Iterator<Item = Value> {
    let accesses =
        place.is_fixed().then(|| accesses::of(module, place.root).take(MAX_POINTERS * MAX_POINTERS));
    let stores = accesses.into_iter().flatten().filter(|access| access.at.is(op::Store));
    stores.filter(move |store| store.offset == place.offset).map(|store| store.at.operand(0))
}

fn last_result(function: Value) -> Option<Value> {
    let mut ends = function.blocks().into_iter().rev().map(|block| block.terminator());
    ends.find(|end| end.is(op::Ret))?.operands().next()
}
