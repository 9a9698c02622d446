//! Starts MMTk, and serves the slow paths of allocation and of the barrier.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Once};

use mmtk::util::alloc::{AllocatorInfo, BumpPointer};
use mmtk::util::options::PlanSelector;
use mmtk::util::{Address, ObjectReference, VMThread};
use mmtk::vm::ObjectModel;
use mmtk::vm::slot::Slot as _;
use mmtk::{AllocationSemantics, MMTK, MMTKBuilder, memory_manager};

use super::Rootward;
use super::threads::{self, Thread};
use crate::object::{Layout, WORD};
use crate::roots::{self, rootward_roots_flags};
use crate::slot::{self, Slot};
use crate::stop;

/// MMTk's own default is a heap of half the machine's memory, which it fills before it first collects.
const DEFAULTS: [(&str, &str); 3] =
    [("gc_trigger", "DynamicHeapSize:32m,1t"), ("no_finalizer", "true"), ("no_reference_types", "true")];
/// While collections are put off, a thread looks for a chance to collect after so many bytes.
const BYTES_BETWEEN_CHANCES: usize = 1 << 20;
/// Under stress, one collection of so many is a full one.
const MINOR_PER_FULL: usize = 5;

/// The fields of `mmtk_barrier` in fast_paths.c.
#[unsafe(export_name = "mmtk_barrier")]
static BARRIER: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

struct Heap {
    mmtk: Box<MMTK<Rootward>>,
    /// Where a mutator has the buffer of its usual allocator.
    buffer_offset: usize,
    /// GenImmix cannot leave an object in place. So if the program pins, collections are disabled but for
    /// moments at which nothing is pinned.
    puts_off: bool,
    /// The size of a buffer, at the end of which to collect.
    stress: Option<usize>,
}

static HEAP: LazyLock<Heap> = LazyLock::new(|| {
    let mut builder = MMTKBuilder::new_no_env_vars();
    assert!(DEFAULTS.iter().all(|(name, value)| builder.set_option(name, value)));
    builder.options.read_env_var_settings();
    let (plan, flags) = (*builder.options.plan, rootward_roots_flags());
    if !matches!(plan, PlanSelector::GenImmix | PlanSelector::StickyImmix | PlanSelector::Immix) {
        stop("set MMTK_PLAN to GenImmix, StickyImmix or Immix");
    }
    let mmtk = memory_manager::mmtk_init::<Rootward>(&builder);
    let interior = usize::from(slot::has_interior_pointers());
    if plan != PlanSelector::Immix {
        if flags & roots::BARRIER_AFTER_WRITES == 0 {
            stop("this plan needs a write barrier; compile with --fast-paths fast_paths.c");
        }
        let (start, end) = (memory_manager::starting_heap_address(), memory_manager::last_heap_address());
        let bits = Rootward::GLOBAL_LOG_BIT_SPEC.as_spec().extract_side_spec().get_starting_address();
        let fields = [start.as_usize(), end - start, bits.as_usize(), interior];
        BARRIER.iter().zip(fields).for_each(|(field, value)| field.store(value, Relaxed));
    }
    let allocator = memory_manager::get_allocator_mapping(&mmtk, AllocationSemantics::Default);
    let AllocatorInfo::BumpPointer { bump_pointer_offset } = AllocatorInfo::new::<Rootward>(allocator) else {
        unreachable!("all three plans allocate by bumping")
    };
    let stress = std::env::var("ROOTWARD_MMTK_STRESS").ok();
    Heap {
        mmtk,
        buffer_offset: bump_pointer_offset,
        puts_off: plan == PlanSelector::GenImmix && flags & roots::PINNING != 0,
        stress: stress
            .map(|bytes| bytes.parse().unwrap_or_else(|_| stop("ROOTWARD_MMTK_STRESS is no number"))),
    }
});

pub fn start() -> &'static MMTK<Rootward> {
    static START: Once = Once::new();
    START.call_once(|| {
        memory_manager::initialize_collection(&HEAP.mmtk, VMThread::UNINITIALIZED);
        if HEAP.puts_off {
            disable_collection();
        }
    });
    &HEAP.mmtk
}

fn disable_collection() {
    HEAP.mmtk.disable_collection().expect("no collection is under way");
}

/// Stops the program if a module that was loaded late needs what the heap was not set up for.
pub fn check_modules() {
    let flags = rootward_roots_flags();
    let cannot_pin = *HEAP.mmtk.get_options().plan == PlanSelector::GenImmix && !HEAP.puts_off;
    if flags & roots::INTERIOR != 0 && !slot::has_interior_pointers()
        || flags & roots::PINNING != 0 && cannot_pin
    {
        stop(
            "a module with interior pointers or pinning was loaded after the first allocation; load it before",
        );
    }
}

/// Runs what may collect, unless a pinned object forbids that for now.
fn when_possible(thread: &mut Thread, collect: impl FnOnce()) {
    if !HEAP.puts_off {
        return collect();
    }
    thread.alone(|| {
        let mut pins = threads::all().into_iter().flat_map(|thread| thread.roots().pinning);
        if pins.all(|root| Slot(root).load().is_none()) {
            HEAP.mmtk.enable_collection();
            collect();
            disable_collection();
        }
    });
}

pub fn collect(is_full: bool) {
    let thread = Thread::current();
    let handle = thread.handle();
    when_possible(thread, || _ = HEAP.mmtk.handle_user_collection_request(handle, true, is_full));
}

/// MMTk's view of the thread's allocation buffer. The fast path works on a copy.
fn buffer(thread: &mut Thread) -> &mut BumpPointer {
    // SAFETY: MMTk has given this offset for it.
    unsafe { (Address::from_mut_ptr(thread.mutator()) + HEAP.buffer_offset).as_mut_ref() }
}

pub fn allocate(layout: Layout, is_fixed: bool) -> ObjectReference {
    static UNCHECKED_BYTES: AtomicUsize = AtomicUsize::new(0);
    static STRESSED: AtomicUsize = AtomicUsize::new(0);
    let (thread, size, mmtk) = (Thread::current(), layout.size(), &*HEAP.mmtk);
    let (shared, handle) = (thread.shared, thread.handle());
    if shared.limit.swap(0, Relaxed) != 0 {
        // SAFETY: it lies in the buffer.
        buffer(thread).cursor = unsafe { Address::from_usize(shared.cursor.load(Relaxed)) };
    }
    if HEAP.stress.is_some() {
        collect(STRESSED.fetch_add(1, Relaxed).is_multiple_of(MINOR_PER_FULL));
    } else if HEAP.puts_off && UNCHECKED_BYTES.load(Relaxed) > BYTES_BETWEEN_CHANCES {
        UNCHECKED_BYTES.store(0, Relaxed);
        when_possible(thread, || memory_manager::gc_poll(mmtk, handle));
    }

    let is_large = is_fixed || size >= mmtk.get_plan().constraints().max_non_los_default_alloc_bytes;
    let space = if is_large { AllocationSemantics::Los } else { AllocationSemantics::Default };
    let start = memory_manager::alloc(thread.mutator(), size, WORD, 0, space);
    // SAFETY: MMTk zeroes what it hands out.
    let object = unsafe { layout.initialize(start) };
    memory_manager::post_alloc(thread.mutator(), object, size, space);
    slot::note_object(start, size);

    // The fast path does not fill the table of objects, so with interior pointers it gets no buffer.
    let BumpPointer { cursor, limit } = *buffer(thread);
    let lent = if slot::has_interior_pointers() {
        0
    } else {
        (limit - cursor).min(HEAP.stress.unwrap_or(usize::MAX))
    };
    if lent > 0 {
        shared.cursor.store(cursor.as_usize(), Relaxed);
        shared.limit.store(cursor.as_usize() + lent, Relaxed);
    }
    if HEAP.puts_off {
        UNCHECKED_BYTES.fetch_add(size + if is_large { 0 } else { lent }, Relaxed);
    }
    object
}

/// Has the next minor collection scan an object, if it is old.
pub fn log(thread: &mut Thread, object: ObjectReference) {
    // The object barrier looks at neither the slot nor the value.
    memory_manager::object_reference_write_post(thread.mutator(), object, Slot(0), None);
}

#[unsafe(no_mangle)]
extern "C" fn mmtk_log_object(address: usize) {
    log(Thread::current(), slot::object_at(address).expect("the fast path has found it in the heap"));
}
