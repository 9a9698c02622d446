//! The calls that the compiler adds. [`rootward_map::abi::symbol`] is their contract.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rootward_map::abi::{Module, Region};
use rootward_roots::visit_region;

use super::destructors::run_due;
use super::heap::{heap, owned_heap};
use super::object::WORD;
use super::roots::{self, modules};
use super::{ambiguous, cycles, lingering, owner};
use crate::Stat;
use crate::settings::settings;

/// Copies are counted in pieces of this many bytes, which bounds the list of their references.
const PIECE: usize = 64 << 10;

static EXITING: AtomicBool = AtomicBool::new(false);

extern "C" fn at_exit() {
    EXITING.store(true, Relaxed);
    if settings().stats && !owner::is_another_thread() {
        Stat::print_all(|stat| heap().stat(stat));
    }
}

/// Visits the words that own counts among `bytes` bytes at `start`.
fn for_each_owner(start: usize, bytes: usize, mut visit: impl FnMut(usize)) {
    let mut slots = std::mem::take(&mut heap().roots.scratch);
    let (mut from, end) = (start, start + bytes);
    while from < end {
        let to = end.min((from + 1).next_multiple_of(PIECE));
        heap().find_owners(from..to, &mut slots);
        slots.drain(..).for_each(&mut visit);
        from = to;
    }
    heap().roots.scratch = slots;
}

exports! {
    feature = "export-counted";

    pub unsafe extern "C" fn rootward_abi_register(module: *const Module) {
        static ONCE: Once = Once::new();
        // SAFETY: the handler is ours. Bad settings are better reported before the program starts.
        ONCE.call_once(|| _ = (settings(), unsafe { libc::atexit(at_exit) }));
        // SAFETY: a module's constructor calls this, and its destructor unregisters it.
        unsafe { modules().add(module) };
        if let Some(heap) = owned_heap() {
            heap.tags = roots::tags();
        }
    }

    pub unsafe extern "C" fn rootward_abi_unregister(module: *const Module) {
        if EXITING.load(Relaxed) {
            return;
        }
        let words = modules().remove(module);
        if owner::is_another_thread() {
            return;
        }
        let is_last = modules().is_empty();
        if is_last {
            // As at exit, no destructor runs for what the program still holds. Their code is going.
            heap().destructors.cancel_all();
        }
        // SAFETY: the module is still mapped.
        words.into_iter().for_each(|word| unsafe { heap().clear(word) });
        run_due();
        if is_last {
            cycles::collect();
            heap().cycles.enabled = true;
            owner::resign();
        }
    }

    pub unsafe extern "C" fn rootward_abi_add_region(region: *const Region) {
        // SAFETY: compiled code passes a coroutine frame with constant runs.
        heap().roots.add(unsafe { *region });
    }

    pub unsafe extern "C" fn rootward_abi_remove_region(start: usize) {
        if let Some(region) = heap().roots.remove(start) {
            // SAFETY: the memory is the caller's until this returns.
            unsafe { rootward_abi_release_region(&region) };
        }
    }

    pub unsafe extern "C" fn rootward_abi_push_region(region: *const Region) {
        // SAFETY: compiled code passes stack memory with constant runs.
        let region = unsafe { *region };
        if region.is_ambiguous() && !owner::is_this_thread() {
            ambiguous::with_unlisted(|unlisted| unlisted.push(region));
        } else if region.count > 0 || region.is_ambiguous() {
            heap().roots.push(region);
        }
    }

    pub unsafe extern "C" fn rootward_abi_pop_region(start: usize) {
        if !owner::is_this_thread() {
            return ambiguous::with_unlisted(|unlisted| {
                unlisted.truncate(unlisted.iter().rposition(|region| region.start as usize == start).unwrap_or(0));
            });
        }
        let roots = &mut heap().roots;
        // Any above it belonged to frames that a `longjmp` skipped.
        while roots.pop_if(|top| top != start).is_some() {}
        if let Some(region) = roots.pop_if(|_| true) {
            // SAFETY: the memory is the caller's until this returns.
            unsafe { rootward_abi_release_region(&region) };
        }
    }

    pub unsafe extern "C" fn rootward_abi_trim_regions(low: usize, high: usize) {
        if !owner::is_this_thread() {
            return ambiguous::with_unlisted(|unlisted| while unlisted.pop_if(|top| (top.start as usize) < high).is_some() {});
        }
        while let Some(region) = heap().roots.pop_if(|start| start < high) {
            if region.start as usize >= low {
                // SAFETY: it lies above the caller's stack pointer.
                unsafe { rootward_abi_release_region(&region) };
            }
        }
    }

    pub unsafe extern "C" fn rootward_abi_retain_region(region: *const Region) {
        let heap = heap();
        // SAFETY: compiled code passes memory of its own with constant runs.
        unsafe { visit_region(&*region, |slot| _ = heap.retain(slot.read())) };
    }

    pub unsafe extern "C" fn rootward_abi_release_region(region: *const Region) {
        // SAFETY: compiled code passes memory of its own with constant runs.
        let region = unsafe { &*region };
        if owner::is_this_thread() || !region.is_ambiguous() {
            // SAFETY: likewise.
            unsafe { heap().clear_region(region) };
            run_due();
        }
    }

    pub extern "C" fn rootward_abi_linger(word: usize) {
        heap().referent(word).into_iter().for_each(lingering::add);
    }

    pub unsafe extern "C" fn rootward_abi_linger_words(start: *const usize, count: usize) {
        for index in (0..count).filter(|_| owner::is_this_thread()) {
            // SAFETY: compiled code passes so many words of its own.
            heap().find(unsafe { start.add(index).read_unaligned() }).into_iter().for_each(lingering::add);
        }
    }

    pub unsafe extern "C" fn rootward_abi_counted_store(slot: *mut usize, word: usize) {
        let mut old = 0;
        // SAFETY: the program is storing to this word.
        unsafe {
            if heap().is_ambiguous(slot as usize) {
                slot.write_unaligned(word);
                heap().recount_ambiguous(slot as usize..slot as usize + WORD);
                heap().release(word);
                return run_due();
            }
            if heap().referent(slot.read_unaligned()).is_some() {
                for_each_owner(slot as usize, WORD, |_| old = slot.read());
            }
            slot.write_unaligned(word);
        }
        super::api::rootward_release(old);
    }

    pub unsafe extern "C" fn rootward_abi_counted_copy(to: *mut u8, from: *const u8, bytes: usize) {
        // Every copy that the compiler cannot place comes here, also in threads that handle no references.
        let counts = owner::is_this_thread() || owner::has_resigned();
        // SAFETY: the program is copying these bytes, and holds both objects, so no release frees them.
        unsafe {
            if counts && heap().is_ambiguous(to as usize) {
                if from.is_null() { to.write_bytes(0, bytes) } else { to.copy_from(from, bytes) }
                heap().recount_ambiguous(to as usize..to as usize + bytes);
                return run_due();
            }
            if counts && bytes == WORD && !from.is_null() {
                let [old, new] = [to.cast_const(), from].map(|word| word.cast::<usize>().read_unaligned());
                if heap().referent(old).is_none() && heap().referent(new).is_none() {
                    return to.cast::<usize>().write_unaligned(new);
                }
            }
            if counts {
                if !from.is_null() {
                    let source = |slot: usize| from.add(slot - to as usize).cast::<usize>().read_unaligned();
                    for_each_owner(to as usize, bytes, |slot| _ = heap().retain(source(slot)));
                }
                for_each_owner(to as usize, bytes, |slot| heap().release((slot as *const usize).read()));
            }
            if from.is_null() { to.write_bytes(0, bytes) } else { to.copy_from(from, bytes) }
        }
        if counts {
            run_due();
        }
    }
}
