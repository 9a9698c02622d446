//! The calls that the compiler adds for the counted heap.
//!
//! Only compiled code calls these functions, which is what `Mutator::new` requires.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rootward_map::abi::counted::{Kept, View};
use rootward_map::abi::{Module, Region};
use rootward_platform::os::process;
use rootward_roots::visit_region;

use crate::Shape;
use crate::Stat;
use crate::counted::mutator::{Mutator, owner, with_unlisted};
use crate::counted::roots::modules::modules;
use crate::observe::{profile, timeline};
use crate::settings::settings;

static EXITING: AtomicBool = AtomicBool::new(false);

extern "C" fn at_exit() {
    EXITING.store(true, Relaxed);
    if settings().stats && !owner::is_another_thread() {
        // SAFETY: the program has called `exit`.
        Stat::print_all(|stat| unsafe { Mutator::new() }.heap().stat(stat));
    }
    if !owner::is_another_thread() {
        // SAFETY: the program has called `exit`.
        unsafe { Mutator::new() }.finish_records();
    } else if profile::is_due() {
        say!("there is no profile, since the program exits while another thread has the counted heap");
    }
    timeline::finish();
}

/// Serves `rootward_abi_register`, once `sharing` has chosen this heap.
///
/// # Safety
/// A module's constructor calls this, and its destructor unregisters it.
#[cfg_attr(all(feature = "export-counted", portable), unsafe(export_name = "rootward_abi_register"))]
pub unsafe extern "C" fn register(module: *const Module) {
    #[cfg(portable)]
    super::claim_process(c"rootward.counted");
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // Bad settings are better reported before the program starts.
        settings();
        timeline::start();
        if !process::at_exit(at_exit) {
            give_up!("out of memory: cannot register an exit handler");
        }
    });
    // SAFETY: the caller's obligation.
    unsafe {
        modules().add(module);
        Mutator::new().owned_heap().into_iter().for_each(|heap| heap.tags = modules().tags);
    }
}

exports! {
    feature = "export-counted", prefix = "rootward_abi_";

    extern "C" fn unregister(module: *const Module) {
        if EXITING.load(Relaxed) || process::outlives_its_destructor(module.addr()) {
            return;
        }
        let words = modules().remove(module);
        if owner::is_another_thread() {
            return;
        }
        // SAFETY: the module's destructor calls this.
        let (mutator, is_last) = (unsafe { Mutator::new() }, modules().is_empty());
        if is_last {
            // As at exit, no destructor runs for what the program still holds, since its code is being unloaded.
            mutator.heap().destructors.cancel_all();
        }
        // SAFETY: the module is still mapped.
        unsafe { mutator.clear_variables(words) };
        if is_last {
            mutator.collect_garbage_cycles();
            mutator.heap().cycles.enable(true);
            mutator.resign();
        }
    }

    extern "C" fn open_view(view: *mut View) {
        // SAFETY: compiled code passes its module's view, and the heap is a static.
        unsafe { Mutator::new().heap().cells.fill(&mut *view) };
    }

    extern "C" fn release_payload(payload: usize, kept: u32) {
        // SAFETY: compiled code has found this to be a payload.
        unsafe { Mutator::new().release_payload(payload, kept) };
    }

    extern "C" fn release_keeping(word: usize, kept: u32) {
        // SAFETY: compiled code has just read these words.
        unsafe { Mutator::new().release_keeping(word, Kept::from_bits(kept)) };
    }

    extern "C" fn add_region(region: *const Region) {
        // SAFETY: compiled code passes a coroutine frame with constant runs.
        unsafe {
            let heap = Mutator::new().heap();
            let is_object = heap.enclosing((*region).start as usize).is_some_and(|frame| {
                frame.reshape(heap.cells.capacity(frame), Shape::of_region(&*region, frame.payload()))
            });
            if !is_object {
                heap.roots.add(*region);
            }
        }
    }

    extern "C" fn remove_region(start: usize) {
        // SAFETY: the memory is the caller's until this returns.
        unsafe { Mutator::new().remove_region(start) };
    }

    extern "C" fn push_region(region: *const Region) {
        // SAFETY: compiled code passes stack memory with constant runs.
        let (mutator, region) = unsafe { (Mutator::new(), *region) };
        if region.is_ambiguous() && !owner::is_this_thread() {
            with_unlisted(|unlisted| unlisted.push(region));
        } else if region.count > 0 || region.is_ambiguous() {
            mutator.heap().roots.push(region);
        }
    }

    extern "C" fn pop_region(start: usize) {
        // SAFETY: compiled code calls this.
        let mutator = unsafe { Mutator::new() };
        let Some(heap) = mutator.owned_heap() else {
            return with_unlisted(|unlisted| {
                unlisted.truncate(unlisted.iter().rposition(|region| region.start as usize == start).unwrap_or(0));
            });
        };
        // Any above it belonged to frames that a `longjmp` skipped.
        while heap.roots.pop_if(|top| top != start).is_some() {}
        if let Some(region) = heap.roots.pop_if(|_| true) {
            // SAFETY: the memory is the caller's until this returns.
            unsafe { mutator.release_region(&region) };
        }
    }

    extern "C" fn trim_regions(low: usize, high: usize) {
        if !owner::is_this_thread() {
            return with_unlisted(|unlisted| while unlisted.pop_if(|top| (top.start as usize) < high).is_some() {});
        }
        // SAFETY: compiled code calls this, and the regions from `low` on lie above its stack pointer.
        unsafe {
            let mutator = Mutator::new();
            while let Some(region) = mutator.heap().roots.pop_if(|start| start < high) {
                if region.start as usize >= low {
                    mutator.release_region(&region);
                }
            }
        }
    }

    extern "C" fn retain_region(region: *const Region) {
        // SAFETY: compiled code passes memory of its own with constant runs.
        unsafe {
            let heap = Mutator::new().heap();
            visit_region(&*region, |slot| _ = heap.retain(slot.read()));
        }
    }

    extern "C" fn release_region(region: *const Region) {
        // SAFETY: compiled code passes memory of its own with constant runs.
        unsafe { Mutator::new().release_region(&*region) };
    }

    extern "C" fn linger(word: usize) {
        // SAFETY: compiled code calls this.
        let mutator = unsafe { Mutator::new() };
        mutator.heap().referent(word).into_iter().for_each(|object| mutator.autorelease(object));
    }

    extern "C" fn linger_words(start: *const usize, count: usize) {
        for index in (0..count).filter(|_| owner::is_this_thread()) {
            // SAFETY: compiled code passes so many words of its own.
            let (mutator, word) = unsafe { (Mutator::new(), start.add(index).read_unaligned()) };
            mutator.heap().find(word).into_iter().for_each(|object| mutator.autorelease(object));
        }
    }

    extern "C" fn counted_store(slot: *mut usize, word: usize) {
        // SAFETY: the program is storing to this word.
        unsafe { Mutator::new().counted_store(slot, word) };
    }

    extern "C" fn counted_copy(to: *mut u8, from: *const u8, bytes: usize) {
        // SAFETY: the program is copying these bytes, and holds both objects.
        unsafe { Mutator::new().counted_copy(to, from, bytes) };
    }
}
