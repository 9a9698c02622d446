//! The functions of `rootward.h`, which is their contract.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

use rootward_map::abi::header::MAX_RECORD_WORDS;
use rootward_map::abi::{Region, Run};
use rootward_roots::Anchor;

use super::abi::{self, Entry};
use super::collect::Cause;
use super::finalizers::Function;
use super::handles::Handle;
use super::heap::{Heap, heap};
use super::object::{self, Header, Object, WORD};
use super::thread::{Stack, Status, Thread};
use super::words::Words;
use super::{allocate, arch, world};
use crate::limit::{self, OomHook, payload_words};
use crate::{Shape, Stat};

pub(super) type Callback = unsafe extern "C-unwind" fn(*mut c_void);

/// Locks the heap for a caller that handles references.
fn running_heap() -> super::heap::LockedHeap {
    Thread::running();
    heap()
}

/// Word `index` of what a tagged or untagged address points to.
fn field<'a>(object: usize, index: usize) -> &'a AtomicUsize {
    let address = (object & Words::shared_address_bits()).wrapping_add(index.wrapping_mul(WORD));
    // SAFETY: the program passes an object with such a word.
    unsafe { AtomicUsize::from_ptr(address as *mut usize) }
}

fn allocate_shaped(shape: &'static Shape, words: usize) -> usize {
    if !shape.has_references() {
        return allocate::object(Header::plain(words)).payload();
    }
    let object = allocate::object(Header::shaped(words));
    object.set_shape(shape);
    object.payload()
}

/// The object that `word` points to, where an immediate would make no sense and so a tag is optional.
fn object_at(heap: &mut Heap, word: usize) -> Option<Object> {
    heap.spaces.enclosing(heap.spaces.words.probe(word))
}

exports! {
    feature = "export-tracing";

    pub extern "C-unwind" fn rootward_alloc(bytes: usize, ref_mask: u64) -> usize {
        let words = payload_words(0, bytes, 1);
        // A part of a word is no reference.
        let mask = ref_mask & !u64::MAX.unbounded_shl((bytes / WORD).min(64) as u32);
        if words as u64 <= MAX_RECORD_WORDS {
            allocate::object(Header::record(words, mask)).payload()
        } else {
            allocate_shaped(Shape::of_mask(mask), words)
        }
    }

    pub extern "C-unwind" fn rootward_alloc_refs(count: usize) -> usize {
        allocate::object(Header::references(payload_words(0, count, WORD))).payload()
    }

    pub extern "C-unwind" fn rootward_alloc_bytes(bytes: usize) -> usize {
        allocate::object(Header::plain(payload_words(0, bytes, 1))).payload()
    }

    pub extern "C-unwind" fn rootward_alloc_buffer(bytes: usize) -> usize {
        allocate::fixed_object(Header::plain(payload_words(0, bytes, 1))).payload()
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
        allocate_shaped(shape, shape.words(elements))
    }

    pub extern "C" fn rootward_collect() {
        // An object whose finalizer is due keeps others alive.
        rootward_run_finalizers();
        world::while_running(|thread| world::collect(thread, Cause::Request));
        rootward_run_finalizers();
    }

    pub extern "C" fn rootward_collect_cycles() -> i64 {
        rootward_collect();
        0
    }

    pub extern "C" fn rootward_enable_cycle_collection() {}
    pub extern "C" fn rootward_disable_cycle_collection() {}
    pub extern "C" fn rootward_keep_alive(_object: usize) {}
    pub extern "C" fn rootward_retain(_object: usize) {}
    pub extern "C" fn rootward_release(_object: usize) {}

    pub extern "C" fn rootward_tag(address: usize) -> usize {
        address | Words::shared_first_tag()
    }

    pub extern "C" fn rootward_address(word: usize) -> usize {
        Words::shared_address(word)
    }

    pub unsafe extern "C" fn rootward_load(object: usize, index: usize) -> usize {
        Thread::running();
        field(object, index).load(Ordering::Acquire)
    }

    pub unsafe extern "C" fn rootward_store(object: usize, index: usize, value: usize) {
        let (young, slot) = (Thread::running().young(), field(object, index));
        slot.store(value, Ordering::Release);
        if young.contains(value & Words::shared_address_bits()) && !young.contains(slot.as_ptr() as usize) {
            abi::remember(slot.as_ptr() as usize);
        }
    }

    pub extern "C" fn rootward_handle_new(value: usize) -> *mut Handle {
        let heap = &mut *running_heap();
        let handle = heap.roots.handles.allocate();
        // SAFETY: it has just been allocated.
        unsafe { heap.roots.handles.set(handle, value, heap.spaces.is_young(value)) };
        handle
    }

    pub unsafe extern "C" fn rootward_handle_get(handle: *const Handle) -> usize {
        Thread::running();
        // SAFETY: the program passes a live handle, and no collection runs while this thread does.
        unsafe { (*handle).word }
    }

    pub unsafe extern "C" fn rootward_handle_set(handle: *mut Handle, value: usize) {
        let heap = &mut *running_heap();
        // SAFETY: the program passes a live handle.
        unsafe { heap.roots.handles.set(handle, value, heap.spaces.is_young(value)) };
    }

    pub unsafe extern "C" fn rootward_handle_free(handle: *mut Handle) {
        if !handle.is_null() {
            // SAFETY: the program passes a live handle.
            unsafe { heap().roots.handles.free(handle) };
        }
    }

    pub unsafe extern "C" fn rootward_pin(word: usize) -> usize {
        let heap = &mut *running_heap();
        if let Some(object) = object_at(heap, word) {
            heap.roots.pin(object, heap.spaces.nursery.young.contains(object.address()));
            heap.spaces.expose(object);
        }
        heap.spaces.words.untagged(word)
    }

    pub unsafe extern "C" fn rootward_unpin(address: usize) {
        let heap = &mut *heap();
        if let Some(object) = object_at(heap, address)
            && !heap.roots.unpin(object, heap.spaces.nursery.young.contains(object.address()))
        {
            fatal!("rootward_unpin({address:#x}): that object is not pinned");
        }
    }

    pub unsafe extern "C" fn rootward_add_roots(start: *mut usize, count: usize) {
        static ONE_WORD: Run = Run { offset: 0, count: 1, stride: 1 };
        // SAFETY: the program keeps the words until it removes them.
        unsafe { heap().roots.registry.add_region(Region { start, count, stride: 1, runs: &ONE_WORD, run_count: 1 }) };
    }

    pub extern "C" fn rootward_remove_roots(start: *mut usize) {
        abi::rootward_abi_remove_region(start);
    }

    pub unsafe extern "C-unwind" fn rootward_weak_new(target: usize) -> usize {
        // SAFETY: the same obligation.
        unsafe { rootward_ephemeron_new(target, 0) }
    }

    pub unsafe extern "C" fn rootward_weak_get(weak: usize) -> usize {
        // SAFETY: the program passes a weak reference, which is an ephemeron.
        unsafe { rootward_load(weak, 0) }
    }

    pub unsafe extern "C-unwind" fn rootward_ephemeron_new(key: usize, value: usize) -> usize {
        // SAFETY: the thread is the caller and running, and each use is over before the next.
        let arguments = || unsafe { &mut Thread::running().private().arguments };
        let first = arguments().len();
        arguments().extend([key, value]);
        let ephemeron = allocate::object(Header::ephemeron());
        arguments().drain(first..).take(2).enumerate().for_each(|(index, word)| ephemeron.slot(index).set(word));
        rootward_tag(ephemeron.payload())
    }

    pub unsafe extern "C" fn rootward_ephemeron_key(ephemeron: usize) -> usize {
        // SAFETY: the program passes an ephemeron.
        unsafe { rootward_load(ephemeron, 0) }
    }

    pub unsafe extern "C" fn rootward_ephemeron_value(ephemeron: usize) -> usize {
        // SAFETY: the program passes an ephemeron.
        unsafe { rootward_load(ephemeron, 1) }
    }

    pub unsafe extern "C" fn rootward_set_finalizer(word: usize, function: Option<Function>, data: *mut c_void) {
        let heap = &mut *running_heap();
        if let Some(object) = object_at(heap, word) {
            heap.finalizers.set(object, word, function, data);
        }
    }

    pub extern "C" fn rootward_run_finalizers() -> usize {
        world::while_running(|_| {
            let due = std::iter::from_fn(|| running_heap().finalizers.pop());
            // SAFETY: the program gave this function and its data for this object.
            due.map(|(word, finalizer)| unsafe { (finalizer.function)(word, finalizer.data) }).fold(0, |run, ()| run + 1)
        })
    }

    pub unsafe extern "C" fn rootward_identity_hash(word: usize) -> u64 {
        let spaces = &mut running_heap().spaces;
        match spaces.referent(word) {
            Some(object) => object.hash(spaces.nursery.salt(object)),
            None => object::scramble(word as u64),
        }
    }

    pub unsafe extern "C" fn rootward_enter(entry: *mut Entry) {
        // SAFETY: `rootward_entry` is the same buffer.
        unsafe { abi::rootward_abi_enter(entry) };
    }

    pub unsafe extern "C" fn rootward_leave(entry: *const Entry) {
        // SAFETY: `rootward_enter` filled it.
        unsafe { abi::rootward_abi_leave(entry) };
    }

    pub unsafe extern "C-unwind" fn rootward_call_blocking(function: Callback, data: *mut c_void) {
        struct Resume;
        impl Drop for Resume {
            fn drop(&mut self) {
                Thread::running();
            }
        }
        let thread = Thread::current();
        let _resume = if thread.is(Status::Running) {
            world::suspend(thread, Anchor::here());
            Some(Resume)
        } else {
            None
        };
        // SAFETY: the program gave this function for this data.
        unsafe { function(data) };
    }

    pub extern "C" fn rootward_fiber_new() -> *mut Stack {
        let fiber = Box::into_raw(Box::default());
        heap().roots.fibers.insert(fiber);
        fiber
    }

    pub unsafe extern "C" fn rootward_fiber_switch(from: *mut Stack, swap: Callback, data: *mut c_void) {
        let outer = world::enter(Thread::current());
        // SAFETY: the program passes a live fiber and its own function. The thread is running at both
        // exchanges, though it may be another thread at the second.
        unsafe {
            *from = std::mem::take(&mut Thread::current().private().stack);
            (*from).anchor = Anchor::here();
            arch::call_as_first_frame(data, swap);
            let thread = Thread::running();
            thread.private().stack = std::mem::take(&mut *from);
            outer.inspect(|&anchor| world::suspend(thread, anchor));
        }
    }

    pub unsafe extern "C" fn rootward_fiber_free(fiber: *mut Stack) {
        if heap().roots.fibers.remove(&fiber) {
            // SAFETY: `rootward_fiber_new` made the box, and no collection can find it now.
            drop(unsafe { Box::from_raw(fiber) });
        }
    }

    pub extern "C" fn rootward_set_max_heap(bytes: usize) {
        limit::set_max_heap(bytes);
    }

    pub extern "C" fn rootward_set_oom_hook(hook: Option<OomHook>, data: *mut c_void) {
        limit::set_oom_hook(hook, data);
    }

    pub extern "C" fn rootward_report_external_memory(change: i64) {
        let (thread, heap) = (Thread::current(), &mut *heap());
        heap.external_bytes = heap.external_bytes.saturating_add_signed(change as isize);
        heap.policy.note_external(heap.external_bytes);
        if heap.is_full_due(0) && thread.is(Status::Running) {
            heap.retire_room(thread);
        }
    }

    pub extern "C" fn rootward_stat(id: u32) -> u64 {
        Stat::from_id(id).and_then(|stat| heap().stat(stat)).unwrap_or(0)
    }
}
