//! Allocation, once a thread's allocation buffer has run out or is too small.
//!
//! The out-of-memory hook may unwind or `longjmp` through these frames, so they own nothing.

use std::sync::atomic::Ordering::Relaxed;

use rootward_platform::os::allocator;
use rootward_platform::os::process::keeping_errno;

use super::{inspect, running, world};
use crate::limit::{call_oom_hook, out_of_memory};
use crate::observe::snapshot;
use crate::settings::{Stress, settings};
use crate::tracing::collector::{Cause, Claim, Heap, heap};
use crate::tracing::object::{self, Header, Object, WORD, flag};
use crate::tracing::spaces::cells::Cells;
use crate::tracing::spaces::chunk::{BLOCK, Class};
use crate::tracing::spaces::nursery::MAX_YOUNG_BYTES;
use crate::tracing::spaces::old::HUGE_BYTES;
use crate::tracing::threads::{Private, Thread};
use crate::tracing::tracer::{helpers, marker};

/// Enough for the hook to make an exception, and for its handler to report it.
const GRACE_BYTES: usize = 8 * BLOCK;

/// What an allocation does if even a full collection leaves no room.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnFailure {
    /// After the hook has had its chance.
    Exit,
    Return,
}

/// A zeroed object.
#[inline]
pub fn object(header: Header) -> Object {
    let (thread, bytes) = (running(), header.bytes());
    if bytes > MAX_YOUNG_BYTES {
        return fixed_object(header);
    }
    let start = thread.take(bytes).unwrap_or_else(|| refill(bytes));
    // SAFETY: the buffer is this thread's.
    let object = unsafe { Object::at(start) };
    object.set_header(header);
    object
}

/// A zeroed object that never moves.
#[inline(never)]
pub fn fixed_object(header: Header) -> Object {
    let bytes = header.bytes();
    let take = |heap: &mut Heap| heap.take_fixed(header.with(flag::FIXED));
    let object = retry(running(), bytes, bytes, OnFailure::Exit, take).expect("a failure exits");
    if bytes < HUGE_BYTES {
        // SAFETY: the object is new.
        unsafe { object::fill(object.payload()..object.address() + bytes, 0) };
    }
    count_for_profile(running(), object.address(), bytes);
    object
}

/// An object of a size class, zeroed unless it is atomic. It fails if memory has run out.
#[inline(always)]
pub fn cell(class: Class) -> Option<Object> {
    listed_cell(class).or_else(|| refill_cells(running(), class))
}

/// The same if compiled code could have taken one.
#[inline(always)]
pub fn listed_cell(class: Class) -> Option<Object> {
    // SAFETY: the lists are the calling thread's, and it is running.
    unsafe { (running().free_lists.get() as *mut Cells).as_mut() }?.pop(class)
}

#[inline(never)]
fn refill_cells(thread: &'static Thread, class: Class) -> Option<Object> {
    let is_stressed = settings().stress != Stress::Off;
    let take = || {
        // SAFETY: the thread is the caller, and running.
        let cells = unsafe { thread.private() }.cells.as_mut()?;
        cells.pop(class).or_else(|| cells.refill(class, is_stressed).then(|| cells.pop(class))?)
    };
    let at_hand = (!is_stressed).then(Claim::take).and_then(|_claim| take());
    let object = at_hand.or_else(|| {
        retry(thread, class.bytes(), 0, OnFailure::Return, |heap| {
            loop {
                if let Some(object) = take() {
                    break Some(object);
                }
                // SAFETY: the thread is the caller, and running.
                let Private { cells, sampler, .. } = unsafe { thread.private() };
                let cells = cells.get_or_insert_default();
                // A profile must see each allocation.
                thread.free_lists.set(if sampler.is_some() { 0 } else { cells.address() });
                heap.take_cells(cells, class)?;
            }
        })
    })?;
    count_for_profile(thread, object.address(), class.bytes());
    Some(object)
}

/// A zeroed object whose payload is 16-aligned, in a heap where nothing moves. It fails if memory has run out.
#[inline(always)]
pub fn aligned_object(header: Header) -> Option<Object> {
    let thread = running();
    let is_aligned = thread.buffer().start & WORD != 0;
    let Some(start) = is_aligned.then(|| thread.take(header.bytes())).flatten() else {
        return padded_object(thread, header);
    };
    // SAFETY: the buffer is this thread's.
    let object = unsafe { Object::at(start) };
    object.set_header(header);
    Some(object)
}

#[inline(never)]
fn padded_object(thread: &'static Thread, header: Header) -> Option<Object> {
    // The spare word goes before the object or after it, as an object with no payload.
    let bytes = header.bytes() + WORD;
    if header.bytes() >= HUGE_BYTES {
        let object = retry(thread, bytes, bytes, OnFailure::Return, |heap| heap.take_fixed(header))?;
        count_for_profile(thread, object.address(), header.bytes());
        return Some(object);
    }
    // SAFETY: the thread is the caller, and running.
    unsafe { thread.restore_limit() };
    let start = (thread.take(bytes))
        .or_else(|| next_hole(thread, bytes))
        .or_else(|| refill_from_heap(thread, bytes, OnFailure::Return))?;
    let filler = if start % (2 * WORD) == 0 { start } else { start + bytes - WORD };
    // SAFETY: the memory is this thread's.
    let [filler, object] = [filler, start | WORD].map(|address| unsafe { Object::at(address) });
    filler.set_header(Header::record(0, 0));
    object.set_header(header);
    count_for_profile(thread, object.address(), header.bytes());
    Some(object)
}

/// Gives the thread a new allocation buffer, and takes `bytes` from it.
#[inline(never)]
pub extern "C-unwind" fn refill(bytes: usize) -> usize {
    let thread = running();
    // SAFETY: the thread is the caller, and running.
    if unsafe { thread.private() }.sampler.is_some() {
        refill_for_profile(thread, bytes)
    } else {
        refill_plainly(thread, bytes)
    }
}

/// The buffer may not be used up at all, but have had its limit lowered to the next byte that is to be sampled.
#[inline(never)]
fn refill_for_profile(thread: &'static Thread, bytes: usize) -> usize {
    // SAFETY: the thread is the caller, and running.
    unsafe { thread.restore_limit() };
    let start = thread.take(bytes).unwrap_or_else(|| refill_plainly(thread, bytes));
    count_for_profile(thread, start, bytes);
    start
}

/// Counts an allocation that did not come from within the buffer's limit, and may sample it.
fn count_for_profile(thread: &Thread, start: usize, bytes: usize) {
    // SAFETY: the thread is the caller, and running.
    let weight = unsafe { thread.count_for_profile(bytes) };
    if weight > 0 {
        thread.in_runtime(|| heap().samples.add(start..start + bytes, weight));
    }
}

#[inline(always)]
fn refill_plainly(thread: &'static Thread, bytes: usize) -> usize {
    let start = next_hole(thread, bytes).or_else(|| refill_from_heap(thread, bytes, OnFailure::Exit));
    start.expect("a failure exits")
}

/// While objects are pretenured, the buffer is a hole of the old generation, and the next is found with no lock.
#[inline(always)]
fn next_hole(thread: &Thread, bytes: usize) -> Option<usize> {
    if thread.buffer().end == 0 || thread.young().contains(thread.buffer().start) {
        return None;
    }
    let _claim = Claim::take();
    // SAFETY: the thread is the caller, and running.
    let allocator = unsafe { &mut thread.private().allocator };
    thread.return_buffer(allocator);
    let start = allocator.take(bytes, true)?.address();
    thread.replace_buffer(start + bytes..allocator.current().limit);
    Some(start)
}

#[inline(never)]
fn refill_from_heap(thread: &'static Thread, bytes: usize, on_failure: OnFailure) -> Option<usize> {
    let buffer = retry(thread, bytes, 0, on_failure, |heap| {
        heap.retire_buffer(thread);
        if !heap.is_pretenuring {
            return heap.take_young(bytes).map(|buffer| (buffer, false));
        }
        // SAFETY: the thread is the caller, and running.
        let allocator = unsafe { &mut thread.private().allocator };
        loop {
            if let Some(object) = allocator.take(bytes, false) {
                break Some((object.address()..allocator.current().limit, true));
            }
            heap.take_region(allocator, bytes)?;
        }
    });
    let (buffer, is_on_loan) = buffer?;
    // Zeroing a block just before its use also brings it into the cache.
    // SAFETY: the buffer is this thread's, and holds nothing yet.
    unsafe { object::fill(buffer.clone(), 0) };
    // Under stress, the next allocation must come back here.
    if !is_on_loan || settings().stress == Stress::Off {
        thread.replace_buffer(buffer.start + bytes..buffer.end);
    }
    Some(buffer.start)
}

/// Does the thread's share of a marking. It is no safepoint, so what the thread has been given stays its own.
fn mark(thread: &Thread, budget: usize) {
    let _claim = Claim::take();
    helpers::start_wanted();
    // SAFETY: the thread is the caller, and running.
    marker::work(unsafe { &mut thread.private().marking }, budget, false);
}

fn is_stress_due(thread: &Thread) -> bool {
    // SAFETY: the thread is the caller, and running.
    let left = unsafe { &mut thread.private().unstressed };
    *left = left.checked_sub(1).unwrap_or(settings().stress_interval - 1);
    *left == 0
}

/// Repeats `attempt` after a pause, then after a full collection, and then after the hook.
fn retry<T>(
    thread: &'static Thread,
    bytes: usize,
    old_bytes: usize,
    on_failure: OnFailure,
    mut attempt: impl FnMut(&mut Heap) -> Option<T>,
) -> Option<T> {
    let mut memory = None;
    retry_until(thread, bytes, old_bytes, on_failure, &mut |heap| attempt(heap).map(|it| memory = Some(it)));
    memory
}

#[inline(never)]
fn retry_until(
    thread: &'static Thread,
    bytes: usize,
    old_bytes: usize,
    on_failure: OnFailure,
    attempt: &mut dyn FnMut(&mut Heap) -> Option<()>,
) {
    #[cfg(portable)]
    thread.in_runtime(inspect::start);
    keeping_errno(|| {
        let mut failures = 0;
        if settings().stress != Stress::Off && is_stress_due(thread) && heap().disabled == 0 {
            failures += usize::from(world::try_collect(thread, Cause::Allocation(old_bytes)));
        }
        loop {
            thread.has_allocated.store(true, Relaxed);
            let mut locked = heap();
            if (failures > 0 || !locked.wants_pause(old_bytes)) && attempt(&mut locked).is_some() {
                let budget = locked.marking_due(bytes);
                drop(locked);
                if budget > 0 {
                    mark(thread, budget);
                }
                return;
            }
            drop(locked);
            match failures {
                // Another thread's collection may serve as well.
                0 if !world::try_collect(thread, Cause::Allocation(old_bytes)) => continue,
                0 => {}
                1 => world::collect(thread, Cause::OutOfMemory),
                2 if on_failure == OnFailure::Return => {
                    thread
                        .in_runtime(snapshot::at_first_failure)
                        .inspect(|path| _ = inspect::write_snapshot(thread, path));
                    return;
                }
                2 => {
                    thread
                        .in_runtime(snapshot::before_hook)
                        .inspect(|path| _ = inspect::write_snapshot(thread, path));
                    heap().grace_bytes = GRACE_BYTES;
                    call_oom_hook(bytes);
                    heap().grace_bytes = 0;
                    world::collect(running(), Cause::OutOfMemory);
                }
                _ => {
                    let is_at_limit = heap().is_at_limit(bytes);
                    inspect::before_giving_up(thread);
                    if is_at_limit { out_of_memory(bytes) } else { allocator::refused(bytes) }
                }
            }
            failures += 1;
        }
    })
}
