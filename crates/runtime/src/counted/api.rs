//! The functions of `rootward.h`, which is their contract.

use std::ffi::c_void;

use rootward_map::abi::{Region, Run};

use super::destructors::{Destructor, Function, run_due};
use super::ephemerons::{KEY, VALUE};
use super::heap::{heap, hold, owned_heap};
use super::object::{Layout, Object, WORD, flag};
use super::{abi, allocate, cycles};
use crate::limit::{self, OomHook};
use crate::{Shape, Stat};

type Callback = unsafe extern "C-unwind" fn(*mut c_void);

/// `rootward_fiber`: while it is switched away from, the regions of its stack.
type Fiber = Vec<Region>;

/// Word `index` of what a tagged or untagged address points to.
fn field(object: usize, index: usize) -> *mut usize {
    (heap().tags.untagged(object) & !(WORD - 1)).wrapping_add(index.wrapping_mul(WORD)) as *mut usize
}

/// The object that `word` points to, where an immediate would make no sense and so a tag is optional.
fn object_at(word: usize) -> Option<Object> {
    let heap = heap();
    heap.enclosing(heap.tags.untagged(word))
}

/// # Safety
/// The word owns a count of what it holds.
unsafe fn replace(slot: *mut usize, value: usize) {
    // SAFETY: the caller's obligation.
    rootward_release(unsafe { slot.replace(heap().retain(value)) });
}

/// The rare paths of `rootward_retain` and `rootward_release` are tail calls, so the usual ones need no frame.
#[cold]
#[inline(never)]
extern "C" fn after_claiming(word: usize, call: extern "C" fn(usize)) {
    heap();
    call(word);
}

#[inline(never)]
extern "C" fn release_last(object: Object) {
    heap().destroy(object);
    run_due();
}

exports! {
    feature = "export-counted";

    pub extern "C-unwind" fn rootward_alloc(bytes: usize, ref_mask: u64) -> usize {
        allocate::elements::<1>(bytes, move |bytes| Layout::record(bytes, ref_mask))
    }

    pub extern "C-unwind" fn rootward_alloc_refs(count: usize) -> usize {
        allocate::elements::<WORD>(count, |count| if count == 0 { Layout::PLAIN } else { Layout::REFERENCES })
    }

    pub extern "C-unwind" fn rootward_alloc_bytes(bytes: usize) -> usize {
        allocate::elements::<1>(bytes, |_| Layout::PLAIN)
    }

    pub extern "C-unwind" fn rootward_alloc_buffer(bytes: usize) -> usize {
        rootward_alloc_bytes(bytes)
    }

    pub unsafe extern "C" fn rootward_shape_new(
        head_words: usize,
        head_refs: *const u64,
        element_words: usize,
        element_refs: *const u64,
    ) -> &'static Shape {
        // SAFETY: the program passes masks of these lengths.
        unsafe { Shape::from_c(head_words, head_refs, element_words, element_refs) }
    }

    pub extern "C-unwind" fn rootward_alloc_shaped(shape: &'static Shape, elements: usize) -> usize {
        allocate::object(shape.words(elements), Layout::shaped(shape)).payload()
    }

    pub extern "C" fn rootward_collect() {
        cycles::collect();
        heap().cells.arena.trim();
    }

    pub extern "C" fn rootward_collect_cycles() -> i64 {
        cycles::collect() as i64
    }

    pub extern "C" fn rootward_enable_cycle_collection() {
        let heap = heap();
        (heap.cycles.enabled, heap.attention) = (true, true);
    }

    pub extern "C" fn rootward_disable_cycle_collection() {
        heap().cycles.enabled = false;
    }

    pub extern "C" fn rootward_keep_alive(_object: usize) {}

    pub extern "C" fn rootward_retain(word: usize) {
        let Some(heap) = owned_heap() else { return after_claiming(word, rootward_retain) };
        heap.retain(word);
    }

    pub extern "C" fn rootward_release(word: usize) {
        let Some(heap) = owned_heap() else { return after_claiming(word, rootward_release) };
        if let Some(object) = heap.referent(word)
            && heap.count_down(object)
        {
            release_last(object);
        }
    }

    pub extern "C" fn rootward_tag(address: usize) -> usize {
        heap().tags.tagged(address)
    }

    pub extern "C" fn rootward_address(word: usize) -> usize {
        let tags = &heap().tags;
        if tags.is_reference(word) { tags.untagged(word) } else { 0 }
    }

    pub unsafe extern "C" fn rootward_load(object: usize, index: usize) -> usize {
        // SAFETY: the program passes an object with such a word.
        let word = unsafe { field(object, index).read() };
        heap().retain(word)
    }

    pub unsafe extern "C" fn rootward_store(object: usize, index: usize, value: usize) {
        // SAFETY: the program passes an object with such a word.
        unsafe { replace(field(object, index), value) };
    }

    pub extern "C" fn rootward_handle_new(value: usize) -> *mut usize {
        Box::into_raw(Box::new(heap().retain(value)))
    }

    pub unsafe extern "C" fn rootward_handle_get(handle: *const usize) -> usize {
        // SAFETY: the program passes a live handle.
        heap().retain(unsafe { *handle })
    }

    pub unsafe extern "C" fn rootward_handle_set(handle: *mut usize, value: usize) {
        // SAFETY: the program passes a live handle.
        unsafe { replace(handle, value) };
    }

    pub unsafe extern "C" fn rootward_handle_free(handle: *mut usize) {
        if !handle.is_null() {
            // SAFETY: the program passes a live handle.
            rootward_release(*unsafe { Box::from_raw(handle) });
        }
    }

    pub extern "C" fn rootward_pin(word: usize) -> usize {
        object_at(word).into_iter().for_each(hold);
        heap().tags.untagged(word)
    }

    pub extern "C" fn rootward_unpin(address: usize) {
        if let Some(object) = object_at(address) {
            heap().release_object(object);
            run_due();
        }
    }

    pub unsafe extern "C" fn rootward_add_roots(start: *mut usize, count: usize) {
        static ONE_WORD: Run = Run { offset: 0, count: 1, stride: 1 };
        heap().roots.add(Region { start, count, stride: 1, runs: &ONE_WORD, run_count: 1 });
    }

    pub unsafe extern "C" fn rootward_remove_roots(start: usize) {
        // SAFETY: the program keeps the words until it has removed them.
        unsafe { abi::rootward_abi_remove_region(start) };
    }

    pub extern "C-unwind" fn rootward_weak_new(target: usize) -> usize {
        rootward_ephemeron_new(target, 0)
    }

    pub unsafe extern "C" fn rootward_weak_get(weak: usize) -> usize {
        // SAFETY: the program passes a weak reference, which is an ephemeron.
        unsafe { rootward_load(weak, KEY) }
    }

    pub extern "C-unwind" fn rootward_ephemeron_new(key: usize, value: usize) -> usize {
        let ephemeron = allocate::object(2, Layout::EPHEMERON);
        let heap = heap();
        ephemeron.set(KEY, key);
        ephemeron.set(VALUE, heap.retain(value));
        let has_value = heap.referent(value).is_some();
        if !has_value {
            ephemeron.raise(flag::ACYCLIC);
        }
        if let Some(key) = heap.referent(key) {
            heap.ephemerons.add(ephemeron, key);
            if has_value {
                // The value may be all that refers to the key.
                key.lower(flag::ACYCLIC);
            }
        }
        rootward_tag(ephemeron.payload())
    }

    pub unsafe extern "C" fn rootward_ephemeron_key(ephemeron: usize) -> usize {
        // SAFETY: the program passes an ephemeron.
        unsafe { rootward_load(ephemeron, KEY) }
    }

    pub unsafe extern "C" fn rootward_ephemeron_value(ephemeron: usize) -> usize {
        // SAFETY: the program passes an ephemeron.
        unsafe { rootward_load(ephemeron, VALUE) }
    }

    pub unsafe extern "C" fn rootward_set_finalizer(word: usize, function: Option<Function>, data: *mut c_void) {
        if let Some(object) = object_at(word) {
            heap().destructors.replace(object, function.map(|function| Destructor { function, word, data }));
        }
    }

    pub extern "C" fn rootward_run_finalizers() -> usize {
        0
    }

    pub extern "C" fn rootward_identity_hash(word: usize) -> u64 {
        let identity = heap().referent(word).map_or(word, Object::address) as u128;
        let product = identity * 0x9e37_79b9_7f4a_7c15;
        (product ^ product >> 64) as u64
    }

    pub extern "C" fn rootward_enter(_entry: *mut c_void) {}
    pub extern "C" fn rootward_leave(_entry: *const c_void) {}

    pub unsafe extern "C-unwind" fn rootward_call_blocking(function: Callback, data: *mut c_void) {
        // SAFETY: the program gave this function for this data.
        unsafe { function(data) };
    }

    pub extern "C" fn rootward_fiber_new() -> *mut Fiber {
        Box::into_raw(Box::default())
    }

    pub unsafe extern "C" fn rootward_fiber_switch(from: *mut Fiber, swap: Callback, data: *mut c_void) {
        // SAFETY: the program passes a live fiber and its own function.
        unsafe {
            *from = heap().roots.switch_stack(Vec::new());
            swap(data);
            let roots = &mut heap().roots;
            // Any regions here are those of a fiber that ended without a switch.
            let ended = roots.switch_stack(std::mem::take(&mut *from));
            roots.abandon(ended);
        }
    }

    pub unsafe extern "C" fn rootward_fiber_free(fiber: *mut Fiber) {
        if !fiber.is_null() {
            // SAFETY: `rootward_fiber_new` made the box.
            heap().roots.abandon(*unsafe { Box::from_raw(fiber) });
        }
    }

    pub extern "C" fn rootward_set_max_heap(bytes: usize) {
        limit::set_max_heap(bytes);
    }

    pub extern "C" fn rootward_set_oom_hook(hook: Option<OomHook>, data: *mut c_void) {
        limit::set_oom_hook(hook, data);
    }

    pub extern "C" fn rootward_report_external_memory(change: i64) {
        let heap = heap();
        heap.external_bytes = heap.external_bytes.saturating_add_signed(change as isize);
        heap.attention = true;
    }

    pub extern "C" fn rootward_stat(id: u32) -> u64 {
        Stat::from_id(id).and_then(|stat| heap().stat(stat)).unwrap_or(0)
    }
}
