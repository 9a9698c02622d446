//! The right to touch references. A thread has at most one scope that is not lent out.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::marker::PhantomData;

use super::calls::{self, calls};
use crate::{Stat, api};

thread_local! {
    /// Whether this thread may hold a `Gc`, so that nothing else may collect on it.
    static IN_SCOPE: Cell<bool> = const { Cell::new(false) };
}

/// Restores [`IN_SCOPE`], even after a panic.
struct Restore(bool);

impl Drop for Restore {
    fn drop(&mut self) {
        IN_SCOPE.set(self.0);
    }
}

/// The process's heap.
#[derive(Clone, Copy, Debug)]
pub struct Heap(());

impl Heap {
    /// The heap, tracing or counted, of the program that `rootward build` links this code into.
    #[inline]
    pub fn linked() -> Self {
        calls::choose(api::linked());
        Self(())
    }

    /// The tracing heap inside this crate, which is the one that a JIT in this process gives its code.
    pub fn hosted() -> Self {
        calls::choose(&api::HOSTED);
        Self(())
    }

    /// Runs `work` with the right to touch references. Other threads' collections wait until it ends,
    /// allocates or calls [`Scope::blocking`].
    ///
    /// # Panics
    /// Within another scope, except inside its [`Scope::call`].
    pub fn scope<R>(self, work: impl FnOnce(&mut Scope) -> R) -> R {
        assert!(!IN_SCOPE.replace(true), "scopes nest only inside Scope::call");
        let (_restore, mut entry) = (Restore(false), [0; 8]);
        // SAFETY: the scope leaves as it is dropped.
        unsafe { (calls().enter)(&mut entry) };
        let owned = (self.stat(Stat::CycleThreshold) != 0).then(RefCell::default);
        work(&mut Scope { entry, owned, thread: PhantomData })
    }

    /// One of the heap's figures.
    pub fn stat(self, stat: Stat) -> u64 {
        // SAFETY: it takes any number.
        unsafe { (calls().stat)(stat as u32) }
    }

    /// Overrides `ROOTWARD_MAX_HEAP`. Zero restores the default.
    pub fn set_max_heap(self, bytes: usize) {
        // SAFETY: it takes any number.
        unsafe { (calls().set_max_heap)(bytes) }
    }

    /// Objects now hold so many more, or fewer, bytes outside the heap.
    pub fn report_external_memory(self, change: i64) {
        // SAFETY: it takes any number, and does not collect.
        unsafe { (calls().report_external_memory)(change) }
    }
}

/// A scope that may lie within another. The counted heap runs a finalizer in any release, but moves nothing.
pub(super) fn scope_of_finalizer(work: impl FnOnce(&mut Scope)) {
    let _restore = Restore(IN_SCOPE.replace(false));
    Heap(()).scope(work);
}

/// Lends out [`Gc`](super::Gc)s. Every method that takes it mutably can collect.
pub struct Scope {
    entry: [usize; 8],
    /// On the counted heap, the counts that keep the objects of those `Gc`s.
    pub(super) owned: Option<RefCell<Vec<usize>>>,
    thread: PhantomData<*mut ()>,
}

impl Scope {
    /// Runs code that can collect, such as a managed function, which may open scopes of its own.
    pub fn call<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let _restore = Restore(IN_SCOPE.replace(false));
        for word in self.owned.iter_mut().flat_map(|owned| owned.get_mut().drain(..)) {
            // SAFETY: we own this count, and no `Gc` is left.
            unsafe { (calls().release)(word) };
        }
        work()
    }

    /// Runs code that may wait, and lets other threads collect meanwhile.
    pub fn blocking<R>(&mut self, work: impl FnOnce() -> R) -> R {
        unsafe extern "C-unwind" fn run(work: *mut c_void) {
            // SAFETY: this is the closure below.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() }
        }
        let (mut work, mut result) = (Some(work), None);
        let mut once: &mut dyn FnMut() = &mut || result = work.take().map(|work| work());
        // SAFETY: the closure has no scope, so it touches no reference without opening one.
        self.call(|| unsafe { (calls().call_blocking)(run, (&raw mut once).cast()) });
        result.expect("the runtime calls the function")
    }

    /// Runs the finalizers that are due, and returns how many.
    pub fn run_finalizers(&mut self) -> usize {
        // SAFETY: no `Gc` is left.
        self.call(|| unsafe { (calls().run_finalizers)() })
    }

    /// Collects everything, then runs the finalizers that are due.
    pub fn collect(&mut self) {
        // SAFETY: no `Gc` is left.
        self.call(|| unsafe { (calls().collect)() });
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.call(|| ());
        // SAFETY: `rootward_enter` filled the entry.
        unsafe { (calls().leave)(&self.entry) }
    }
}
