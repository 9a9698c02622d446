//! Finds what memory a pointer points into, by following its offsets and casts.

use crate::llvm::{Kind, Module, Position, Type, Value, op};

/// A longer chain of derivations is not followed, which keeps each question constant in time.
const MAX_STEPS: usize = 64;

/// The metadata of an alloca that is an ambiguous root.
pub const AMBIGUOUS: &str = "rootward.ambiguous";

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
            _ if self.is_ambiguous() => None,
            root if root.is(op::Alloca) => Some(root.allocated_type()),
            root if root.is_variable() => {
                Some(root.value_type()).filter(|ty| !ty.contains(|ty| ty.kind() == Kind::Array(0)))
            }
            _ => self.parameter_type("byval").or_else(|| self.parameter_type("sret")),
        }
    }

    pub fn parameter_type(&self, attribute: &str) -> Option<Type> {
        let function = self.root.is_argument().then(|| self.root.function())?;
        let index = function.parameters().iter().position(|&parameter| parameter == self.root)?;
        function.attribute(Position::Parameter(index), attribute).map(|attribute| attribute.ty())
    }

    /// The place `bytes` further on.
    pub fn further(self, bytes: i64) -> Self {
        Self { offset: self.offset.map(|offset| offset.wrapping_add(bytes)), ..self }
    }

    /// Any place in the same memory.
    pub fn anywhere(self) -> Self {
        Self { offset: None, ..self }
    }

    /// Whether it is stack memory that has been made an ambiguous root, whatever its type says.
    pub fn is_ambiguous(&self) -> bool {
        self.root.is(op::Alloca) && self.root.has_metadata() && self.root.metadata(AMBIGUOUS).is_some()
    }
}

/// The address of a load or an atomic operation.
pub fn read(instruction: Value) -> Option<Value> {
    matches!(instruction.opcode()?, op::Load | op::AtomicRmw | op::CmpXchg).then(|| instruction.operand(0))
}

/// The bytes that a `getelementptr` adds, if they are constant.
pub fn gep_offset(module: &Module, gep: Value) -> Option<i64> {
    // Most offsets are in bytes, and need no size looked up.
    if gep.operand_count() == 2 && gep.indexed_type().kind() == Kind::Integer(8) {
        return gep.operand(1).integer();
    }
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
