//! Where each value may come from. Facts follow a value through its slot, so that a reloaded small
//! integer or address of a stack object is still known for what it is.

use std::ops::BitOr;

use rootward_map::abi::{header, symbol};

use super::MAX_PASSES;
use super::body::{Block, Body, Id, UNDEFINED};
use super::callees::Role;
use super::dataflow::Dataflow;
use super::frame::Frame;
use super::types::Class;
use crate::llvm::{Position, op};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Facts(u8);

impl Facts {
    const NONE: Self = Self(0);
    /// The value may be an address in the heap.
    pub const HEAP: Self = Self(1);
    /// The value may point to memory in which any word may be a reference.
    pub const MAY_HOLD_REFERENCES: Self = Self(2);
    /// The value may be `undef` or `poison`.
    pub const UNDEFINED: Self = Self(4);
    const UNKNOWN: Self = Self(Self::HEAP.0 | Self::MAY_HOLD_REFERENCES.0);

    pub fn has(self, facts: Self) -> bool {
        self.0 & facts.0 == facts.0
    }

    fn defined(self) -> Self {
        Self(self.0 & Self::UNKNOWN.0)
    }
}

impl BitOr for Facts {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The facts of every value.
pub fn find(body: &Body, frame: &Frame) -> Vec<Facts> {
    let mut facts = vec![Facts::NONE; body.nodes.len()];
    facts[UNDEFINED] = Facts::UNDEFINED;
    let is_reentered = frame.is_reentered();
    let followed = |word: usize| {
        let holds_value = !frame.is_pinning(word) && (is_reentered || frame.is_slot(word));
        // The state has two bits for each word.
        frame.bit(word).filter(|_| holds_value).map(|bit| (bit / 32, bit % 32 * 2))
    };
    let mut flow = Dataflow::new(body, 2 * frame.groups.len(), 0, |known, edge| known | edge);
    for _ in 0..MAX_PASSES {
        let mut transfer = |block: &Block, slots: &mut [u64]| {
            for id in block.nodes.clone() {
                let Some(access) = frame.access(id).filter(|access| followed(access.words.start).is_some())
                else {
                    if body.nodes[id].class != Class::Narrow {
                        facts[id] = of(body, &facts, id);
                    }
                    continue;
                };
                for (index, shift) in access.words.clone().filter_map(followed) {
                    let held = u64::from(Facts::UNKNOWN.0) << shift;
                    match access.stored.map(|value| u64::from(facts[value].defined().0)) {
                        Some(stored) => slots[index] = slots[index] & !held | stored << shift,
                        None => facts[id] = facts[id] | Facts(((slots[index] & held) >> shift) as u8),
                    }
                }
            }
            Ok(())
        };
        let has_settled = flow.pass(&mut transfer).expect("no fact is an error");
        if has_settled && body.phi_operands.iter().all(|&(phi, value, _)| facts[phi].has(facts[value])) {
            break;
        }
    }
    facts
}

fn of(body: &Body, facts: &[Facts], id: Id) -> Facts {
    use crate::llvm::Opcode::LLVMVAArg as VaArg;
    let node = &body.nodes[id];
    let among =
        |skipped| body.operands(id).skip(skipped).fold(Facts::NONE, |all, operand| all | facts[operand]);
    let first = || facts[body.operand(id, 0)];
    let holder = |holds: bool| if holds { Facts::MAY_HOLD_REFERENCES } else { Facts::NONE };
    let Some(opcode) = node.opcode else {
        return match node.is_typed {
            Some(_) if is_byval(body, id) => Facts::NONE,
            Some(_) => Facts::HEAP,
            None => Facts::UNKNOWN,
        };
    };
    match opcode {
        op::Alloca => Facts::NONE,
        op::AddrSpaceCast if is_inline_allocation(body, id) => {
            Facts::HEAP | holder(is_array_of_references(body, id))
        }
        op::Phi | op::Freeze | op::BitCast => among(0),
        op::Select => among(1),
        op::Gep => first(),
        op::AddrSpaceCast | op::PtrToInt | op::PtrToAddr | op::IntToPtr => first().defined(),
        op::ExtractElement | op::LShr | op::AShr => first().defined(),
        op::InsertElement => (first() | facts[body.operand(id, 1)]).defined(),
        op::ShuffleVector | op::InsertValue | op::Add | op::Sub | op::And | op::Or | op::Xor => {
            among(0).defined()
        }
        op::Call | op::Invoke if body.role(id) == Role::Computes => {
            let is_alike =
                |&operand: &Id| body.nodes[operand].class.holds_references() == node.class.holds_references();
            body.operands(id)
                .filter(is_alike)
                .fold(Facts::NONE, |all, operand| all | facts[operand])
                .defined()
        }
        op::Call | op::Invoke if body.role(id) == Role::Allocates => {
            Facts::HEAP | holder(node.value.calls_exactly(symbol::ALLOC_REFS))
        }
        op::Load | op::Call | op::Invoke | op::AtomicRmw | op::CmpXchg | op::ExtractValue | VaArg => {
            Facts::UNKNOWN
        }
        _ if node.class.holds_references() => Facts::UNKNOWN,
        // A product, a left shift or a conversion is a number.
        _ => Facts::NONE,
    }
}

/// Whether a value is a `byval` parameter.
pub fn is_byval(body: &Body, id: Id) -> bool {
    let node = &body.nodes[id];
    node.opcode.is_none()
        && node.is_typed.is_some()
        && body.function.own_attribute(Position::Parameter(id - body.ids().start), "byval").is_some()
}

/// The store of the header, if a cast makes the reference of an object that is allocated inline.
///
/// ```llvm
/// store i64 HEADER, ptr %start
/// %payload = getelementptr i8, ptr %start, i64 8
/// %object = addrspacecast ptr %payload to ptr addrspace(1)
/// ```
fn header_store(body: &Body, cast: Id) -> Option<Id> {
    let payload = body.operand(cast, 0);
    let is_payload = body.is(cast, op::AddrSpaceCast)
        && body.nodes[cast].class == Class::Reference
        && body.is(payload, op::Gep);
    let store = is_payload.then(|| payload - 1).filter(|&store| body.is(store, op::Store))?;
    let start = body.operand(payload, 0);
    // The memory comes from the thread's allocation buffer: from a load of its cursor, or from the slow path.
    let root = body.nodes[start].place.root;
    (body.operand(store, 1) == start && (body.is(root, op::Load) || is_refill(body, root))).then_some(store)
}

pub fn is_inline_allocation(body: &Body, id: Id) -> bool {
    header_store(body, id).is_some()
}

/// Whether a cast makes the reference of an object that comes from the user's hook, or else its allocator.
pub fn is_hooked_allocation(body: &Body, cast: Id) -> bool {
    let address = body.operand(cast, 0);
    body.is(cast, op::AddrSpaceCast)
        && body.nodes[cast].class == Class::Reference
        && body.is(address, op::Phi)
        && body.operands(address).all(|from| body.role(body.nodes[from].place.root) == Role::Allocates)
}

/// Whether a value is the phi that merges an allocation's fast and slow paths.
pub fn is_refill(body: &Body, id: Id) -> bool {
    body.is(id, op::Phi) && body.operands(id).take(2).any(|operand| body.role(operand) == Role::Refills)
}

fn is_array_of_references(body: &Body, cast: Id) -> bool {
    let Some(store) = header_store(body, cast) else { return false };
    let word = body.nodes[store].value.operand(0);
    // An array's length may be added to its kind.
    let constant = if word.is(op::Add) { word.operand(1) } else { word };
    constant.integer().is_some_and(|word| (word as u64) >> header::KIND_SHIFT & 0b11 == header::KIND_REFS)
}
