//! Allocation, which is also the only place where the cycle collector starts by itself. Garbage cannot grow
//! without allocation, and compiled code relies on a release to free only what it lets go of.

use rootward_map::abi::counted::EXACT_WORDS;
use rootward_platform::os::allocator;
use rootward_platform::os::memory::PAGE;

use super::Mutator;
use crate::counted::object::{HEADER, Layout, Object, WORD};
use crate::limit::{self, payload_words};
use crate::observe::{snapshot, timeline};

impl Mutator {
    /// The payload of a zeroed object of `count` elements, with one reference to it. `layout` is a function
    /// of the count so that it is computed inside the path for small objects, which then needs no frame.
    #[inline(always)]
    pub fn allocate_elements<const BYTES: usize>(
        &mut self,
        count: usize,
        layout: impl Fn(usize) -> Layout + Copy,
    ) -> usize {
        #[inline(never)]
        fn any_size<const BYTES: usize>(
            mutator: &mut Mutator,
            count: usize,
            layout: impl Fn(usize) -> Layout,
        ) -> usize {
            mutator.allocate(payload_words(0, count, BYTES), layout(count)).payload()
        }
        if (1..=(EXACT_WORDS - 1) * HEADER / BYTES).contains(&count)
            && let Some(object) = self.allocate_fast((count * BYTES).div_ceil(WORD), layout(count))
        {
            return object.payload();
        }
        any_size::<BYTES>(self, count, layout)
    }

    /// A zeroed object with a count of one.
    #[inline(never)]
    pub fn allocate(&mut self, payload_words: usize, layout: Layout) -> Object {
        self.allocate_fast(payload_words, layout)
            .unwrap_or_else(|| self.allocate_slowly(payload_words, layout))
    }

    #[inline(always)]
    fn allocate_fast(&mut self, payload_words: usize, layout: Layout) -> Option<Object> {
        let heap = self.owned_heap().filter(|heap| heap.cells.is_open())?;
        let object = heap.cells.pop(layout.cell_words(payload_words))?;
        heap.initialize(object, layout);
        Some(object)
    }

    #[inline(never)]
    fn allocate_slowly(&mut self, payload_words: usize, layout: Layout) -> Object {
        let words = layout.cell_words(payload_words);
        self.drain_pool();
        if self.heap().is_collection_due() {
            self.collect_garbage_cycles();
        }
        let object = self.heap().take(words).unwrap_or_else(|| self.take_at_limit(words));
        self.heap().initialize(object, layout);
        self.heap().count_for_profile(object);
        object
    }

    #[cold]
    fn take_at_limit(&mut self, words: usize) -> Object {
        let object = self.collect_and_take(words).or_else(|| {
            snapshot::before_hook().inspect(|path| _ = self.snapshot(path));
            limit::call_oom_hook(words * HEADER);
            self.collect_and_take(words)
        });
        object.unwrap_or_else(|| self.out_of_memory(words * HEADER))
    }

    fn collect_and_take(&mut self, words: usize) -> Option<Object> {
        self.collect_garbage_cycles();
        self.heap().shrink_quarantine(0);
        self.heap().cells.flush();
        self.heap().take(words)
    }

    #[cold]
    fn out_of_memory(&mut self, bytes: usize) -> ! {
        snapshot::at_out_of_memory().inspect(|path| _ = self.snapshot(path));
        self.finish_records();
        timeline::finish();
        if self.heap().cells.arena.used_bytes() + bytes.next_multiple_of(PAGE) > limit::max_heap() {
            limit::out_of_memory(bytes)
        }
        allocator::refused(bytes)
    }
}
