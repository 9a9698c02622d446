//! The marker's loops for a heap in which nothing moves, and any word may be a number.
//!
//! Neither whether a word is an address, nor whether its object is white, can be predicted. So both are computed
//! with no branch, for many words at a time: one loop gathers those that lie within the heap's bounds, and
//! another marks their objects. That also keeps many cache misses under way at once.

use std::hint::select_unpredictable;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;

use rootward_platform::arch::prefetch;

use super::{Census, Marker, OBJECT_WORK, Plan};
use crate::tracing::list::List;
use crate::tracing::object::{Object, Slot, WORD};
use crate::tracing::spaces::cards::CARD;
use crate::tracing::spaces::chunk::Chunk;
use crate::tracing::spaces::directory::{self, Area};

/// So many grey objects are scanned before their words are followed, and so many make a batch.
const OBJECTS_AT_ONCE: usize = 32;
const BATCH_OBJECTS: usize = 512;
/// The most words that are added for one object or card.
const MAX_ADDED: usize = 64;
/// It is small, since a thread may mark on the stack of a fiber.
const CAPACITY: usize = 256;
/// With so few grey objects, the marker is following lists, whose next nodes often lie about so far away.
const CHAINS: usize = 2;
const AHEAD_BYTES: usize = 1024;
const CACHE_LINE: usize = 64;
/// So many cards ahead are prefetched.
const CARDS_AHEAD: usize = 4;

/// The words that have been read, and may point to objects.
struct Candidates<'a> {
    /// They lie apart, so that the other fields stay in registers.
    words: &'a mut [MaybeUninit<usize>; CAPACITY],
    count: usize,
    lowest: usize,
    extent: usize,
}

impl<'a> Candidates<'a> {
    /// It is for the words of objects that are black already. One that points to a newer area is stored after this,
    /// and so dirties a card.
    #[inline(always)]
    fn new(words: &'a mut [MaybeUninit<usize>; CAPACITY]) -> Self {
        let hull = directory::hull();
        Self { words, count: 0, lowest: hull.start, extent: hull.len() }
    }

    #[inline(always)]
    fn admits(&self, word: usize) -> bool {
        word.wrapping_sub(self.lowest) <= self.extent
    }

    #[inline(always)]
    fn add_if(&mut self, slot: Slot, counts: bool) {
        let word = slot.get();
        self.words[self.count % CAPACITY].write(word);
        self.count += usize::from(self.admits(word) & counts);
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.count + MAX_ADDED > CAPACITY
    }

    #[inline(always)]
    fn take(&mut self) -> &[usize] {
        // SAFETY: so many have been written.
        unsafe { self.words[..std::mem::take(&mut self.count)].assume_init_ref() }
    }
}

impl Marker<'_> {
    /// Shades what any words point into or just past.
    #[inline(always)]
    pub fn shade_words(&mut self, words: &[usize]) {
        match self.plan {
            Plan { marks: false, .. } => {}
            Plan { is_alone: true, .. } => self.mark_words::<true>(words),
            _ => self.mark_words::<false>(words),
        }
    }

    #[inline(never)]
    fn mark_words<const IS_ALONE: bool>(&mut self, words: &[usize]) {
        let mut grey = ManuallyDrop::new(std::mem::take(&mut self.lists.grey));
        let mut leaves = Census::default();
        mark_all::<IS_ALONE>(words, &mut grey, &mut leaves);
        self.lists.grey = ManuallyDrop::into_inner(grey);
        self.lists.marked += leaves;
    }

    /// The same for the words of some memory.
    ///
    /// # Safety
    /// It is aligned, and can be read.
    pub unsafe fn shade_memory(&mut self, memory: Range<usize>) {
        let mut buffer = [MaybeUninit::uninit(); CAPACITY];
        let (mut candidates, mut at) = (Candidates::new(&mut buffer), memory.start);
        while at < memory.end {
            let end = memory.end.min(at + CAPACITY * WORD);
            while at < end {
                // SAFETY: the caller's obligation.
                candidates.add_if(unsafe { Slot::at(at) }, true);
                at += WORD;
            }
            self.shade_words(candidates.take());
        }
    }

    /// The same for cards, each with the set of its words that count. Returns how many might be addresses.
    ///
    /// # Safety
    /// The cards can be read.
    pub unsafe fn shade_cards(&mut self, cards: &[(usize, u32)]) -> usize {
        let (mut buffer, mut total) = ([MaybeUninit::uninit(); CAPACITY], 0);
        let mut candidates = Candidates::new(&mut buffer);
        for (index, &(card, words)) in cards.iter().enumerate() {
            let ahead = cards.get(index + CARDS_AHEAD).map_or(card, |ahead| ahead.0);
            (0..CARD / CACHE_LINE).for_each(|line| prefetch(ahead + CACHE_LINE * line));
            for word in 0..CARD / WORD {
                // SAFETY: the caller's obligation.
                candidates.add_if(unsafe { Slot::at(card + word * WORD) }, words >> word & 1 != 0);
            }
            if candidates.is_full() || index + 1 == cards.len() {
                total += candidates.count;
                self.shade_words(candidates.take());
            }
        }
        total
    }

    /// Scans a batch of grey objects, and returns the work that it was.
    pub(super) fn ambiguous_batch(&mut self) -> usize {
        let before = self.lists.marked.objects;
        let words = if self.plan.is_alone { self.scan_grey::<true>() } else { self.scan_grey::<false>() };
        (self.lists.marked.objects - before) * OBJECT_WORK + words / 2
    }

    /// Returns how many words it has read.
    #[inline(never)]
    fn scan_grey<const IS_ALONE: bool>(&mut self) -> usize {
        let (mut buffer, mut marked, mut read) = ([MaybeUninit::uninit(); CAPACITY], Census::default(), 0);
        // As a local variable, the list stays in registers.
        let spare = std::mem::take(&mut self.lists.spare);
        let mut grey = ManuallyDrop::new(std::mem::replace(&mut self.lists.grey, spare));
        while marked.objects < BATCH_OBJECTS && !grey.is_empty() {
            let (mut candidates, is_chain) = (Candidates::new(&mut buffer), grey.len() <= CHAINS);
            let mut taken = [MaybeUninit::uninit(); OBJECTS_AT_ONCE];
            // Those that were prefetched first come first.
            for &object in grey.pop_into(&mut taken[..if is_chain { 1 } else { OBJECTS_AT_ONCE }]) {
                marked.objects += 1;
                let header = object.header();
                let Some((bytes, mask)) = header.usual() else {
                    self.scan_other(object, header);
                    continue;
                };
                marked.bytes += bytes;
                read += if mask == 0 { 0 } else { bytes / WORD };
                if is_chain {
                    let words =
                        object.masked_slots(mask).map(Slot::get).filter(|&word| candidates.admits(word));
                    words.for_each(|word| follow::<IS_ALONE>(word, &mut grey, &mut marked));
                } else if header.is_references() {
                    (0..header.words()).for_each(|index| candidates.add_if(object.slot(index), true));
                } else {
                    object.masked_slots(mask).for_each(|slot| candidates.add_if(slot, true));
                }
                if candidates.is_full() {
                    mark_all::<IS_ALONE>(candidates.take(), &mut grey, &mut marked);
                }
            }
            mark_all::<IS_ALONE>(candidates.take(), &mut grey, &mut marked);
        }
        grey.take_from(&mut self.lists.grey, usize::MAX);
        self.lists.spare = std::mem::replace(&mut self.lists.grey, ManuallyDrop::into_inner(grey));
        self.lists.marked += marked;
        read
    }
}

#[inline(always)]
fn mark_all<const IS_ALONE: bool>(words: &[usize], grey: &mut List<Object>, leaves: &mut Census) {
    for &word in words {
        Chunk::prefetch_row(word);
    }
    for &word in words {
        mark::<IS_ALONE>(word, grey, leaves);
    }
}

/// Marks the object of a word. One that has no references is counted among the `leaves`, and not read.
#[inline(always)]
fn mark<const IS_ALONE: bool>(word: usize, grey: &mut List<Object>, leaves: &mut Census) {
    let probe = (word & !(WORD - 1)).wrapping_sub(WORD);
    match Area::of(probe) {
        Some(Area::Chunk(chunk)) => {
            let (start, is_new) = chunk.mark_enclosing::<IS_ALONE>(probe);
            let (bytes, is_leaf) = chunk.cell_at(start);
            let is_grey = is_new & !is_leaf;
            // SAFETY: it counts only if the tables say that an object starts there.
            grey.push_if(unsafe { Object::at(start) }, is_grey);
            // Another object must not be fetched, so the list stands in for it.
            let wanted = select_unpredictable(is_grey, start, grey.as_ptr().addr());
            let step = (bytes / 3).min(CACHE_LINE);
            (0..4).for_each(|index| prefetch(wanted + index * step));
            let count = usize::from(is_new & is_leaf);
            *leaves += Census { bytes: count * bytes, objects: count };
        }
        Some(Area::Huge(huge)) => grey.push_if(huge.object(), huge.mark()),
        None => {}
    }
}

/// The same along a list, where each step waits for the last. Branches let the processor run ahead there.
#[inline(always)]
fn follow<const IS_ALONE: bool>(word: usize, grey: &mut List<Object>, leaves: &mut Census) {
    let probe = word.wrapping_sub(WORD);
    match Area::of(probe) {
        Some(Area::Chunk(chunk)) if word.is_multiple_of(WORD) && chunk.mark(probe, IS_ALONE) => {
            // SAFETY: the tables say that an object starts there.
            grey.push(unsafe { Object::at(probe) });
            prefetch(probe.wrapping_add(AHEAD_BYTES));
            prefetch(probe.wrapping_sub(AHEAD_BYTES));
        }
        _ => mark::<IS_ALONE>(word, grey, leaves),
    }
}
