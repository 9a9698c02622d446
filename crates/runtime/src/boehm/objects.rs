//! Allocation, and what can be asked of an address.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{expect_object, finalization, give};
use crate::Shape;
use crate::limit::{MAX_OBJECT_BYTES, out_of_memory};
use crate::tracing::collector::heap;
use crate::tracing::mutator::{allocate, lookup, running};
use crate::tracing::object::{Header, Object, WORD, flag};
use crate::tracing::spaces::chunk::Class;
use crate::tracing::spaces::directory::Area;
use crate::tracing::spaces::{LONG_HOLE, cards};

/// What every object is aligned to.
const GRANULE: usize = 2 * WORD;
const MAX_SLACK: usize = 4 << 10;
const EINVAL: c_int = 22;
const ENOMEM: c_int = 12;

type OomFunction = unsafe extern "C-unwind" fn(bytes: usize) -> usize;
static OOM_FUNCTION: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
enum Layout {
    /// Any word may be a pointer.
    Ambiguous,
    Atomic,
    Typed(&'static Shape),
}

#[inline(always)]
fn new_object(layout: Layout, bytes: usize) -> Option<Object> {
    finalization::run_automatically();
    if !matches!(layout, Layout::Typed(_))
        && let Some(class) = Class::of(bytes, matches!(layout, Layout::Atomic))
    {
        return allocate::cell(class);
    }
    // With its header, an object is a whole number of granules.
    let words = Some(bytes).filter(|&bytes| bytes <= MAX_OBJECT_BYTES)?.div_ceil(WORD);
    match layout {
        Layout::Ambiguous => allocate::aligned_object(Header::references(words | 1)),
        Layout::Atomic => allocate::aligned_object(Header::plain(words | 1)),
        Layout::Typed(shape) => allocate::aligned_object(Header::shaped(words.max(1).next_multiple_of(2)))
            .inspect(|object| object.set_shape(shape)),
    }
}

extern "C-unwind" fn return_null(_: usize) -> usize {
    0
}

fn oom_function() -> OomFunction {
    match OOM_FUNCTION.load(Relaxed) {
        0 => return_null,
        // SAFETY: `set_oom_fn` stored such a function.
        address => unsafe { std::mem::transmute::<usize, OomFunction>(address) },
    }
}

/// The address of a new object, or else whatever the program's function for a lack of memory gives.
fn or_oom(object: Option<Object>, bytes: usize) -> usize {
    // SAFETY: the program gave the function for this purpose.
    object.map_or_else(|| unsafe { oom_function()(bytes) }, Object::payload)
}

#[inline(never)]
fn allocate(layout: Layout, bytes: usize) -> usize {
    or_oom(new_object(layout, bytes), bytes)
}

fn make_uncollectable(object: &Object) {
    lookup::running_heap().roots.make_uncollectable(*object);
}

/// # Safety
/// The bytes can be read.
unsafe fn copy_text(text: *const c_char, bytes: usize) -> usize {
    let copy = allocate(Layout::Atomic, bytes + 1);
    if copy != 0 {
        // SAFETY: the caller's obligation, and the copy is longer by one.
        unsafe {
            (copy as *mut c_char).copy_from_nonoverlapping(text, bytes);
            (copy as *mut c_char).add(bytes).write(0);
        }
    }
    copy
}

/// A buffer that grows by small steps should not be copied at each. The slack is zeroed at each, so it is short.
fn with_slack(bytes: usize, room: usize) -> usize {
    let is_creeping = bytes > room && bytes - room < room / 8 && Class::of(bytes, false).is_none();
    if is_creeping { bytes + (room / 8).min(MAX_SLACK) } else { bytes }
}

/// The usual case of [`reallocate`], in which a list has a larger cell at hand.
///
/// # Safety
/// As for that.
#[inline(always)]
unsafe fn grow_cell(address: usize, bytes: usize) -> Option<Object> {
    // SAFETY: the caller's obligation.
    let old = unsafe { lookup::allocated(address) }?;
    let header = Some(old.header()).filter(|header| header.is_array() && bytes > header.words() * WORD)?;
    let new = allocate::listed_cell(Class::of(bytes, header.is_plain())?)?;
    // Few words are copied, so a call would cost more.
    (0..header.words()).for_each(|index| new.slot(index).set(old.slot(index).get()));
    Some(new)
}

/// # Safety
/// The address is null, or an allocation has given it.
#[inline(never)]
unsafe fn reallocate(address: usize, bytes: usize) -> usize {
    if address == 0 {
        return allocate(Layout::Ambiguous, bytes);
    }
    // SAFETY: the caller's obligation.
    let old = unsafe { lookup::allocated(address) }.unwrap_or_else(|| expect_object(address, "GC_realloc"));
    let (header, room) = (old.header(), old.payload() + old.payload_bytes() - address);
    if bytes > room / 2 && bytes <= room {
        // SAFETY: the program has given up the rest of the object.
        unsafe {
            ((address + bytes) as *mut u8).write_bytes(0, if header.is_plain() { 0 } else { room - bytes })
        };
        return address;
    }
    let (mut new, is_uncollectable) = (0, header.has_any(flag::PINNED) && heap().roots.is_uncollectable(old));
    if bytes > 0 {
        let untyped = if header.is_plain() { Layout::Atomic } else { Layout::Ambiguous };
        let object = new_object(old.shape().map_or(untyped, Layout::Typed), with_slack(bytes, room));
        object.iter().filter(|_| is_uncollectable).for_each(make_uncollectable);
        new = or_oom(object, bytes);
        if new == 0 {
            return 0;
        }
        // SAFETY: both objects have so many bytes.
        unsafe { (new as *mut u8).copy_from_nonoverlapping(address as *const u8, bytes.min(room)) };
        if !header.is_plain() && bytes >= LONG_HOLE {
            cards::dirty(new..new + bytes.min(room));
        }
    }
    // The old object is left to the collector, since a program that still reads it gets away with that on Boehm.
    if is_uncollectable {
        heap().roots.make_collectable(old);
    }
    new
}

exports! {
    feature = "export-tracing", prefix = "rootward_gc_";

    extern "C-unwind" fn malloc(bytes: usize) -> usize {
        allocate(Layout::Ambiguous, bytes)
    }

    extern "C-unwind" fn malloc_atomic(bytes: usize) -> usize {
        allocate(Layout::Atomic, bytes)
    }

    extern "C-unwind" fn malloc_uncollectable(bytes: usize) -> usize {
        or_oom(new_object(Layout::Ambiguous, bytes).inspect(make_uncollectable), bytes)
    }

    extern "C-unwind" fn malloc_atomic_uncollectable(bytes: usize) -> usize {
        or_oom(new_object(Layout::Atomic, bytes).inspect(make_uncollectable), bytes)
    }

    extern "C-unwind" fn memalign(alignment: usize, bytes: usize) -> usize {
        let alignment = alignment.max(GRANULE);
        allocate(Layout::Ambiguous, bytes.max(1).saturating_add(alignment - GRANULE)).next_multiple_of(alignment)
    }

    extern "C-unwind" fn posix_memalign(result: usize, alignment: usize, bytes: usize) -> c_int {
        if !alignment.is_power_of_two() || alignment < WORD {
            return EINVAL;
        }
        // SAFETY: the program passes a place for the result.
        unsafe {
            let address = memalign(alignment, bytes);
            give(result, address);
            if address == 0 { ENOMEM } else { 0 }
        }
    }

    extern "C-unwind" fn strdup(text: *const c_char) -> usize {
        // SAFETY: the program passes a C string or null.
        unsafe { if text.is_null() { 0 } else { copy_text(text, CStr::from_ptr(text).count_bytes()) } }
    }

    extern "C-unwind" fn strndup(text: *const c_char, most: usize) -> usize {
        // SAFETY: the program passes so many bytes, or a shorter C string.
        unsafe { copy_text(text, (0..most).take_while(|&index| *text.add(index) != 0).count()) }
    }

    extern "C" fn make_descriptor(bitmap: *const u64, words: usize) -> &'static Shape {
        // SAFETY: the program passes a bit for each word.
        unsafe { Shape::from_c(words, bitmap, 0, std::ptr::null()) }
    }

    extern "C-unwind" fn malloc_explicitly_typed(bytes: usize, shape: &'static Shape) -> usize {
        allocate(Layout::Typed(shape), bytes)
    }

    extern "C-unwind" fn calloc_explicitly_typed(count: usize, bytes: usize, shape: &'static Shape) -> usize {
        let is_aligned = bytes > 0 && bytes.is_multiple_of(WORD);
        let layout = if is_aligned { Layout::Typed(shape.repeated(bytes / WORD)) } else { Layout::Ambiguous };
        allocate(layout, count.saturating_mul(bytes))
    }

    extern "C-unwind" fn realloc(address: usize, bytes: usize) -> usize {
        // SAFETY: the program passes what an allocation gave, or null.
        unsafe { grow_cell(address, bytes).map_or_else(|| reallocate(address, bytes), Object::payload) }
    }

    // A small object waits for the collector to find it dead, which costs less than to list it.
    extern "C" fn free(address: usize) {
        // SAFETY: the program passes what an allocation gave, or null.
        let found = unsafe { lookup::allocated(address) };
        let Some(object) = found.or_else(|| lookup::own_or_published(address)) else { return };
        let is_large = object.bytes() >= LONG_HOLE;
        if is_large || object.header().has_any(flag::PINNED) || finalization::HAS_ANY.load(Relaxed) {
            let heap = &mut *heap();
            heap.roots.make_collectable(object);
            heap.ordered.set(object, None);
            heap.freed.extend(is_large.then_some(object));
        }
    }

    extern "C" fn base(address: usize) -> usize {
        lookup::object(address).map_or(0, Object::payload)
    }

    extern "C" fn size(address: usize) -> usize {
        lookup::object(address).map_or(0, Object::payload_bytes)
    }

    extern "C" fn is_heap_ptr(address: usize) -> c_int {
        Area::of(address).is_some().into()
    }

    extern "C" fn same_obj(derived: usize, base: usize) -> usize {
        if lookup::object(derived) != lookup::object(base) {
            fatal!("GC_same_obj: {derived:#x} and {base:#x} are not in the same object");
        }
        derived
    }

    extern "C" fn end_stubborn_change(address: usize) {
        lookup::object(address).into_iter().for_each(|object| cards::dirty(object.range()));
    }

    extern "C" fn ptr_store_and_dirty(slot: usize, value: usize) {
        running();
        // SAFETY: the program passes a word to store to.
        unsafe { give(slot, value) };
    }

    extern "C" fn set_oom_fn(function: usize) {
        OOM_FUNCTION.store(function, Relaxed);
    }

    extern "C" fn get_oom_fn() -> OomFunction {
        oom_function()
    }

    extern "C" fn abort_on_oom() {
        out_of_memory(1)
    }
}
