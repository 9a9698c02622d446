//! Words that only may be references: what is copied between objects as integers or as bytes. Over a
//! safepoint they wait in ambiguous roots.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Id;
use super::callees::Role;
use super::facts::Facts;
use super::types::Class;
use super::{Subject, require};
use crate::diagnostic::Fallible;
use crate::llvm::{Kind, Value, op};

impl Subject<'_> {
    /// Whether a value is a reference to an object whose layout rules out no reference.
    pub fn may_hold_references(&self, id: Id) -> bool {
        self.moves(id) && self.facts[id].has(Facts::HOLDER)
    }

    /// Whether a store puts a word of such an object, unchanged, into another.
    pub fn copies_word(&self, store: Id) -> bool {
        let body = self.body;
        let (word, to) = (body.operand(store, 0), body.operand(store, 1));
        body.is(store, op::Store)
            && self.is_loaded_word(word)
            && [body.operand(word, 0), to].into_iter().all(|side| self.may_hold_references(side))
            && [word, store].into_iter().all(|access| is_untyped(body.nodes[access].value))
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
pub fn late_uses(subject: &Subject) -> FxHashMap<Id, Option<usize>> {
    let Subject { body, frame, fresh_from, .. } = subject;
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
            Some(op::Store) => word() < fresh_from[user] && subject.copies_word(user),
            Some(op::IntToPtr) => body.nodes[user].class == Class::Reference && word() < fresh_from[user],
            _ => false,
        };
        revives && subject.is_loaded_word(word())
    };
    let with_slots = |user| (user, pins.get(&body.operand(user, 0)).copied());
    body.ids().filter(is_late).map(with_slots).collect()
}

/// A buffer of bytes on the stack that is filled from an object, and copied to one after a safepoint, must
/// have been moved into the block or be among the `listed` allocas.
pub fn check_buffers(subject: &Subject, listed: &FxHashSet<Id>) -> Fallible {
    let body = subject.body;
    let is_buffer = |id: Id| {
        let is_bytes = || !body.nodes[id].value.allocated_type().contains(|ty| ty.kind() != Kind::Integer(8));
        body.is(id, op::Alloca) && !listed.contains(&id) && is_bytes()
    };
    let mut filled_by = FxHashMap::default();
    for copy in body.calls.iter().filter(|call| call.callee.role == Role::Copies).map(|call| call.node) {
        let (instruction, [to, from]) = (body.nodes[copy].value, [0, 1].map(|side| body.operand(copy, side)));
        if !subject.may_copy_references(copy) {
            continue;
        }
        if subject.may_hold_references(from) && is_buffer(body.nodes[to].place.root) {
            filled_by.insert(body.nodes[to].place.root, copy);
        } else if let Some(&fill) = filled_by.get(&body.nodes[from].place.root) {
            let rule = "bytes of an object that wait on the stack over a safepoint must be ambiguous roots";
            require(!subject.may_hold_references(to) || fill >= subject.fresh_from[copy], instruction, rule)?;
        }
    }
    Ok(())
}
