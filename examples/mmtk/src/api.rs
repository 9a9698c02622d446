//! The calls of `rootward.h` that allocate, collect and manage threads. The header is their contract.

use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::{LazyLock, Mutex};

use mmtk::util::ObjectReference;

use crate::binding::{heap, threads};
use crate::object::{Layout, Shape, WORD};
use crate::roots::{Anchor, rootward_roots_capture};

fn intern(shape: Shape) -> &'static Shape {
    static SHAPES: LazyLock<Mutex<HashSet<&Shape>>> = LazyLock::new(Mutex::default);
    let mut shapes = SHAPES.lock().expect("a panic aborts");
    let shape = shapes.get(&shape).copied().unwrap_or_else(|| Box::leak(Box::new(shape)));
    shapes.insert(shape);
    shape
}

#[unsafe(no_mangle)]
extern "C" fn rootward_alloc(bytes: usize, mask: u64) -> ObjectReference {
    let long_record = || {
        let head = Vec::from_iter((0..(bytes / WORD).min(64)).map(|word| mask >> word & 1 != 0));
        let rest = bytes.div_ceil(WORD) - head.len();
        Layout::shaped(intern(Shape { head, element: vec![false] }), rest)
    };
    heap::allocate(Layout::record(bytes, mask).unwrap_or_else(long_record), false)
}

#[unsafe(no_mangle)]
extern "C" fn rootward_alloc_refs(count: usize) -> ObjectReference {
    heap::allocate(Layout::refs(count), false)
}

#[unsafe(no_mangle)]
extern "C" fn rootward_alloc_bytes(bytes: usize) -> ObjectReference {
    heap::allocate(Layout::bytes(bytes), false)
}

#[unsafe(no_mangle)]
extern "C" fn rootward_alloc_buffer(bytes: usize) -> ObjectReference {
    heap::allocate(Layout::bytes(bytes), true)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rootward_shape_new(
    head_words: usize,
    head_refs: *const u64,
    element_words: usize,
    element_refs: *const u64,
) -> *const c_void {
    let read = |words, mask: *const u64| {
        // SAFETY: a mask that is not null has a bit for each word.
        (0..words)
            .map(|word: usize| !mask.is_null() && unsafe { *mask.add(word / 64) } >> (word % 64) & 1 != 0)
            .collect()
    };
    let shape = Shape { head: read(head_words, head_refs), element: read(element_words, element_refs) };
    std::ptr::from_ref(intern(shape)).cast()
}

#[unsafe(no_mangle)]
extern "C" fn rootward_alloc_shaped(shape: &'static Shape, elements: usize) -> ObjectReference {
    heap::allocate(Layout::shaped(shape, elements), false)
}

#[unsafe(no_mangle)]
extern "C" fn rootward_collect() {
    heap::collect(true);
}

#[unsafe(no_mangle)]
extern "C" fn rootward_collect_cycles() -> i64 {
    heap::collect(true);
    0
}

#[unsafe(no_mangle)]
extern "C" fn rootward_keep_alive(_: usize) {}

#[unsafe(no_mangle)]
extern "C" fn rootward_enter(entry: &mut [Anchor; 2]) {
    threads::rootward_abi_enter(entry);
}

#[unsafe(no_mangle)]
extern "C" fn rootward_leave(entry: &[Anchor; 2]) {
    threads::rootward_abi_leave(entry);
}

#[unsafe(no_mangle)]
extern "C" fn rootward_call_blocking(function: extern "C" fn(*mut c_void), data: *mut c_void) {
    let mut anchor = [0; 4];
    rootward_roots_capture(&mut anchor);
    threads::suspend(&anchor);
    function(data);
    threads::rootward_abi_resume();
}
