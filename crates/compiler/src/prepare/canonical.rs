//! Makes the object independent of whether the module was built in memory or parsed from text.
//!
//! LLVM's builder folds instructions on constants and drops no-op casts, but its parser does neither. This
//! pass does exactly that folding, by using the builder. Folding more would remove the pairs of casts that
//! front ends with tags rely on.
//!
//! - Needs: valid IR.
//! - Ensures: every block is reachable, and the builder would fold nothing more.
//!
//! ```diff
//! -%two = add i64 1, 1
//! -%sum = add i64 %n, %two
//! +%sum = add i64 %n, 2
//! ```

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

/// Visits definitions before their uses, which is the order in which a front end builds them.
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

/// Builds every instruction again, as a front end that works in memory would have. Tests use this to get the
/// same module with other use lists and no local names.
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
