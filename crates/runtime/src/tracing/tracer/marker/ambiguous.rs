//! The marker's loops for a heap in which nothing moves, and any word may be a number.
//!
//! Neither whether a word is an address, nor whether its object is white, can be predicted. So both are computed
//! with no branch, for many words at a time: one loop gathers those that lie within the heap's bounds, and
//! another marks their objects. That also keeps many cache misses under way at once.

use std::mem::MaybeUninit;
use std::ops::Range;

use rootward_platform::arch::prefetch;

use super::{Marker, OBJECT_WORK};
use crate::tracing::object::{Object, Slot, WORD};
use crate::tracing::spaces::directory::{self, Area};

/// So many grey objects are scanned before their words are followed, and so many make a batch.
const OBJECTS_AT_ONCE: usize = 32;
const BATCH_OBJECTS: usize = 512;
/// The most words that are added between two tests of [`Candidates::is_full`].
const MAX_ADDED: usize = 64;
const CAPACITY: usize = 256;
/// So many cards ahead are prefetched.
const CARDS_AHEAD: usize = 4;

/// Words that may point to objects.
struct Candidates {
    words: [MaybeUninit<usize>; CAPACITY],
}

#[derive(Clone, Copy)]
struct Bounds(usize, usize);

impl Bounds {
    /// A word that points to a newer area is stored after this, so it dirties a card of a black object.
    #[inline(always)]
    fn now() -> Self {
        let hull = directory::hull();
        Self(hull.start, hull.end.wrapping_sub(hull.start))
    }
}

impl Candidates {
    #[inline(always)]
    fn new() -> Self {
        Self { words: [MaybeUninit::uninit(); CAPACITY] }
    }

    /// Returns the new count.
    #[inline(always)]
    fn add(&mut self, count: usize, Bounds(start, size): Bounds, word: usize, counts: bool) -> usize {
        self.words[count % CAPACITY].write(word);
        count + usize::from((word.wrapping_sub(start) <= size) & counts)
    }

    #[inline(always)]
    fn first(&self, count: usize) -> &[usize] {
        // SAFETY: `add` has written so many.
        unsafe { self.words[..count].assume_init_ref() }
    }
}

impl Marker<'_> {
    /// Shades what any words point into or just past.
    #[inline(always)]
    pub fn shade_words(&mut self, words: &[usize]) {
        match self.plan {
            super::Plan { marks: false, .. } => {}
            super::Plan { is_alone: true, .. } => self.mark_words::<true>(words),
            _ => self.mark_words::<false>(words),
        }
    }

    #[inline(never)]
    fn mark_words<const IS_ALONE: bool>(&mut self, words: &[usize]) {
        let (mut grey, mut leaves, mut leaf_bytes) = (std::mem::ManuallyDrop::new(std::mem::take(&mut self.lists.grey)), 0, 0);
        for &word in words {
            let probe = (word & !(WORD - 1)).wrapping_sub(WORD);
            match Area::of(probe) {
                Some(Area::Chunk(chunk)) => {
                    let (start, is_new) = chunk.mark_enclosing::<IS_ALONE>(probe);
                    let bytes = chunk.leaf_bytes(start);
                    let is_grey = is_new & (bytes == 0);
                    // SAFETY: it counts only if the tables say that an object starts there.
                    grey.push_if(unsafe { Object::at(start) }, is_grey);
                    prefetch(std::hint::select_unpredictable(is_grey, start, words.as_ptr().addr()));
                    prefetch(std::hint::select_unpredictable(is_grey, start + 32, words.as_ptr().addr()));
                    leaves += usize::from(is_new ^ is_grey);
                    leaf_bytes += usize::from(is_new) * bytes;
                }
                Some(Area::Huge(huge)) => grey.push_if(huge.object(), huge.mark()),
                None => {}
            }
        }
        std::mem::forget(std::mem::replace(&mut self.lists.grey, std::mem::ManuallyDrop::into_inner(grey)));
        self.lists.marked.objects += leaves;
        self.lists.marked.bytes += leaf_bytes;
    }

    /// The same for the words of some memory.
    ///
    /// # Safety
    /// It is aligned, and can be read.
    pub unsafe fn shade_memory(&mut self, memory: Range<usize>) {
        let (mut candidates, bounds) = (Candidates::new(), Bounds::now());
        for start in memory.clone().step_by(CAPACITY * WORD) {
            let (mut count, mut at) = (0, start);
            while at < memory.end.min(start + CAPACITY * WORD) {
                // SAFETY: the caller's obligation.
                count = candidates.add(count, bounds, unsafe { Slot::at(at) }.get(), true);
                at += WORD;
            }
            self.shade_words(candidates.first(count));
        }
    }

    /// The same for cards, each with the set of its words that count. Returns how many might be addresses.
    ///
    /// # Safety
    /// The cards can be read.
    pub unsafe fn shade_cards(&mut self, cards: &[(usize, u32)]) -> usize {
        let (mut candidates, bounds, mut count, mut total) = (Candidates::new(), Bounds::now(), 0, 0);
        for (index, &(card, words)) in cards.iter().enumerate() {
            let ahead = cards.get(index + CARDS_AHEAD).map_or(card, |ahead| ahead.0);
            (0..4).for_each(|line| prefetch(ahead + 64 * line));
            for word in 0..32 {
                // SAFETY: the caller's obligation.
                let value = unsafe { Slot::at(card + word * WORD) }.get();
                count = candidates.add(count, bounds, value, words >> word & 1 != 0);
            }
            if count + MAX_ADDED > CAPACITY {
                total += count;
                self.shade_words(candidates.first(std::mem::take(&mut count)));
            }
        }
        self.shade_words(candidates.first(count));
        total + count
    }

    /// Scans a batch of grey objects, and returns the work that it was.
    #[inline(never)]
    pub(super) fn ambiguous_batch(&mut self) -> usize {
        let (mut candidates, mut objects, mut bytes) = (Candidates::new(), 0, 0);
        while objects < BATCH_OBJECTS && !self.lists.grey.is_empty() {
            let (bounds, mut count, last) = (Bounds::now(), 0, objects + OBJECTS_AT_ONCE);
            while objects < last
                && count + MAX_ADDED <= CAPACITY
                && let Some(object) = self.lists.grey.pop()
            {
                objects += 1;
                let header = object.header();
                let Some(words) = header.short_references() else {
                    self.scan_other(object, header);
                    continue;
                };
                let (mut at, end) = (object.payload(), object.payload() + words * WORD);
                bytes += end - object.address();
                while at < end {
                    // SAFETY: it is a word of the object.
                    count = candidates.add(count, bounds, unsafe { Slot::at(at) }.get(), true);
                    at += WORD;
                }
            }
            self.shade_words(candidates.first(count));
        }
        self.lists.marked.objects += objects;
        self.lists.marked.bytes += bytes;
        objects * OBJECT_WORK + bytes / (2 * WORD)
    }
}
