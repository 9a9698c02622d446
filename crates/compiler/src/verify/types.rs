//! What the verifier asks of types. Each answer is worked out once.

use rustc_hash::FxHashMap;

use crate::llvm::{Kind, Module, Type, word_bits};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Reference,
    /// A vector of references.
    References,
    /// A struct or an array with a reference in it.
    Aggregate,
    Pointer,
    /// An integer or a float of the size of a word.
    Word,
    /// A longer integer, or a vector of words.
    Words,
    /// It has no room for an address.
    Narrow,
    Other,
}

impl Class {
    pub fn holds_references(self) -> bool {
        matches!(self, Self::Reference | Self::References | Self::Aggregate)
    }
}

pub struct Types<'m> {
    module: &'m Module,
    references: FxHashMap<Type, u64>,
    offsets: FxHashMap<(Type, u64), Option<u64>>,
}

impl<'m> Types<'m> {
    pub fn new(module: &'m Module) -> Self {
        Self { module, references: FxHashMap::default(), offsets: FxHashMap::default() }
    }

    pub fn class(&mut self, ty: Type) -> Class {
        match ty.kind() {
            Kind::Reference => Class::Reference,
            Kind::Pointer => Class::Pointer,
            Kind::Void => Class::Narrow,
            Kind::Integer(bits) if bits < word_bits() => Class::Narrow,
            Kind::Integer(bits) if bits == word_bits() => Class::Word,
            Kind::Integer(_) => Class::Words,
            Kind::Float if ty.float_bits() == Some(word_bits()) => Class::Word,
            Kind::Float if ty.float_bits() == Some(64) => Class::Words,
            Kind::Vector(_) | Kind::ScalableVector => match self.class(ty.element(0)) {
                Class::Reference => Class::References,
                Class::Word | Class::Pointer => Class::Words,
                _ => Class::Other,
            },
            Kind::Struct(_) | Kind::Array(_) if self.references(ty) > 0 => Class::Aggregate,
            _ => Class::Other,
        }
    }

    /// How many references a value of this type holds.
    pub fn references(&mut self, whole: Type) -> u64 {
        let mut pending = Vec::new();
        while !self.references.contains_key(&whole) {
            let ty = pending.pop().unwrap_or(whole);
            let (parts, times) = match ty.kind() {
                Kind::Struct(fields) => (0..fields.into(), 1),
                Kind::Array(length) => (0..1, length),
                _ => (0..0, 0),
            };
            let parts = parts.map(|index| ty.element(index));
            let unknown = Vec::from_iter(parts.clone().filter(|part| !self.references.contains_key(part)));
            if unknown.is_empty() {
                let own = if ty.is_reference() { ty.lanes().into() } else { 0 };
                let nested = parts.map(|part| self.references[&part].saturating_mul(times));
                self.references.insert(ty, nested.fold(own, u64::saturating_add));
            } else {
                pending.extend([ty].into_iter().chain(unknown));
            }
        }
        self.references[&whole]
    }

    /// The bytes that a `getelementptr` over `ty` adds, if all its indices are constants.
    pub fn offset(&mut self, ty: Type, indices: impl Iterator<Item = Option<i64>>) -> Option<i64> {
        let (mut outer, mut sum) = (None, 0u64);
        for index in indices {
            let (index, module) = (index? as u64, self.module);
            let inner = outer.map_or(ty, |outer: Type| outer.element(index));
            let step = match outer.filter(|outer| matches!(outer.kind(), Kind::Struct(_))) {
                Some(outer) => {
                    *self.offsets.entry((outer, index)).or_insert_with(|| module.offset_of(outer, index))
                }
                None if index == 0 => Some(0),
                None => self.size(inner).map(|size| size.wrapping_mul(index)),
            };
            (outer, sum) = (Some(inner), sum.wrapping_add(step?));
        }
        Some(sum as i64)
    }

    pub fn size(&mut self, ty: Type) -> Option<u64> {
        // A type ends where an element past its last would start.
        *self.offsets.entry((ty, u64::MAX)).or_insert_with(|| self.module.size_of(ty))
    }
}
