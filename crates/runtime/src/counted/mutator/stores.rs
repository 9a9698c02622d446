//! Stores and copies whose target the compiler could not identify. The layout of the object or root that
//! is written says which of the words are counted.

use super::{Mutator, owner};
use crate::counted::heap::Heap;
use crate::counted::object::WORD;

/// Copies are counted in pieces of this many bytes, which bounds the list of their references.
const PIECE: usize = 64 << 10;

/// Visits the words that own counts among `bytes` bytes at `start`.
fn for_each_owner(heap: &mut Heap, start: usize, bytes: usize, mut visit: impl FnMut(&mut Heap, usize)) {
    let mut slots = std::mem::take(&mut heap.roots.scratch);
    let (mut from, end) = (start, start + bytes);
    while from < end {
        let to = end.min((from + 1).next_multiple_of(PIECE));
        heap.find_owners(from..to, &mut slots);
        slots.drain(..).for_each(|slot| visit(heap, slot));
        from = to;
    }
    heap.roots.scratch = slots;
}

impl Mutator {
    /// Stores a word, and takes over a count of it.
    ///
    /// # Safety
    /// The slot can be read and written.
    #[inline]
    pub unsafe fn counted_store(&mut self, slot: *mut usize, word: usize) {
        let (heap, mut released) = (self.heap(), 0);
        // SAFETY: the caller's obligation.
        unsafe {
            if heap.is_ambiguous(slot as usize) {
                slot.write_unaligned(word);
                heap.recount_ambiguous(slot as usize..slot as usize + WORD);
                released = word;
            } else {
                if heap.referent(slot.read_unaligned()).is_some() {
                    for_each_owner(heap, slot as usize, WORD, |_, _| released = slot.read());
                }
                slot.write_unaligned(word);
            }
        }
        self.count_down(released);
    }

    /// A `memmove`, or with a null `from` a fill with zeros.
    ///
    /// # Safety
    /// The bytes can be read and written, and the program holds both objects, so no release frees them.
    #[inline]
    pub unsafe fn counted_copy(&mut self, to: *mut u8, from: *const u8, bytes: usize) {
        // SAFETY: the caller's obligation.
        unsafe {
            let copy = || if from.is_null() { to.write_bytes(0, bytes) } else { to.copy_from(from, bytes) };
            // Threads that handle no references come here too, and must not claim the heap.
            if !owner::is_this_thread() && !owner::has_resigned() {
                return copy();
            }
            let heap = self.heap();
            if heap.is_ambiguous(to as usize) {
                copy();
                heap.recount_ambiguous(to as usize..to as usize + bytes);
                return self.run_due();
            }
            if bytes == WORD && !from.is_null() {
                let [old, new] = [to.cast_const(), from].map(|word| word.cast::<usize>().read_unaligned());
                if heap.referent(old).is_none() && heap.referent(new).is_none() {
                    return to.cast::<usize>().write_unaligned(new);
                }
            }
            if !from.is_null() {
                let source = |slot: usize| from.add(slot - to as usize).cast::<usize>().read_unaligned();
                for_each_owner(heap, to as usize, bytes, |heap, slot| _ = heap.retain(source(slot)));
            }
            for_each_owner(heap, to as usize, bytes, |heap, slot| {
                heap.release((slot as *const usize).read())
            });
            copy();
        }
        self.run_due();
    }
}
