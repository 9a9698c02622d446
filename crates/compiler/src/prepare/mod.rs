//! Gets a module ready for LLVM's optimizer, which knows nothing of objects that move.

mod admit;
pub mod canonical;
mod copies;
mod coroutines;
mod differences;
mod library_copies;
pub mod overrides;
mod wrappers;

use crate::diagnostic::Fallible;
use crate::ir::calls::Calls;
use crate::ir::contents::Model;
use crate::llvm::{Builder, Module, Value, op};
use crate::options::{Heap, Step};
use crate::transform::{attributes, derived_pointers, edges, exposure, placeholders, tail_calls};
use crate::unit::Unit;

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
        if unit.takes(Step::DerivedPointers) {
            derived_pointers::run(module, function);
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
            attributes::keep_clearing_stores(module, &calls, function);
            placeholders::hide_casts(module, function, unit.tags.is_declared(), unit.options.threads);
        }
    }
    if optimizes_first {
        placeholders::hide_masks(module);
        attributes::strip_before_optimizer(module, &Calls::inferred(module, unit.options.threads));
        if unit.options.heap == Heap::Tracing {
            attributes::describe_allocators(module);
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
