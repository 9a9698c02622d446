//! Keeps a thread from stopping in the program's own allocator, where that calls code of other modules.
//!
//! Such code was compiled with polls and transitions, so they are switched off as the program runs. That is
//! sound only for the allocator: the runtime calls it too, so it cannot be using the heap.
//!
//! Needs: the marks of [`leaves::run`].
//!
//! Ensures: an allocator that leaves its module for more than the C library ignores safepoints until it returns.
//!
//! ```diff
//!  define ptr @malloc(i64 %bytes) {
//! +  %outer = call i64 @rootward_abi_ignore_safepoints(i64 1)
//!    %block = call ptr @take(i64 %bytes)
//! +  call i64 @rootward_abi_ignore_safepoints(i64 %outer)
//!    ret ptr %block
//! ```

use rootward_map::abi::symbol;

use super::{is_jump, leaves};
use crate::ir::call_graph::closure;
use crate::ir::leaves::definition_called_by;
use crate::ir::library;
use crate::llvm::{Builder, Module, Tail, Value, op};

pub fn run(module: &Module) {
    let mut allocators = module.emitted_functions();
    allocators.retain(|&it| leaves::is_leaf(it) && library::is_allocator(it) && may_leave_module(it));
    for function in allocators {
        let set = |at, value| {
            Builder::before(module, at).call_named(symbol::IGNORE_SAFEPOINTS, module.word(), &[value])
        };
        let outer = set(function.entry().first_point(), module.usize(1));
        for instruction in function.instructions() {
            if instruction.is(op::Ret) || instruction.is(op::Resume) {
                set(instruction, outer);
            } else if instruction.is_call() && is_jump(instruction) {
                instruction.set_tail(Tail::No);
            }
        }
    }
}

fn may_leave_module(function: Value) -> bool {
    let calls_in = |function: Value| function.instructions().into_iter().filter(|it| it.is_call());
    let is_elsewhere = |call: Value| {
        let is_known = |callee: Value| callee.is_exact_definition() || library::behavior(callee).is_some();
        !(call.called_function().is_some_and(is_known)
            || call.calls("llvm.")
            || call.callee().is_inline_assembly())
    };
    let reached = closure([function], |function| calls_in(function).filter_map(definition_called_by));
    reached.into_iter().flat_map(calls_in).any(is_elsewhere)
}
