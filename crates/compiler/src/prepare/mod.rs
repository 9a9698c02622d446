//! Gets a module ready for LLVM's optimizer, which does not know that objects move. [`run`] lists the
//! passes.
//!
//! The pipeline runs [`canonical`] and [`overrides`] itself, because they come before the checks.

mod admit;
pub mod canonical;
mod copies;
mod coroutines;
mod deopt;
mod differences;
mod guards;
mod hints;
mod leaves;
mod library_copies;
pub mod overrides;
mod stack_objects;
mod wrappers;

use rootward_map::abi::hook;

use crate::diagnostic::Fallible;
use crate::fast_paths::hooks;
use crate::ir::calls::Calls;
use crate::ir::contents::Model;
use crate::options::{Heap, Step};
use crate::transform::{attributes, derived_pointers, edges, exposure, placeholders, tail_calls};
use crate::unit::Unit;

pub fn run(unit: &Unit) -> Fallible {
    let (module, threads) = (&unit.module, unit.options.threads);
    let [is_tracing, is_counted] = [Heap::Tracing, Heap::Counted].map(|heap| unit.options.heap == heap);
    let has_barriers = is_tracing || hooks::barrier_flags(unit) != 0;
    let knows_allocators = is_tracing || hooks::find(unit, hook::ALLOC).is_some();

    // Nothing moves in a plain module, so the optimizer can do it no harm.
    if unit.options.is_plain() {
        module.definitions().into_iter().try_for_each(|function| admit::run(unit, function))?;
        coroutines::split(module, &unit.machine, true)?;
        if threads {
            wrappers::wrap_sorts(module);
            leaves::forbid_inlining(module, &Calls::declared(module, true));
        }
        return Ok(());
    }

    // 1. Refuse what is unsupported, before any other pass can trip over it.
    for function in module.definitions() {
        unit.pass("admit").try_run(|| admit::run(unit, function))?;
        unit.pass("stack-objects").run(|| stack_objects::run(module, function));
    }

    // 2. Bring the C library's copies into view. The wrappers are new functions, which the passes below must
    // see.
    unit.pass("fortified").try_run(|| library_copies::inline_fortified(unit))?;
    unit.pass("copy-wrappers").when(is_counted).run(|| wrappers::wrap_indirect_copies(module));
    unit.pass("sort-wrappers").when(is_tracing).run(|| wrappers::wrap_sorts(module));

    // 3. Turn raw addresses back into references. `differences` and `exposure` look for the casts and raw
    // pointers that `DerivedPointers` removes, and all three need every block to be reachable.
    let declared = Calls::declared(module, threads);
    for function in module.definitions() {
        unit.pass("library-copies").try_run(|| library_copies::run(unit, &declared, function))?;
        unit.pass("deopt").when(unit.options.deopt).try_run(|| deopt::run(module, function))?;
        unit.pass("tail-calls").run(|| tail_calls::secure(module, function, false));
        unit.pass("unreachable").try_run(|| edges::remove_unreachable(module, function))?;
        unit.pass("differences").run(|| differences::run(module, function));
        unit.pass("exposure").when(has_barriers).run(|| exposure::run(module, &declared, function));
        unit.pass(Step::DerivedPointers).run(|| derived_pointers::run(module, function));
    }

    // 4. Split coroutines. After step 3, what lives over a suspension has reference type, and so becomes a
    // root.
    unit.pass("coroutines").try_run(|| coroutines::split(module, &unit.machine, false))?;

    // 5. Protect the module from the optimizer. This comes last, as no analysis sees through a placeholder.
    unit.pass("leaf-inlining")
        .when(threads)
        .run(|| leaves::forbid_inlining(module, &Calls::declared(module, true)));
    unit.pass("guard-inlining").when(unit.options.deopt).run(|| guards::forbid_inlining(module));
    let (model, calls) = (Model::new(module), Calls::inferred(module, threads));
    let optimizes = unit.optimizes_first();
    for function in module.definitions() {
        unit.pass("copies").try_run(|| copies::run(unit, &model, &calls, function))?;
        unit.pass("null-stores").when(optimizes).run(|| hints::keep_null_stores(module, &calls, function));
        unit.pass("casts").when(optimizes).run(|| placeholders::replace_casts(unit, function));
    }
    unit.pass("masks").when(optimizes).run(|| placeholders::replace_masks(module));
    unit.pass("attributes").when(optimizes).run(|| attributes::strip_before_optimizer(module, threads));
    unit.pass("allocators").when(optimizes && knows_allocators).run(|| hints::describe_allocators(module));
    unit.pass("global-roots").when(optimizes).run(|| hints::keep_global_roots(module));
    Ok(())
}
