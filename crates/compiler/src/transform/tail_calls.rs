//! Decides which calls are tail calls.
//!
//! A safepoint is never a tail call. A call that may collect and is not a safepoint must be one, or a frame
//! without a map would stay on the stack. Marking it `musttail` leaves the back end no choice.
//!
//! - Needs: nothing.
//! - Ensures: each call that is to be a tail call is `musttail`, and has its own `ret`. The shared return
//!   block may become unreachable.
//!
//! ```diff
//! -%r = tail call tailcc ptr addrspace(1) @g(ptr addrspace(1) %a)
//! -br label %return
//! +%r = musttail call tailcc ptr addrspace(1) @g(ptr addrspace(1) %a)
//! +ret ptr addrspace(1) %r
//! ```

use crate::ir::calls;
use crate::llvm::{Builder, Kind, Module, Position, Tail, Type, Value, op};
use crate::target;

/// These attributes change how an argument is passed, in ways that a tail call may not support.
const PASSING: [&str; 8] =
    ["sret", "byval", "inalloca", "inreg", "preallocated", "byref", "swifterror", "alignstack"];

/// Marks the tail calls that the IR guarantees. With `optional`, also marks the sibling calls that the back
/// end is sure to manage.
pub fn secure(module: &Module, function: Value, optional: bool) {
    let candidates = function.blocks().into_iter().filter_map(|block| block.terminator().previous());
    for call in candidates.filter(|call| call.tail() == Tail::May && !call.calls("llvm.")).collect::<Vec<_>>()
    {
        let is_wanted = calls::is_guaranteed_tail_call(call)
            || optional && is_simple_sibling(call) && calls::return_after(call).is_some();
        if is_wanted
            && !call.callee().is_inline_assembly()
            && !call.call_type().is_variadic()
            && target::returns_in_registers(module, call.ty())
            && passes_plainly(call)
            && passes_plainly(function)
        {
            give_own_return(module, call);
            call.set_tail(Tail::Must);
        }
    }
}

fn passes_plainly(function_or_call: Value) -> bool {
    let count = if function_or_call.is_function() {
        function_or_call.parameters().len()
    } else {
        function_or_call.argument_count()
    };
    (0..count).all(|index| {
        PASSING.iter().all(|name| function_or_call.attribute(Position::Parameter(index), name).is_none())
    })
}

fn is_simple_sibling(call: Value) -> bool {
    let function = call.function();
    let is_scalar = |ty: Type| {
        matches!(ty.kind(), Kind::Integer(32 | 64) | Kind::Pointer | Kind::Reference | Kind::Float)
    };
    let is_swift = |function_or_call: Value, index| {
        ["swiftself", "swiftasync"]
            .iter()
            .any(|name| function_or_call.attribute(Position::Parameter(index), name).is_some())
    };
    let is_extended = |function_or_call: Value| {
        ["zeroext", "signext", "inreg"]
            .iter()
            .any(|name| function_or_call.attribute(Position::Result, name).is_some())
    };
    call.call_type() == function.value_type()
        && call.convention() == function.convention()
        && (is_scalar(call.ty()) || call.ty().kind() == Kind::Void)
        && call.argument_count() <= target::REGISTER_ARGUMENTS
        && call.arguments().enumerate().all(|(index, value)| {
            is_scalar(value.ty()) && !is_swift(call, index) && !is_swift(function, index)
        })
        && !is_extended(call)
        && !is_extended(function)
        && call.bundles().is_empty()
        && call
            .called_function()
            .is_none_or(|callee| callee.linkage() != crate::llvm::Linkage::LLVMExternalWeakLinkage)
        && !function.has_attribute("disable-tail-calls")
}

/// Replaces the jump to a shared return, which the optimizer likes to make, by a return.
fn give_own_return(module: &Module, call: Value) {
    let (block, jump) = (call.block(), call.block().terminator());
    if jump.is(op::Br) {
        jump.successor(0).remove_predecessor(module, block);
        Builder::before(module, jump).ret(Some(call).filter(|call| call.ty().kind() != Kind::Void));
        jump.erase();
    }
}
