//! Places reference counting, before the optimizer, which then sees ordinary calls.
//!
//! Arguments are borrowed, except in `tailcc`, and results are owned. Every reference word of an
//! object, a variable or stack memory owns a count of what it holds.

mod ambiguous;
mod copies;
mod effects;
mod frame;
mod immediates;
mod punning;
mod roles;
mod runtime;
mod simplify;
mod steps;
mod stores;
mod tail_calls;
mod unwinding;

use rootward_analysis::Carry;
use rootward_analysis::checker::check_ownership;
use rootward_analysis::ownership::Ownership;
use rootward_map::abi::symbol;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::calls;
use crate::ir::contents::Model;
use crate::llvm::{Value, op};
use crate::options::Step;
use crate::transform::rooted::Rooted;
use crate::transform::{edges, landing_pads};
use crate::unit::Unit;
use effects::Effects;
use frame::Frame;
use stores::Stores;

pub fn run(unit: &Unit) -> Fallible {
    let module = &unit.module;
    let functions = module.definitions();
    let model = Model::new(module);
    for &function in &functions {
        if unit.takes(Step::CountedCopies) {
            copies::count(&model, function)?;
        }
        simplify::run(module, function)?;
    }
    let effects = Effects::new(module);
    effects.strip_attributes(module);
    functions.into_iter().try_for_each(|function| count_function(unit, &effects, function))
}

fn count_function(unit: &Unit, effects: &Effects, function: Value) -> Fallible {
    let module = &unit.module;
    let mut frame = Frame::new(module, function);
    let stores = Stores::new(module, function);
    if calls::handles_references(function) || frame.holds_references() {
        edges::hoist_allocas(module, function);
        landing_pads::stop_at_every_pad(module, function);
        edges::isolate_reference_edges(module, function);
        let (graph, mut roles) = roles::assign(unit, effects, &frame, &stores, function);
        let mut rooted = Rooted::new(module, graph, Carry::Counts);
        rooted.finish(&mut |rooted, root, _| rooted.values[root]);
        roles.resize(rooted.values.len(), Default::default());
        let plan = Ownership::new(&rooted.roots, &roles);

        steps::place_at_nodes(&rooted, &plan, &mut frame)?;
        check_ownership(&rooted.roots, &roles, &plan)
            .map_err(|fault| Diagnostic::broken_rule(fault.violation.rule()).at(rooted.values[fault.node]))?;
        let detours = steps::place_on_edges(&rooted, &plan);
        let cleanups = unwinding::build_cleanups(&rooted, &plan, frame.holds_references());
        rooted.resolve_base_queries();
        detours.into_iter().for_each(|(block, detours)| block.add_detours(module, &detours));
        cleanups.into_iter().for_each(|(call, pad)| landing_pads::redirect(module, call, pad));
    }
    if unit.takes(Step::CountedStores) {
        stores.count(module);
    }
    frame.count(module)?;
    tail_calls::hand_over_arguments(module, function);
    let is_marker =
        |call: &Value| call.is(op::Call) && call.calls_exactly(symbol::KEEP_ALIVE) && !call.is_used();
    function.instructions().into_iter().filter(is_marker).for_each(Value::erase);
    immediates::skip(unit, function);
    Ok(())
}

/// What was inserted into an aggregate to build it, or the value itself.
fn parts_of(value: Value) -> Vec<Value> {
    let (mut found, mut pending) = (Vec::new(), vec![value]);
    while let Some(part) = pending.pop() {
        // A nested part that is extracted to be added to is also in the chain that it came from.
        if part.is(op::InsertValue) { pending.extend(part.operands()) } else { found.push(part) }
    }
    found
}

/// The references in a value that was built just before its use, or the value if it is one.
fn references_in(value: Value) -> Vec<Value> {
    parts_of(value).into_iter().filter(|part| part.is_reference()).collect()
}
