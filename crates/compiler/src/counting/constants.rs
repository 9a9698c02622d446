//! Folds arithmetic on constant immediates, which LLVM's builder leaves because references are not integers.
//!
//! - Needs: nothing.
//! - Ensures: a size, a tag or an offset that a front end spelled with its own numbers is a constant. So the
//!   later passes know which stores initialize a new object, and which reference stands for it.
//!
//! ```diff
//! -%tag = ashr i64 ptrtoint (ptr addrspace(1) inttoptr (i64 8 to ptr addrspace(1)) to i64), 3
//! -%pair = getelementptr i8, ptr addrspace(1) %new, i64 %tag
//! +%pair = getelementptr i8, ptr addrspace(1) %new, i64 1
//! ```

use rustc_hash::FxHashSet;

use crate::llvm::{Builder, Module, Value, op};

pub fn fold(module: &Module, function: Value) {
    let (mut pending, mut folded) = (function.instructions(), FxHashSet::default());
    pending.retain(|at| at.operands().any(|operand| round_trip(operand).is_some()));
    while let Some(instruction) = pending.pop() {
        if folded.contains(&instruction) {
            continue;
        }
        for (index, operand) in instruction.operands().enumerate() {
            round_trip(operand).into_iter().for_each(|number| instruction.set_operand(index, number));
        }
        if instruction.operands().all(Value::is_constant)
            && !instruction.is(op::Phi)
            && let Some(constant) = Builder::before(module, instruction).fold(instruction)
        {
            pending.extend(instruction.users());
            instruction.replace(constant);
            folded.insert(instruction);
        }
    }
}

/// The integer in a constant that casts it to a reference and back.
fn round_trip(value: Value) -> Option<Value> {
    let source = |cast: Value, opcode| (cast.is_constant() && cast.is(opcode)).then(|| cast.operand(0));
    let number = source(source(value, op::PtrToInt)?, op::IntToPtr)?;
    (number.integer().is_some() && number.ty() == value.ty()).then_some(number)
}
