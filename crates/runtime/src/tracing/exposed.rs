//! Old objects whose raw address the program has, or had since the last collection.
//!
//! Code that has such an address, as `qsort` does, moves references with no barrier. So each collection
//! remembers these objects whole: while they are pinned, and once more after that.

use rootward_map::abi::EXPOSED;
use rustc_hash::FxHashSet;

use super::object::Object;
use super::spaces::Spaces;

#[derive(Default)]
pub struct Exposed {
    /// What compiled code has logged. Finding the objects waits until the world is stopped.
    addresses: FxHashSet<usize>,
    objects: Vec<Object>,
}

/// The address in a word that has the bit [`EXPOSED`].
#[inline]
pub fn address_in(word: usize) -> Option<usize> {
    (word >> 48 == (EXPOSED >> 48) as usize).then_some(word - EXPOSED as usize)
}

impl Spaces {
    /// Takes a word from a barrier's log.
    #[inline]
    pub fn accept_logged(&mut self, word: usize) {
        match address_in(word) {
            None => self.remember(word),
            Some(address) => self.expose_address(address),
        }
    }

    /// Exposes the old object, if any, that a word points into.
    #[inline(never)]
    pub fn expose_address(&mut self, word: usize) {
        if self.old.directory.find(self.words.probe(word)).is_some() {
            self.exposed.addresses.insert(word);
        }
    }

    /// Has the next collection remember an object that is pinned during this one.
    pub fn expose(&mut self, object: Object) {
        if !object.header().is_plain() && !self.nursery.young.contains(object.address()) {
            self.exposed.objects.push(object);
        }
    }

    /// Remembers the exposed objects, and forgets those that are not `still_pinned`. The world is stopped.
    pub fn remember_exposed(&mut self, still_pinned: impl Fn(Object) -> bool) {
        for word in std::mem::take(&mut self.exposed.addresses) {
            self.find(word).into_iter().for_each(|object| self.expose(object));
        }
        // The order of the remembered set decides where objects are copied to.
        let mut objects = std::mem::take(&mut self.exposed.objects);
        objects.sort_unstable();
        objects.dedup();
        objects.iter().for_each(|&object| self.remember_words(object, 0..usize::MAX));
        objects.retain(|&object| still_pinned(object));
        self.exposed.objects = objects;
    }
}
