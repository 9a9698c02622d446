//! The memory of the heap, with no policy and no roots: both generations and what links them.

pub mod area;
mod bitmap;
pub mod chunk;
pub mod exposed;
pub mod nursery;
pub mod old;
pub mod remembered;
mod runs;

use std::ops::Range;

use self::area::Area;
use self::nursery::{Age, Nursery};
use self::old::Old;
use self::remembered::Remembered;
use super::decoder::Decoder;
use super::list::SignalSafeList;
use super::object::{Object, WORD};

pub struct Spaces {
    pub nursery: Nursery,
    pub old: Old,
    pub remembered: Remembered,
    /// The objects that have the flag `EXPOSED`.
    exposed: SignalSafeList<Object>,
    pub decoder: Decoder,
}

impl Spaces {
    pub fn new(nursery: Nursery, old: Old) -> Self {
        let decoder = Decoder::new(&rootward_map::Tags::NONE, false);
        Self { nursery, old, remembered: Remembered::default(), exposed: SignalSafeList::default(), decoder }
    }

    #[inline(always)]
    pub fn is_young(&self, word: usize) -> bool {
        self.nursery.young.contains(self.decoder.probe(word))
            && (self.decoder.simple || self.decoder.tags.is_reference(word))
    }

    #[inline]
    pub fn remember(&mut self, slot: usize) {
        self.remembered.insert(&self.old.directory, slot);
    }

    /// Remembers the young references among overwritten words, which may lie outside the heap.
    pub fn remember_range(&mut self, range: Range<usize>) {
        let Some(object) = self.old.directory.find(range.start).and_then(|_| self.enclosing(range.start))
        else {
            return;
        };
        let index = |address: usize| address.saturating_sub(object.payload()) / WORD;
        self.remember_words(object, index(range.start)..index(range.end));
    }

    /// Remembers the young references among some words of an old object.
    #[inline(never)]
    pub fn remember_words(&mut self, object: Object, words: Range<usize>) {
        object.for_each_slot(words, |slot| {
            if self.is_young(slot.get()) {
                self.remember(slot.address());
            }
        });
    }

    /// The object that holds the word at `probe`, or none if that is outside the heap.
    pub fn enclosing(&mut self, probe: usize) -> Option<Object> {
        // SAFETY: a program holds addresses in the heap only for its objects.
        let object = unsafe {
            match self.nursery.young.contains(probe) {
                true if self.nursery.age(probe) == Age::Free => None,
                true => self.nursery.starts().enclosing(probe),
                false => match self.old.directory.find(probe)? {
                    Area::Huge(huge) => Some(huge.object()),
                    Area::Chunk(chunk) => chunk.starts().enclosing(probe),
                },
            }
        };
        Some(object.unwrap_or_else(|| stale(probe)))
    }

    /// The object that an ambiguous word points into or just past, whatever its tag. The world is stopped.
    #[inline(never)]
    pub fn find(&mut self, word: usize) -> Option<Object> {
        let probe = self.decoder.probe(word);
        if self.nursery.young.contains(probe) { self.nursery.find(probe) } else { self.old.find(probe) }
    }

    /// The object of a word whose probe lies in the nursery or a chunk, unless it is an immediate.
    #[inline(always)]
    pub fn referent_in_heap(&mut self, word: usize, probe: usize) -> Option<Object> {
        if !self.decoder.simple {
            if !self.decoder.tags.is_reference(word) {
                return None;
            }
            if self.decoder.interior {
                return self.enclosing(probe);
            }
        }
        // SAFETY: without interior pointers, a reference's probe is its object's header.
        Some(unsafe { Object::at(probe) })
    }

    /// The object that any word refers to.
    pub fn referent(&mut self, word: usize) -> Option<Object> {
        let probe = self.decoder.probe(word);
        match self.old.directory.find(probe) {
            Some(Area::Huge(huge)) => self.decoder.tags.is_reference(word).then(|| huge.object()),
            None if !self.nursery.young.contains(probe) => None,
            _ => self.referent_in_heap(word, probe),
        }
    }
}

#[cold]
pub fn stale(probe: usize) -> ! {
    fatal!(
        "stale reference {:#x}: its object has moved or died; ROOTWARD_VERIFY=1 tells what holds it",
        probe + WORD
    )
}
