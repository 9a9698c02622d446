//! The right to touch references. A thread has at most one scope that is not lent out.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::marker::PhantomData;

use super::calls::{self, calls};
use super::layout::mask;
use super::{Array, Ephemeron, Gc, Handle, Layout, Weak};
use crate::Stat;

thread_local! {
    /// Whether this thread may hold a [`Gc`], so that nothing else may collect on it.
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
        calls::choose(calls::linked());
        Self(())
    }

    /// The tracing heap inside this crate, which is the one that a JIT in this process gives its code.
    pub fn hosted() -> Self {
        calls::choose(&calls::HOSTED);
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
        unsafe { (calls().rootward_enter)(&mut entry) };
        let owned = (self.stat(Stat::CycleThreshold) != 0).then(RefCell::default);
        work(&mut Scope { entry, owned, thread: PhantomData })
    }

    /// One of the heap's figures.
    pub fn stat(self, stat: Stat) -> u64 {
        // SAFETY: it takes any number.
        unsafe { (calls().rootward_stat)(stat as u32) }
    }

    /// Overrides `ROOTWARD_MAX_HEAP`. Zero restores the default.
    pub fn set_max_heap(self, bytes: usize) {
        // SAFETY: it takes any number.
        unsafe { (calls().rootward_set_max_heap)(bytes) }
    }

    /// Objects now hold so many more, or fewer, bytes outside the heap.
    pub fn report_external_memory(self, change: i64) {
        // SAFETY: it takes any number, and does not collect.
        unsafe { (calls().rootward_report_external_memory)(change) }
    }
}

/// Lends out [`Gc`]s. Every method that takes it mutably can collect.
pub struct Scope {
    entry: [usize; 8],
    /// On the counted heap, the counts that keep the objects of those `Gc`s.
    owned: Option<RefCell<Vec<usize>>>,
    thread: PhantomData<*mut ()>,
}

impl Scope {
    /// # Safety
    /// The word is the result of a runtime call, and its object, if any, is a `T`.
    pub(super) unsafe fn adopt<T>(&self, word: usize) -> Option<Gc<'_, T>> {
        self.owned.iter().for_each(|owned| owned.borrow_mut().push(word));
        let reference = Gc::<T>::new(word);
        (reference.address() != 0).then_some(reference)
    }

    /// Runs code that can collect, such as a managed function, which may open scopes of its own.
    pub fn call<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let _restore = Restore(IN_SCOPE.replace(false));
        for word in self.owned.iter_mut().flat_map(|owned| owned.get_mut().drain(..)) {
            // SAFETY: we own this count, and no `Gc` is left.
            unsafe { (calls().rootward_release)(word) };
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
        self.call(|| unsafe { (calls().rootward_call_blocking)(run, (&raw mut once).cast()) });
        result.expect("the runtime calls the function")
    }

    /// # Safety
    /// `allocate` returns a new `T`.
    unsafe fn create<T>(&mut self, allocate: impl FnOnce() -> usize) -> Handle<T> {
        let word = self.call(allocate);
        // SAFETY: the caller's obligation.
        unsafe { self.adopt::<T>(word) }.expect("allocation does not fail").to_handle()
    }

    /// A zeroed object.
    pub fn alloc<T: Layout>(&mut self) -> Handle<T> {
        // SAFETY: the sizes and masks are those of `T`.
        let allocate = || unsafe {
            (calls().rootward_tag)(if size_of::<T>() <= 64 * size_of::<usize>() {
                let mut mask = 0;
                T::references(0, &mut |offset| mask |= 1 << (offset / size_of::<usize>()));
                (calls().rootward_alloc)(size_of::<T>(), mask)
            } else {
                let (words, mask) = mask::<T>();
                let shape = (calls().rootward_shape_new)(words, mask.as_ptr(), 0, std::ptr::null());
                (calls().rootward_alloc_shaped)(shape, 0)
            })
        };
        // SAFETY: as above.
        unsafe { self.create(allocate) }
    }

    /// An array of zeroed elements.
    pub fn alloc_array<T: Layout>(&mut self, length: usize) -> Handle<Array<T>> {
        let (words, mask) = mask::<T>();
        // SAFETY: the object gets a length word and so many elements. One with a `Field` is whole words.
        let allocate = || unsafe {
            let address = if mask.iter().all(|&bits| bits == 0) {
                (calls().rootward_alloc_bytes)(
                    length.saturating_mul(size_of::<T>()).saturating_add(size_of::<usize>()),
                )
            } else {
                let shape = (calls().rootward_shape_new)(1, std::ptr::null(), words, mask.as_ptr());
                (calls().rootward_alloc_shaped)(shape, length)
            };
            *(address as *mut usize) = length;
            (calls().rootward_tag)(address)
        };
        // SAFETY: as above.
        unsafe { self.create(allocate) }
    }

    /// A weak reference.
    pub fn weak<T>(&mut self, target: &Handle<T>) -> Handle<Weak<T>> {
        let target = target.get(self).as_raw();
        // SAFETY: the word is current, and the handle keeps its object.
        unsafe { self.create(|| (calls().rootward_weak_new)(target)) }
    }

    /// An ephemeron.
    pub fn ephemeron<K, V>(&mut self, key: &Handle<K>, value: &Handle<V>) -> Handle<Ephemeron<K, V>> {
        let (key, value) = (key.get(self).as_raw(), value.get(self).as_raw());
        // SAFETY: the words are current, and the handles keep their objects.
        unsafe { self.create(|| (calls().rootward_ephemeron_new)(key, value)) }
    }

    /// Has `finalizer` called once, after the object became unreachable. A panic in it aborts, and one
    /// that a second call replaces is leaked.
    pub fn set_finalizer<T, F>(&self, object: Gc<T>, finalizer: F)
    where
        F: FnOnce(&mut Scope, Handle<T>) + Send + 'static,
    {
        unsafe extern "C" fn run<T, F: FnOnce(&mut Scope, Handle<T>)>(word: usize, data: *mut c_void) {
            // The counted heap calls this within any release, but it moves nothing.
            let _restore = Restore(IN_SCOPE.replace(false));
            // The word is stale once a scope has opened, since that waits for other threads' collections.
            let object = Gc::<T>::new(word).to_handle();
            // SAFETY: this is the box made below, and a finalizer runs once.
            Heap(()).scope(|scope| unsafe { Box::from_raw(data.cast::<F>()) }(scope, object));
        }
        let data = Box::into_raw(Box::new(finalizer)).cast();
        // SAFETY: the word is current, and the function suits the data.
        unsafe { (calls().rootward_set_finalizer)(object.as_raw(), Some(run::<T, F>), data) }
    }

    /// Runs the finalizers that are due, and returns how many.
    pub fn run_finalizers(&mut self) -> usize {
        // SAFETY: no `Gc` is left.
        self.call(|| unsafe { (calls().rootward_run_finalizers)() })
    }

    /// Collects everything, then runs the finalizers that are due.
    pub fn collect(&mut self) {
        // SAFETY: no `Gc` is left.
        self.call(|| unsafe { (calls().rootward_collect)() });
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.call(|| ());
        // SAFETY: `rootward_enter` filled the entry.
        unsafe { (calls().rootward_leave)(&self.entry) }
    }
}
