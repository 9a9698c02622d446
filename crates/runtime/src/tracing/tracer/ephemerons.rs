//! The ephemerons that a trace has reached. A weak reference is an ephemeron with no value.
//!
//! An ephemeron whose key has not been reached flags the key, and is looked at again only when the key
//! is reached. So a chain of ephemerons costs linear time, whatever its order.

use std::collections::BTreeSet;

use crate::tracing::object::{Object, flag};
use crate::tracing::spaces::directory::Area;

#[derive(Default)]
pub struct Ephemerons {
    /// Reached, and not yet looked at.
    pub found: Vec<Object>,
    /// Each unreached key with an ephemeron of it. Unlike a hash table, a tree never stops to grow.
    waiting: BTreeSet<(Object, Object)>,
}

impl Ephemerons {
    pub fn await_key(&mut self, ephemeron: Object, key: Object) {
        key.set_flag(flag::AWAITED);
        if let Some(Area::Chunk(chunk)) = Area::of(key.address()) {
            chunk.forget_leaves(key.address());
        }
        self.waiting.insert((key, ephemeron));
    }

    /// Removes an ephemeron whose key has still not been reached.
    pub fn pop_waiting(&mut self) -> Option<Object> {
        let (key, ephemeron) = self.waiting.pop_first()?;
        key.clear_flag(flag::AWAITED);
        Some(ephemeron)
    }

    /// Must be called once an object with [`flag::AWAITED`] has been reached, and before it moves.
    pub fn key_reached(&mut self, key: Object) {
        key.clear_flag(flag::AWAITED);
        // SAFETY: it is only a bound.
        let first = (key, unsafe { Object::at(0) });
        while let Some(&entry) = self.waiting.range(first..).next().filter(|entry| entry.0 == key) {
            self.waiting.remove(&entry);
            self.found.push(entry.1);
        }
    }
}
