//! From a program's word to the object that it refers to, given its tags and its use of interior pointers.
//!
//! A reference's *probe* is the address of the word before the one that it points to. For a pointer to the
//! payload, that is the header. For a pointer into or just past the object, it still lies in the object.

use std::sync::atomic::{AtomicPtr, Ordering};

use rootward_map::Tags;

use super::object::WORD;
use crate::tagging::Tagging;

static NO_TAGS: Tagging = Tagging::NONE;
static TAGGING: AtomicPtr<Tagging> = AtomicPtr::new((&raw const NO_TAGS).cast_mut());

/// The tag scheme, for a thread that does not hold the heap's lock.
#[inline]
pub fn tagging() -> &'static Tagging {
    // SAFETY: every scheme that is stored there lasts for ever.
    unsafe { &*TAGGING.load(Ordering::Acquire) }
}

#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    pub tags: Tagging,
    address_bits: usize,
    /// Whether a probe may be any word of its object.
    pub interior: bool,
    /// There are no tags and no interior pointers, so a probe that lies in the heap is a header.
    pub simple: bool,
}

impl Decoder {
    /// Also makes `scheme` the result of [`tagging`]. The heap is locked.
    pub fn new(scheme: &Tags, interior: bool) -> Self {
        let mut tags = *tagging();
        if tags.update(scheme) {
            TAGGING.store(Box::leak(Box::new(tags)), Ordering::Release);
        }
        Self {
            tags,
            address_bits: tags.word_address(usize::MAX),
            interior,
            simple: !interior && !tags.is_declared(),
        }
    }

    /// The probe, if the word is a reference at all.
    #[inline(always)]
    pub fn probe(&self, word: usize) -> usize {
        (word & self.address_bits).wrapping_sub(WORD)
    }
}
