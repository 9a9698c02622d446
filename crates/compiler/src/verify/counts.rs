//! On the counted heap, every write to a reference word of an object must update the counts.

use rustc_hash::FxHashSet;

use super::body::{Id, Store};
use super::callees::Role;
use super::{FunctionInfo, require};
use crate::diagnostic::Fallible;
use crate::llvm::op;

pub fn check(info: &FunctionInfo) -> Fallible {
    let body = info.body;
    let whole = |id: Id| if body.is(id, op::ExtractElement) { body.operand(id, 0) } else { id };
    let releases = body.calls.iter().filter(|call| call.callee.role == Role::Releases);
    let released = FxHashSet::from_iter(releases.map(|call| whole(body.operand(call.node, 0))));
    let mut counted_copy = None;
    for id in body.ids() {
        let instruction = body.nodes[id].value;
        match body.role(id) {
            Role::CountsCopy => counted_copy = Some(body.operand(id, 0)),
            Role::Copies | Role::Fills if info.changes_references(id) => {
                // A result's memory has a type, by which its references are counted one by one.
                let to = body.operand(id, 0);
                let is_result = body.nodes[body.nodes[to].place.root].is_typed.is_some();
                let is_counted =
                    is_result || counted_copy.take().is_some_and(|counted| info.is_same_place(counted, to));
                require(is_counted, instruction, "a copy or fill of an object's references must count them")?;
            }
            _ => require(
                !info.may_write_references(id),
                instruction,
                "an intrinsic must not write references",
            )?,
        }
        let Some(Store { address, value, .. }) = body.store(id) else { continue };
        if info.moves(address) && info.moves(value) {
            let is_new = body.role(body.nodes[address].place.root) == Role::Allocates;
            let old = id - 1;
            let releases_old =
                body.is(old, op::Load) && body.operand(old, 0) == address && released.contains(&old);
            require(
                is_new || releases_old,
                instruction,
                "a store of a reference must release what it overwrites",
            )?;
        }
    }
    Ok(())
}
