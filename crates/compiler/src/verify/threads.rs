//! With threads: leaf code never changes its thread's state, and other code changes it where it must.

use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, Call};
use super::callees::{Collects, LEAF, Role};
use super::require;
use crate::diagnostic::Fallible;
use crate::ir::library;
use crate::llvm::{Position, Value};

pub fn check(bodies: &[Body]) -> Fallible {
    let leaves = leaf_code(bodies);
    for body in bodies {
        let has = |roles: [Role; 2]| body.calls.iter().any(|call| roles.contains(&call.callee.role));
        if leaves.contains(&body.function) {
            let rule = "code that runs under a promise not to collect must not poll, enter or suspend";
            require(!has([Role::Enters, Role::Synchronizes]), body.function, rule)?;
        } else if !has([Role::Thunk, Role::Enters]) {
            let must_enter = !body.function.is_local() && !has_managed_signature(body);
            let rule = "with threads, a function that foreign code may call must enter before it allocates";
            require(!must_enter || !has([Role::Allocates, Role::Refills]), body.function, rule)?;
            let rule = "with threads, a tail call that may reach foreign code must have a path that suspends";
            let jump = body.calls.iter().find(|call| may_jump_to_foreign_code(body, call));
            jump.map_or(Ok(()), |jump| require(false, body.nodes[jump.node].value, rule))?;
        }
    }
    Ok(())
}

/// A reference in the signature says that the caller is running already.
fn has_managed_signature(body: &Body) -> bool {
    let mut parameters = body.nodes.iter().take_while(|node| node.opcode.is_none());
    parameters.any(|node| node.class.holds_references() || node.is_typed == Some(true))
        || body.function.value_type().result().holds_references()
}

fn may_jump_to_foreign_code(body: &Body, call: &Call) -> bool {
    let (instruction, target) = (body.nodes[call.node].value, call.target);
    call.is_jump
        && call.callee.collects == Collects::Maybe
        && (!target.is_function() || target.is_declaration() && !target.name().starts_with(symbol::PREFIX))
        && instruction.call_type() == body.function.value_type()
        && !instruction.call_type().is_variadic()
        && !has_managed_signature(body)
}

/// The functions that run where no safepoint is expected, and all that they call directly.
fn leaf_code(bodies: &[Body]) -> FxHashSet<Value> {
    let body_of = FxHashMap::from_iter(bodies.iter().map(|body| (body.function, body)));
    let reached_from = |mut pending: Vec<Value>| {
        let mut reached = FxHashSet::default();
        while let Some(function) = pending.pop() {
            if let Some(body) = body_of.get(&function).filter(|_| reached.insert(function)) {
                pending.extend(body.calls.iter().map(|call| call.target));
            }
        }
        reached
    };
    let is_entry_point = |&function: &Value| {
        let is_marked_call = |user: Value| {
            user.called_function() == Some(function) && user.own_attribute(Position::Function, LEAF).is_some()
        };
        function.has_attribute(LEAF)
            || function.users().any(|user| user.is_ifunc() || is_marked_call(user))
            || library::is_called_implicitly(function)
                && reached_from(vec![function]).iter().all(|callee| !body_of[callee].has_references)
    };
    reached_from(bodies.iter().map(|body| body.function).filter(is_entry_point).collect())
}
