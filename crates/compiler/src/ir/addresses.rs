//! Follows the addresses of objects through integers and raw pointers.
//!
//! A *raw address* is an integer or raw pointer that is computed from one reference, by steps that keep it
//! pointing at the same object: offsets, masks, tags and phis. A *sink* is an instruction that turns one
//! back into a reference.

use rustc_hash::FxHashSet;

use super::place::Place;
use super::timeline;
use crate::llvm::{Kind, Module, Opcode, Value, op, word_bits};

/// The bits of an address that no tag scheme uses. A mask that clears them leaves no address.
const ADDRESS_BITS: i64 = 0x0000_00ff_ffff_0000;

/// The bits of a word that change when its object moves.
pub const MOVING_BITS: i64 = 0x0000_ffff_ffff_fff8;

#[derive(Default)]
pub struct Addresses {
    /// The raw addresses. Apart from phis, each comes after those that it is computed from.
    pub values: Vec<Value>,
    members: FxHashSet<Value>,
}

/// Whether an instruction turns a reference that may move into an integer or a raw pointer.
pub fn exposes(module: &Module, instruction: Value) -> bool {
    matches!(instruction.opcode(), Some(op::PtrToInt | op::PtrToAddr | op::AddrSpaceCast))
        && (instruction.ty().is_address_integer() || instruction.ty().kind() == Kind::Pointer)
        && instruction.operand(0).is_reference()
        && !instruction.operand(0).is_constant()
        && !Place::of(module, instruction.operand(0)).is_fixed()
}

/// The casts of two different references, if an instruction subtracts them, each perhaps plus a constant.
pub fn subtracted_casts(module: &Module, instruction: Value) -> Option<[Value; 2]> {
    let cast_under = |index| {
        let side = instruction.is(op::Sub).then(|| instruction.operand(index))?;
        let cast = if side.is(op::Add) && side.operand(1).is_constant() { side.operand(0) } else { side };
        Some(cast).filter(|&cast| exposes(module, cast))
    };
    Some([cast_under(0)?, cast_under(1)?]).filter(|[one, other]| one.operand(0) != other.operand(0))
}

/// Whether an integer is a number that a front end is boxing, and so no address.
pub fn is_number(integer: Value) -> bool {
    use crate::llvm::Opcode::*;
    // Bounded, so that the question takes constant time.
    let mut budget = 16;
    let mut pending = vec![integer];
    while let Some(value) = pending.pop() {
        budget -= 1;
        match value.opcode() {
            _ if value.is_constant() => {}
            _ if budget == 0 => return false,
            Some(op::Shl)
                if !matches!(value.operand(0).opcode(), Some(op::LShr | op::AShr))
                    || !undoes_shift(value) => {}
            Some(LLVMMul | LLVMZExt | LLVMSExt | LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMSIToFP) => {}
            Some(op::Add | op::Sub | op::Or | op::And | op::Xor | op::BitCast) => {
                pending.extend(value.operands())
            }
            Some(op::Select) => pending.extend(value.operands().skip(1)),
            _ => return false,
        }
    }
    true
}

/// Whether a shift undoes the shift that made its operand, so that the pair only masks bits.
fn undoes_shift(shift: Value) -> bool {
    let first = shift.operand(0);
    let is_opposite =
        if shift.is(op::Shl) { first.is(op::LShr) || first.is(op::AShr) } else { first.is(op::Shl) };
    is_opposite && first.operand(1) == shift.operand(1)
}

impl Addresses {
    /// `arriving` says which arguments and call results are raw addresses from another function.
    pub fn new(module: &Module, function: Value, arriving: impl Fn(Value) -> bool) -> Self {
        let is_seed = |value: Value| arriving(value) || value.is_instruction() && exposes(module, value);
        let values = || function.parameters().into_iter().chain(function.instructions());
        let mut addresses =
            Self { values: Vec::new(), members: values().filter(|&value| is_seed(value)).collect() };
        if addresses.members.is_empty() {
            return addresses;
        }
        let order: Vec<Value> =
            timeline::dominators_first(function).into_iter().flat_map(|block| block.instructions()).collect();
        // Only phis can close a cycle, and a phi is never removed from the set, so this loop ends.
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for &instruction in &order {
                if !addresses.parents(instruction).is_empty() {
                    has_grown |= addresses.members.insert(instruction) && instruction.is(op::Phi);
                } else if !instruction.is(op::Phi) && addresses.contains(instruction) && !is_seed(instruction)
                {
                    addresses.members.remove(&instruction);
                }
            }
            let is_missed = |&phi: &Value| {
                phi.is(op::Phi) && !addresses.contains(phi) && !addresses.parents(phi).is_empty()
            };
            has_grown |= order.iter().any(is_missed);
        }
        addresses.values = order.into_iter().filter(|&instruction| addresses.contains(instruction)).collect();
        addresses
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn contains(&self, value: Value) -> bool {
        self.members.contains(&value)
    }

    pub fn is_raw(&self, value: Value) -> bool {
        self.contains(value) && value.ty().kind() == Kind::Pointer
    }

    /// The raw addresses that an instruction is computed from: one, or any number for a phi or select.
    pub fn parents(&self, instruction: Value) -> Vec<Value> {
        if !instruction.ty().is_address_integer()
            && !matches!(instruction.ty().kind(), Kind::Pointer | Kind::Float)
        {
            return Vec::new();
        }
        let among = |skipped, count| -> Vec<Value> {
            instruction.operands().skip(skipped).take(count).filter(|&value| self.contains(value)).collect()
        };
        let address_bits = ADDRESS_BITS & i64::MAX >> (65 - word_bits());
        let keeps_address =
            |mask: Value| mask.integer().is_none_or(|mask| mask & address_bits == address_bits);
        match instruction.opcode() {
            Some(op::Phi | op::Select) => among(0, usize::MAX),
            Some(op::Gep | op::Freeze | op::BitCast | op::AddrSpaceCast | op::PtrToInt | op::IntToPtr) => {
                among(0, 1)
            }
            // Both types hold an address only where a word has 32 bits.
            Some(op::Trunc | Opcode::LLVMZExt | Opcode::LLVMSExt) => among(0, 1),
            Some(op::Call) if instruction.calls("llvm.ptrmask") => among(0, 1),
            // The sum or difference of two addresses is not an address.
            Some(op::Add | op::Or | op::Xor | op::And | op::Sub) if among(0, 2).len() != 1 => Vec::new(),
            Some(op::And) if !instruction.operands().all(keeps_address) => Vec::new(),
            Some(op::Add | op::Or | op::Xor | op::And) => among(0, 2),
            Some(op::Sub) => among(0, 1),
            Some(op::Shl | op::LShr | op::AShr) if undoes_shift(instruction) => {
                Vec::from_iter(Some(instruction.operand(0).operand(0)).filter(|&value| self.contains(value)))
            }
            _ => Vec::new(),
        }
    }

    /// The operands through which an instruction uses a raw address as an address. That is the operand of a
    /// sink, or any raw pointer, unless the instruction only computes another raw pointer.
    pub fn address_uses(&self, instruction: Value) -> Vec<usize> {
        let addresses =
            (0..instruction.operand_count()).filter(|&index| self.contains(instruction.operand(index)));
        match sink_operand(instruction) {
            Some(sunk) => addresses.filter(|&index| index == sunk).collect(),
            None if self.is_raw(instruction) => Vec::new(),
            None => addresses.filter(|&index| self.is_raw(instruction.operand(index))).collect(),
        }
    }

    /// `used`, and all the raw addresses that they are computed from.
    pub fn ancestors(&self, used: impl Iterator<Item = Value>) -> FxHashSet<Value> {
        let (mut found, mut pending) = (FxHashSet::default(), Vec::from_iter(used));
        while let Some(address) = pending.pop() {
            if found.insert(address) {
                pending.extend(self.parents(address));
            }
        }
        found
    }
}

/// The operand that an instruction makes a reference of: by a cast, or as an offset from null.
pub fn sink_operand(instruction: Value) -> Option<usize> {
    match instruction.opcode()? {
        _ if instruction.ty().kind() != Kind::Reference => None,
        op::IntToPtr | op::AddrSpaceCast => Some(0),
        op::Gep => {
            let counts_bytes =
                instruction.operand_count() == 2 && instruction.indexed_type().kind() == Kind::Integer(8);
            (counts_bytes && instruction.operand(0).is_constant() && instruction.operand(0).is_zero())
                .then_some(1)
        }
        _ => None,
    }
}
