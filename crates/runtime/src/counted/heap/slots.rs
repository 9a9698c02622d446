//! Finding the words that own counts, in or outside the heap, and clearing them.
//!
//! Some stack memory is ambiguous: a union, or the buffer of a generic swap. A number there that looks like
//! an address must not be released later. So the count of such a word is recorded beside it, and only if it
//! pointed into a live object when it was written.

use std::ops::Range;

use rootward_map::abi::Region;
use rootward_roots::visit_region;

use super::{Heap, hold};
use crate::counted::object::{Object, WORD};
use crate::counted::roots::end;

impl Heap {
    /// The live object that any word points into or one past.
    pub fn find(&mut self, word: usize) -> Option<Object> {
        self.enclosing(self.tags.untagged(word)).filter(|object| object.count() > 0)
    }

    /// Retains what the words among `bytes` point into. They are ambiguous, and have just been written.
    /// What they held before is released afterwards, since it may be the same.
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

    /// Fills `slots` with the address of each word within `bytes` that owns a count, in or outside the heap.
    pub fn find_owners(&mut self, bytes: Range<usize>, slots: &mut Vec<usize>) {
        if let Some(object) = self.enclosing(bytes.start) {
            let offset = |address: usize| address.saturating_sub(object.payload());
            let words = offset(bytes.start).div_ceil(WORD)..offset(bytes.end) / WORD;
            let capacity = self.cells.capacity(object);
            object.for_each_reference(capacity, words, |index| slots.push(object.slot(index) as usize));
        } else if self.roots.find(&bytes, &mut |slot| slots.push(slot)) > 1 {
            slots.sort_unstable();
            slots.dedup();
        }
    }

    /// Whether an address lies in ambiguous stack memory.
    #[inline]
    pub fn is_ambiguous(&mut self, address: usize) -> bool {
        !self.cells.arena.contains(address) && self.roots.is_ambiguous(address)
    }

    /// Takes the reference out of a word, and releases it.
    ///
    /// # Safety
    /// The word can be read, and written unless it refers to no object.
    pub unsafe fn clear(&mut self, slot: *mut usize) {
        // SAFETY: the caller's obligation.
        if let Some(object) = self.referent(unsafe { slot.read() }) {
            // SAFETY: likewise.
            unsafe { slot.write(0) };
            self.release_object(object);
        }
    }

    /// # Safety
    /// The region's memory and its runs are still there.
    pub unsafe fn clear_region(&mut self, region: &Region) {
        if region.is_ambiguous() {
            return self.release_ambiguous(region.start as usize..end(region));
        }
        // SAFETY: the caller's obligation.
        unsafe { visit_region(region, |slot| self.clear(slot)) };
    }
}
