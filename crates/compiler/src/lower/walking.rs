//! Makes sure that the stack walker can step over every frame.
//!
//! The walker finds a frame from the stack, frame or base register. So a callee must preserve the last two,
//! or say in its unwind table where it saved them.
//!
//! - Needs: lowering has added all its functions.
//! - Ensures: every function has an unwind table. A callee that may lose one of those registers is called
//!   through a thunk, which saves them and needs neither itself.
//!
//! ```diff
//! -define void @f() {
//! -  call ghccc void @g()
//! +define void @f() uwtable {
//! +  call void @rootward.thunk()
//! ```

use super::thunks::{self, Purpose, Thunks};
use crate::ir::calls;
use crate::llvm::{Convention, Position, Tail, Value, op};
use crate::transform::edges;
use crate::unit::Unit;

/// `uwtable(async)`.
const UNWIND_TABLE: u64 = 2;
const STACK_ALIGNMENT: u32 = 16;

/// Whether a call may return with the stack pointer where the walker cannot follow it: a `tailcc`
/// callee may jump on to a function with more arguments on the stack.
pub fn may_shift_stack(call: Value) -> bool {
    call.is_call() && call.convention().guarantees_tail_calls() && call.tail() != Tail::Must
}

pub fn make_all_walkable(unit: &Unit) {
    unit.module.emitted_functions().into_iter().for_each(|function| make_walkable(unit, function));
}

/// Lets the stack walker step over a function, whether or not it has roots.
fn make_walkable(unit: &Unit, function: Value) {
    let module = &unit.module;
    if !function.has_attribute("uwtable") {
        function.add_attribute(Position::Function, module.attribute("uwtable", UNWIND_TABLE));
    }
    // A `nounwind` function in this convention saves its caller's registers in places that its unwind table
    // omits.
    if function.convention() == Convention::FAST_TLS {
        function.remove_attributes(Position::Function, &["nounwind"]);
    }
    let shifts = function.blocks().into_iter().any(|block| block.instructions().any(may_shift_stack));
    if shifts || (unit.target.processor().has_scalable_frames)(function, &unit.options.features) {
        function.add_attribute(Position::Function, module.text_attribute("frame-pointer", "all"));
    }
}

/// Sends a call through a thunk if it may lose a register that its caller needs, and is not a safepoint
/// (those already have thunks). The walker steps over such callers too, and the back end does not always
/// restore the register.
pub fn keep_registers(unit: &Unit) {
    let (module, mut thunks) = (&unit.module, Thunks::new(&unit.module));
    // GHC-style code relies on the back end to turn a plain `tail` call into a jump.
    let is_jump = |call: Value| match call.tail() {
        Tail::May => call.convention() == call.function().convention() && calls::return_after(call).is_some(),
        tail => tail == Tail::Must,
    };
    let is_losing = |&call: &Value| {
        call.is_call()
            && calls::may_lose_registers(call)
            && !(call.callee().is_inline_assembly() || call.calls("llvm.") || calls::returns_twice(call))
            && call.bundle("deopt").is_none()
            && !is_jump(call)
    };
    for function in module.emitted_functions().into_iter().filter(|&function| !thunks::is_thunk(function)) {
        let instructions = function.instructions();
        let mut losing = Vec::from_iter(instructions.iter().copied().filter(is_losing));
        // Only a function with a dynamic alloca uses the base register, or one with funclets that is realigned.
        let needs_base = |at: &Value| {
            at.is(op::Alloca)
                && (!at.is_static_alloca() || at.alignment() > STACK_ALIGNMENT && function.uses_funclets())
        };
        if !losing.is_empty() && !instructions.iter().any(needs_base) {
            losing.retain(|&call| calls::may_lose_frame_register(call));
        }
        edges::isolate_returns(module, &losing);
        for call in losing {
            make_walkable(unit, thunks.wrap(call, Purpose::Simplify).callee());
        }
    }
}
