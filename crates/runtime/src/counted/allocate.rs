//! Allocation, which is also the only place where the cycle collector starts by itself: garbage does
//! not grow without it, and compiled code may rely on a release to free only what it lets go of.

use super::cells::EXACT_WORDS;
use super::heap::{Heap, heap, owned_heap};
use super::object::{Layout, Object, WORD};
use super::{cycles, lingering};
use crate::limit::{self, payload_words};

/// The payload of a zeroed object of `count` elements, with one reference to it. `layout` takes the
/// count, so that it is worked out apart for small objects, whose path makes no call and needs no frame.
#[inline(always)]
pub fn elements<const BYTES: usize>(count: usize, layout: impl Fn(usize) -> Layout + Copy) -> usize {
    #[inline(never)]
    fn generally<const BYTES: usize>(count: usize, layout: impl Fn(usize) -> Layout) -> usize {
        object(payload_words(0, count, BYTES), layout(count)).payload()
    }
    if (1..=(EXACT_WORDS - 1) * WORD / BYTES).contains(&count)
        && let Some(object) = at_hand((count * BYTES).div_ceil(WORD), layout(count))
    {
        return object.payload();
    }
    generally::<BYTES>(count, layout)
}

/// A zeroed object with a count of one.
#[inline(never)]
pub fn object(payload_words: usize, layout: Layout) -> Object {
    at_hand(payload_words, layout).unwrap_or_else(|| slowly(payload_words, layout))
}

#[inline(always)]
fn at_hand(payload_words: usize, layout: Layout) -> Option<Object> {
    let heap = owned_heap().filter(|heap| !heap.attention)?;
    let object = heap.cells.pop(layout.cell_words(payload_words))?;
    heap.initialize(object, layout);
    Some(object)
}

#[inline(never)]
fn slowly(payload_words: usize, layout: Layout) -> Object {
    let words = layout.cell_words(payload_words);
    lingering::release_all();
    if heap().is_collection_due() {
        cycles::collect();
    }
    let object = heap().take(words).unwrap_or_else(|| make_room(words));
    heap().initialize(object, layout);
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
    #[inline(always)]
    fn initialize(&mut self, cell: Object, layout: Layout) {
        cell.initialize(layout);
        if layout.trailer != 0 {
            cell.set(self.cells.capacity(cell) - 1, layout.trailer);
        }
    }

    fn take(&mut self, words: usize) -> Option<Object> {
        self.attention = self.stress || !self.lingering.is_empty();
        let object = self.cells.take(words, limit::max_heap());
        self.peak_bytes = self.peak_bytes.max(self.cells.arena.used_bytes());
        object
    }
}
