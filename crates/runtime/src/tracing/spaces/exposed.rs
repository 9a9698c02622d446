//! Old objects whose raw address the program has, or had since the last collection.
//!
//! Code that has such an address, as `qsort` does, moves references with no barrier. So each collection
//! remembers these objects whole: while they are pinned, and once more after that.

use rootward_map::abi::EXPOSED;

use super::Spaces;
use crate::tracing::object::{Object, flag};

/// The address in a word that has the bit [`EXPOSED`].
#[inline]
pub fn address_in(word: usize) -> Option<usize> {
    (word >> 48 == (EXPOSED >> 48) as usize).then_some(word & !EXPOSED as usize)
}

impl Spaces {
    /// Takes words from a barrier's log.
    #[inline(never)]
    pub fn accept_logged(&mut self, words: &[usize]) {
        let mut last_exposed = 0;
        for &word in words {
            // A word with the bit `EXPOSED` is in no area, so the usual slot needs no test for that bit.
            match self.old.directory.find(word) {
                Some(area) => self.remembered.insert_in(area, word),
                None if std::mem::replace(&mut last_exposed, word) == word => {}
                None => address_in(word).into_iter().for_each(|address| self.expose_address(address)),
            }
        }
    }

    #[inline(never)]
    fn expose_address(&mut self, address: usize) {
        self.old.find(self.decoder.probe(address)).into_iter().for_each(|object| self.expose(object));
    }

    /// Has the next collection remember an object whole, if it is old and may hold references.
    #[inline(never)]
    pub fn expose(&mut self, object: Object) {
        let is_needless = object.header().is_plain() || self.nursery.young.contains(object.address());
        if !is_needless && !object.header().has_any(flag::EXPOSED) {
            object.set_flag(flag::EXPOSED);
            self.exposed.push_alone(object);
        }
    }

    /// Remembers the exposed objects, and forgets those that are not `still_pinned`. The world is stopped.
    pub fn remember_exposed(&mut self, still_pinned: impl Fn(Object) -> bool) {
        let mut objects = Vec::new();
        // SAFETY: the heap is locked, and signals wait during a pause.
        unsafe { self.exposed.drain(|object| objects.push(object)) };
        for object in objects {
            self.remember_words(object, 0..usize::MAX);
            object.clear_flag(flag::EXPOSED);
            if still_pinned(object) {
                self.expose(object);
            }
        }
    }
}
