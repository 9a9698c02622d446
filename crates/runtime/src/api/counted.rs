//! The calls of `rootward.h` on the counted heap.

use std::ffi::{c_char, c_int};

use rootward_map::abi::Region;

use super::{Address, Api, ConstHandle, Data, Fiber, Handle, Ref};
use crate::callbacks::{Callback, Finalizer, Tracer};
use crate::counted::heap::{Heap, hold};
use crate::counted::mutator::Mutator;
use crate::counted::object::{Layout, Object, WORD, flag};
use crate::counted::weak::destructors::Destructor;
use crate::counted::weak::ephemerons::{KEY, VALUE};
use crate::limit::payload_words;
use crate::observe::snapshot;
use crate::{Shape, Stat};

/// What a `rootward_fiber` holds while it is switched away from: the regions of its stack.
type Regions = Vec<Region>;

/// Word `index` of what a tagged or untagged address points to.
fn field(heap: &Heap, object: Ref, index: usize) -> *mut usize {
    (heap.tags.word_address(object) as *mut usize).wrapping_add(index)
}

/// The object that `word` points to, where an immediate would make no sense and so a tag is optional.
fn object_at(heap: &mut Heap, word: usize) -> Option<Object> {
    heap.enclosing(heap.tags.untagged(word))
}

impl Api for Mutator {
    #[inline(always)]
    unsafe fn called<'a>() -> &'a mut Self {
        // SAFETY: the same obligation.
        unsafe { Self::new() }
    }

    fn figure(&mut self, stat: Stat) -> Option<u64> {
        self.heap().stat(stat)
    }

    unsafe fn resize(&mut self, old: Ref, allocate: impl FnOnce(&mut Self) -> Ref) -> Ref {
        let (new, from) = (allocate(self), self.heap().tags.word_address(old));
        if from == 0 {
            return self.tag(new);
        }
        let tag = old - from;
        // SAFETY: the caller's obligation, and both objects are held.
        unsafe {
            let bytes = self.size(old).min(self.size(new + tag));
            self.counted_copy(new as *mut u8, from as *const u8, bytes);
        }
        new + tag
    }

    #[inline(always)]
    fn alloc(&mut self, bytes: usize, ref_mask: u64) -> Ref {
        self.allocate_elements::<1>(bytes, move |bytes| Layout::record(bytes, ref_mask))
    }

    #[inline(always)]
    fn alloc_refs(&mut self, count: usize) -> Ref {
        self.allocate_elements::<WORD>(count, Layout::references)
    }

    #[inline(always)]
    fn alloc_bytes(&mut self, bytes: usize) -> Ref {
        self.allocate_elements::<1>(bytes, |_| Layout::PLAIN)
    }

    fn alloc_buffer(&mut self, bytes: usize) -> Ref {
        self.alloc_bytes(bytes)
    }

    fn alloc_shaped(&mut self, shape: &'static Shape, elements: usize) -> Ref {
        self.allocate(shape.words(elements), Layout::shaped(shape)).payload()
    }

    fn shape_traced(&mut self, _: Tracer) -> &'static Shape {
        give_up!(
            "rootward_shape_traced: the counted heap must know a word's kind as it is stored; declare tags instead"
        )
    }

    unsafe fn size(&mut self, word: Ref) -> usize {
        let heap = self.heap();
        heap.referent(word).map_or(0, |object| object.payload_words(heap.cells.capacity(object)) * WORD)
    }

    fn frame_new(&mut self, bytes: usize) -> Address {
        self.allocate(payload_words(0, bytes, 1), Layout::frame()).payload()
    }

    unsafe fn frame_adopt(&mut self, frame: Address) -> Ref {
        self.tag(frame)
    }

    fn disable_collection(&mut self) {
        self.heap().cycles.suspensions += 1;
    }

    fn enable_collection(&mut self) {
        let heap = self.heap();
        let left = heap.cycles.suspensions.checked_sub(1);
        heap.cycles.suspensions =
            left.unwrap_or_else(|| fatal!("rootward_enable_collection: collection is not disabled"));
        heap.cells.close();
    }

    fn malloc(&mut self, bytes: usize) -> Address {
        let memory = super::calloc(1, bytes.max(1));
        if memory != 0 {
            let words = Region::of_references(memory as *mut usize, bytes / WORD);
            self.heap().roots.add(Region { runs: std::ptr::null(), run_count: 0, ..words });
        }
        memory
    }

    unsafe fn free(&mut self, memory: Address) {
        // SAFETY: the program passes null or what `malloc` gave.
        unsafe {
            self.remove_region(memory);
            super::free(memory);
        }
    }

    fn collect(&mut self) {
        self.collect_garbage_cycles();
        self.heap().cells.flush();
        self.heap().cells.arena.trim();
    }

    fn collect_cycles(&mut self) -> i64 {
        self.collect_garbage_cycles() as i64
    }

    fn enable_cycle_collection(&mut self) {
        let heap = self.heap();
        heap.cycles.enable(true);
        heap.cells.close();
    }

    fn disable_cycle_collection(&mut self) {
        self.heap().cycles.enable(false);
    }

    #[inline(always)]
    fn retain(&mut self, word: Ref) {
        self.count_up(word);
    }

    #[inline(always)]
    fn release(&mut self, word: Ref) {
        self.count_down(word);
    }

    fn tag(&mut self, address: Ref) -> Ref {
        self.heap().tags.tagged(address)
    }

    fn address(&mut self, word: Ref) -> Address {
        self.heap().tags.address(word)
    }

    unsafe fn load(&mut self, object: Ref, index: usize) -> Ref {
        let heap = self.heap();
        // SAFETY: the program passes an object with such a word.
        heap.retain(unsafe { field(heap, object, index).read() })
    }

    unsafe fn store(&mut self, object: Ref, index: usize, value: Ref) {
        let slot = field(self.heap(), object, index);
        // SAFETY: the program passes an object with such a word, which owns a count as a handle does.
        unsafe { self.handle_set(slot, value) };
    }

    fn handle_new(&mut self, value: Ref) -> Handle {
        let word = self.heap().retain(value);
        self.heap().roots.handles.allocate(word)
    }

    unsafe fn handle_get(&mut self, handle: ConstHandle) -> Ref {
        // SAFETY: the program passes a live handle.
        self.heap().retain(unsafe { *handle })
    }

    unsafe fn handle_set(&mut self, handle: Handle, value: Ref) {
        // SAFETY: the program passes a live handle.
        let old = unsafe { handle.replace(self.heap().retain(value)) };
        self.count_down(old);
    }

    unsafe fn handle_free(&mut self, handle: Handle) {
        if !handle.is_null() {
            // SAFETY: the program passes a live handle.
            let word = unsafe { self.heap().roots.handles.free(handle) };
            self.count_down(word);
        }
    }

    unsafe fn pin(&mut self, word: Ref) -> Address {
        object_at(self.heap(), word).into_iter().for_each(hold);
        self.heap().tags.untagged(word)
    }

    unsafe fn unpin(&mut self, address: Address) {
        if let Some(object) = object_at(self.heap(), address) {
            self.heap().release_object(object);
            self.run_due();
        }
    }

    unsafe fn add_roots(&mut self, start: *mut Ref, count: usize) {
        self.heap().roots.add(Region::of_references(start, count));
    }

    unsafe fn remove_roots(&mut self, start: *mut Ref) {
        // SAFETY: the program keeps the words until it has removed them.
        unsafe { self.remove_region(start as usize) };
    }

    unsafe fn ephemeron_new(&mut self, key: Ref, value: Ref) -> Ref {
        let ephemeron = self.allocate(2, Layout::EPHEMERON);
        let heap = self.heap();
        ephemeron.set(KEY, key);
        ephemeron.set(VALUE, heap.retain(value));
        let has_value = heap.referent(value).is_some();
        if !has_value {
            ephemeron.set_flag(flag::ACYCLIC);
        }
        if let Some(key) = heap.referent(key) {
            heap.ephemerons.add(ephemeron, key);
            if has_value {
                // The value may be all that refers to the key.
                key.clear_flag(flag::ACYCLIC);
            }
        }
        heap.tags.tagged(ephemeron.payload())
    }

    unsafe fn set_finalizer(&mut self, word: Ref, finalizer: Option<Finalizer>, data: Data) {
        if let Some(object) = object_at(self.heap(), word) {
            self.heap()
                .destructors
                .replace(object, finalizer.map(|function| Destructor { function, word, data }));
        }
    }

    unsafe fn identity_hash(&mut self, word: Ref) -> u64 {
        let identity = self.heap().referent(word).map_or(word, Object::address) as u128;
        let product = identity * 0x9e37_79b9_7f4a_7c15;
        (product ^ product >> 64) as u64
    }

    unsafe fn call_blocking(&mut self, function: Callback, data: Data) {
        // SAFETY: the program gave this function for this data.
        unsafe { function(data) };
    }

    fn fiber_new(&mut self) -> Fiber {
        Box::into_raw(Box::<Regions>::default()).cast()
    }

    unsafe fn fiber_switch(&mut self, from: Fiber, swap: Callback, data: Data) {
        let from = from.cast::<Regions>();
        // SAFETY: the program passes a live fiber and its own function.
        unsafe {
            *from = self.heap().roots.switch_stack(Vec::new());
            swap(data);
            let roots = &mut self.heap().roots;
            // Any regions here are those of a fiber that ended without a switch.
            let ended = roots.switch_stack(std::mem::take(&mut *from));
            roots.abandon(ended);
        }
    }

    unsafe fn fiber_free(&mut self, fiber: Fiber) {
        if !fiber.is_null() {
            // SAFETY: `fiber_new` made the box.
            self.heap().roots.abandon(*unsafe { Box::from_raw(fiber.cast::<Regions>()) });
        }
    }

    unsafe fn write_snapshot(&mut self, path: *const c_char) -> c_int {
        // SAFETY: the program passes a string.
        c_int::from(self.snapshot(&unsafe { snapshot::path_from_c(path) })) - 1
    }

    fn report_external_memory(&mut self, change: i64) {
        let heap = self.heap();
        heap.external_bytes = heap.external_bytes.saturating_add_signed(change as isize);
        heap.cells.close();
    }
}
