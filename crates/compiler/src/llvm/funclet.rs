//! Windows' form of exception handling, in which each handler is a *funclet* that runs on top of the stack.

use std::ptr::null_mut;

use llvm_sys::core::*;

use super::{Block, Builder, UNNAMED, Value, op};

/// The personality of `__try`. It runs a cleanup for an exception of any language, and for `longjmp`.
pub(super) const STRUCTURED: &str = "__C_specific_handler";

impl Value {
    /// Whether a function's personality is one of those that need funclets.
    pub fn uses_funclets(self) -> bool {
        let personality =
            unsafe { (LLVMHasPersonalityFn(self.0) != 0).then(|| LLVMGetPersonalityFn(self.0)) };
        personality.is_some_and(|it| ["__CxxFrameHandler3", STRUCTURED].contains(&&*Value(it).name()))
    }

    /// Whether this instruction starts a funclet.
    pub fn is_funclet_pad(self) -> bool {
        matches!(self.opcode(), Some(op::CatchPad | op::CleanupPad))
    }

    /// What encloses a funclet's pad or a `catchswitch`, unless that is the function itself.
    pub fn parent_pad(self) -> Option<Value> {
        let index = if self.is(op::CatchSwitch) { 0 } else { self.operand_count() - 1 };
        Some(self.operand(index)).filter(|parent| parent.is_instruction())
    }

    /// Whether this instruction passes an exception on to the function's caller.
    pub fn unwinds_to_caller(self) -> bool {
        match self.opcode() {
            Some(op::CleanupRet | op::CatchSwitch) => unsafe { LLVMGetUnwindDest(self.0).is_null() },
            opcode => opcode == Some(op::Resume),
        }
    }
}

impl Builder<'_> {
    /// Ends the block with an empty cleanup funclet that unwinds to the caller, and returns its last instruction.
    pub(super) fn empty_funclet(&self) -> Value {
        unsafe {
            let pad = LLVMBuildCleanupPad(self.raw, null_mut(), null_mut(), 0, UNNAMED);
            Value(LLVMBuildCleanupRet(self.raw, pad, null_mut()))
        }
    }

    /// Builds a copy of a `cleanupret` or `catchswitch` that unwinds to `pad`, where that unwinds to the caller.
    pub fn unwinding_to(&self, exit: Value, pad: Block) -> Value {
        let first = exit.operand(0).0;
        unsafe {
            if exit.is(op::CleanupRet) {
                return Value(LLVMBuildCleanupRet(self.raw, first, pad.0));
            }
            let copy = LLVMBuildCatchSwitch(self.raw, first, pad.0, 1, UNNAMED);
            exit.successors().for_each(|handler| LLVMAddHandler(copy, handler.0));
            Value(copy)
        }
    }
}
