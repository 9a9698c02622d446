//! Allocation, which is also the only place where the cycle collector starts by itself: garbage does
//! not grow without it, and compiled code may rely on a release to free only what it lets go of.

use super::cycles;
use super::heap::{Heap, heap, owned_heap};
use super::object::{Layout, Object, WORD};
use crate::limit;

/// A zeroed object with a count of one.
#[inline(always)]
pub fn object(payload_words: usize, layout: Layout) -> Object {
    if layout.trailer == 0
        && let Some(heap) = owned_heap()
        && !heap.attention
        && let Some(object) = heap.cells.pop(layout.cell_words(payload_words))
    {
        object.initialize(layout);
        return object;
    }
    slowly(payload_words, layout)
}

#[inline(never)]
fn slowly(payload_words: usize, layout: Layout) -> Object {
    let words = layout.cell_words(payload_words);
    if heap().is_collection_due() {
        cycles::collect();
    }
    let object = heap().take(words).unwrap_or_else(|| make_room(words));
    object.initialize(layout);
    if layout.trailer != 0 {
        object.set(heap().cells.capacity(object) - 1, layout.trailer);
    }
    object
}

#[cold]
fn make_room(words: usize) -> Object {
    let collect_and_take = || {
        cycles::collect();
        heap().shrink_quarantine(0);
        heap().take(words)
    };
    collect_and_take().unwrap_or_else(|| {
        limit::call_oom_hook(words * WORD);
        collect_and_take().unwrap_or_else(|| limit::out_of_memory(words * WORD))
    })
}

impl Heap {
    fn take(&mut self, words: usize) -> Option<Object> {
        self.attention = self.stress;
        let object = self.cells.take(words, limit::max_heap());
        self.peak_bytes = self.peak_bytes.max(self.cells.arena.used_bytes());
        object
    }
}
