//! Finalizers and disappearing links.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::{expect_object, give};
use crate::tracing::collector::heap;
use crate::tracing::mutator::{lookup, running};
use crate::tracing::object::WORD;
use crate::tracing::threads::Thread;
use crate::tracing::weak::{Entry, IS_DUE, Order, Strength};

const SUCCESS: c_int = 0;
const DUPLICATE: c_int = 1;
const NOT_FOUND: c_int = 4;

type Function = unsafe extern "C-unwind" fn(usize, usize);

/// Whether a finalizer has ever been registered.
pub(super) static HAS_ANY: AtomicBool = AtomicBool::new(false);
static IS_ON_DEMAND: AtomicBool = AtomicBool::new(false);
static NOTIFIER: AtomicUsize = AtomicUsize::new(0);
/// The number of the collection after which the notifier was last called.
static NOTIFIED: AtomicUsize = AtomicUsize::new(0);

thread_local!(static IS_FINALIZING: Cell<bool> = const { Cell::new(false) });

/// Comes before an allocation's slow path, and after an explicit collection.
#[inline]
pub(super) fn run_automatically() {
    if !IS_DUE.load(Relaxed) || IS_FINALIZING.get() {
        return;
    }
    if !IS_ON_DEMAND.load(Relaxed) {
        run_due();
    } else if let notifier @ 1.. = NOTIFIER.load(Relaxed)
        && let pauses = { heap().figures.pauses }
        && NOTIFIED.swap(pauses, Relaxed) != pauses
    {
        // SAFETY: `set_finalizer_notifier` stored such a function.
        unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn()>(notifier)() };
    }
}

fn run_due() -> c_int {
    /// Holds the arguments of a finalizer, which may be native code, and may throw.
    struct Running(usize, bool);
    impl Drop for Running {
        fn drop(&mut self) {
            // SAFETY: the thread is the caller, and running.
            unsafe { running().private() }.arguments.truncate(self.0);
            IS_FINALIZING.set(self.1);
        }
    }
    running();
    let mut count = 0;
    while let Some((object, entry)) = { heap().ordered.pop() } {
        // SAFETY: the thread is the caller, and running. The program gave this function for this object.
        unsafe {
            let _running = Running(running().private().arguments.len(), IS_FINALIZING.replace(true));
            running().private().arguments.extend([object.payload(), entry.data]);
            (entry.function)(object.payload(), entry.data);
        }
        count += 1;
    }
    count
}

/// # Safety
/// Each of `old` is null or a place for a word.
unsafe fn register(order: Order, address: usize, function: Option<Function>, data: usize, old: [usize; 2]) {
    HAS_ANY.store(true, Relaxed);
    let entry = function.map(|function| Entry { function, data, order });
    let replaced = lookup::object(address).and_then(|object| {
        let heap = &mut *heap();
        let replaced = heap.ordered.set(object, entry);
        if heap.has_many_finalizers() && heap.disabled == 0 {
            // The next allocation then asks the heap.
            heap.retire_thread_allocator(Thread::current());
        }
        replaced
    });
    // SAFETY: the caller's obligation.
    unsafe {
        give(old[0], replaced.map_or(0, |entry| entry.function as usize));
        give(old[1], replaced.map_or(0, |entry| entry.data));
    }
}

fn link(strength: Strength, link: usize, address: usize) -> c_int {
    if link == 0 || !link.is_multiple_of(WORD) {
        fatal!("a disappearing link cannot be at {link:#x}: it must be an aligned word");
    }
    // What is not in the heap never dies.
    let is_new = lookup::object(address).is_none_or(|target| heap().links.insert((strength, link), target));
    if is_new { SUCCESS } else { DUPLICATE }
}

fn move_link(strength: Strength, from: usize, to: usize) -> c_int {
    let links = &mut heap().links;
    if from != to && links.contains((strength, from)) && links.contains((strength, to)) {
        return DUPLICATE;
    }
    links
        .remove((strength, from))
        .map(|target| links.insert((strength, to), target))
        .map_or(NOT_FOUND, |_| SUCCESS)
}

exports! {
    feature = "export-tracing", prefix = "rootward_gc_";

    extern "C" fn register_finalizer(object: usize, function: Option<Function>, data: usize, old: usize, old_data: usize) {
        // SAFETY: the program passes such places.
        unsafe { register(Order::All, object, function, data, [old, old_data]) };
    }

    extern "C" fn register_finalizer_ignore_self(
        object: usize, function: Option<Function>, data: usize, old: usize, old_data: usize,
    ) {
        // SAFETY: as above.
        unsafe { register(Order::IgnoreSelf, object, function, data, [old, old_data]) };
    }

    extern "C" fn register_finalizer_no_order(
        object: usize, function: Option<Function>, data: usize, old: usize, old_data: usize,
    ) {
        // SAFETY: as above.
        unsafe { register(Order::None, object, function, data, [old, old_data]) };
    }

    extern "C-unwind" fn invoke_finalizers() -> c_int {
        run_due()
    }

    extern "C" fn should_invoke_finalizers() -> c_int {
        IS_DUE.load(Relaxed).into()
    }

    extern "C" fn set_finalize_on_demand(is_on_demand: c_int) {
        IS_ON_DEMAND.store(is_on_demand != 0, Relaxed);
    }

    extern "C" fn get_finalize_on_demand() -> c_int {
        IS_ON_DEMAND.load(Relaxed).into()
    }

    extern "C" fn set_finalizer_notifier(function: usize) {
        NOTIFIER.store(function, Relaxed);
    }

    extern "C" fn get_finalizer_notifier() -> usize {
        NOTIFIER.load(Relaxed)
    }

    extern "C" fn register_disappearing_link(address: usize) -> c_int {
        link(Strength::Short, address, expect_object(address + WORD, "GC_register_disappearing_link").payload())
    }

    extern "C" fn general_register_disappearing_link(address: usize, object: usize) -> c_int {
        link(Strength::Short, address, object)
    }

    extern "C" fn register_long_link(address: usize, object: usize) -> c_int {
        link(Strength::Long, address, object)
    }

    extern "C" fn move_disappearing_link(from: usize, to: usize) -> c_int {
        move_link(Strength::Short, from, to)
    }

    extern "C" fn move_long_link(from: usize, to: usize) -> c_int {
        move_link(Strength::Long, from, to)
    }

    extern "C" fn unregister_disappearing_link(address: usize) -> c_int {
        heap().links.remove((Strength::Short, address)).is_some().into()
    }

    extern "C" fn unregister_long_link(address: usize) -> c_int {
        heap().links.remove((Strength::Long, address)).is_some().into()
    }
}
