//! Removes the traces of how a module was built, so that they cannot reach the object.
//!
//! LLVM's builder folds instructions on constants and drops casts that change nothing, and its
//! parser does neither. Doing just that, with the builder itself, is the least that makes the two
//! agree. It leaves alone the pairs of casts that tagged front ends rely on.

use crate::diagnostic::Fallible;
use crate::ir::timeline;
use crate::llvm::{Builder, Module, Value, op};
use crate::transform::edges;

/// Folds every function of a module.
pub fn run(module: &Module) -> Fallible {
    for function in module.definitions() {
        edges::remove_unreachable(module, function)?;
        fold(module, function);
    }
    Ok(())
}

/// Folds what the builder would. Definitions come before their uses, as they do for a front end.
fn fold(module: &Module, function: Value) {
    for block in timeline::dominators_first(function) {
        for instruction in block.instructions().collect::<Vec<_>>() {
            let folded = match instruction.opcode() {
                Some(op::BitCast) if instruction.operand(0).ty() == instruction.ty() => {
                    Some(instruction.operand(0))
                }
                _ if instruction.operands().all(Value::is_constant) => {
                    Builder::before(module, instruction).fold(instruction)
                }
                _ => None,
            };
            if let Some(folded) = folded {
                instruction.replace_uses(folded);
                instruction.erase();
            }
        }
    }
}

/// Makes every instruction anew through the builder, as a front end that works in memory does.
/// That folds constants, and leaves other use lists and no local names.
pub fn rebuild(module: &Module, function: Value) {
    fold(module, function);
    for instruction in function.instructions().into_iter().filter(|instruction| !instruction.is_terminator())
    {
        instruction.replace(Builder::before(module, instruction).copy(instruction));
    }
    forget_names(function);
}

pub fn forget_names(function: Value) {
    let blocks = function.blocks().into_iter().map(|block| block.as_value());
    function
        .parameters()
        .into_iter()
        .chain(blocks)
        .chain(function.instructions())
        .for_each(|value| value.set_name(""));
}
