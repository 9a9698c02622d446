//! What type-based alias tags say of the words that an access moves.

use crate::llvm::{Kind, Module, Value, op, word_bytes};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AliasTag {
    /// The program would be undefined if this were a reference.
    Number,
    /// The tag of a union's member, of `may_alias`, of `void *`, or of a pointer that is moved as
    /// something else.
    Untyped,
    Missing,
}

/// The TBAA types that say nothing about what is moved. `__int128` is here because programs use it to move
/// any pair of words.
const UNTYPED: [&str; 5] = ["omnipotent char", "any pointer", "p1 void", "char", "__int128"];

impl AliasTag {
    /// Of a load, a store, an atomic operation or a copy.
    pub fn of(access: Value) -> Self {
        if !access.has_metadata() {
            return Self::Missing;
        }
        if let Some(tag) = access.metadata("tbaa") {
            let moved = if access.is(op::Store) { access.operand(0) } else { access };
            return Self::of_tag(tag, moved.ty().lane().kind() == Kind::Pointer);
        }
        // A struct's copy has the offset, the size and the tag of each field.
        let Some(fields) = access.metadata("tbaa.struct") else { return Self::Missing };
        let is_number = |field: usize| {
            fields.operand(3 * field + 1).integer().is_some_and(|size| size < word_bytes() as i64)
                || Self::of_tag(fields.operand(3 * field + 2), false) == Self::Number
        };
        if (0..fields.operand_count() / 3).all(is_number) { Self::Number } else { Self::Untyped }
    }

    /// A pointer's tag does not give its address space. So it rules out a reference only if the access has
    /// type `ptr`.
    fn of_tag(tag: Value, moves_raw_pointer: bool) -> Self {
        let name =
            (tag.operand_count() >= 3).then(|| tag.operand(1).operands().find_map(Value::metadata_text));
        match name.flatten() {
            None => Self::Missing,
            Some(name) if UNTYPED.contains(&&*name) => Self::Untyped,
            Some(name) if is_pointer_name(&name) && !moves_raw_pointer => Self::Untyped,
            Some(_) => Self::Number,
        }
    }

    /// Whether an access has the tag of a pointer.
    pub fn names_pointer(access: Value) -> bool {
        let tag = access.metadata("tbaa").filter(|tag| tag.operand_count() >= 3);
        tag.and_then(|tag| tag.operand(1).operands().find_map(Value::metadata_text))
            .is_some_and(|name| is_pointer_name(&name))
    }
}

/// Such as `any pointer` and `p1 int`.
fn is_pointer_name(name: &str) -> bool {
    name.ends_with("pointer")
        || name.strip_prefix('p').is_some_and(|rest| rest.starts_with(|digit: char| digit.is_ascii_digit()))
}

/// The tag of our own accesses that move no reference.
pub fn number_tag(module: &Module) -> Value {
    own_tag(module, "number")
}

/// The tag of our own accesses that may move anything.
pub fn untyped_tag(module: &Module) -> Value {
    own_tag(module, "char")
}

/// Each tag has its own TBAA root, so LLVM assumes that it may alias any other.
fn own_tag(module: &Module, name: &str) -> Value {
    let root = module.node(&[module.text_node(&format!("rootward {name}"))]);
    let ty = module.node(&[module.text_node(name), root, module.i64(0)]);
    module.node(&[ty, ty, module.i64(0)])
}
