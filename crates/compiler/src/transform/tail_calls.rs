//! Settles which calls are jumps.
//!
//! A call with a safepoint is never a jump, and a call without one must be, or its frame would have
//! no map. So each call that is to be a jump becomes `musttail`, which leaves the back end no choice.

use crate::ir::calls;
use crate::llvm::{Builder, Kind, Module, Position, Tail, Type, Value, op};
use crate::target;

/// These change how an argument is passed, in ways that a jump may not be able to follow.
const PASSING: [&str; 8] =
    ["sret", "byval", "inalloca", "inreg", "preallocated", "byref", "swifterror", "alignstack"];

/// Secures the tail calls that the IR guarantees, and with `optional` also those that are sure to work.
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

fn passes_plainly(holder: Value) -> bool {
    let count = if holder.is_function() { holder.parameters().len() } else { holder.argument_count() };
    (0..count)
        .all(|index| PASSING.iter().all(|name| holder.attribute(Position::Parameter(index), name).is_none()))
}

fn is_simple_sibling(call: Value) -> bool {
    let function = call.function();
    let is_scalar = |ty: Type| {
        matches!(ty.kind(), Kind::Integer(32 | 64) | Kind::Pointer | Kind::Reference | Kind::Float)
    };
    let is_swift = |holder: Value, index| {
        ["swiftself", "swiftasync"]
            .iter()
            .any(|name| holder.attribute(Position::Parameter(index), name).is_some())
    };
    let is_extended = |holder: Value| {
        ["zeroext", "signext", "inreg"].iter().any(|name| holder.attribute(Position::Result, name).is_some())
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
