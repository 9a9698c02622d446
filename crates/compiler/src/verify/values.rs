//! No reference, and no address that was computed from one, is used after a safepoint that it
//! lived over. What is reloaded from a slot is a new value.

use super::body::{Body, CONSTANT, Id};
use super::callees::Role;
use super::facts::{self, Facts};
use super::types::Class;
use super::{Subject, require};
use crate::diagnostic::Fallible;
use crate::llvm::op;

/// The bits of an address that no tag scheme uses.
const ADDRESS_BITS: i64 = 0x0000_ffff_ffff_0000;

/// For each instruction, the lowest number that a value can have and not have met a safepoint on any
/// path to it. One number is enough, as the values that it may use all lie on its chain of dominators.
pub fn fresh_from(body: &Body) -> Vec<Id> {
    let mut before = vec![0; body.nodes.len()];
    let transfer = |block: &super::body::Block, first: &mut Id| {
        // A loop defines its values anew.
        *first = block.nodes.start.min(*first);
        for id in block.nodes.clone() {
            before[id] = *first;
            if ends_freshness(body, id) {
                *first = id;
            }
        }
        Ok(false)
    };
    let meet = |known: &mut Id, edge: &Id| std::mem::replace(known, *edge.max(known)) < *edge;
    body.solve(0, transfer, meet).expect("nothing is checked yet");
    before
}

/// Anything may have happened before `setjmp` returns again.
fn ends_freshness(body: &Body, id: Id) -> bool {
    body.call(id).is_some_and(|call| call.is_safepoint() || call.callee.returns_twice)
}

impl Subject<'_> {
    /// Whether a value is a reference, or holds one, to an object that may move.
    pub fn moves(&self, id: Id) -> bool {
        self.facts[id].has(Facts::HEAP) && self.body.nodes[id].class.holds_references()
    }

    /// Each user and operand between which there may be a safepoint.
    fn late_uses(&self) -> impl Iterator<Item = (Id, Id)> {
        let body = self.body;
        let in_blocks = body.ids().filter(|&id| !body.is(id, op::Phi)).flat_map(move |user| {
            body.operands(user)
                .filter(move |&value| value < self.fresh_from[user])
                .map(move |value| (user, value))
        });
        let on_edges = body.phi_operands.iter().filter_map(move |&(phi, value, from)| {
            let end = body.blocks[from].nodes.end - 1;
            (value < if ends_freshness(body, end) { end } else { self.fresh_from[end] })
                .then_some((phi, value))
        });
        in_blocks.chain(on_edges)
    }
}

pub fn check(subject: &Subject) -> Fallible {
    let body = subject.body;
    let mut outdated = Vec::new();
    for (user, value) in subject.late_uses() {
        let (instruction, node) = (body.nodes[user].value, &body.nodes[value]);
        require(!subject.moves(value), instruction, "a reference must be reloaded after a safepoint")?;
        // The caller's copy is in no map.
        let is_unlisted = node.is_typed == Some(true) && facts::is_copy(body, value);
        require(
            !is_unlisted,
            instruction,
            "references that are passed `byval` must be copied before a safepoint",
        )?;
        if subject.carriers[value] {
            outdated.push((user, value));
        }
    }
    if outdated.is_empty() {
        return Ok(());
    }
    let mut is_stale = vec![false; body.nodes.len()];
    for &(user, value) in &outdated {
        is_stale[user] |= subject.carriers[user] && passes_address(body, user, value);
    }
    spread(body, &mut is_stale, |is_stale, id| {
        subject.carriers[id]
            && body.operands(id).any(|value| is_stale[value] && passes_address(body, id, value))
    });
    let stale_uses = body.ids().flat_map(|user| body.operands(user).map(move |value| (user, value)));
    for (user, value) in stale_uses.filter(|&(_, value)| is_stale[value]).chain(outdated) {
        let rule = "an address that is computed from a reference must not be used after a safepoint";
        require(!uses_as_address(body, user, value), body.nodes[user].value, rule)?;
    }
    Ok(())
}

fn passes_address(body: &Body, user: Id, value: Id) -> bool {
    !body.is(user, op::Gep) || body.operand(user, 0) == value
}

fn uses_as_address(body: &Body, user: Id, value: Id) -> bool {
    let is_raw = body.nodes[value].class == Class::Pointer;
    match body.nodes[user].opcode {
        Some(op::IntToPtr | op::AddrSpaceCast) => body.nodes[user].class == Class::Reference,
        Some(op::Load | op::Store | op::AtomicRmw | op::CmpXchg | op::Ret) => is_raw,
        _ => is_raw && body.call(user).is_some() && body.role(user) != Role::Computes,
    }
}

/// Which integers and raw pointers are the address of one object that may move, perhaps with an offset
/// or a tag. The distance between two addresses is none.
pub fn carriers(body: &Body, facts: &[Facts]) -> Vec<bool> {
    let is_cast =
        |id: Id| matches!(body.nodes[id].opcode, Some(op::PtrToInt | op::PtrToAddr | op::AddrSpaceCast));
    let exposes = |id: Id| is_cast(id) && body.nodes[body.operand(id, 0)].class == Class::Reference;
    let is_word = |id: Id| matches!(body.nodes[id].class, Class::Word | Class::Pointer);

    let mut is_carrier = vec![false; body.nodes.len()];
    let mut is_tainted = is_carrier.clone();
    spread(body, &mut is_tainted, |is_tainted, id| {
        let computes =
            || !body.is(id, op::Load) && (body.call(id).is_none() || body.role(id) == Role::Computes);
        is_word(id) && (exposes(id) || computes() && body.operands(id).any(|operand| is_tainted[operand]))
    });
    spread(body, &mut is_carrier, |is_carrier, id| {
        let [left, right] =
            if is_tainted[id] { [0, 1].map(|index| body.operand(id, index)) } else { return false };
        let offsets = |address: Id, other: Id| is_carrier[address] && !is_tainted[other];
        let mask = || body.nodes[id].value.operand(1).integer();
        match body.nodes[id].opcode {
            _ if exposes(id) => facts[left].has(Facts::HEAP),
            Some(op::Phi | op::Select) => body.operands(id).any(|operand| is_carrier[operand]),
            Some(op::Gep | op::Freeze | op::BitCast | op::AddrSpaceCast | op::PtrToInt | op::IntToPtr) => {
                is_carrier[left]
            }
            Some(op::Add | op::Or | op::Xor) => offsets(left, right) || offsets(right, left),
            Some(op::Sub) => offsets(left, right),
            Some(op::And) if right == CONSTANT => {
                is_carrier[left] && mask().is_some_and(|mask| mask & ADDRESS_BITS == ADDRESS_BITS)
            }
            _ => false,
        }
    });
    is_carrier
}

/// Adds to a set the values that `joins` it, until there are no more.
fn spread(body: &Body, set: &mut [bool], joins: impl Fn(&[bool], Id) -> bool) {
    loop {
        body.ids().for_each(|id| set[id] = set[id] || joins(set, id));
        // Only a phi can learn from what comes after it.
        if !body.phi_operands.iter().any(|&(phi, value, _)| set[value] && !set[phi] && joins(set, phi)) {
            return;
        }
    }
}
