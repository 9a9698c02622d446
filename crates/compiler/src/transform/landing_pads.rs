//! Lets a function run cleanup code whenever an exception passes through it.
//!
//! - Needs: valid IR.
//! - Ensures: after [`stop_at_every_pad`], an exception leaves an invoke only by way of a `resume`, or of one
//!   `cleanupret`.
//!
//! ```diff
//! -%exception = landingpad { ptr, i32 } catch ptr @type
//! +%exception = landingpad { ptr, i32 } cleanup catch ptr @type
//! +br i1 %is_uncaught, label %resume, label %handler
//! ```

use super::funclets;
use crate::diagnostic::Fallible;
use crate::llvm::{Block, Builder, Call, EQ, Module, Odds, Type, Value};

/// The type of the landing pads that C and C++ use.
pub fn exception_type(module: &Module) -> Type {
    module.structure(&[module.pointer(), module.int(32)])
}

fn pads(function: Value) -> impl Iterator<Item = Value> {
    function.blocks().into_iter().filter_map(Block::landing_pad)
}

/// All the landing pads of a function have one type.
pub fn pad_type(module: &Module, function: Value) -> Type {
    pads(function).next().map_or(exception_type(module), Value::ty)
}

/// The unwinder skips a landing pad whose clauses do not match. This makes each pad a cleanup, which resumes
/// the exceptions that it does not catch.
pub fn stop_at_every_pad(module: &Module, function: Value) {
    if function.uses_funclets() {
        return funclets::join_exits(module, function);
    }
    for pad in pads(function).filter(|pad| pad.ty() == exception_type(module) && !pad.is_cleanup()) {
        if pad.operands().any(|clause| !clause.ty().is_aggregate() && clause.is_zero()) {
            continue;
        }
        pad.set_cleanup();
        let (at, builder) = (pad.first_point_of_use(), Builder::after(module, pad));
        let is_uncaught = builder.compare(EQ, builder.extract(pad, 1), module.i32(0));
        builder.only_if(at, is_uncaught, Odds::Rare);
        let jump = builder.block().terminator();
        builder.resume(pad);
        jump.erase();
    }
}

/// Has these calls, which are in order, unwind through a new cleanup. Returns the instruction that ends it, if any
/// call needs it. One in a funclet unwinds as that does.
pub fn add_cleanup(module: &Module, function: Value, mut calls: Vec<Value>) -> Fallible<Option<Value>> {
    let owners = funclets::enclosing(function)?;
    calls.retain(|call| !owners.contains_key(&call.block()));
    Ok((!calls.is_empty()).then(|| {
        let pad = Builder::at_entry(module, function).start_cleanup(function);
        calls.into_iter().for_each(|call| redirect(module, call, pad));
        pad.terminator()
    }))
}

/// Turns a call into an invoke that unwinds to `pad`. Splitting a block moves the instructions before the
/// split, so this takes linear time if the calls of a block are redirected in order.
pub fn redirect(module: &Module, call: Value, pad: Block) {
    let rest = call.block();
    Block::split_before(module, call.first_point_of_use());
    Call { edges: Some((rest, pad)), ..Call::of(call) }.replace(module, call);
}
