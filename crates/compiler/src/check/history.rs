//! What may have happened to an address since it was taken from a reference.

use rustc_hash::FxHashMap;

use crate::llvm::{Kind, Opcode, Type, Value, op};

/// Each part only grows, which bounds how often a history is passed on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct History {
    /// Nothing pins its object, as the caller does for a raw argument.
    pub may_move: bool,
    /// A safepoint has passed since then.
    pub is_stale: bool,
    /// It left the scalar values of its function, where `compile` cannot follow it.
    pub has_travelled: bool,
    /// It has been computed with, so it may be a front end's small integer.
    pub is_altered: bool,
    /// Of an aggregate, a bit for each field that has the address.
    pub fields: u64,
}

/// The values that are addresses, or that have one packed in them.
pub type Histories = FxHashMap<Value, History>;

/// Returns whether that is news.
pub fn learn(histories: &mut Histories, value: Value, history: History) -> bool {
    let known = histories.get(&value).copied();
    let merged = history.or(known.unwrap_or_default());
    histories.insert(value, merged);
    known != Some(merged)
}

/// Whether a type has room for several words.
pub fn is_package(ty: Type) -> bool {
    ty.is_aggregate() || matches!(ty.kind(), Kind::Vector(_) | Kind::ScalableVector | Kind::Integer(65..))
}

impl History {
    /// Of an address that comes from memory or from another function.
    pub fn arrived(is_stale: bool) -> Self {
        Self { may_move: true, is_stale, has_travelled: true, ..Self::default() }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            may_move: self.may_move || other.may_move,
            is_stale: self.is_stale || other.is_stale,
            has_travelled: self.has_travelled || other.has_travelled,
            is_altered: self.is_altered || other.is_altered,
            fields: self.fields | other.fields,
        }
    }

    /// The history of `user`, given that of an operand, if it packs the address, passes a package
    /// on, or takes the address out of one.
    pub fn through_package(self, user: Value, operand: usize) -> Option<Self> {
        let (from, to) = (user.operand(operand).ty(), user.ty());
        if !is_package(from) && !is_package(to) || user.is_reference() {
            return None;
        }
        let field = || 1 << user.indices()[0].min(u64::BITS - 1);
        let history = Self { has_travelled: true, ..self };
        let has_room = is_package(to) || matches!(to.kind(), Kind::Integer(64) | Kind::Pointer);
        match user.opcode().filter(|_| has_room)? {
            op::InsertValue if operand == 1 => Some(Self { fields: field(), ..history }),
            op::ExtractValue if self.fields & field() == 0 => None,
            op::ExtractValue => Some(Self { fields: if to.is_aggregate() { !0 } else { 0 }, ..history }),
            op::Add | op::And | op::Or | op::Xor => Some(Self { is_altered: true, ..history }),
            op::InsertValue | op::InsertElement | op::ExtractElement | op::ShuffleVector => Some(history),
            op::Phi | op::Select | op::Freeze | op::BitCast | op::Trunc | Opcode::LLVMZExt => Some(history),
            _ => None,
        }
    }
}
