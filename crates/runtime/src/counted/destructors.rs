//! Destructors. An object whose destructor is due waits in a queue, which holds its last count, and
//! dies in the ordinary way when the queue lets go. A destructor that kills another such object only
//! lengthens the queue, so a long chain of them takes no stack.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;

use super::heap::heap;
use super::object::{Object, flag};

/// `rootward_finalizer`.
pub type Function = unsafe extern "C" fn(object: usize, data: *mut c_void);

pub struct Destructor {
    pub function: Function,
    /// The object as the program spelled it, with its tag.
    pub word: usize,
    pub data: *mut c_void,
}

pub struct Destructors {
    table: BTreeMap<Object, Destructor>,
    due: VecDeque<Object>,
    draining: bool,
}

impl Destructors {
    pub const fn new() -> Self {
        Self { table: BTreeMap::new(), due: VecDeque::new(), draining: false }
    }

    /// Gives an object a destructor or none, and returns the one it had.
    pub fn replace(&mut self, object: Object, destructor: Option<Destructor>) -> Option<Destructor> {
        let Some(destructor) = destructor else {
            object.lower(flag::DESTRUCTOR);
            return self.table.remove(&object);
        };
        object.raise(flag::DESTRUCTOR);
        self.table.insert(object, destructor)
    }

    pub fn cancel_all(&mut self) {
        std::mem::take(&mut self.table).into_keys().for_each(|object| object.lower(flag::DESTRUCTOR));
    }

    /// Takes over a count of the object.
    pub fn make_due(&mut self, object: Object) {
        self.due.push_back(object);
    }

    pub fn is_draining(&self) -> bool {
        self.draining
    }

    #[inline(always)]
    pub fn due_count(&self) -> usize {
        self.due.len()
    }
}

/// Runs an object's destructor, if it still has one. The caller holds a count.
pub fn run(object: Object) {
    if let Some(Destructor { function, word, data }) = heap().destructors.replace(object, None) {
        // SAFETY: the program gave this function and its data for this object.
        unsafe { function(word, data) };
    }
}

/// Every call that releases ends with this.
#[inline(always)]
pub fn run_due() {
    #[cold]
    fn drain() {
        if std::mem::replace(&mut heap().destructors.draining, true) {
            return;
        }
        while let Some(object) = heap().destructors.due.pop_front() {
            run(object);
            heap().release_object(object);
        }
        heap().destructors.draining = false;
    }
    if heap().destructors.due_count() != 0 {
        drain();
    }
}
