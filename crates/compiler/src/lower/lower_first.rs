//! For `--lower-first`: keeps LLVM's optimizer, which runs after lowering, from breaking frames and maps.
//!
//! - Needs: the function is lowered.
//! - Ensures: the optimizer assumes that any call may write the block of roots, and it inlines no function
//!   that has safepoints, since a safepoint belongs to its own function's frame and map.
//!
//! ```diff
//! -define void @f() {
//! +define void @f() noinline {
//!    %roots = alloca ptr addrspace(1), i64 1
//! +  call void asm sideeffect "", "r"(ptr %roots)
//! ```

use super::frame::Frame;
use crate::ir::calls::{Calls, GcEffect};
use crate::llvm::{Builder, Module, Position};
use crate::unit::Unit;

/// The `deopt` bundles are not enough, because the optimizer assumes that a bundle's operand is only read.
pub fn let_block_escape(module: &Module, frame: &Frame) {
    if frame.is_read() {
        Builder::before(module, frame.function.entry().first_point()).opaque(module.void(), "r", frame.block);
    }
}

pub fn forbid_inlining(unit: &Unit) {
    let (module, calls) = (&unit.module, Calls::inferred(&unit.module, unit.options.threads));
    for function in module.definitions().into_iter().filter(|&it| calls.of_function(it) > GcEffect::Inferred)
    {
        for function_or_call in function.users().filter(|user| user.is_call()).chain([function]) {
            function_or_call.remove_attributes(Position::Function, &["alwaysinline"]);
        }
        module.mark(function, &["noinline"]);
    }
}
