//! May this memory, or this value, hold a reference? Every stage asks here, for both heaps.
//!
//! [`Holds::No`] needs a proof: a declared type, an allocation's mask, an alias tag, or arithmetic.
//! Without one the answer is [`Holds::Unknown`], and the program pays for a test as it runs.
//!
//! ```llvm
//! %word = load double, ptr addrspace(1) %from        ; Unknown: it may be a union's other member
//! %sum = fadd double %word, 1.0                      ; No
//! %count = load i64, ptr addrspace(1) %p, !tbaa !long ; No
//! ```

mod alias_tags;
mod declared;
mod stack;
mod words;

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::alias_tags::{AliasTag, number_tag, untyped_tag};
pub use self::declared::{arguments_for, by_layout, by_layout_or_use, word_at};
pub use self::stack::{is_only_read, may_write_through};
pub use self::words::{Form, Words, has_short_lanes, is_wide};
use super::place::Place;
use crate::llvm::{Kind, Module, Type, Value, word_bytes};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    No,
    Unknown,
    Yes,
}

/// What is known of a whole module.
pub struct Model<'m> {
    pub module: &'m Module,
    /// Whether clang made the module. C lets a program copy any object through a union or as bytes, and
    /// passes structs as integers. For other front ends, the declared types of variables, parameters and
    /// results are trusted.
    is_c: bool,
    /// Types that are known to have no union with a word of unknown kind.
    without_unions: RefCell<FxHashSet<Type>>,
}

impl<'m> Model<'m> {
    pub fn new(module: &'m Module) -> Self {
        let is_c = module.producers().iter().any(|producer| producer.contains("clang"));
        Self { module, is_c, without_unions: RefCell::default() }
    }

    /// Whether a type has a union with a word that is not declared as a reference. Clang gives a
    /// union the type of one member, so `%union.value = type { double }` may hold a reference too.
    pub fn has_union(&self, ty: Type) -> bool {
        if !ty.is_aggregate() {
            return false;
        }
        let (mut known, mut seen) = (self.without_unions.borrow_mut(), FxHashSet::default());
        let mut pending = vec![ty];
        while let Some(ty) = pending.pop() {
            match ty.kind() {
                Kind::Struct(_) | Kind::Array(_) if known.contains(&ty) || !seen.insert(ty) => {}
                Kind::Struct(_) if ty.name().starts_with("union.") && self.has_plain_word(ty) => return true,
                Kind::Struct(fields) => pending.extend((0..fields).map(|field| ty.element(field.into()))),
                Kind::Array(_) => pending.push(ty.element(0)),
                _ => {}
            }
        }
        known.extend(seen);
        false
    }

    fn has_plain_word(&self, ty: Type) -> bool {
        let mut words =
            (0..self.module.size_of(ty).unwrap_or(0) / word_bytes()).map(|word| (word * word_bytes()) as i64);
        words.any(|offset| !super::layout::is_reference_at(self.module, ty, offset))
    }

    pub fn of(&'m self, function: Value) -> Contents<'m> {
        let mut contents = Contents { model: self, function, stack: FxHashMap::default() };
        contents.stack = stack::flows(&contents);
        contents
    }
}

/// What is known of the memory that one function uses.
pub struct Contents<'m> {
    model: &'m Model<'m>,
    function: Value,
    /// What flows through each alloca and `byval` parameter that may hold more than its type says.
    stack: FxHashMap<Value, stack::Flow>,
}

impl Contents<'_> {
    /// Whether `bytes` at a place may have the bits of a reference.
    pub fn at_source(&self, place: &Place, bytes: Option<i64>) -> Holds {
        self.at(place, bytes, |flow| flow.may_hold_reference())
    }

    /// Whether a reference that is written there may be used as one again.
    pub fn at_destination(&self, place: &Place, bytes: Option<i64>) -> Holds {
        self.at(place, bytes, |flow| flow.is_read_out)
    }

    fn at(&self, place: &Place, bytes: Option<i64>, flows: fn(&stack::Flow) -> bool) -> Holds {
        let declared = by_layout(self.model.module, place, bytes);
        if declared != Holds::No || bytes.is_some_and(|bytes| bytes < word_bytes() as i64) {
            return declared;
        }
        let is_untyped = match (place.root, place.declared_type()) {
            (root, _) if self.stack.contains_key(&root) => flows(&self.stack[&root]),
            (root, _) if root.is_variable() && root.is_read_only() => false,
            (root, Some(ty)) if root.is_variable() && (self.model.is_c || is_bytes(ty)) => true,
            (_, ty) => ty.is_some_and(|ty| self.model.has_union(ty)),
        };
        if is_untyped { Holds::Unknown } else { Holds::No }
    }

    /// Whether a copy of memory may take a reference to where it will be used as one.
    pub fn copies_references(&self, copy: Value) -> bool {
        let [to, from] = [0, 1].map(|side| Place::of(self.model.module, copy.operand(side)));
        let bytes = copy.operand(2).integer();
        // Between two safepoints, even an object of plain data may serve as a buffer.
        self.at_destination(&to, bytes) != Holds::No
            && (from.may_be_heap() || self.at_source(&from, bytes) != Holds::No)
            && AliasTag::of(copy) != AliasTag::Number
    }

    /// Whether an alloca or a `byval` parameter must be an ambiguous root. It must if a word that may be a
    /// reference is stored where the type has no reference, and is read again.
    pub fn needs_ambiguous_root(&self, memory: Value) -> bool {
        self.stack.get(&memory).is_some_and(stack::Flow::is_ambiguous)
    }

    /// All such memory, in the order of the function.
    pub fn ambiguous_memory(&self) -> Vec<Value> {
        if !self.stack.values().any(stack::Flow::is_ambiguous) {
            return Vec::new();
        }
        let mut memory = [self.function.parameters(), self.function.instructions()].concat();
        memory.retain(|&memory| self.needs_ambiguous_root(memory));
        memory
    }

    /// Whether the front end has deliberately left open what type an access moves.
    pub fn is_untyped(&self, tag: AliasTag) -> bool {
        tag == AliasTag::Untyped || tag == AliasTag::Missing && self.model.is_c
    }
}

fn is_bytes(ty: Type) -> bool {
    !ty.contains(|ty| ty.kind() != Kind::Integer(8))
}
