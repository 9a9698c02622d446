//! Stack memory whose words may or may not be references, such as a union or the buffer of a generic swap.
//!
//! A number that looks like an address must not be released as one later. So the count of such a word
//! is kept beside it, and only if it pointed into a live object when it was written.

use std::cell::RefCell;
use std::ops::Range;

use rootward_map::abi::Region;

use super::heap::{Heap, hold};
use super::object::{Object, WORD};

/// Gives access to the ambiguous regions of a thread that does not own the heap. Any C code may have such
/// memory, so that must not claim the heap. They are listed if the thread comes to own it.
pub fn with_unlisted(work: impl FnOnce(&mut Vec<Region>)) {
    thread_local!(static UNLISTED: RefCell<Vec<Region>> = const { RefCell::new(Vec::new()) });
    // A thread that is ending, or a signal handler that has interrupted this, will not claim the heap.
    _ = UNLISTED.try_with(|unlisted| unlisted.try_borrow_mut().map(|mut unlisted| work(&mut unlisted)));
}

impl Heap {
    /// The live object that any word points into or one past.
    pub fn find(&mut self, word: usize) -> Option<Object> {
        self.enclosing(self.tags.untagged(word)).filter(|object| object.count() > 0)
    }

    /// Has the words among `bytes`, which are ambiguous and have just been written, hold what they point
    /// into. What they held before is released afterwards, since it may be the same.
    ///
    /// # Safety
    /// The bytes can be read.
    pub unsafe fn recount_ambiguous(&mut self, bytes: Range<usize>) {
        let mut overwritten = Vec::new();
        for slot in (bytes.start.next_multiple_of(WORD)..bytes.end / WORD * WORD).step_by(WORD) {
            // SAFETY: the caller's obligation.
            overwritten.extend(match self.find(unsafe { (slot as *const usize).read() }) {
                Some(object) => {
                    hold(object);
                    self.roots.held.insert(slot, object)
                }
                None => self.roots.held.remove(&slot),
            });
        }
        overwritten.into_iter().for_each(|object| self.release_object(object));
    }

    /// Releases what the ambiguous words among `bytes` hold.
    pub fn release_ambiguous(&mut self, bytes: Range<usize>) {
        while let Some((&slot, &object)) = self.roots.held.range(bytes.clone()).next() {
            self.roots.held.remove(&slot);
            self.release_object(object);
        }
    }
}
