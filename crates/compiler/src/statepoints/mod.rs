//! Standard `gc.statepoint` IR, for runtimes that read LLVM's own stack maps.
//!
//! The work is linear in the output: each statepoint is built once, with its final operands, and a
//! relocate or a phi is made only when something reads it.

mod cse;
mod debugging;
mod intrinsics;
mod limits;
mod relocation;
mod wrapping;

use crate::diagnostic::Fallible;
use crate::ir::calls::{self, Calls, GcEffect};
use crate::ir::statepoint::{self, is_statepoint};
use crate::llvm::{Builder, Module, Value, op};
use crate::transform::{aggregates, attributes, edges, tail_calls};
use wrapping::Wrapper;

/// `names_values` says that the output is for reading, so that new values are worth naming.
pub fn run(module: &Module, calls: &Calls, names_values: bool) -> Fallible {
    let mut managed = module.definitions();
    managed.retain(|function| function.has_statepoint_strategy());
    if !managed.is_empty() {
        for function in module.functions() {
            attributes::strip_from_signature(function, calls.of_function(function).may_collect());
        }
    }
    let wrapper = Wrapper::new(module, names_values);
    for function in managed {
        rewrite_function(&wrapper, calls, function)?;
    }
    Ok(())
}

fn rewrite_function(wrapper: &Wrapper, calls: &Calls, function: Value) -> Fallible {
    let module = wrapper.module;
    edges::remove_unreachable(module, function)?;
    tail_calls::secure(module, function, false);
    let has_queries = intrinsics::expand(module, function);
    attributes::strip_from_body(function, |call| calls.may_collect(call));

    let find_sites = || Vec::from_iter(function.instructions().into_iter().filter(|&at| is_site(calls, at)));
    let mut sites = find_sites();
    if !has_queries && sites.iter().all(|&site| is_statepoint(site)) {
        if !sites.is_empty() {
            cse::run(module, function);
        }
        return Ok(());
    }
    limits::refuse_inexpressible(module, function, &sites)?;
    if sites.iter().any(|&site| is_statepoint(site)) {
        undo_relocation(module, function);
        sites = find_sites();
    }
    remove_idle_casts(function);
    let invokes = Vec::from_iter(sites.iter().copied().filter(|site| site.is(op::Invoke)));
    edges::isolate_returns(module, &invokes);
    edges::isolate_pads(module, &invokes);
    edges::isolate_reference_edges(module, function);
    aggregates::split(module, function)?;
    relocation::run(wrapper, function, &sites)
}

/// Whether an instruction is, or is to become, a statepoint.
fn is_site(calls: &Calls, instruction: Value) -> bool {
    if !instruction.is_call() {
        return false;
    }
    let may_collect = match calls.effect(instruction) {
        GcEffect::Collects if instruction.calls("llvm.") => return is_statepoint(instruction),
        reach => reach.may_collect(),
    };
    may_collect && !calls::is_guaranteed_tail_call(instruction)
}

/// IR from the days of typed pointers has these between its offsets, where they would end a chain
/// that can be computed again.
fn remove_idle_casts(function: Value) {
    let is_idle =
        |cast: &Value| cast.is(op::BitCast) && cast.is_reference() && cast.ty() == cast.operand(0).ty();
    for cast in function.instructions().into_iter().filter(is_idle) {
        cast.replace_uses(cast.operand(0));
        cast.erase();
    }
}

/// Takes out the relocates of a function that has both statepoints and plain calls, so that one
/// analysis covers them all. A derived pointer stays tied to the base that its relocate named.
fn undo_relocation(module: &Module, function: Value) {
    for point in statepoint::all(function) {
        let live = statepoint::live(point.call);
        let builder = Builder::before(module, point.call);
        for relocate in point.relocates.into_iter().flatten() {
            let (base, derived) = statepoint::pair(relocate, &live);
            relocate.replace_uses(match base == derived {
                true => base,
                false => builder.advance(base, builder.distance(derived, base)),
            });
            relocate.erase();
        }
        statepoint::set_live(module, point.call, statepoint::listed_memory(point.call));
    }
}
