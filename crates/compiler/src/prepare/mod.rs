//! Gets a module ready for LLVM's optimizer, which knows nothing of objects that move.

mod admit;
pub mod aggregates;
mod atomics;
pub mod canonical;
mod copies;
mod coroutines;
mod differences;
pub mod exposure;
pub mod hiding;
mod library_copies;
pub mod overrides;
pub mod promises;
pub mod shadows;
pub mod tail_calls;
pub mod wrappers;

use rootward_map::abi::symbol;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::calls::{self, Calls};
use crate::ir::contents::Model;
use crate::ir::edges;
use crate::llvm::{Builder, Kind, Module, Value, op};
use crate::options::{Heap, Step};
use crate::unit::Unit;

/// Puts references into SSA values wherever they can be, so that the checks and the analyses see them.
pub fn expose(module: &Module, keeps_variables: bool) -> Fallible {
    for function in module.definitions() {
        edges::remove_unreachable(module, function)?;
        atomics::run(module, function);
        if function.entry().instructions().any(|instruction| instruction.is(op::Alloca)) {
            if keeps_variables && function.has_debug_info() {
                keep_variables_alive(module, function);
            }
            module.transform(function, "mem2reg").map_err(Diagnostic::from_llvm)?;
        }
        aggregates::split(module, function)?;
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

pub fn run(unit: &Unit) -> Fallible {
    let module = &unit.module;
    let optimizes_first = unit.optimizes_first();
    for function in module.definitions() {
        admit::run(unit, function)?;
        move_stack_objects(module, function);
    }
    library_copies::inline_fortified(unit)?;
    match unit.options.heap {
        Heap::Counted => wrappers::count_indirect_copies(module),
        Heap::Tracing => wrappers::pin_sorted_elements(module),
        Heap::External => {}
    }
    let declared = Calls::declared(module, unit.options.threads);
    for function in module.definitions() {
        library_copies::run(unit, &declared, function)?;
        tail_calls::secure(module, function, false);
        edges::remove_unreachable(module, function)?;
        differences::run(module, function);
        if unit.options.heap == Heap::Tracing {
            exposure::run(module, &declared, function);
        }
        if unit.takes(Step::Shadows) {
            shadows::run(module, function);
        }
    }
    if coroutines::split(module, &unit.machine)? {
        module
            .definitions()
            .into_iter()
            .try_for_each(|function| edges::remove_unreachable(module, function))?;
    }
    let (model, calls) = (Model::new(module), Calls::inferred(module, unit.options.threads));
    for function in module.definitions() {
        copies::run(unit, &model, &calls, function)?;
        if optimizes_first {
            promises::keep_clearing_stores(module, &calls, function);
            hiding::hide_casts(module, function, unit.tags.is_declared(), unit.options.threads);
        }
    }
    if optimizes_first {
        hiding::hide_masks(module);
        promises::before_optimizer(module, &Calls::inferred(module, unit.options.threads));
        if unit.options.heap == Heap::Tracing {
            promises::describe_allocators(module);
        }
        // The optimizer must not split, retype or drop a root, whose stores keep objects alive.
        let is_root = |variable: &Value| {
            variable.is_local() && !variable.is_read_only() && variable.value_type().holds_references()
        };
        let roots = module.variables().into_iter().filter(is_root);
        module.append_to_array(
            "llvm.compiler.used",
            &Vec::from_iter(roots.map(|root| root.constant_cast(module.pointer()))),
        );
    }
    Ok(())
}

/// An object on the stack is an alloca among the references, which LLVM's passes do not expect.
fn move_stack_objects(module: &Module, function: Value) {
    for object in function.instructions().into_iter().filter(|at| at.is(op::Alloca) && at.is_reference()) {
        object
            .users()
            .filter(|user| user.calls("llvm.lifetime"))
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(Value::erase);
        let builder = Builder::before(module, object);
        let memory =
            builder.array_alloca(object.allocated_type(), object.operand(0)).aligned(object.alignment());
        object.replace(builder.convert(memory, object.ty()));
    }
}
