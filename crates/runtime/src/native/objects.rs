//! Making objects of each type, and reading and writing them.

use std::ffi::c_void;

use super::calls::calls;
use super::layout::mask;
use super::scope::scope_of_finalizer;
use super::{Array, Ephemeron, Field, Gc, Handle, Layout, Scope, Weak};

impl Scope {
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
            (calls().tag)(if size_of::<T>() <= 64 * size_of::<usize>() {
                let mut mask = 0;
                T::references(0, &mut |offset| mask |= 1 << (offset / size_of::<usize>()));
                (calls().alloc)(size_of::<T>(), mask)
            } else {
                let (words, mask) = mask::<T>();
                let shape = (calls().shape_new)(words, mask.as_ptr(), 0, std::ptr::null());
                (calls().alloc_shaped)(shape, 0)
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
                (calls().alloc_bytes)(
                    length.saturating_mul(size_of::<T>()).saturating_add(size_of::<usize>()),
                )
            } else {
                let shape = (calls().shape_new)(1, std::ptr::null(), words, mask.as_ptr());
                (calls().alloc_shaped)(shape, length)
            };
            *(address as *mut usize) = length;
            (calls().tag)(address)
        };
        // SAFETY: as above.
        unsafe { self.create(allocate) }
    }

    /// A weak reference.
    pub fn weak<T>(&mut self, target: &Handle<T>) -> Handle<Weak<T>> {
        let target = target.get(self).as_raw();
        // SAFETY: the word is current, and the handle keeps its object.
        unsafe { self.create(|| (calls().weak_new)(target)) }
    }

    /// An ephemeron.
    pub fn ephemeron<K, V>(&mut self, key: &Handle<K>, value: &Handle<V>) -> Handle<Ephemeron<K, V>> {
        let (key, value) = (key.get(self).as_raw(), value.get(self).as_raw());
        // SAFETY: the words are current, and the handles keep their objects.
        unsafe { self.create(|| (calls().ephemeron_new)(key, value)) }
    }

    /// Has `finalizer` called once, after the object became unreachable. A panic in it aborts, and one
    /// that a second call replaces is leaked.
    pub fn set_finalizer<T, F>(&self, object: Gc<T>, finalizer: F)
    where
        F: FnOnce(&mut Scope, Handle<T>) + Send + 'static,
    {
        unsafe extern "C" fn run<T, F: FnOnce(&mut Scope, Handle<T>)>(word: usize, data: *mut c_void) {
            // The word is stale once a scope has opened, since that waits for other threads' collections.
            let object = Gc::<T>::new(word).to_handle();
            // SAFETY: this is the box made below, and a finalizer runs once.
            scope_of_finalizer(|scope| unsafe { Box::from_raw(data.cast::<F>()) }(scope, object));
        }
        let data = Box::into_raw(Box::new(finalizer)).cast();
        // SAFETY: the word is current, and the function suits the data.
        unsafe { (calls().set_finalizer)(object.as_raw(), Some(run::<T, F>), data) }
    }
}

impl<T> Field<T> {
    /// Its object, or `None` for null and for an immediate.
    pub fn get<'s>(&self, scope: &'s Scope) -> Option<Gc<'s, T>> {
        // SAFETY: this is a reference word of an object, and only a `T` is stored to it.
        unsafe { scope.adopt((calls().load)(self.0.as_ptr() as usize, 0)) }
    }

    /// Stores with the write barrier.
    pub fn set(&self, _: &Scope, value: Option<Gc<T>>) {
        // SAFETY: this is a reference word of an object, and the scope lets us touch references.
        unsafe { (calls().store)(self.0.as_ptr() as usize, 0, value.map_or(0, Gc::as_raw)) }
    }
}

impl<'s, T: Layout> Gc<'s, Array<T>> {
    /// The elements.
    pub fn as_slice(self) -> &'s [T] {
        let length = self.address() as *const usize;
        // SAFETY: that is an array's layout, its length is constant, and it stays put during the borrow.
        unsafe { std::slice::from_raw_parts(length.add(1).cast(), *length) }
    }
}

impl<T> Gc<'_, Weak<T>> {
    /// The target, until it has been freed.
    pub fn upgrade(self, scope: &Scope) -> Option<Gc<'_, T>> {
        // SAFETY: this is a weak reference to a `T`.
        unsafe { scope.adopt((calls().weak_get)(self.as_raw())) }
    }
}

impl<K, V> Gc<'_, Ephemeron<K, V>> {
    /// The key and the value, until the key has been freed.
    pub fn entry(self, scope: &Scope) -> Option<(Gc<'_, K>, Gc<'_, V>)> {
        // SAFETY: this is an ephemeron of these types.
        unsafe {
            let key = scope.adopt((calls().ephemeron_key)(self.as_raw()))?;
            Some((key, scope.adopt((calls().ephemeron_value)(self.as_raw()))?))
        }
    }
}
