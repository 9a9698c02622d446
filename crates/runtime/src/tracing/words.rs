//! From a program's word to the object that it refers to, under its tags and interior pointers.
//!
//! A reference's *probe* is the word before the one that it points to. For a pointer to the payload
//! that is the header, and for one into or just past the object it still lies in the object.

use std::sync::atomic::{AtomicPtr, Ordering};

use rootward_map::Tags;

use super::object::WORD;

/// The scheme, for threads that do not hold the heap's lock. Null until a module declares tags.
static SHARED: AtomicPtr<Tags> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
fn shared() -> Option<&'static Tags> {
    // SAFETY: schemes are leaked.
    unsafe { SHARED.load(Ordering::Acquire).as_ref() }
}

#[derive(Clone, Copy, Debug)]
pub struct Words {
    tags: Tags,
    address_bits: usize,
    tag_bits: usize,
    first_tag: usize,
    /// Whether a probe may be any word of its object.
    pub interior: bool,
    /// No tags and no interior pointers: a probe that lies in the heap is a header.
    pub simple: bool,
}

impl Words {
    pub fn new(tags: Tags, interior: bool) -> Self {
        let address_bits = !(tags.mask() as usize | (WORD - 1));
        let first_tag = tags.reference_tags().next().unwrap_or(0) as usize;
        Self {
            tags,
            address_bits,
            tag_bits: tags.mask() as usize,
            first_tag,
            interior,
            simple: !interior && !tags.is_declared(),
        }
    }

    /// The probe, if the word is a reference at all.
    #[inline(always)]
    pub fn probe(&self, word: usize) -> usize {
        (word & self.address_bits).wrapping_sub(WORD)
    }

    /// Whether the word's tag is a reference's.
    #[inline(always)]
    pub fn is_reference(&self, word: usize) -> bool {
        word & self.tag_bits == self.first_tag || self.has_other_tag(word)
    }

    #[inline(never)]
    fn has_other_tag(&self, word: usize) -> bool {
        self.tags.address(word as u64).is_some()
    }

    /// The word without its tag.
    pub fn untagged(&self, word: usize) -> usize {
        word & !self.tag_bits
    }

    /// Makes this the scheme of the functions below.
    pub fn share(&self) {
        if shared().copied().unwrap_or_default() != self.tags {
            SHARED.store(Box::leak(Box::new(self.tags)), Ordering::Release);
        }
    }

    /// The address in a word, or 0 for an immediate.
    pub fn shared_address(word: usize) -> usize {
        shared().map_or(word, |tags| tags.address(word as u64).unwrap_or(0) as usize)
    }

    /// The bits of a reference that tell the word it points to.
    #[inline]
    pub fn shared_address_bits() -> usize {
        !(shared().map_or(0, Tags::mask) as usize | (WORD - 1))
    }

    /// The lowest tag that marks a reference.
    pub fn shared_first_tag() -> usize {
        shared().and_then(|tags| tags.reference_tags().next()).unwrap_or(0) as usize
    }
}
