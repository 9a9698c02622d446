//! The three ways to hold an object: until the next collection, wherever it moves, or in place.

use std::marker::PhantomData;
use std::ops::Deref;

use super::calls::calls;
use super::{Array, Layout, Scope};

/// A reference that is good until its scope is next used mutably.
pub struct Gc<'s, T> {
    word: usize,
    types: PhantomData<(&'s Scope, *mut T)>,
}

impl<T> Clone for Gc<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Gc<'_, T> {}

impl<T> PartialEq for Gc<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl<T> Eq for Gc<'_, T> {}

impl<T> std::fmt::Debug for Gc<'_, T> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Gc({:#x})", self.word)
    }
}

impl<'s, T> Gc<'s, T> {
    /// Takes a word from managed code. Null and immediates give `None`.
    ///
    /// # Safety
    /// The word is current, and its object is a `T` whose fields keep the types that `T` gives them.
    pub unsafe fn from_raw(scope: &'s Scope, word: usize) -> Option<Self> {
        // SAFETY: the caller's obligation, and we own the count that we add.
        unsafe {
            (calls().retain)(word);
            scope.adopt(word)
        }
    }

    pub(super) fn new(word: usize) -> Self {
        Self { word, types: PhantomData }
    }

    /// The word, tag included, for managed code. On the counted heap it is borrowed.
    pub fn as_raw(self) -> usize {
        self.word
    }

    pub(super) fn address(self) -> usize {
        // SAFETY: it takes any word.
        unsafe { (calls().address)(self.word) }
    }

    /// A root for the object.
    pub fn to_handle(self) -> Handle<T> {
        // SAFETY: the word is current.
        Handle { cell: unsafe { (calls().handle_new)(self.word) } as usize, types: PhantomData }
    }

    /// Keeps the object alive and in place.
    pub fn pin(self) -> Pinned<T> {
        // SAFETY: the word is current.
        Pinned { address: unsafe { (calls().pin)(self.word) }, types: PhantomData }
    }

    /// A number that stays the same for the object's whole life.
    pub fn identity_hash(self) -> u64 {
        // SAFETY: the word is current.
        unsafe { (calls().identity_hash)(self.word) }
    }
}

impl<T: Layout> Deref for Gc<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the object is a `T`, and stays put while the scope is borrowed.
        unsafe { &*(self.address() as *const T) }
    }
}

impl Scope {
    /// # Safety
    /// The word is the result of a runtime call, and its object, if any, is a `T`.
    pub(super) unsafe fn adopt<T>(&self, word: usize) -> Option<Gc<'_, T>> {
        self.owned.iter().for_each(|owned| owned.borrow_mut().push(word));
        let reference = Gc::<T>::new(word);
        (reference.address() != 0).then_some(reference)
    }
}

/// A root that follows its object, and can be kept anywhere.
pub struct Handle<T> {
    /// The address of a `rootward_handle`. As a number, it lets the handle be sent to other threads.
    cell: usize,
    types: PhantomData<fn(T) -> T>,
}

impl<T> Handle<T> {
    /// The object, where it is now.
    pub fn get<'s>(&self, scope: &'s Scope) -> Gc<'s, T> {
        // SAFETY: the handle is live, and holds a `T`.
        unsafe { scope.adopt((calls().handle_get)(self.cell as _)) }.expect("a handle holds an object")
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { (calls().handle_free)(self.cell as _) }
    }
}

/// A root whose object does not move, so its plain data can be used with no scope, as in a `read`.
pub struct Pinned<T> {
    address: usize,
    types: PhantomData<fn(T) -> T>,
}

impl<T: Layout> Deref for Pinned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the object is a `T`, and stays put until we are dropped.
        unsafe { &*(self.address as *const T) }
    }
}

impl<T: Layout> Pinned<Array<T>> {
    /// The elements.
    pub fn as_slice(&self) -> &[T] {
        // SAFETY: it takes any address.
        Gc::<Array<T>>::new(unsafe { (calls().tag)(self.address) }).as_slice()
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        // SAFETY: the pin is ours.
        unsafe { (calls().unpin)(self.address) }
    }
}
