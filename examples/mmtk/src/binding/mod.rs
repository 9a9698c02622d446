//! What MMTk asks of a language.

pub mod heap;
pub mod threads;

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use mmtk::util::alloc::AllocationError;
use mmtk::util::copy::{CopySemantics, GCWorkerCopyContext};
use mmtk::util::{Address, ObjectReference, OpaquePointer, VMMutatorThread, VMThread, VMWorkerThread};
use mmtk::vm::slot::{Slot as _, UnimplementedMemorySlice};
use mmtk::vm::*;
use mmtk::{MMTK, Mutator, memory_manager};

use self::threads::Thread;
use crate::object::{self, WORD};
use crate::roots::Roots;
use crate::slot::{self, Slot};
use crate::stop;

/// MMTk wants its roots in packets of about this many.
const PACKET: usize = 4096;

/// The objects that roots pin in this collection, each with one of its threads.
static PINNED: Mutex<Vec<(VMMutatorThread, ObjectReference)>> = Mutex::new(Vec::new());

#[derive(Default)]
pub struct Rootward;

impl Rootward {
    /// The one instance, which starts at the first call.
    fn mmtk() -> &'static MMTK<Self> {
        heap::start()
    }
}

impl VMBinding for Rootward {
    type VMObjectModel = Self;
    type VMScanning = Self;
    type VMCollection = Self;
    type VMActivePlan = Self;
    type VMReferenceGlue = Self;
    type VMSlot = Slot;
    type VMMemorySlice = UnimplementedMemorySlice<Slot>;

    const ALIGNMENT_VALUE: u8 = 0;
    const MIN_ALIGNMENT: usize = WORD;
    const MAX_ALIGNMENT: usize = WORD;
    const USE_ALLOCATION_OFFSET: bool = false;
}

impl ObjectModel<Self> for Rootward {
    const GLOBAL_LOG_BIT_SPEC: VMGlobalLogBitSpec = VMGlobalLogBitSpec::side_first();
    const LOCAL_FORWARDING_POINTER_SPEC: VMLocalForwardingPointerSpec =
        VMLocalForwardingPointerSpec::in_header(0);
    const LOCAL_FORWARDING_BITS_SPEC: VMLocalForwardingBitsSpec = VMLocalForwardingBitsSpec::in_header(0);
    const LOCAL_MARK_BIT_SPEC: VMLocalMarkBitSpec = VMLocalMarkBitSpec::side_first();
    const LOCAL_LOS_MARK_NURSERY_SPEC: VMLocalLOSMarkNurserySpec =
        VMLocalLOSMarkNurserySpec::side_after(Self::LOCAL_MARK_BIT_SPEC.as_spec());
    const OBJECT_REF_OFFSET_LOWER_BOUND: isize = WORD as isize;

    #[inline]
    fn copy(
        from: ObjectReference,
        semantics: CopySemantics,
        context: &mut GCWorkerCopyContext<Self>,
    ) -> ObjectReference {
        let size = object::size(from);
        let start = context.alloc_copy(from, size, WORD, 0, semantics);
        // SAFETY: both places have this size, and the new one is free.
        unsafe {
            std::ptr::copy_nonoverlapping::<u8>(object::start(from).to_ptr(), start.to_mut_ptr(), size)
        };
        slot::note_object(start, size);
        context.post_copy(object::at(start), size, semantics);
        object::at(start)
    }

    fn copy_to(_: ObjectReference, _: ObjectReference, _: Address) -> Address {
        unreachable!("no plan that is offered compacts")
    }

    fn get_reference_when_copied_to(_: ObjectReference, to: Address) -> ObjectReference {
        object::at(to)
    }

    fn get_current_size(object: ObjectReference) -> usize {
        object::size(object)
    }

    fn get_size_when_copied(object: ObjectReference) -> usize {
        object::size(object)
    }

    fn get_align_when_copied(_: ObjectReference) -> usize {
        WORD
    }

    fn get_align_offset_when_copied(_: ObjectReference) -> usize {
        0
    }

    fn get_type_descriptor(_: ObjectReference) -> &'static [i8] {
        &[]
    }

    fn ref_to_object_start(object: ObjectReference) -> Address {
        object::start(object)
    }

    fn ref_to_header(object: ObjectReference) -> Address {
        object::start(object)
    }

    fn dump_object(object: ObjectReference) {
        eprintln!("{object}: {} bytes", object::size(object));
    }
}

fn report(roots: &[usize], factory: &mut impl RootsWorkFactory<Slot>) {
    for packet in roots.chunks(PACKET) {
        factory.create_process_roots_work(packet.iter().copied().map(Slot).collect());
    }
}

impl Scanning<Self> for Rootward {
    #[inline]
    fn scan_object<V: SlotVisitor<Slot>>(_: VMWorkerThread, object: ObjectReference, visitor: &mut V) {
        object::for_each_field(object, |field| visitor.visit_slot(Slot(field.as_usize())));
    }

    fn scan_roots_in_mutator_thread(
        _: VMWorkerThread,
        mutator: &'static mut Mutator<Self>,
        mut factory: impl RootsWorkFactory<Slot>,
    ) {
        let roots = Thread::of(mutator.mutator_tls).roots();
        report(&roots.movable, &mut factory);
        let mut pinned = Vec::new();
        for object in roots.pinning.into_iter().filter_map(|root| Slot(root).load()) {
            PINNED.lock().expect("a panic aborts").push((mutator.mutator_tls, object));
            pinned.push(object);
            // The code that has the object's address may hold copies of its fields, as `qsort` does.
            object::for_each_field(object, |field| pinned.extend(Slot(field.as_usize()).load()));
        }
        if !pinned.is_empty() {
            factory.create_process_pinning_roots_work(pinned);
        }
    }

    fn scan_vm_specific_roots(_: VMWorkerThread, mut factory: impl RootsWorkFactory<Slot>) {
        report(&Roots::of_globals().movable, &mut factory);
    }

    fn notify_initial_thread_scan_complete(_: bool, _: VMWorkerThread) {}

    fn supports_return_barrier() -> bool {
        false
    }

    fn prepare_for_roots_re_scanning() {}
}

impl Collection<Self> for Rootward {
    fn stop_all_mutators<F: FnMut(&'static mut Mutator<Self>)>(_: VMWorkerThread, mut visit: F) {
        threads::stop_all();
        heap::check_modules();
        for thread in threads::all() {
            // The collection takes back every allocation buffer.
            thread.shared.limit.store(0, Relaxed);
            visit(thread.mutator());
        }
    }

    fn resume_mutators(_: VMWorkerThread) {
        // A pinned object may still be written with no barrier, so the next collection must scan it too.
        for (thread, object) in PINNED.lock().expect("a panic aborts").drain(..) {
            heap::log(Thread::of(thread), object);
        }
        threads::resume_all();
    }

    fn block_for_gc(thread: VMMutatorThread) {
        Thread::of(thread).park(true);
    }

    fn spawn_gc_thread(_: VMThread, GCThreadContext::Worker(worker): GCThreadContext<Self>) {
        let handle = VMWorkerThread(VMThread(OpaquePointer::UNINITIALIZED));
        std::thread::spawn(move || memory_manager::start_worker(Self::mmtk(), handle, worker));
    }

    fn out_of_memory(_: VMThread, _: AllocationError) {
        stop("out of memory");
    }
}

impl ActivePlan<Self> for Rootward {
    fn is_mutator(thread: VMThread) -> bool {
        thread != VMThread::UNINITIALIZED
    }

    fn mutator(thread: VMMutatorThread) -> &'static mut Mutator<Self> {
        Thread::of(thread).mutator()
    }

    fn mutators<'a>() -> Box<dyn Iterator<Item = &'a mut Mutator<Self>> + 'a> {
        Box::new(threads::all().into_iter().map(|thread| -> &'a mut Mutator<Self> { thread.mutator() }))
    }

    fn number_of_mutators() -> usize {
        threads::all().len()
    }
}

/// MMTk's weak references are switched off, so it calls none of these.
impl ReferenceGlue<Self> for Rootward {
    type FinalizableType = ObjectReference;

    fn clear_referent(_: ObjectReference) {}

    fn get_referent(_: ObjectReference) -> Option<ObjectReference> {
        None
    }

    fn set_referent(_: ObjectReference, _: ObjectReference) {}

    fn enqueue_references(_: &[ObjectReference], _: VMWorkerThread) {}
}
