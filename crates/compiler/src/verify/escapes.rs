//! The collector must be able to find the object of every pointer that leaves a function or goes into a slot.

use rootward_map::abi::flag;
use rustc_hash::FxHashSet;

use super::body::{Id, Store};
use super::callees::Role;
use super::types::Class;
use super::{FunctionInfo, facts, pins, require};
use crate::diagnostic::Fallible;
use crate::llvm::op;
use crate::options::Heap;

pub fn check(info: &FunctionInfo, heap: Heap) -> Fallible {
    let FunctionInfo { body, frame, tags, .. } = info;
    let is_new = |id: Id| {
        body.role(id) == Role::Allocates
            || facts::is_inline_allocation(body, id)
            || facts::is_hooked_allocation(body, id)
    };
    let checks = body.calls.iter().filter(|call| call.callee.role == Role::ChecksEscape);
    let checked = FxHashSet::from_iter(checks.map(|call| body.nodes[body.operand(call.node, 0)].place));
    let is_derived =
        |id: Id| body.is(id, op::Gep) && body.nodes[id].place.offset.is_some_and(|offset| offset != 0);

    let leave = |user: Id, value: Id| {
        let (place, instruction) = (body.nodes[value].place, body.nodes[user].value);
        if !tags.is_declared() {
            let rule = "a module that hands on a pointer into an object must say so as it registers";
            return require(info.flags & flag::INTERIOR_POINTERS != 0, instruction, rule);
        }
        let is_unknown = heap == Heap::Tracing && pins::is_source(info, place.root) && !is_new(place.root);
        let rule =
            "a word that is computed from a tagged reference must be checked as it leaves its function";
        require(!is_unknown || checked.contains(&place), instruction, rule)
    };
    let may_leave = |id: Id| is_derived(id) && body.nodes[id].class == Class::Reference && info.moves(id);
    for &Store { node, value, .. } in body.stores.iter().filter(|store| body.is(store.node, op::Store)) {
        if may_leave(value) {
            leave(node, value)?;
        } else if tags.is_declared() && tags.address(0).is_none() && is_new(value) {
            let is_root = frame.access(node).is_some_and(|access| frame.is_slot(access.words.start));
            require(
                !is_root,
                body.nodes[node].value,
                "a new object must get a tag before it goes into a slot",
            )?;
        }
    }
    for end in body.blocks.iter().map(|block| block.nodes.end - 1) {
        if body.is(end, op::Ret) && may_leave(body.operand(end, 0)) {
            leave(end, body.operand(end, 0))?;
        }
    }
    for call in body.calls.iter().filter(|call| call.is_safepoint()) {
        let instruction = body.nodes[call.node].value;
        for (index, argument) in
            body.operands(call.node).enumerate().filter(|&(_, argument)| may_leave(argument))
        {
            if index < instruction.argument_count() && !pins::is_copied(call, instruction, index) {
                leave(call.node, argument)?;
            }
        }
    }
    Ok(())
}
