//! A word that is copied between objects as an integer or as bytes may be a reference. Over a safepoint
//! it must be kept in an ambiguous root.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Id;
use super::callees::Role;
use super::facts::Facts;
use super::types::Class;
use super::{FunctionInfo, require};
use crate::diagnostic::Fallible;
use crate::llvm::{Kind, Value, op, word_bytes};

impl FunctionInfo<'_> {
    /// Whether a value is a reference to an object whose layout rules out no reference.
    pub fn may_hold_references(&self, id: Id) -> bool {
        self.moves(id) && self.facts[id].has(Facts::MAY_HOLD_REFERENCES)
    }

    /// Whether a store puts a word of one such object, unchanged, into another.
    pub fn copies_word(&self, store: Id) -> bool {
        let body = self.body;
        let (word, to) = (body.operand(store, 0), body.operand(store, 1));
        body.is(store, op::Store)
            && self.is_loaded_word(word)
            && [body.operand(word, 0), to].into_iter().all(|side| self.may_hold_references(side))
            && [word, store].into_iter().all(|access| is_untyped(body.nodes[access].value))
    }

    /// Whether neither the length of a copy nor its alias tag rules out a reference.
    pub fn may_copy_references(&self, call: Id) -> bool {
        let call = self.body.nodes[call].value;
        call.operand(2).integer().is_none_or(|bytes| bytes >= word_bytes() as i64) && is_untyped(call)
    }

    fn is_loaded_word(&self, id: Id) -> bool {
        self.body.is(id, op::Load)
            && matches!(self.body.nodes[id].class, Class::Word | Class::Words | Class::Pointer)
    }
}

/// Whether no alias tag says what an access moves, or only that of `char`.
pub fn is_untyped(access: Value) -> bool {
    let is_char = |tag: Value| {
        let name =
            (tag.operand_count() >= 3).then(|| tag.operand(1).operands().find_map(Value::metadata_text));
        name.flatten().is_some_and(|name| name == "omnipotent char")
    };
    !access.has_metadata()
        || access.metadata("tbaa.struct").is_none() && access.metadata("tbaa").is_none_or(is_char)
}

/// Each instruction that may make a reference of a word that was loaded before a safepoint, with the
/// pinning slot of that word, which must still hold it there.
pub fn late_uses(info: &FunctionInfo) -> FxHashMap<Id, Option<usize>> {
    let FunctionInfo { body, frame, valid_from, .. } = info;
    let mut pins = FxHashMap::default();
    for access in frame.accesses.iter().filter(|access| frame.is_pinning(access.words.start)) {
        if let Some(word) = access.stored {
            // A word is stored to its own slot first, and then to those of the calls that it is passed to.
            pins.entry(word).or_insert(access.words.start);
        }
    }
    let is_late = |&user: &Id| {
        let word = || body.operand(user, 0);
        let revives = match body.nodes[user].opcode {
            Some(op::Store) => word() < valid_from[user] && info.copies_word(user),
            Some(op::IntToPtr) => body.nodes[user].class == Class::Reference && word() < valid_from[user],
            _ => false,
        };
        revives && info.is_loaded_word(word())
    };
    let with_slots = |user| (user, pins.get(&body.operand(user, 0)).copied());
    body.ids().filter(is_late).map(with_slots).collect()
}

/// A buffer of bytes on the stack that is filled from an object, and copied to one after a safepoint, must
/// have been moved into the block or be among the `listed` allocas.
pub fn check_buffers(info: &FunctionInfo, listed: &FxHashSet<Id>) -> Fallible {
    let body = info.body;
    let is_buffer = |id: Id| {
        let is_bytes = || !body.nodes[id].value.allocated_type().contains(|ty| ty.kind() != Kind::Integer(8));
        body.is(id, op::Alloca) && !listed.contains(&id) && is_bytes()
    };
    let mut filled_by = FxHashMap::default();
    for copy in body.calls.iter().filter(|call| call.callee.role == Role::Copies).map(|call| call.node) {
        let (instruction, [to, from]) = (body.nodes[copy].value, [0, 1].map(|side| body.operand(copy, side)));
        if !info.may_copy_references(copy) {
            continue;
        }
        if info.may_hold_references(from) && is_buffer(body.nodes[to].place.root) {
            filled_by.insert(body.nodes[to].place.root, copy);
        } else if let Some(&fill) = filled_by.get(&body.nodes[from].place.root) {
            let rule = "bytes of an object that wait on the stack over a safepoint must be ambiguous roots";
            require(!info.may_hold_references(to) || fill >= info.valid_from[copy], instruction, rule)?;
        }
    }
    Ok(())
}
