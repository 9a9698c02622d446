//! The owning thread's access to the heap.
//!
//! A destructor or a hook is the program's code, and may call the runtime again. Whatever may run one takes
//! the [`Mutator`] mutably, so the borrow checker proves that no borrow of the heap lasts over it.

mod allocate;
mod autorelease;
mod collect;
mod count;
mod inspect;
pub mod owner;
mod stores;

use std::cell::{RefCell, UnsafeCell};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::LazyLock;

use rootward_map::abi::Region;
use rootward_platform::os::threads::{ExitHook, may_have_destructors};

use super::heap::Heap;
use super::object::Object;
use super::roots::modules::modules;
use super::weak::destructors::Destructor;
use crate::settings::{Stress, settings};

struct Shared(UnsafeCell<Heap>);
// SAFETY: only the owning thread gets at it.
unsafe impl Sync for Shared {}

static HEAP: Shared = Shared(UnsafeCell::new(Heap::new()));

static EXIT_HOOK: LazyLock<Option<ExitHook>> = LazyLock::new(|| ExitHook::new(thread_exits));

#[cfg(feature = "export-counted")]
rootward_platform::at_unload!(forget_threads);

/// A thread that claimed the heap in a library's destructor could not keep this code loaded.
#[cfg(feature = "export-counted")]
fn forget_threads() {
    LazyLock::get(&EXIT_HOOK).into_iter().flatten().for_each(ExitHook::delete);
}

/// Stands for one call of the runtime by the program.
pub struct Mutator(PhantomData<*mut ()>);

impl Mutator {
    /// # Safety
    /// The program is calling the runtime. So any other `Mutator` of this thread is lent to a method that
    /// is running the program's code.
    #[inline(always)]
    pub unsafe fn new<'a>() -> &'a mut Self {
        // SAFETY: the type has no bytes.
        unsafe { NonNull::dangling().as_mut() }
    }

    /// The heap, which this thread claims if it has not yet.
    #[inline(always)]
    pub fn heap(&mut self) -> &mut Heap {
        if !owner::is_this_thread() {
            self.claim();
        }
        // SAFETY: this thread is the owner, and the borrow of `self` excludes any other of the heap.
        unsafe { &mut *HEAP.0.get() }
    }

    /// The heap, if this thread has claimed it.
    #[inline(always)]
    pub fn owned_heap(&mut self) -> Option<&mut Heap> {
        // SAFETY: as above.
        owner::is_this_thread().then(|| unsafe { &mut *HEAP.0.get() })
    }

    #[cold]
    fn claim(&mut self) {
        owner::claim();
        if !EXIT_HOOK.as_ref().is_some_and(|hook| hook.arm(1)) {
            give_up!("cannot watch for threads that end: the process has too many thread-specific keys");
        }
        let heap = self.heap();
        heap.stress = settings().stress != Stress::Off;
        if heap.stress {
            heap.cells.stop_listing();
        }
        heap.tags = modules().tags;
        heap.roots.forget_variables();
        with_unlisted(|unlisted| unlisted.drain(..).for_each(|region| heap.roots.push(region)));
    }

    /// Lets another thread take the heap. The exit hook is cancelled, as its code may be about to be
    /// unloaded.
    pub fn resign(&mut self) {
        self.heap().cells.close();
        EXIT_HOOK.iter().for_each(|hook| _ = hook.arm(0));
        owner::resign();
    }

    /// Runs an object's destructor, if it still has one. The caller holds a count.
    fn run_destructor(&mut self, object: Object) {
        if let Some(Destructor { function, word, data }) = self.heap().destructors.replace(object, None) {
            // SAFETY: the program gave this function and its data for this object.
            unsafe { function(word, data) };
        }
    }

    /// Runs the destructors that are due. Every call that releases ends with this.
    #[inline(always)]
    pub fn run_due(&mut self) {
        if self.heap().destructors.due_count() != 0 {
            self.drain_due();
        }
    }

    #[cold]
    fn drain_due(&mut self) {
        if std::mem::replace(&mut self.heap().destructors.is_draining, true) {
            return;
        }
        while let Some(object) = self.heap().destructors.next_due() {
            self.run_destructor(object);
            self.heap().release_object(object);
        }
        self.heap().destructors.is_draining = false;
    }

    /// Releases what some variables hold.
    ///
    /// # Safety
    /// The words can be read and written.
    pub unsafe fn clear_variables(&mut self, words: Vec<*mut usize>) {
        // SAFETY: the caller's obligation.
        words.into_iter().for_each(|word| unsafe { self.heap().clear(word) });
        self.run_due();
    }

    /// # Safety
    /// The region's memory and its runs are still there.
    #[inline]
    pub unsafe fn release_region(&mut self, region: &Region) {
        if owner::is_this_thread() || !region.is_ambiguous() {
            // SAFETY: the caller's obligation.
            unsafe { self.heap().clear_region(region) };
            self.run_due();
        }
    }

    /// Unlists an added region, and releases what it holds.
    ///
    /// # Safety
    /// As for [`Self::release_region`].
    pub unsafe fn remove_region(&mut self, start: usize) {
        if let Some(region) = self.heap().roots.remove(start) {
            // SAFETY: the caller's obligation.
            unsafe { self.release_region(&region) };
        }
    }
}

extern "C" fn thread_exits(_: usize) {
    if owner::is_this_thread() {
        let words = modules().thread_local_words();
        // SAFETY: the C library calls this, from outside the runtime, while the thread's variables exist.
        unsafe {
            let mutator = Mutator::new();
            mutator.clear_variables(words);
            mutator.resign();
        }
    }
}

/// Gives access to the ambiguous regions of a thread that does not own the heap. Any C code may have such
/// memory, so entering its function must not claim the heap. They are listed if the thread comes to own it.
pub fn with_unlisted(work: impl FnOnce(&mut Vec<Region>)) {
    thread_local! {
        /// Its destructor also keeps this code loaded while the thread lives.
        static UNLISTED: RefCell<Vec<Region>> = const { RefCell::new(Vec::new()) };
        static WHILE_UNLOADING: ManuallyDrop<RefCell<Vec<Region>>> =
            const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    }
    // A thread that is ending, or a signal handler that has interrupted this, will not claim the heap.
    let work = |list: &RefCell<_>| _ = list.try_borrow_mut().map(|mut list| work(&mut list));
    if may_have_destructors() { _ = UNLISTED.try_with(work) } else { WHILE_UNLOADING.with(|list| work(list)) }
}
