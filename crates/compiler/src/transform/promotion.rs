//! Puts references into SSA values wherever possible, so that the checks and the analyses see them.
//!
//! - Needs: valid IR.
//! - Ensures: every block is reachable, promotable allocas are gone, and aggregates that hold references are
//!   split.
//!
//! ```diff
//! -%variable = alloca ptr addrspace(1)
//! -store ptr addrspace(1) %a, ptr %variable
//! -%value = load ptr addrspace(1), ptr %variable
//! -ret ptr addrspace(1) %value
//! +ret ptr addrspace(1) %a
//! ```

use rootward_map::abi::symbol;

use super::{aggregates, atomics, edges};
use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::calls;
use crate::llvm::{Builder, Kind, Module, Value, op};
use crate::options::Options;
use crate::pass::Pass;

/// Puts references into SSA values wherever they can be, so that the checks and the analyses see them.
/// `keeps_variables` keeps each source variable that holds a reference alive until its function returns.
pub fn run(module: &Module, options: &Options, keeps_variables: bool) -> Fallible {
    for function in module.definitions() {
        edges::remove_unreachable(module, function)?;
        // Retyping an atomic lets its temporaries be promoted, and promotion makes aggregate values to split.
        Pass::new(module, options, "atomics").run(|| atomics::run(module, function));
        Pass::new(module, options, "variables").try_run(|| promote(module, function, keeps_variables))?;
        Pass::new(module, options, "aggregates").try_run(|| aggregates::split(module, function))?;
    }
    Ok(())
}

fn promote(module: &Module, function: Value, keeps_variables: bool) -> Fallible {
    if function.entry().instructions().any(|instruction| instruction.is(op::Alloca)) {
        if keeps_variables && function.has_debug_info() {
            keep_variables_alive(module, function);
        }
        module.transform(function, "mem2reg").map_err(Diagnostic::from_llvm)?;
    }
    Ok(())
}

/// Without optimization, a debugger should show a variable after its last use too.
fn keep_variables_alive(module: &Module, function: Value) {
    let instructions = function.instructions();
    let declared = instructions
        .iter()
        .flat_map(|at| at.debug_values())
        .filter(|record| record.is_declaration)
        .filter_map(|record| record.value);
    let is_reference =
        |variable: &Value| variable.is_static_alloca() && variable.allocated_type().kind() == Kind::Reference;
    let variables: Vec<Value> = declared.filter(is_reference).collect();
    let ends_in_jump = |end: Value| {
        end.previous().is_some_and(|call| call.is_call() && calls::is_guaranteed_tail_call(call))
    };
    for &end in instructions.iter().filter(|&&end| end.is(op::Ret) && !ends_in_jump(end)) {
        let builder = Builder::before(module, end);
        for &variable in &variables {
            builder.call_named(
                symbol::KEEP_ALIVE,
                module.void(),
                &[builder.load(module.reference(), variable)],
            );
        }
    }
}
