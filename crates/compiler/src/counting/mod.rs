//! Inserts reference counting. It runs before the optimizer, which then sees ordinary calls. [`normalize`]
//! and [`count`] list the passes, and [`after_optimizer`] those that make the calls fewer and cheaper.
//!
//! Arguments are borrowed, except in `tailcc` and as [`parameters`] chooses, and results are owned. Every
//! reference word of an object, a global variable or stack memory owns a count of the object that it refers to.

mod ambiguous;
mod constants;
mod copies;
mod effects;
mod frame;
mod heat;
mod immediates;
mod inlining;
mod pairs;
mod parameters;
mod punning;
mod roles;
mod runtime;
mod simplify;
mod stores;
mod tail_calls;
mod unwinding;
mod values;

use rustc_hash::FxHashMap;

use crate::diagnostic::Fallible;
use crate::ir::calls;
use crate::ir::contents::{Form, Model, Words};
use crate::llvm::{Value, op};
use crate::options::Step;
use crate::transform::{edges, landing_pads, placeholders};
use crate::unit::Unit;
use effects::Effects;
use frame::Frame;
use stores::Stores;

pub fn run(unit: &Unit) -> Fallible {
    let module = &unit.module;
    let (functions, model) = (module.definitions(), Model::new(module));
    // What a call may free depends on the callee's stores, so all functions are normalized first.
    functions.iter().try_for_each(|&function| normalize(unit, &model, function))?;
    unit.pass("parameters").when(unit.options.level > 0).run(|| parameters::choose(module));
    let effects = Effects::new(module);
    unit.pass("attributes").run(|| effects.strip_attributes(module));
    functions.into_iter().try_for_each(|function| count(unit, &effects, function))
}

/// The passes after which a function changes a reference in memory only by a store of reference type, or by
/// calling the runtime.
fn normalize(unit: &Unit, model: &Model, function: Value) -> Fallible {
    let module = &unit.module;
    let mut words = Words::default();
    unit.pass("constants").when(unit.tags.is_declared()).run(|| constants::fold(module, function));
    if calls::handles_references(function) || !copies::counts_for_itself(module) {
        // A load that is known to give a reference is retyped first, so that it is not an ambiguous word.
        unit.pass("ambiguous-memory").run(|| ambiguous::make_ambiguous_roots(model, function));
        unit.pass("punned-loads").run(|| punning::retype_loads(module, function));
        let contents = model.of(function);
        words = Words::new(&contents, Form::Counted);
        // Counting a store erases it, so the words that it uses must have been dealt with before.
        unit.pass("ambiguous-words").run(|| ambiguous::hold_words(module, &words));
        unit.pass("punned-stores").run(|| punning::retype_stores(model, &contents, &words, function));
        unit.pass("recount").run(|| ambiguous::recount_after_calls(module, function));
    }
    unit.pass(Step::CountedCopies).try_run(|| copies::count(model, &words, function))?;
    unit.pass("simplify").try_run(|| simplify::run(module, function))
}

/// The passes that insert retains and releases.
fn count(unit: &Unit, effects: &Effects, function: Value) -> Fallible {
    let module = &unit.module;
    let (mut frame, stores) = (Frame::new(module, function), Stores::new(module, function));
    // SSA values come first, because the analysis must see only the program's own loads, stores and calls.
    if calls::handles_references(function) || frame.holds_references() {
        unit.pass("allocas").run(|| edges::hoist_allocas(module, function));
        unit.pass("landing-pads").run(|| landing_pads::stop_at_every_pad(module, function));
        unit.pass("invoke-edges").run(|| edges::isolate_reference_edges(module, function));
        unit.pass("values").try_run(|| values::count(unit, effects, &mut frame, &stores, function))?;
    }
    unit.pass(Step::CountedStores).run(|| stores.count(module));
    // `values` has added the landing pads at which stack memory must be released too.
    unit.pass("stack-memory").try_run(|| frame.count(module))?;
    unit.pass("tail-calls").run(|| tail_calls::hand_over_arguments(module, function));
    unit.pass("keep-alives").run(|| placeholders::erase_keep_alives(function));
    Ok(())
}

pub fn after_optimizer(unit: &Unit) -> Fallible {
    let module = &unit.module;
    let (mut functions, mut heat) = (module.definitions(), FxHashMap::default());
    functions.retain(|function| !function.has_attribute("optnone"));
    for &function in &functions {
        edges::remove_unreachable(module, function)?;
        heat.extend(heat::of_blocks(function));
        unit.pass("immediates").run(|| immediates::skip(&unit.tags, function));
        unit.pass("pairs").run(|| pairs::run(unit, &heat, function));
    }
    unit.pass("visible-counts").run(|| effects::forget_hidden_counts(module));
    unit.pass("fast-paths").run(|| inlining::run(unit, &heat, &functions));
    Ok(())
}

/// The values that were inserted to build an aggregate, or the value itself if it was not built so.
fn parts_of(value: Value) -> Vec<Value> {
    let (mut found, mut pending) = (Vec::new(), vec![value]);
    while let Some(part) = pending.pop() {
        // A nested part may be extracted in order to insert into it. Its earlier contents are found in the
        // chain that it came from.
        if part.is(op::InsertValue) { pending.extend(part.operands()) } else { found.push(part) }
    }
    found
}

/// The references in a value that was built just before its use, or the value if it is one.
fn references_in(value: Value) -> Vec<Value> {
    parts_of(value).into_iter().filter(|part| part.is_reference()).collect()
}
