//! What memory a pointer points into, as far as its own definition tells.

use rootward_map::abi::WORD;

use super::calls::Allocation;
use super::layout;
use crate::llvm::{Kind, Module, Position, Type, Value, op};

/// A longer chain of derivations is not followed, which keeps each question constant in time.
const MAX_STEPS: usize = 64;

#[derive(Clone, Copy)]
pub struct Place {
    /// The value that the pointer is derived from.
    pub root: Value,
    /// The distance from it in bytes, if that is constant.
    pub offset: Option<i64>,
    /// Whether any pointer on the way was a reference.
    pub is_through_reference: bool,
}

impl Place {
    pub fn of(module: &Module, pointer: Value) -> Self {
        let mut place = Self { root: pointer, offset: Some(0), is_through_reference: pointer.is_reference() };
        for _ in 0..MAX_STEPS {
            let step = match place.root.opcode() {
                Some(op::Gep) => gep_offset(module, place.root),
                Some(op::AddrSpaceCast | op::BitCast) => Some(0),
                Some(op::Call) if place.root.calls("llvm.threadlocal.address") => Some(0),
                _ => break,
            };
            place.root = place.root.operand(0);
            place.offset = place.offset.zip(step).map(|(offset, step)| offset.wrapping_add(step));
            place.is_through_reference |= place.root.is_reference();
        }
        place
    }

    /// Whether it is a variable or stack memory of this function, and so never in the heap.
    pub fn is_fixed(&self) -> bool {
        self.root.is_variable() || self.root.is(op::Alloca) || self.parameter_type("byval").is_some()
    }

    /// Whether it comes from a reference that may point into the heap.
    pub fn may_be_heap(&self) -> bool {
        self.is_through_reference && !self.is_fixed()
    }

    /// The type that the memory was declared with. An alloca may be an array of it.
    pub fn declared_type(&self) -> Option<Type> {
        match self.root {
            root if root.is(op::Alloca) => Some(root.allocated_type()),
            root if root.is_variable() => {
                Some(root.value_type()).filter(|ty| !ty.contains(|ty| ty.kind() == Kind::Array(0)))
            }
            _ => self.parameter_type("byval").or_else(|| self.parameter_type("sret")),
        }
    }

    fn parameter_type(&self, attribute: &str) -> Option<Type> {
        let function = self.root.is_argument().then(|| self.root.function())?;
        let index = function.parameters().iter().position(|&parameter| parameter == self.root)?;
        function.attribute(Position::Parameter(index), attribute).map(|attribute| attribute.ty())
    }

    /// Whether the declared type rules out a reference so many bytes further on.
    pub fn is_declared_plain(&self, module: &Module, further: i64) -> bool {
        self.declared_type().is_some_and(|ty| match self.offset {
            Some(offset) => !layout::is_reference_at(module, ty, offset.wrapping_add(further)),
            None => !ty.holds_references(),
        })
    }

    /// Whether the allocation that it points into has no reference there.
    pub fn is_allocated_plain(&self) -> bool {
        match Allocation::of(self.root) {
            Some(Allocation::Bytes { .. }) => true,
            Some(Allocation::Record { mask, .. }) => mask.integer().is_some_and(|mask| match self.offset {
                // Any other offset has a tag in it.
                Some(offset @ 0..0x1_0000_0000) if offset % WORD as i64 == 0 => {
                    (mask as u64).checked_shr((offset / WORD as i64) as u32).unwrap_or(0) & 1 == 0
                }
                _ => mask == 0,
            }),
            _ => self.root.calls_exactly("rootward_alloc_buffer"),
        }
    }

    /// Whether the memory can hold no reference anywhere.
    pub fn is_free_of_references(&self) -> bool {
        self.root.is_variable() && self.root.is_read_only()
            || self.declared_type().is_some_and(|ty| !ty.holds_references())
    }
}

fn gep_offset(module: &Module, gep: Value) -> Option<i64> {
    let mut ty = gep.indexed_type().array(0);
    gep.operands().skip(1).try_fold(0i64, |sum, index| {
        let index = index.integer()? as u64;
        let step = module.offset_of(ty, index)?;
        ty = ty.element(index);
        Some(sum.wrapping_add(step as i64))
    })
}

/// The address and the value of a store, `atomicrmw` or `cmpxchg`.
pub fn written(instruction: Value) -> Option<(Value, Value)> {
    let (address, value) = match instruction.opcode()? {
        op::Store => (1, 0),
        op::AtomicRmw => (0, 1),
        op::CmpXchg => (0, 2),
        _ => return None,
    };
    Some((instruction.operand(address), instruction.operand(value)))
}

/// Whether an operand is the address of a load, store or atomic operation.
pub fn is_address_operand(instruction: Value, index: usize) -> bool {
    match instruction.opcode() {
        Some(op::Load | op::AtomicRmw | op::CmpXchg) => index == 0,
        Some(op::Store) => index == 1,
        _ => false,
    }
}
