//! Ephemerons, and weak references, which are ephemerons with no value. Word 0 of one is its key and
//! holds no count; word 1 is its value and holds one, until either the key or the ephemeron dies.

use std::collections::{BTreeMap, BTreeSet};

use crate::counted::object::{Object, flag};

pub const KEY: usize = 0;
pub const VALUE: usize = 1;

/// The ephemerons whose keys are living objects.
pub struct Ephemerons {
    keys: BTreeMap<Object, Object>,
    /// `(key, ephemeron)`, by address.
    by_key: BTreeSet<(usize, usize)>,
}

impl Ephemerons {
    pub const fn new() -> Self {
        Self { keys: BTreeMap::new(), by_key: BTreeSet::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn add(&mut self, ephemeron: Object, key: Object) {
        key.set_flag(flag::KEY);
        self.keys.insert(ephemeron, key);
        self.by_key.insert((key.address(), ephemeron.address()));
    }

    pub fn key_of(&self, ephemeron: Object) -> Option<Object> {
        self.keys.get(&ephemeron).copied()
    }

    pub fn with_key(&self, key: Object) -> impl Iterator<Item = Object> {
        let pairs = self.by_key.range((key.address(), 0)..=(key.address(), usize::MAX));
        // SAFETY: only living ephemerons are listed.
        pairs.filter_map(|&(_, ephemeron)| unsafe { Object::at(ephemeron) })
    }

    /// Unlists an object, if it is an ephemeron.
    pub fn forget(&mut self, object: Object) {
        if object.has(flag::EPHEMERON)
            && let Some(key) = self.keys.remove(&object)
        {
            self.by_key.remove(&(key.address(), object.address()));
        }
    }

    /// Clears one of the ephemerons of a dying key, and hands over its value.
    pub fn clear_one_of(&mut self, key: Object) -> Option<usize> {
        let ephemeron = key.has(flag::KEY).then(|| self.with_key(key).next())??;
        let value = ephemeron.get(VALUE);
        self.forget(ephemeron);
        ephemeron.set(KEY, 0);
        ephemeron.set(VALUE, 0);
        Some(value)
    }
}
