//! Collection, roots, settings and statistics.

use std::ffi::{c_int, c_uint, c_ulong};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{finalization, give};
use crate::limit;
use crate::tracing::collector::{Cause, heap, trust};
use crate::tracing::mutator::{running, world};
use crate::tracing::object::WORD;

/// The release of Boehm's collector whose interface this is.
const VERSION: c_uint = 0x08_02_02;
const TIME_UNLIMITED: c_ulong = 999_999;
/// With Boehm's default divisor of 3, this gives our default growth.
const GROWTH_TIMES_DIVISOR: usize = 180;

static WARN_FUNCTION: AtomicUsize = AtomicUsize::new(0);

/// The first words of `GC_prof_stats_s`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Statistics {
    heap_bytes: usize,
    free_bytes: usize,
    unmapped_bytes: usize,
    bytes_since_collection: usize,
    bytes_before_collection: usize,
    /// Only the program sets this, by a call that is refused.
    non_gc_bytes: usize,
    collections: usize,
}

fn statistics() -> Statistics {
    let heap = &mut *heap();
    let allocated = heap.allocated_bytes();
    let before = heap.figures.allocated_before_pause.min(allocated);
    // Vacant memory beyond the limit is of no use.
    let heap_bytes = heap.spaces.old.capacity().min(limit::max_heap());
    Statistics {
        heap_bytes,
        free_bytes: heap_bytes.saturating_sub(heap.spaces.old.used_bytes()),
        // What has been given back is not counted in the other two either.
        unmapped_bytes: 0,
        bytes_since_collection: allocated - before,
        bytes_before_collection: before,
        non_gc_bytes: 0,
        collections: heap.figures.pauses,
    }
}

exports! {
    feature = "export-tracing", prefix = "rootward_gc_";

    // The heap is ready before `main`. This is also each call that asks for what is always so.
    extern "C" fn init() {
        running();
    }

    // Each question whose answer is always yes.
    extern "C" fn is_init_called() -> c_int {
        1
    }

    extern "C" fn get_version() -> c_uint {
        VERSION
    }

    extern "C-unwind" fn gcollect() {
        world::collect(running(), Cause::Request);
        finalization::run_automatically();
    }

    // A collection is never given up halfway, so the function is asked only at first.
    extern "C-unwind" fn try_to_collect(should_stop: unsafe extern "C-unwind" fn() -> c_int) -> c_int {
        // SAFETY: the program gave the function for this purpose.
        unsafe {
            let collects = is_disabled() == 0 && should_stop() == 0;
            if collects {
                gcollect();
            }
            collects.into()
        }
    }

    extern "C" fn collect_a_little() -> c_int {
        let has_work = || Some(heap()).is_some_and(|heap| heap.disabled == 0 && heap.cycle.is_marking());
        if has_work() {
            world::collect(running(), Cause::Allocation(0));
        }
        has_work().into()
    }

    extern "C" fn disable() {
        heap().disabled += 1;
    }

    extern "C" fn enable() {
        heap().enable("GC_enable");
    }

    extern "C" fn is_disabled() -> c_int {
        (heap().disabled > 0).into()
    }

    extern "C" fn add_roots(start: usize, end: usize) {
        let untyped = &mut heap().roots.untyped;
        let known = untyped.entry(start.next_multiple_of(WORD)).or_default();
        *known = (*known).max(end / WORD * WORD);
    }

    extern "C" fn remove_roots(start: usize, end: usize) {
        heap().roots.untyped.retain(|&first, &mut last| first < start || last > end);
    }

    extern "C" fn exclude_static_roots(start: usize, end: usize) {
        heap().roots.excluded.push(start..end);
    }

    extern "C" fn clear_exclusion_table() {
        heap().roots.excluded.clear();
    }

    extern "C" fn set_max_heap_size(bytes: usize) {
        limit::set_max_heap(bytes);
    }

    // The heap maps memory as it needs it, so what is left is not to collect before it has that size.
    extern "C" fn expand_hp(bytes: usize) -> c_int {
        let heap = &mut *heap();
        let size = heap.bytes().saturating_add(bytes);
        if size <= limit::max_heap() {
            heap.policy.expect_size(size);
        }
        (size <= limit::max_heap()).into()
    }

    extern "C" fn set_free_space_divisor(divisor: usize) {
        limit::GROWTH.set((GROWTH_TIMES_DIVISOR / divisor.max(1)).max(1));
    }

    extern "C" fn get_free_space_divisor() -> usize {
        (GROWTH_TIMES_DIVISOR / limit::growth_percent().max(1)).max(1)
    }

    extern "C" fn set_time_limit(milliseconds: c_ulong) {
        limit::PAUSE_TARGET.set(milliseconds.min(TIME_UNLIMITED) as usize * 1000);
    }

    extern "C" fn get_time_limit() -> c_ulong {
        (limit::pause_microseconds() / 1000) as c_ulong
    }

    // How many minor collections there are between markings follows from what survives, unless there are to be none.
    extern "C" fn set_full_freq(partial_collections: c_int) {
        if partial_collections == 0 {
            running();
            trust::distrust(|| "GC_set_full_freq asks for that".to_owned());
        }
    }

    extern "C" fn set_manual_vdb_allowed(is_allowed: c_int) {
        trust::IS_VOUCHED_FOR.store(is_allowed != 0, Relaxed);
    }

    // Rootward has no warnings to give it.
    extern "C" fn set_warn_proc(function: usize) {
        WARN_FUNCTION.store(function, Relaxed);
    }

    extern "C" fn ignore_warn_proc(_format: usize, _argument: usize) {}

    extern "C" fn get_warn_proc() -> usize {
        Some(WARN_FUNCTION.load(Relaxed)).filter(|&it| it != 0).unwrap_or(ignore_warn_proc as *const () as usize)
    }

    extern "C" fn get_gc_no() -> usize {
        statistics().collections
    }

    extern "C" fn get_heap_size() -> usize {
        statistics().heap_bytes
    }

    extern "C" fn get_free_bytes() -> usize {
        statistics().free_bytes
    }

    extern "C" fn get_unmapped_bytes() -> usize {
        statistics().unmapped_bytes
    }

    extern "C" fn get_bytes_since_gc() -> usize {
        statistics().bytes_since_collection
    }

    extern "C" fn get_total_bytes() -> usize {
        heap().allocated_bytes()
    }

    extern "C" fn get_memory_use() -> usize {
        heap().spaces.old.used_bytes()
    }

    extern "C" fn get_full_gc_total_time() -> c_ulong {
        (heap().figures.pause_nanoseconds / 1_000_000) as c_ulong
    }

    extern "C" fn get_heap_usage_safe(size: usize, free: usize, unmapped: usize, since: usize, total: usize) {
        let now = statistics();
        let all = now.bytes_since_collection + now.bytes_before_collection;
        let values = [now.heap_bytes, now.free_bytes, now.unmapped_bytes, now.bytes_since_collection, all];
        // SAFETY: the program passes places for words.
        [size, free, unmapped, since, total].into_iter().zip(values).for_each(|(to, it)| unsafe { give(to, it) });
    }

    // As in an older release of Boehm's, the fields that are not known are filled with ones.
    extern "C" fn get_prof_stats(to: *mut u8, bytes: usize) -> usize {
        let (now, known) = (statistics(), bytes.min(size_of::<Statistics>()));
        // SAFETY: the program passes so many bytes.
        unsafe {
            to.write_bytes(0xff, bytes);
            to.copy_from_nonoverlapping((&raw const now).cast(), known);
        }
        known
    }
}
