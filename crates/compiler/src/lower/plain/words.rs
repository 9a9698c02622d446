//! Which values of a plain function may hold a pointer to an object, and which others stand for them.
//!
//! Any value of a word or more may, unless it is computed only from numbers.
//!
//! ```llvm
//! %bits = load i64, ptr %union                       ; may hold one
//! %untagged = and i64 %bits, -8                      ; so may this
//! %field = getelementptr inbounds i8, ptr %p, i64 8  ; %p stands for it
//! %i = phi i64 [ 0, %entry ], [ %next, %loop ]       ; a number, if %next is `add i64 %i, 1`
//! ```

use rootward_map::abi::WORD;
use rustc_hash::FxHashSet;

use crate::ir::contents::AliasTag;
use crate::llvm::{Kind, Module, Opcode, Value, op};

enum Origin {
    Number,
    /// It may hold a pointer if an operand may.
    Operands,
    Unknown,
}

pub fn is_wide(module: &Module, value: Value) -> bool {
    match value.ty().kind() {
        Kind::Void | Kind::Token | Kind::Other => false,
        Kind::Pointer | Kind::Reference => true,
        Kind::Integer(bits) => u64::from(bits) >= 8 * WORD,
        _ => module.size_of(value.ty()).is_none_or(|bytes| bytes >= WORD),
    }
}

fn is_pointer(value: Value) -> bool {
    matches!(value.ty().lane().kind(), Kind::Pointer | Kind::Reference)
}

fn origin(value: Value) -> Origin {
    use Opcode::*;
    match value.opcode() {
        Some(op::Alloca) => Origin::Number,
        Some(op::Gep) if value.is_in_bounds() => Origin::Operands,
        Some(op::Call) if value.calls("llvm.threadlocal.address") || value.calls("llvm.stacksave") => {
            Origin::Number
        }
        Some(op::Phi | op::Select | op::Freeze | op::BitCast | op::AddrSpaceCast | op::PtrToInt) => {
            Origin::Operands
        }
        _ if is_pointer(value) => Origin::Unknown,
        // These may put an address together from narrower pieces.
        Some(op::Shl | LLVMMul | op::InsertElement) => Origin::Unknown,
        Some(op::Add | op::Sub | op::And | op::Or | op::Xor | op::LShr | op::AShr) => Origin::Operands,
        Some(op::Trunc | LLVMZExt | LLVMSExt | op::ExtractValue | op::InsertValue) => Origin::Operands,
        Some(op::ExtractElement | op::ShuffleVector) => Origin::Operands,
        Some(op::Call) if value.calls("llvm.") && !value.arguments().any(is_pointer) => Origin::Operands,
        Some(LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem | LLVMICmp | LLVMFCmp) => Origin::Number,
        Some(LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMFRem | LLVMFNeg | LLVMFPExt | LLVMFPTrunc) => {
            Origin::Number
        }
        Some(LLVMSIToFP | LLVMUIToFP | LLVMFPToSI | LLVMFPToUI) => Origin::Number,
        Some(op::Load)
            if value.ty().lane().kind() == Kind::Float && AliasTag::of(value) == AliasTag::Number =>
        {
            Origin::Number
        }
        _ => Origin::Unknown,
    }
}

/// The operand that is in the same object as a value, wherever that points.
pub fn stand_in(value: Value) -> Option<Value> {
    let is_same_object = match value.opcode()? {
        op::Gep => value.is_in_bounds() && value.ty() == value.operand(0).ty(),
        op::AddrSpaceCast | op::BitCast | op::Freeze | op::PtrToInt | op::IntToPtr => true,
        _ => false,
    };
    is_same_object.then(|| value.operand(0))
}

/// The arguments and instructions that may hold a pointer to an object.
pub fn find(module: &Module, function: Value) -> FxHashSet<Value> {
    let values = function.parameters().into_iter().chain(function.instructions());
    let mut pending = Vec::from_iter(
        values.filter(|&value| is_wide(module, value) && matches!(origin(value), Origin::Unknown)),
    );
    let mut found = FxHashSet::from_iter(pending.iter().copied());
    while let Some(value) = pending.pop() {
        let follows = |&user: &Value| {
            let is_index = user.is(op::Gep) && user.operand(0) != value;
            is_wide(module, user) && !is_index && matches!(origin(user), Origin::Operands)
        };
        pending.extend(value.users().filter(follows).filter(|&user| found.insert(user)));
    }
    found
}
