//! The calls that the compiler adds for the tracing heap.

use std::sync::atomic::{AtomicBool, Ordering};

use rootward_map::abi::{Module, Region, flag};
use rootward_platform::os::process;
use rootward_platform::os::threads::is_main_thread;

use crate::Shape;
use crate::tracing::collector::{Cause, heap, is_process_exiting, trust};
use crate::tracing::decoder::tagging;
use crate::tracing::mutator::foreign::{self, Entry};
use crate::tracing::mutator::{self, barrier, world};
use crate::tracing::spaces::directory::Area;
use crate::tracing::spaces::{SERVES_PLAIN, cards, old};
use crate::tracing::threads::handshake::Status;
use crate::tracing::threads::{LINKS_FRAMES, Thread};

/// The functions that keep more registers than C does, or that need their caller's registers.
pub mod stubs {
    #[cfg(not(portable))]
    use std::mem::offset_of;
    use std::sync::atomic::Ordering::Relaxed;

    #[cfg(not(portable))]
    use rootward_platform::{log_or_call, pass_caller, preserve_most};
    use rootward_roots::Anchor;

    use crate::tracing::mutator::{self, allocate, barrier, foreign};
    use crate::tracing::threads::Thread;

    extern "C" fn poll_this_thread() {
        let thread = Thread::current();
        if !thread.is_in_runtime.load(Relaxed) {
            mutator::poll(thread);
        }
    }

    extern "C" fn suspend_at(pc: usize, sp: usize, frame: usize, base: usize, spare_words: usize) {
        foreign::call_out(
            Thread::current().linked_anchor().unwrap_or(Anchor { pc, sp, frame, base }),
            spare_words,
        );
    }

    #[cfg(portable)]
    exports! {
        feature = "export-tracing", prefix = "rootward_abi_";

        extern "C-unwind" fn refill(bytes: usize) -> usize {
            allocate::refill(bytes)
        }

        extern "C" fn poll() {
            poll_this_thread();
        }

        extern "C" fn remember(slot: usize) {
            barrier::remember(slot);
        }

        extern "C" fn suspend(spare_words: usize) {
            foreign::call_out(Thread::current().anchor(), spare_words);
        }
    }

    #[cfg(not(portable))]
    exports! {
        feature = "export-tracing", prefix = "rootward_abi_";

        #[unsafe(naked)]
        extern "C-unwind" fn refill(bytes: usize) -> usize {
            preserve_most!(allocate::refill, returns: true)
        }

        #[unsafe(naked)]
        extern "C" fn poll() {
            preserve_most!(poll_this_thread, returns: false)
        }

        #[unsafe(naked)]
        extern "C" fn remember(slot: usize) {
            log_or_call!(
                barrier::remember,
                thread_symbol!(),
                cursor: offset_of!(Thread, log.cursor),
                start: offset_of!(Thread, log.start),
                is_busy: offset_of!(Thread, log.is_busy)
            )
        }

        #[unsafe(naked)]
        extern "C" fn suspend(spare_words: usize) {
            pass_caller!(suspend_at)
        }
    }
}

/// Whether a library's module could join this heap. An unrelated library does not join a heap that is tied
/// to one thread, unless a heap of its own would be tied to the same thread until the process ends.
///
/// # Safety
/// The module is valid.
pub unsafe fn admits(module: *const Module, is_related: bool) -> bool {
    let heap = heap();
    let is_ours = || is_main_thread() && !Thread::current().state.is(Status::Detached);
    // SAFETY: the caller's obligation.
    unsafe { heap.roots.registry.check(module) }.is_ok()
        && (is_related || !heap.is_single_threaded() || is_ours())
}

/// Serves `rootward_abi_register`, once `sharing` has chosen this heap.
///
/// # Safety
/// A module's constructor calls this, and its destructor unregisters it.
#[cfg_attr(all(feature = "export-tracing", portable), unsafe(export_name = "rootward_abi_register"))]
pub unsafe extern "C" fn register(module: *const Module) {
    #[cfg(portable)]
    super::claim_process(c"rootward.tracing");
    #[cfg(not(portable))]
    mutator::inspect::start();
    let mut heap = heap();
    let registry = &mut heap.roots.registry;
    // SAFETY: the caller's obligation.
    let (version, flags) = unsafe {
        registry.register(module).unwrap_or_else(|mismatch| give_up!("{mismatch}"));
        ((*module).version, (*module).flags)
    };
    LINKS_FRAMES.store(registry.flags() & flag::LINKED != 0, Ordering::Relaxed);
    heap.has_typed_modules |= flags & flag::ALL_REFERENCES == 0;
    heap.update_decoder();
    if version == 1 {
        foreign::LACKS_SPARE_WORDS.store(true, Ordering::Relaxed);
        heap.has_old_barriers = true;
        heap.narrow_barrier();
    }
    if !SERVES_PLAIN && flags & flag::ALL_REFERENCES != 0 {
        give_up!(
            "a module with --references=all was loaded by a program that has no runtime for it; link the program with that flag too"
        );
    }
    let stops_moving = SERVES_PLAIN && heap.roots.registry.flags() & flag::ALL_REFERENCES != 0;
    if stops_moving && heap.has_old_barriers {
        give_up!(
            "a module with --references=all was loaded beside one of ABI 1; compile the older one again"
        );
    }
    if stops_moving && heap.has_typed_modules {
        cards::note_typed_module();
    }
    let stops_moving = stops_moving && !heap.is_in_place();
    mutator::MODULES_LOADED.fetch_add(1, Ordering::Release);
    // The loading thread takes a single-threaded heap at once, so that any other thread is noticed.
    let is_first = heap.is_single_threaded() && heap.roots.threads.is_empty();
    drop(heap);
    if stops_moving {
        trust::find_system_code();
        mutator::while_running(|thread| world::collect(thread, Cause::StopMoving));
        barrier::HAS_PLAIN_MODULES.store(true, Ordering::Relaxed);
    } else if is_first {
        mutator::while_running(|_| ());
    }
}

exports! {
    feature = "export-tracing", prefix = "rootward_abi_";

    extern "C" fn unregister(module: *const Module) {
        if process::outlives_its_destructor(module.addr()) {
            return;
        }
        let mut heap = heap();
        // At exit the module stays mapped, and other threads may still be using its globals.
        if !is_process_exiting() || heap.is_single_threaded() {
            heap.roots.registry.unregister(module);
        }
    }

    extern "C" fn add_region(region: *const Region) {
        let heap = &mut *heap();
        // SAFETY: compiled code passes a coroutine frame with constant runs.
        unsafe {
            // One from `rootward_frame_new` is an object, which is no root and has no layout yet.
            match old::find((*region).start as usize).filter(|frame| frame.shape().is_some()) {
                Some(frame) => frame.set_shape(Shape::of_region(&*region, frame.payload())),
                None if heap.is_in_place() && Area::of((*region).start as usize).is_some() => {}
                None => heap.roots.registry.add_region(*region),
            }
        }
    }

    extern "C" fn remove_region(start: *mut usize) {
        heap().roots.registry.remove_region(start);
    }

    extern "C" fn remember_range(start: usize, bytes: usize) {
        // SAFETY: the caller has just written these bytes.
        unsafe { barrier::remember_range(start..start + bytes) };
    }

    extern "C" fn escape(word: usize, base: usize) {
        static ALLOWS_INTERIOR: AtomicBool = AtomicBool::new(false);
        let (tags, address) = (tagging(), tagging().address(word));
        if address == tags.address(base) || address != 0 && ALLOWS_INTERIOR.load(Ordering::Acquire) {
            return;
        }
        let mut heap = heap();
        if address != 0 {
            heap.roots.registry.allow_interior_pointers();
            heap.update_decoder();
            ALLOWS_INTERIOR.store(true, Ordering::Release);
        } else if heap.spaces.referent(base).is_some() {
            fatal!("the untagged address {word:#x} was passed, returned or stored, and would be taken for an immediate; tag it first");
        }
    }

    extern "C" fn enter(entry: *mut Entry) -> bool {
        // SAFETY: compiled code passes words of its frame, and leaves before it returns.
        unsafe { foreign::call_in(entry) }
    }

    extern "C" fn leave(entry: *mut Entry) {
        // SAFETY: it passes the same words as to `enter`.
        unsafe { foreign::return_out(entry) };
    }

    extern "C" fn resume() {
        foreign::return_in();
    }
}
