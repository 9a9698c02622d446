//! Keeps every frame such that the stack walker can step over it.
//!
//! The walker finds a frame from the stack, frame or base register, so a callee must keep the last two
//! or say in its unwind table where they are. One that does neither is called through a thunk, which
//! saves them and needs neither itself.

use super::sites;
use super::thunks::{Purpose, Thunks};
use crate::ir::calls::{self, Calls};
use crate::ir::edges;
use crate::llvm::{Convention, Position, Tail, Value, op};
use crate::unit::Unit;

/// `uwtable(async)`.
const UNWIND_TABLE: u64 = 2;

/// Whether a call may return with the stack pointer where the walker cannot follow it: a `tailcc`
/// callee may jump on to a function with more arguments on the stack.
pub fn may_shift_stack(call: Value) -> bool {
    call.is_call() && call.convention().guarantees_tail_calls() && call.tail() != Tail::Must
}

/// Whether a callee may overwrite the frame register without saving it.
fn may_lose_frame_register(call: Value) -> bool {
    let convention = call.convention();
    !convention.keeps_frame_registers() && convention != Convention::PRESERVE_NONE
        || call.has_attribute("no_callee_saved_registers")
}

/// The same for that register or the base register.
pub fn may_lose_registers(call: Value) -> bool {
    may_lose_frame_register(call) || call.convention() == Convention::PRESERVE_NONE
}

/// Lets the stack walker step over each function, whether or not it has roots.
pub fn make_walkable(unit: &Unit, calls: &Calls, thunks: &mut Thunks) {
    let module = &unit.module;
    for function in module.emitted_functions() {
        if !function.has_attribute(sites::INDEX) && !thunks.contains(function) {
            keep_registers(unit, calls, function, thunks);
        }
    }
    for function in module.emitted_functions() {
        if !function.has_attribute("uwtable") {
            function.add_attribute(Position::Function, module.attribute("uwtable", UNWIND_TABLE));
        }
        // Otherwise it would keep its caller's registers in places that its unwind table leaves out.
        if function.convention() == Convention::FAST_TLS {
            function.remove_attributes(Position::Function, &["nounwind"]);
        }
        let shifts = function.blocks().into_iter().any(|block| block.instructions().any(may_shift_stack));
        if shifts || unit.target.has_scalable_frames(function, &unit.options.features) {
            function.add_attribute(Position::Function, module.text_attribute("frame-pointer", "all"));
        }
    }
}

/// A function with no map has no roots to find, but the way to its caller may start from its frame
/// register. Only one that allocates on the stack as it runs has a use for the base register.
fn keep_registers(unit: &Unit, calls: &Calls, function: Value, thunks: &mut Thunks) {
    let instructions = function.instructions();
    // Code in the style of GHC counts on the back end to make a jump of such a call.
    let is_jump = |call: Value| {
        call.tail() == Tail::May
            && call.convention() == function.convention()
            && calls::return_after(call).is_some()
    };
    let mut losing = Vec::from_iter(instructions.iter().copied().filter(|&call| {
        call.is_call()
            && may_lose_registers(call)
            && sites::is_safepoint(calls, call)
            && !is_jump(call)
            && !calls::returns_twice(call)
    }));
    if !losing.is_empty() && !instructions.iter().any(|at| at.is(op::Alloca) && !at.is_static_alloca()) {
        losing.retain(|&call| may_lose_frame_register(call));
    }
    edges::isolate_returns(
        &unit.module,
        &Vec::from_iter(losing.iter().copied().filter(|call| call.is(op::Invoke))),
    );
    for call in losing {
        thunks.wrap(call, Purpose::Simplify);
    }
}
