//! Destructors. An object whose destructor is due waits in a queue, which holds its last count, and
//! dies in the ordinary way when the queue lets go. A destructor that kills another such object only
//! lengthens the queue, so a long chain of them takes no stack.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;

use crate::callbacks::Finalizer;
use crate::counted::object::{Object, flag};

pub struct Destructor {
    pub function: Finalizer,
    /// The object as the program spelled it, with its tag.
    pub word: usize,
    pub data: *mut c_void,
}

pub struct Destructors {
    table: BTreeMap<Object, Destructor>,
    due: VecDeque<Object>,
    /// Whether a caller is running the due destructors.
    pub is_draining: bool,
}

impl Destructors {
    pub const fn new() -> Self {
        Self { table: BTreeMap::new(), due: VecDeque::new(), is_draining: false }
    }

    /// Gives an object a destructor or none, and returns the one it had.
    pub fn replace(&mut self, object: Object, destructor: Option<Destructor>) -> Option<Destructor> {
        let Some(destructor) = destructor else {
            object.clear_flag(flag::DESTRUCTOR);
            return self.table.remove(&object);
        };
        object.set_flag(flag::DESTRUCTOR);
        self.table.insert(object, destructor)
    }

    pub fn cancel_all(&mut self) {
        std::mem::take(&mut self.table).into_keys().for_each(|object| object.clear_flag(flag::DESTRUCTOR));
    }

    /// Takes over a count of the object.
    pub fn make_due(&mut self, object: Object) {
        self.due.push_back(object);
    }

    pub fn next_due(&mut self) -> Option<Object> {
        self.due.pop_front()
    }

    #[inline(always)]
    pub fn due_count(&self) -> usize {
        self.due.len()
    }
}
