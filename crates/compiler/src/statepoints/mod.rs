//! Produces standard `gc.statepoint` IR, for runtimes that read LLVM's own stack maps. [`rewrite_function`]
//! lists the passes.
//!
//! The work is linear in the output: each statepoint is built once, with its final operands, and a relocate
//! or a phi is made only when something reads it.

mod cse;
mod debugging;
mod intrinsics;
mod limits;
mod normalize;
mod relocation;
mod wrapping;

use crate::diagnostic::Fallible;
use crate::ir::calls::{self, Calls, GcEffect};
use crate::ir::statepoint::is_statepoint;
use crate::llvm::{Module, Value};
use crate::options::{Emit, Options};
use crate::pass::Pass;
use crate::transform::{aggregates, attributes, edges, tail_calls};
use wrapping::Wrapper;

pub fn run(module: &Module, options: &Options, calls: &Calls) -> Fallible {
    let mut managed = module.definitions();
    managed.retain(|function| function.has_statepoint_strategy());
    if !managed.is_empty() {
        Pass::new(module, options, "attributes").run(|| attributes::strip_from_signatures(module, calls));
    }
    let wrapper = Wrapper::new(module, options.emit == Emit::Ir);
    managed.into_iter().try_for_each(|function| rewrite_function(&wrapper, options, calls, function))
}

fn rewrite_function(wrapper: &Wrapper, options: &Options, calls: &Calls, function: Value) -> Fallible {
    let module = wrapper.module;
    let pass = |name: &'static str| Pass::new(module, options, name);

    // 1. Settle which calls are safepoints: a tail call is none, and some intrinsics become one.
    pass("unreachable").try_run(|| edges::remove_unreachable(module, function))?;
    pass("tail-calls").run(|| tail_calls::secure(module, function, false));
    let has_queries = pass("intrinsics").run(|| intrinsics::expand(module, function));
    pass("attributes").run(|| attributes::strip_from_body(function, |call| calls.may_collect(call)));
    let find_sites = || Vec::from_iter(function.instructions().into_iter().filter(|&at| is_site(calls, at)));
    let mut sites = find_sites();

    // 2. A function that has already been rewritten is only tidied.
    if !has_queries && sites.iter().all(|&site| is_statepoint(site)) {
        pass("cse").when(!sites.is_empty()).run(|| cse::run(module, function));
        return Ok(());
    }

    // 3. Put any other function into the form that the analysis needs. Refusals come first, while the
    // instructions that they quote are still the user's.
    limits::refuse_inexpressible(module, function, &sites)?;
    if sites.iter().any(|&site| is_statepoint(site)) {
        pass("undo-relocation").run(|| normalize::undo_relocation(module, function));
        sites = find_sites();
    }
    pass("no-op-casts").run(|| normalize::remove_no_op_casts(function));
    pass("invoke-edges").run(|| normalize::isolate_edges(module, function, &sites));
    pass("aggregates").try_run(|| aggregates::split(module, function))?;

    // 4. Make the statepoints.
    pass("relocation").try_run(|| relocation::run(wrapper, function, &sites))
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
