//! The calls that the compiler adds. [`rootward_map::abi::symbol`] is their contract.

use std::ops::Range;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use rootward_map::abi::symbol::ENTRY_WORDS;
use rootward_map::abi::{Module, Region, flag};
use rootward_roots::Anchor;

use super::errno::keeping_errno;
use super::heap::{heap, try_heap};
use super::object::{Slot, WORD};
use super::thread::{Status, Thread};
use super::words::Words;
use super::world;
use crate::Stat;

static EXITING: AtomicBool = AtomicBool::new(false);

/// `rootward_entry`, and the buffer of `rootward_abi_enter`.
pub type Entry = Option<Anchor>;
const _: () = assert!(size_of::<Entry>() <= ENTRY_WORDS as usize * WORD);

pub fn watch_for_exit() {
    extern "C" fn at_exit() {
        EXITING.store(true, Ordering::Relaxed);
        if crate::settings::settings().stats {
            Stat::print_all(|stat| heap().stat(stat));
        }
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handler is ours, and may run on any thread.
    ONCE.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

pub extern "C" fn poll() {
    world::poll(Thread::current());
}

pub extern "C" fn suspend(pc: usize, sp: usize, frame: usize, base: usize) {
    world::suspend(Thread::running(), Anchor { pc, sp, frame, base });
}

#[inline]
pub extern "C" fn remember(word: usize) {
    if !Thread::current().log(word) {
        keeping_errno(|| log_after_flush(word));
    }
}

#[cold]
fn log_after_flush(word: usize) {
    let thread = Thread::current();
    if thread.is(Status::Detached) {
        world::resume(thread);
    }
    if !thread.has_interrupted_logging()
        && let Some(mut heap) = try_heap()
    {
        heap.flush_log(thread);
    }
    if !thread.log(word) {
        thread.defer(word);
    }
}

/// Remembers overwritten words now, or once the heap can be locked.
fn remember_range(thread: &Thread, range: Range<usize>) {
    let Some(mut heap) = try_heap() else { return thread.defer_range(range) };
    heap.spaces.remember_range(range);
    if !thread.has_interrupted_logging() {
        thread.drain_ranges(|range| heap.spaces.remember_range(range));
    }
}

exports! {
    feature = "export-tracing";

    pub unsafe extern "C" fn rootward_abi_register(module: *const Module) {
        let mut heap = heap();
        let registry = &mut heap.roots.registry;
        // SAFETY: a module's constructor calls this, and its destructor unregisters it.
        unsafe { registry.register(module) }.unwrap_or_else(|mismatch| give_up!("{mismatch}"));
        heap.spaces.words = Words::new(*registry.tags(), registry.flags() & flag::INTERIOR_POINTERS != 0);
        heap.spaces.words.share();
        world::MODULES_LOADED.fetch_add(1, Ordering::Release);
        // Claims the heap for this thread, so that any other is noticed.
        let is_first = heap.is_single_threaded() && heap.roots.threads.is_empty();
        drop(heap);
        if is_first {
            world::while_running(|_| ());
        }
    }

    pub extern "C" fn rootward_abi_unregister(module: *const Module) {
        let mut heap = heap();
        // At exit the module stays mapped, and other threads may still be using its globals.
        if !EXITING.load(Ordering::Relaxed) || heap.is_single_threaded() {
            heap.roots.registry.unregister(module);
        }
    }

    pub unsafe extern "C" fn rootward_abi_add_region(region: *const Region) {
        // SAFETY: compiled code passes a coroutine frame with constant runs.
        unsafe { heap().roots.registry.add_region(*region) };
    }

    pub extern "C" fn rootward_abi_remove_region(start: *mut usize) {
        heap().roots.registry.remove_region(start);
    }

    pub unsafe extern "C" fn rootward_abi_remember_range(start: usize, bytes: usize) {
        let (young, address_bits) = (Thread::current().young(), Words::shared_address_bits());
        let words = start.next_multiple_of(WORD)..(start + bytes) / WORD * WORD;
        // SAFETY: the caller has just written these words.
        let looks_young = |&slot: &usize| young.contains(unsafe { Slot::at(slot) }.get() & address_bits);
        if !young.contains(start)
            && let Some(first) = words.clone().step_by(WORD).find(looks_young)
        {
            keeping_errno(|| remember_range(Thread::current(), first..words.end));
        }
    }

    pub extern "C" fn rootward_abi_escape(word: usize, base: usize) {
        static ALLOWS_INTERIOR: AtomicBool = AtomicBool::new(false);
        let address = Words::shared_address(word);
        if address == Words::shared_address(base) || address != 0 && ALLOWS_INTERIOR.load(Ordering::Acquire) {
            return;
        }
        let mut heap = heap();
        if address != 0 {
            heap.roots.registry.allow_interior_pointers();
            heap.spaces.words = Words::new(*heap.roots.registry.tags(), true);
            ALLOWS_INTERIOR.store(true, Ordering::Release);
        } else if heap.spaces.referent(base).is_some() {
            fatal!("the untagged address {word:#x} was passed, returned or stored, and would be taken for an immediate; tag it first");
        }
    }

    pub unsafe extern "C" fn rootward_abi_enter(entry: *mut Entry) -> bool {
        let outer = world::enter(Thread::current());
        // SAFETY: the caller's buffer is large enough, as asserted above.
        unsafe { entry.write(outer) };
        outer.is_some()
    }

    pub unsafe extern "C" fn rootward_abi_leave(entry: *const Entry) {
        // SAFETY: `rootward_abi_enter` wrote it.
        if let Some(anchor) = unsafe { *entry } {
            world::suspend(Thread::running(), anchor);
        }
    }

    pub extern "C" fn rootward_abi_resume() {
        world::enter(Thread::current());
    }
}
