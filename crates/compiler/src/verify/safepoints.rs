//! Every call that may collect can be walked over, and is in its function's map if that has roots.

use super::body::{Body, Call};
use super::callees::{LEAF, Role};
use super::{FunctionInfo, require};
use crate::diagnostic::Fallible;
use crate::options::Heap;
use crate::unit::Unit;

pub fn check_unwind_table(unit: &Unit, body: &Body) -> Fallible {
    let is_walked = unit.options.heap != Heap::Counted && body.calls.iter().any(Call::is_safepoint);
    let rule = "a function with a call that may collect must have an unwind table";
    require(!is_walked || body.function.has_attribute("uwtable"), body.function, rule)
}

pub fn check(unit: &Unit, FunctionInfo { body, .. }: &FunctionInfo) -> Fallible {
    check_unwind_table(unit, body)?;
    if body.roots.is_none() && body.map.is_none() {
        return Ok(());
    }
    for call in body.calls.iter().filter(|call| call.is_safepoint()) {
        let instruction = body.nodes[call.node].value;
        let rule =
            "in a function with roots or a map, a call that may collect must be a safepoint with an ID";
        require(call.site.is_some(), instruction, rule)?;
        require(!call.is_tail, instruction, "a safepoint must not be a tail call")?;
        // LLVM would keep a slot's value in a register over such a call.
        require(
            !call.callee.has_memory_attribute,
            instruction,
            "a safepoint must not promise to leave any memory alone",
        )?;
    }
    // To the optimizer, a safepoint only reads the block, unless something else has its address.
    let shows_block =
        |call: &Call| Some(body.operand(call.node, 0)) == body.roots && call.target.is_inline_assembly();
    let is_hidden =
        unit.options.lowers_before_optimizer() && body.roots.is_some() && !body.calls.iter().any(shows_block);
    require(
        !is_hidden,
        body.function,
        "the optimizer must be told that safepoints write the block of roots",
    )?;
    let may_be_inlined = unit.options.lowers_before_optimizer() && !body.function.has_attribute("noinline");
    let rule = "a function with safepoints must not be inlined after it has got its map";
    require(!may_be_inlined || body.calls.iter().all(|call| call.site.is_none()), body.function, rule)
}

/// With threads, a function that foreign code may call makes its thread a running one before it allocates.
pub fn check_entries(bodies: &[Body]) -> Fallible {
    let is_promised = |body: &Body| {
        body.function.has_attribute(LEAF)
            || body.function.users().any(|call| call.is_call() && call.has_attribute(LEAF))
    };
    for body in bodies.iter().filter(|body| !body.function.is_local()) {
        let mut parameters = body.nodes.iter().take_while(|node| node.opcode.is_none());
        // A reference in the signature says that the caller is running already.
        let is_managed = parameters.any(|node| node.class.holds_references() || node.is_typed == Some(true))
            || body.function.value_type().result().holds_references();
        let has = |roles: [Role; 2]| body.calls.iter().any(|call| roles.contains(&call.callee.role));
        if !is_managed && has([Role::Allocates, Role::Refills]) && !has([Role::Thunk, Role::Enters]) {
            // What runs under a promise not to collect has no transitions.
            let rule = "with threads, a function that foreign code may call must enter before it allocates";
            return require(bodies.iter().any(is_promised), body.function, rule);
        }
    }
    Ok(())
}
