//! The memory of the heap, with no policy and no roots: both generations and what links them.

use std::ops::Range;

use super::area::Area;
use super::exposed::Exposed;
use super::nursery::{Age, Nursery};
use super::object::{Object, WORD};
use super::old::Old;
use super::remembered::Remembered;
use super::words::Words;

pub struct Spaces {
    pub nursery: Nursery,
    pub old: Old,
    pub remembered: Remembered,
    pub exposed: Exposed,
    pub words: Words,
}

impl Spaces {
    #[inline(always)]
    pub fn is_young(&self, word: usize) -> bool {
        self.nursery.young.contains(self.words.probe(word))
            && (self.words.simple || self.words.is_reference(word))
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
        let mut starts = if self.nursery.young.contains(probe) {
            if self.nursery.age(probe) == Age::Free {
                stale(probe);
            }
            self.nursery.starts()
        } else {
            match self.old.directory.find(probe)? {
                Area::Huge(huge) => return Some(huge.object()),
                Area::Chunk(chunk) => chunk.starts(),
            }
        };
        // SAFETY: a program holds addresses in the heap only for its objects.
        Some(unsafe { starts.enclosing(probe) }.unwrap_or_else(|| stale(probe)))
    }

    /// The object that an ambiguous word points into or just past, whatever its tag. The world is stopped.
    #[inline(never)]
    pub fn find(&mut self, word: usize) -> Option<Object> {
        let probe = self.words.probe(word);
        if self.nursery.young.contains(probe) { self.nursery.find(probe) } else { self.old.find(probe) }
    }

    /// The object of a word whose probe lies in the nursery or a chunk, unless it is an immediate.
    #[inline(always)]
    pub fn referent_in_heap(&mut self, word: usize, probe: usize) -> Option<Object> {
        if !self.words.simple {
            if !self.words.is_reference(word) {
                return None;
            }
            if self.words.interior {
                return self.enclosing(probe);
            }
        }
        // SAFETY: without interior pointers, a reference's probe is its object's header.
        Some(unsafe { Object::at(probe) })
    }

    /// The object that any word refers to.
    pub fn referent(&mut self, word: usize) -> Option<Object> {
        let probe = self.words.probe(word);
        match self.old.directory.find(probe) {
            Some(Area::Huge(huge)) => self.words.is_reference(word).then(|| huge.object()),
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
