//! No reference, and no address that was computed from one, is used after a safepoint that it
//! lived over. What is reloaded from a slot is a new value.

use super::body::{Block, Body, CONSTANT, Id};
use super::callees::Role;
use super::dataflow::Dataflow;
use super::facts::{self, Facts};
use super::types::Class;
use super::{FunctionInfo, MAX_PASSES, require};
use crate::diagnostic::Fallible;
use crate::llvm::op;

/// The bits of an address that no tag scheme uses.
const ADDRESS_BITS: i64 = 0x0000_ffff_ffff_0000;

/// For each instruction, the lowest [`Id`] whose value reaches it with no safepoint on any path in between.
/// One number is enough, because every value that it can use dominates it, and those are numbered in order.
pub fn valid_from(body: &Body) -> Vec<Id> {
    let mut before = vec![0; body.nodes.len()];
    let transfer = |block: &Block, state: &mut [u64]| {
        // Around a back edge, the values from this block on are defined again, so they are valid.
        let mut first = block.nodes.start.min(state[0] as Id);
        for id in block.nodes.clone() {
            before[id] = first;
            if invalidates_addresses(body, id) {
                first = id;
            }
        }
        state[0] = first as u64;
        Ok(())
    };
    Dataflow::new(body, 1, 0, u64::max).solve(transfer).expect("nothing is checked yet");
    before
}

/// Anything may have happened before `setjmp` returns again.
fn invalidates_addresses(body: &Body, id: Id) -> bool {
    body.call(id).is_some_and(|call| call.is_safepoint() || call.callee.returns_twice)
}

impl FunctionInfo<'_> {
    /// Whether a value is a reference, or holds one, to an object that may move.
    pub fn moves(&self, id: Id) -> bool {
        self.facts[id].has(Facts::HEAP) && self.body.nodes[id].class.holds_references()
    }

    /// Visits each user and operand between which there may be a safepoint.
    fn for_late_uses(&self, mut visit: impl FnMut(Id, Id) -> Fallible) -> Fallible {
        let body = self.body;
        for user in body.ids().filter(|&id| !body.is(id, op::Phi)) {
            let late = body.ids().start..self.valid_from[user];
            body.operands(user)
                .filter(|value| late.contains(value))
                .try_for_each(|value| visit(user, value))?;
        }
        for &(phi, value, from) in &body.phi_operands {
            let end = body.blocks[from].nodes.end - 1;
            if value < if invalidates_addresses(body, end) { end } else { self.valid_from[end] } {
                visit(phi, value)?;
            }
        }
        Ok(())
    }
}

pub fn check(info: &FunctionInfo) -> Fallible {
    let body = info.body;
    let mut outdated = Vec::new();
    info.for_late_uses(|user, value| {
        let (instruction, node) = (body.nodes[user].value, &body.nodes[value]);
        require(!info.moves(value), instruction, "a reference must be reloaded after a safepoint")?;
        // The memory of a `byval` parameter is in no map.
        let is_unlisted = node.is_typed == Some(true) && facts::is_byval(body, value);
        require(
            !is_unlisted,
            instruction,
            "references that are passed `byval` must be copied before a safepoint",
        )?;
        if info.is_address[value] {
            outdated.push((user, value));
        }
        Ok(())
    })?;
    if outdated.is_empty() {
        return Ok(());
    }
    let mut is_stale = vec![false; body.nodes.len()];
    for &(user, value) in &outdated {
        is_stale[user] |= info.is_address[user] && passes_address(body, user, value);
    }
    let addresses = Vec::from_iter(body.ids().filter(|&id| info.is_address[id]));
    spread(body, &addresses, &mut is_stale, |is_stale, id| {
        body.operands(id).any(|value| is_stale[value] && passes_address(body, id, value))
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
/// or a tag. The difference of two addresses is not an address.
pub fn find_addresses(body: &Body, facts: &[Facts]) -> Vec<bool> {
    let is_cast =
        |id: Id| matches!(body.nodes[id].opcode, Some(op::PtrToInt | op::PtrToAddr | op::AddrSpaceCast));
    let exposes = |id: Id| is_cast(id) && body.nodes[body.operand(id, 0)].class == Class::Reference;
    let computes = |&id: &Id| {
        let node = &body.nodes[id];
        matches!(node.class, Class::Word | Class::Pointer)
            && node.opcode != Some(op::Load)
            && body.call(id).is_none_or(|call| call.callee.role == Role::Computes)
    };

    let mut is_address = vec![false; body.nodes.len()];
    let (mut is_tainted, mut words) = (is_address.clone(), Vec::from_iter(body.ids().filter(computes)));
    let is_complete = spread(body, &words, &mut is_tainted, |is_tainted, id| {
        exposes(id) || body.operands(id).any(|operand| is_tainted[operand])
    });
    words.retain(|&id| is_complete && is_tainted[id]);
    spread(body, &words, &mut is_address, |is_address, id| {
        let [left, right] = [0, 1].map(|index| body.operand(id, index));
        let offsets = |address: Id, other: Id| is_address[address] && !is_tainted[other];
        let mask = || body.nodes[id].value.operand(1).integer();
        match body.nodes[id].opcode {
            _ if exposes(id) => facts[left].has(Facts::HEAP),
            Some(op::Phi | op::Select) => body.operands(id).any(|operand| is_address[operand]),
            Some(op::Gep | op::Freeze | op::BitCast | op::AddrSpaceCast | op::PtrToInt | op::IntToPtr) => {
                is_address[left]
            }
            Some(op::Add | op::Or | op::Xor) => offsets(left, right) || offsets(right, left),
            Some(op::Sub) => offsets(left, right),
            Some(op::And) if right == CONSTANT => {
                is_address[left] && mask().is_some_and(|mask| mask & ADDRESS_BITS == ADDRESS_BITS)
            }
            _ => false,
        }
    });
    is_address
}

/// Adds to a set each candidate that `joins` it, and returns whether the set is complete.
fn spread(body: &Body, candidates: &[Id], set: &mut [bool], joins: impl Fn(&[bool], Id) -> bool) -> bool {
    (0..MAX_PASSES).any(|_| {
        candidates.iter().for_each(|&id| set[id] = set[id] || joins(set, id));
        // Only a phi has operands that come after it, so only a phi can need another pass.
        !candidates.iter().any(|&id| body.is(id, op::Phi) && !set[id] && joins(set, id))
    })
}
