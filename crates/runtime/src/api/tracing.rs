//! The calls of `rootward.h` on the tracing heap.

use std::ffi::{c_char, c_int};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use rootward_map::abi::Region;
use rootward_map::abi::header::MAX_RECORD_WORDS;
use rootward_platform::arch;
use rootward_platform::os::longjmp::{self, Cleanup};

use super::{Address, Api, ConstHandle, Data, Entry, Fiber, Handle, Ref};
use crate::callbacks::{Callback, Finalizer, Tracer};
use crate::limit::payload_words;
use crate::observe::snapshot;
use crate::tracing::collector::{Cause, FINALIZER_BYTES, Heap, IS_CLEARING, heap};
use crate::tracing::decoder::tagging;
use crate::tracing::mutator::lookup::running_heap;
use crate::tracing::mutator::{self, allocate, barrier, foreign, inspect, running, world};
use crate::tracing::object::{self, Header, Object, WORD};
use crate::tracing::roots;
use crate::tracing::spaces::old;
use crate::tracing::threads::handshake::Status;
use crate::tracing::threads::{Suspension, Thread};
use crate::{Shape, Stat};

pub struct Tracing;

/// What `rootward_enter` saves.
#[derive(Clone, Copy)]
struct Entered {
    outer: Option<Suspension>,
    /// A `longjmp` to native code leaves linked frames on the list.
    frames: usize,
}

const _: () = assert!(size_of::<Entered>() <= size_of::<Entry>());

/// Word `index` of what a tagged or untagged address points to.
///
/// # Safety
/// The object has such a word, and does not move while the result is used.
unsafe fn field<'a>(object: Ref, index: usize) -> &'a AtomicUsize {
    // SAFETY: the caller's obligation.
    unsafe { AtomicUsize::from_ptr((tagging().word_address(object) as *mut usize).wrapping_add(index)) }
}

/// A marking clears the ephemerons of dead keys over several pauses, and meanwhile they read as cleared.
///
/// # Safety
/// The word refers to an ephemeron.
unsafe fn ephemeron_word(ephemeron: Ref, index: usize) -> Ref {
    running();
    // SAFETY: the caller's obligation.
    let word = |index| unsafe { field(ephemeron, index) }.load(Ordering::Acquire);
    let is_dead =
        IS_CLEARING.load(Ordering::Relaxed) && heap().spaces.referent(word(0)).is_some_and(old::is_white);
    if is_dead { 0 } else { word(index) }
}

fn allocate_shaped(shape: &'static Shape, words: usize) -> Ref {
    if !shape.has_references() {
        return allocate::object(Header::plain(words)).payload();
    }
    let object = allocate::object(Header::shaped(words));
    object.set_shape(shape);
    object.payload()
}

/// The object that `word` points to, where an immediate would make no sense and so a tag is optional.
fn object_at(heap: &Heap, word: usize) -> Option<Object> {
    heap.spaces.enclosing(heap.spaces.decoder.probe(word))
}

impl Api for Tracing {
    #[inline(always)]
    unsafe fn called<'a>() -> &'a mut Self {
        // SAFETY: the type has no bytes.
        unsafe { NonNull::dangling().as_mut() }
    }

    fn figure(&mut self, stat: Stat) -> Option<u64> {
        heap().stat(stat)
    }

    unsafe fn resize(&mut self, old: Ref, allocate: impl FnOnce(&mut Self) -> Ref) -> Ref {
        // SAFETY: the thread is the caller and running, and each use is over before the next.
        let arguments = || unsafe { &mut running().private().arguments };
        let index = arguments().len();
        arguments().push(old);
        let new = allocate(self);
        let old = arguments().drain(index..).next().expect("it has been pushed");
        let from = tagging().word_address(old);
        if from == 0 {
            return self.tag(new);
        }
        // SAFETY: the caller's obligation.
        unsafe {
            let bytes = Object::at(from - WORD).payload_bytes().min(Object::at(new - WORD).payload_bytes());
            (new as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes);
            if !Object::at(new - WORD).header().is_plain() {
                barrier::remember_range(new..new + bytes);
            }
        }
        new + (old - from)
    }

    fn alloc(&mut self, bytes: usize, ref_mask: u64) -> Ref {
        let words = payload_words(0, bytes, 1);
        // A part of a word is no reference.
        let mask = ref_mask & !u64::MAX.unbounded_shl((bytes / WORD).min(64) as u32);
        if words as u64 <= MAX_RECORD_WORDS {
            allocate::object(Header::record(words, mask)).payload()
        } else {
            allocate_shaped(Shape::of_mask(mask), words)
        }
    }

    fn alloc_refs(&mut self, count: usize) -> Ref {
        allocate::object(Header::references(payload_words(0, count, WORD))).payload()
    }

    fn alloc_bytes(&mut self, bytes: usize) -> Ref {
        allocate::object(Header::plain(payload_words(0, bytes, 1))).payload()
    }

    fn alloc_buffer(&mut self, bytes: usize) -> Ref {
        allocate::fixed_object(Header::plain(payload_words(0, bytes, 1))).payload()
    }

    fn alloc_shaped(&mut self, shape: &'static Shape, elements: usize) -> Ref {
        allocate_shaped(shape, shape.words(elements))
    }

    fn shape_traced(&mut self, tracer: Tracer) -> &'static Shape {
        // A tracer that Rootward has compiled must not poll, least of all on a helper thread.
        // SAFETY: the program gave the function for such objects.
        Shape::traced(
            |tracer, object, first| Thread::current().in_runtime(|| unsafe { tracer(object, first) }),
            tracer,
        )
    }

    unsafe fn size(&mut self, word: Ref) -> usize {
        running_heap().spaces.referent(word).map_or(0, Object::payload_bytes)
    }

    fn frame_new(&mut self, bytes: usize) -> Address {
        let (words, is_in_place) = (payload_words(0, bytes, 1), heap().is_in_place());
        // Where every word is ambiguous, a frame needs no layout. Otherwise it gets one as its coroutine begins.
        let frame = allocate::fixed_object(if is_in_place {
            Header::references(words)
        } else {
            Header::shaped(words)
        });
        if !is_in_place {
            frame.set_shape(Shape::new(0, &[], 0, &[]));
        }
        // SAFETY: it is an object.
        unsafe { self.pin(frame.payload()) }
    }

    unsafe fn frame_adopt(&mut self, frame: Address) -> Ref {
        // SAFETY: `frame_new` has pinned it.
        unsafe { self.unpin(frame) };
        self.tag(frame)
    }

    fn disable_collection(&mut self) {
        heap().disabled += 1;
    }

    fn enable_collection(&mut self) {
        heap().enable("rootward_enable_collection");
    }

    fn malloc(&mut self, bytes: usize) -> Address {
        let memory = super::calloc(1, bytes.max(1));
        if memory != 0 {
            heap().roots.untyped.insert(memory, memory + bytes / WORD * WORD);
        }
        memory
    }

    unsafe fn free(&mut self, memory: Address) {
        heap().roots.untyped.remove(&memory);
        // SAFETY: the program passes null or what `malloc` gave.
        unsafe { super::free(memory) };
    }

    fn collect(&mut self) {
        // An object whose finalizer is due keeps others alive.
        self.run_finalizers();
        mutator::while_running(|thread| world::collect(thread, Cause::Request));
        self.run_finalizers();
    }

    fn collect_cycles(&mut self) -> i64 {
        self.collect();
        0
    }

    fn tag(&mut self, address: Ref) -> Ref {
        tagging().tagged(address)
    }

    fn address(&mut self, word: Ref) -> Address {
        tagging().address(word)
    }

    #[inline]
    unsafe fn load(&mut self, object: Ref, index: usize) -> Ref {
        running();
        // SAFETY: the program passes an object with such a word.
        unsafe { field(object, index) }.load(Ordering::Acquire)
    }

    unsafe fn store(&mut self, object: Ref, index: usize, value: Ref) {
        // SAFETY: the program passes an object with such a word.
        let (thread, slot) = (running(), unsafe { field(object, index) });
        slot.store(value, Ordering::Release);
        if thread.logs(slot.as_ptr() as usize, tagging().word_address(value)) {
            barrier::remember(slot.as_ptr() as usize);
        }
    }

    fn handle_new(&mut self, value: Ref) -> Handle {
        let heap = &mut *running_heap();
        let handle = heap.roots.handles.allocate();
        heap.shade(value);
        // SAFETY: it has just been allocated.
        unsafe { heap.roots.handles.set(handle, value, heap.is_in_place() || heap.spaces.is_young(value)) };
        handle.cast()
    }

    unsafe fn handle_get(&mut self, handle: ConstHandle) -> Ref {
        running();
        // SAFETY: a live handle starts with its word, and no collection runs while this thread does.
        unsafe { *handle }
    }

    unsafe fn handle_set(&mut self, handle: Handle, value: Ref) {
        let heap = &mut *running_heap();
        heap.shade(value);
        // SAFETY: the program passes a live handle.
        unsafe {
            heap.roots.handles.set(handle.cast(), value, heap.is_in_place() || heap.spaces.is_young(value))
        };
    }

    unsafe fn handle_free(&mut self, handle: Handle) {
        if !handle.is_null() {
            // SAFETY: the program passes a live handle.
            unsafe { heap().roots.handles.free(handle.cast()) };
        }
    }

    unsafe fn pin(&mut self, word: Ref) -> Address {
        let heap = &mut *running_heap();
        if let Some(object) = object_at(heap, word) {
            heap.roots.pin(object, heap.is_in_place() || heap.spaces.is_young_object(object));
            heap.shade(heap.spaces.decoder.tags.tagged(object.payload()));
            heap.spaces.expose(object);
        }
        heap.spaces.decoder.tags.untagged(word)
    }

    unsafe fn unpin(&mut self, address: Address) {
        let heap = &mut *heap();
        if let Some(object) = object_at(heap, address)
            && !heap.roots.unpin(object)
        {
            fatal!("rootward_unpin({address:#x}): that object is not pinned");
        }
    }

    unsafe fn add_roots(&mut self, start: *mut Ref, count: usize) {
        // SAFETY: the program keeps the words until it removes them.
        unsafe { heap().roots.registry.add_region(Region::of_references(start, count)) };
    }

    unsafe fn remove_roots(&mut self, start: *mut Ref) {
        heap().roots.registry.remove_region(start);
    }

    unsafe fn ephemeron_new(&mut self, key: Ref, value: Ref) -> Ref {
        // SAFETY: the thread is the caller and running, and each use is over before the next.
        let arguments = || unsafe { &mut running().private().arguments };
        let first = arguments().len();
        arguments().extend([key, value]);
        let ephemeron = allocate::object(Header::ephemeron());
        arguments()
            .drain(first..)
            .take(2)
            .enumerate()
            .for_each(|(index, word)| ephemeron.slot(index).set(word));
        self.tag(ephemeron.payload())
    }

    unsafe fn ephemeron_key(&mut self, ephemeron: Ref) -> Ref {
        // SAFETY: the program passes an ephemeron.
        unsafe { ephemeron_word(ephemeron, 0) }
    }

    unsafe fn ephemeron_value(&mut self, ephemeron: Ref) -> Ref {
        // SAFETY: as above.
        unsafe { ephemeron_word(ephemeron, 1) }
    }

    unsafe fn set_finalizer(&mut self, word: Ref, finalizer: Option<Finalizer>, data: Data) {
        let heap = &mut *running_heap();
        if let Some(object) = object_at(heap, word) {
            heap.finalizers.set(object, heap.spaces.is_young_object(object), word, finalizer, data);
            heap.taken_bytes += FINALIZER_BYTES;
        }
    }

    fn run_finalizers(&mut self) -> usize {
        mutator::while_running(|_| {
            let due = std::iter::from_fn(|| running_heap().finalizers.pop());
            // SAFETY: each is run as soon as it has been taken.
            let calls = due.map(|finalizer| unsafe { finalizer.run() });
            calls.fold(0, |count, ()| count + 1)
        })
    }

    unsafe fn identity_hash(&mut self, word: Ref) -> u64 {
        let spaces = &running_heap().spaces;
        match spaces.referent(word) {
            Some(object) => object.hash(spaces.salt(object)),
            None => object::scramble(word as u64),
        }
    }

    unsafe fn enter(&mut self, entry: *mut Entry) {
        let thread = Thread::current();
        let entered = Entered { outer: mutator::enter(thread), frames: thread.frames.get() };
        // SAFETY: the program's entry is large enough, as asserted above.
        unsafe { entry.cast::<Entered>().write(entered) };
    }

    unsafe fn leave(&mut self, entry: *const Entry) {
        // SAFETY: `enter` wrote it.
        let Entered { outer, frames } = unsafe { *entry.cast::<Entered>() };
        Thread::current().frames.set(frames);
        outer.into_iter().for_each(mutator::leave);
    }

    unsafe fn call_blocking(&mut self, function: Callback, data: Data) {
        struct Resume;
        impl Drop for Resume {
            fn drop(&mut self) {
                foreign::return_in();
            }
        }
        let mut spare_words = Cleanup::UNUSED;
        let _resume = if Thread::current().state.is(Status::Running) {
            foreign::call_out(Thread::current().anchor(), &raw mut spare_words as usize);
            Some(Resume)
        } else {
            None
        };
        // SAFETY: the program gave this function for this data.
        unsafe { function(data) };
    }

    fn fiber_new(&mut self) -> Fiber {
        let fiber = Box::into_raw(Box::default());
        heap().roots.stacks.add_fiber(fiber);
        fiber.cast()
    }

    unsafe fn fiber_switch(&mut self, from: Fiber, swap: Callback, data: Data) {
        let (from, outer) = (from.cast::<roots::Fiber>(), mutator::enter(Thread::current()));
        // SAFETY: the program passes a live fiber and its own function. The thread is running at both
        // exchanges of stacks, though it may be another thread at the second.
        unsafe {
            if !std::mem::replace(&mut (*from).is_active, true) {
                heap().roots.stacks.activate(from);
            }
            std::mem::swap(&mut (*from).stack, &mut Thread::current().private().stack);
            ((*from).stack.suspension.anchor, (*from).stack.has_run) = (Thread::current().anchor(), true);
            let frames = Thread::current().frames.take();
            #[cfg(not(portable))]
            arch::save_registers();
            longjmp::with_empty_list(|| arch::call_as_first_frame(data, swap));
            Thread::current().frames.set(frames);
            std::mem::swap(&mut (*from).stack, &mut running().private().stack);
            // A fiber that has ended by returning has left its own there.
            (*from).stack.clear();
        }
        outer.into_iter().for_each(mutator::leave);
    }

    unsafe fn fiber_free(&mut self, fiber: Fiber) {
        if heap().roots.stacks.remove_fiber(fiber.cast()) {
            // SAFETY: `fiber_new` made the box, and no collection can find it now.
            drop(unsafe { Box::from_raw(fiber.cast::<roots::Fiber>()) });
        }
    }

    unsafe fn write_snapshot(&mut self, path: *const c_char) -> c_int {
        mutator::while_running(|thread| {
            // SAFETY: the program passes a string.
            let path = thread.in_runtime(|| unsafe { snapshot::path_from_c(path) });
            c_int::from(inspect::write_snapshot(thread, &path)) - 1
        })
    }

    fn report_external_memory(&mut self, change: i64) {
        let (thread, heap) = (Thread::current(), &mut *heap());
        heap.external_bytes = heap.external_bytes.saturating_add_signed(change as isize);
        heap.is_pause_due |= heap.policy.note_external(heap.external_bytes);
        if heap.is_pause_due && thread.state.is(Status::Running) {
            heap.retire_buffer(thread);
        }
    }
}
