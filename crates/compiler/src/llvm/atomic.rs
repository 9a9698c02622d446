//! Atomic operations.

use llvm_sys::core::*;
use llvm_sys::{LLVMAtomicOrdering, LLVMAtomicRMWBinOp};

use super::{Builder, Type, Value, op};

impl Value {
    /// Whether this is an atomic operation that only moves a value: a load, store, exchange or `cmpxchg`.
    pub fn is_atomic_move(self) -> bool {
        match self.opcode() {
            Some(op::Load | op::Store) => unsafe {
                LLVMGetOrdering(self.0) != LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic
            },
            Some(op::AtomicRmw) => unsafe {
                LLVMGetAtomicRMWBinOp(self.0) == LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpXchg
            },
            opcode => opcode == Some(op::CmpXchg),
        }
    }
}

impl Builder<'_> {
    /// Builds the same operation as `like`, but at `address` and on `values` of type `ty`.
    pub fn atomic_move(&self, like: Value, ty: Type, address: Value, values: &[Value]) -> Value {
        let ordered = |access: Value| unsafe {
            LLVMSetOrdering(access.0, LLVMGetOrdering(like.0));
            access.0
        };
        unsafe {
            let made = match *values {
                [] => ordered(self.load(ty, address)),
                [value] if like.is(op::Store) => ordered(self.store(value, address)),
                [value] => {
                    let (exchange, order) = (LLVMGetAtomicRMWBinOp(like.0), LLVMGetOrdering(like.0));
                    LLVMBuildAtomicRMW(self.raw, exchange, address.0, value.0, order, 0)
                }
                [expected, value, ..] => {
                    let success = LLVMGetCmpXchgSuccessOrdering(like.0);
                    let failure = LLVMGetCmpXchgFailureOrdering(like.0);
                    let made =
                        LLVMBuildAtomicCmpXchg(self.raw, address.0, expected.0, value.0, success, failure, 0);
                    LLVMSetWeak(made, LLVMGetWeak(like.0));
                    made
                }
            };
            LLVMSetAtomicSyncScopeID(made, LLVMGetAtomicSyncScopeID(like.0));
            Value(made).aligned(like.alignment()).volatile(like.is_volatile())
        }
    }
}
