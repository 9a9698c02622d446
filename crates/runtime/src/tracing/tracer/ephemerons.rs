//! The ephemerons that a trace has reached. A weak reference is an ephemeron with no value.
//!
//! An ephemeron whose key has not been reached flags the key, and is looked at again only when the key
//! is reached. So a chain of ephemerons costs linear time, whatever its order.

use rustc_hash::FxHashMap;

use crate::tracing::object::{Object, flag};

#[derive(Default)]
pub struct Ephemerons {
    /// Reached, and not yet looked at.
    pub found: Vec<Object>,
    by_unreached_key: FxHashMap<Object, Vec<Object>>,
}

impl Ephemerons {
    pub fn await_key(&mut self, ephemeron: Object, key: Object) {
        key.set_flag(flag::AWAITED);
        self.by_unreached_key.entry(key).or_default().push(ephemeron);
    }

    /// Those whose keys have still not been reached.
    pub fn take_waiting(&mut self) -> impl Iterator<Item = Object> {
        std::mem::take(&mut self.by_unreached_key).into_values().flatten()
    }

    /// Must be called as an object with [`flag::AWAITED`] is reached, before it moves.
    pub fn key_reached(&mut self, key: Object) {
        key.clear_flag(flag::AWAITED);
        self.found.extend(self.by_unreached_key.remove(&key).into_iter().flatten());
    }
}
