//! Keeps every frame such that the stack walker can step over it.

use crate::llvm::{Position, Tail, Value};
use crate::unit::Unit;

/// `uwtable(async)`.
const UNWIND_TABLE: u64 = 2;

/// Whether a call may return with the stack pointer where the walker cannot follow it: a `tailcc`
/// callee may jump on to a function with more arguments on the stack.
pub fn may_shift_stack(call: Value) -> bool {
    call.is_call() && call.convention().guarantees_tail_calls() && call.tail() != Tail::Must
}

/// Lets the stack walker step over a function, whether or not it has roots.
pub fn make_walkable(unit: &Unit, function: Value) {
    let module = &unit.module;
    if !function.has_attribute("uwtable") {
        function.add_attribute(Position::Function, module.attribute("uwtable", UNWIND_TABLE));
    }
    let shifts = function.blocks().into_iter().any(|block| block.instructions().any(may_shift_stack));
    if shifts || unit.target.has_scalable_frames(function, &unit.options.features) {
        function.add_attribute(Position::Function, module.text_attribute("frame-pointer", "all"));
    }
}
