//! The user's barriers come before whatever overwrites a reference, and on whatever reads one.

use super::body::Id;
use super::callees::Role;
use super::exposures::Exposures;
use super::facts::Facts;
use super::types::Class;
use super::{FunctionInfo, require};
use crate::diagnostic::Fallible;
use crate::llvm::op;

pub fn check_overwrites(info: &FunctionInfo, exposures: &Exposures) -> Fallible {
    let body = info.body;
    for id in body.ids() {
        let instruction = body.nodes[id].value;
        let address = match (body.store(id), body.role(id)) {
            // A constant has no class of its own, so the type is asked for.
            (Some(store), _) if body.is(id, op::Store) => {
                Some(store.address).filter(|_| instruction.operand(0).is_reference() || info.copies_word(id))
            }
            (Some(store), _) => Some(store.address).filter(|_| body.nodes[id].class.holds_references()),
            (None, Role::Copies | Role::Fills) => {
                Some(body.operand(id, 0)).filter(|&to| info.moves(to) && info.changes_references(id))
            }
            _ => None,
        };
        if let Some(address) = address.filter(|&address| info.facts[address].has(Facts::HEAP)) {
            let is_covered = info.is_young(address, id)
                || follows_barrier(info, id, address, Role::SeesOverwrite)
                || exposures.covers(address, id);
            require(is_covered, instruction, "a write over a reference must be preceded by its barrier")?;
        }
    }
    Ok(())
}

pub fn check_reads(info: &FunctionInfo) -> Fallible {
    let body = info.body;
    let (mut uses, mut has_barrier) = (vec![0; body.nodes.len()], vec![false; body.nodes.len()]);
    body.operands.iter().for_each(|&operand| uses[operand as Id] += 1);
    for call in body.calls.iter().filter(|call| call.callee.role == Role::Loads) {
        has_barrier[body.operand(body.operand(call.node, 1), 0)] = true;
    }
    for id in body.ids() {
        let node = &body.nodes[id];
        let address = match node.opcode {
            Some(op::Load | op::AtomicRmw | op::CmpXchg) if node.class.holds_references() => {
                body.operand(id, 0)
            }
            _ if body.role(id) == Role::Copies
                && info.may_hold_references(body.operand(id, 1))
                && info.changes_references(id) =>
            {
                body.operand(id, 1)
            }
            _ => continue,
        };
        let is_covered = || match (node.opcode, node.class) {
            (Some(op::Load), Class::Reference) => has_barrier[id] && uses[id] == 1,
            _ => follows_barrier(info, id, address, Role::SeesRead),
        };
        let rule = "a reference that is read from the heap must go through its barrier";
        require(!info.facts[address].has(Facts::HEAP) || is_covered(), node.value, rule)?;
    }
    Ok(())
}

/// Whether the barrier for an address comes before an access, with no safepoint or other store between them.
fn follows_barrier(info: &FunctionInfo, access: Id, address: Id, role: Role) -> bool {
    let body = info.body;
    let earlier = (body.blocks[body.block_of(access)].nodes.start..access).rev();
    let is_between =
        |&id: &Id| !body.is_safepoint(id) && (body.store(id).is_none() || info.frame.access(id).is_some());
    earlier
        .take_while(is_between)
        .any(|id| body.role(id) == role && info.is_same_place(body.operand(id, 0), address))
}
