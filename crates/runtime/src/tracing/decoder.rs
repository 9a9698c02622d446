//! From a program's word to the object that it refers to, given its tags and its use of interior pointers.
//!
//! A reference's *probe* is the address of the word before the one that it points to. For a pointer to the
//! payload, that is the header. For a pointer into or just past the object, it still lies in the object.

use std::sync::atomic::{AtomicPtr, Ordering};

use rootward_map::Tags;

use super::object::HEADER;
use crate::tagging::Tagging;

static NO_TAGS: Tagging = Tagging::NONE;
static TAGGING: AtomicPtr<Tagging> = AtomicPtr::new((&raw const NO_TAGS).cast_mut());

/// The tag scheme, for a thread that does not hold the heap's lock.
#[inline]
pub fn tagging() -> &'static Tagging {
    // SAFETY: every scheme that is stored there lasts for ever.
    unsafe { &*TAGGING.load(Ordering::Acquire) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoder {
    pub tags: Tagging,
    address_bits: usize,
    /// Whether a probe may be any word of its object.
    pub interior: bool,
    /// If only the lowest bits tell, the set of the values of the lowest six that mark a reference. Otherwise zero.
    low_tags: u64,
}

impl Decoder {
    /// Also makes `scheme` the result of [`tagging`]. The heap is locked.
    pub fn new(scheme: &Tags, interior: bool) -> Self {
        let mut tags = *tagging();
        if tags.update(scheme) {
            TAGGING.store(Box::leak(Box::new(tags)), Ordering::Release);
        }
        let low_tags = (0..64).filter(|&tag| tags.is_reference(tag)).map(|tag| 1 << tag);
        Self {
            tags,
            address_bits: tags.untagged(!(HEADER - 1)),
            interior,
            low_tags: if tags.untagged(!7) == !7 { low_tags.sum() } else { 0 },
        }
    }

    #[inline(always)]
    pub fn is_reference(&self, word: usize) -> bool {
        self.has_low_reference_tag(word) || !self.has_low_tags() && self.tags.is_reference(word)
    }

    /// Whether [`Self::has_low_reference_tag`] is all that there is to test.
    #[inline(always)]
    pub fn has_low_tags(&self) -> bool {
        self.low_tags != 0
    }

    #[inline(always)]
    pub fn has_low_reference_tag(&self, word: usize) -> bool {
        self.low_tags >> (word % 64) & 1 != 0
    }

    /// The probe, if the word is a reference at all.
    #[inline(always)]
    pub fn probe(&self, word: usize) -> usize {
        (word & self.address_bits).wrapping_sub(HEADER)
    }
}
