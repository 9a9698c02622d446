//! What may have happened to an address since it was taken from a reference.

use rustc_hash::FxHashMap;

use crate::llvm::{Kind, Opcode, Type, Value, op};

/// Each field only goes from false to true, which bounds how often a state is propagated.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct AddressState {
    /// Nothing pins the object. A raw argument, for example, is pinned by the caller.
    pub may_move: bool,
    /// A safepoint has passed since the address was taken.
    pub is_stale: bool,
    /// The address went through memory, a call or a multiword value, where `compile` cannot follow it.
    pub is_indirect: bool,
    /// The address went through arithmetic, so it may be a front end's small integer.
    pub is_altered: bool,
    /// For an aggregate, a bit for each field that holds the address.
    pub fields: u64,
}

/// The values that are addresses, or that contain one.
pub type AddressStates = FxHashMap<Value, AddressState>;

/// Merges `state` into what is known of `value`, and returns whether that changed.
pub fn learn(states: &mut AddressStates, value: Value, state: AddressState) -> bool {
    let known = states.get(&value).copied();
    let merged = state.or(known.unwrap_or_default());
    states.insert(value, merged);
    known != Some(merged)
}

/// Whether a type has room for several words.
pub fn is_multiword(ty: Type) -> bool {
    ty.is_aggregate() || matches!(ty.kind(), Kind::Vector(_) | Kind::ScalableVector | Kind::Integer(65..))
}

impl AddressState {
    /// The state of an address that comes from memory or from another function.
    pub fn incoming(is_stale: bool) -> Self {
        Self { may_move: true, is_stale, is_indirect: true, ..Self::default() }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            may_move: self.may_move || other.may_move,
            is_stale: self.is_stale || other.is_stale,
            is_indirect: self.is_indirect || other.is_indirect,
            is_altered: self.is_altered || other.is_altered,
            fields: self.fields | other.fields,
        }
    }

    /// The state of `user`, given that of an operand, if `user` puts the address into a multiword
    /// value, passes such a value on, or takes the address out of one.
    pub fn through_multiword(self, user: Value, operand: usize) -> Option<Self> {
        let (from, to) = (user.operand(operand).ty(), user.ty());
        if !is_multiword(from) && !is_multiword(to) || user.is_reference() {
            return None;
        }
        let field = || 1 << user.indices()[0].min(u64::BITS - 1);
        let state = Self { is_indirect: true, ..self };
        let has_room = is_multiword(to) || to.is_address_integer() || to.kind() == Kind::Pointer;
        match user.opcode().filter(|_| has_room)? {
            op::InsertValue if operand == 1 => Some(Self { fields: field(), ..state }),
            op::ExtractValue if self.fields & field() == 0 => None,
            op::ExtractValue => Some(Self { fields: if to.is_aggregate() { !0 } else { 0 }, ..state }),
            op::Add | op::And | op::Or | op::Xor => Some(Self { is_altered: true, ..state }),
            op::InsertValue | op::InsertElement | op::ExtractElement | op::ShuffleVector => Some(state),
            op::Phi | op::Select | op::Freeze | op::BitCast | op::Trunc | Opcode::LLVMZExt => Some(state),
            _ => None,
        }
    }
}
