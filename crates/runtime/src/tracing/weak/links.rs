//! Boehm's disappearing links: words anywhere in memory that are cleared when an object dies.

use std::collections::BTreeMap;

use crate::tracing::object::{Object, Slot};
use crate::tracing::spaces::old;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// Cleared before the object's finalizer runs.
    Short,
    /// Cleared only once no finalizer can reach the object.
    Long,
}

/// A link's strength and its address.
type Key = (Strength, usize);

#[derive(Default)]
pub struct Links {
    targets: BTreeMap<Key, Object>,
    /// Those that have been registered since the last collection. No other lies in, or leads to, a young object.
    recent: Vec<Key>,
}

impl Links {
    /// Returns whether the link is new.
    pub fn insert(&mut self, key: Key, target: Object) -> bool {
        self.recent.push(key);
        self.targets.insert(key, target).is_none()
    }

    pub fn contains(&self, key: Key) -> bool {
        self.targets.contains_key(&key)
    }

    pub fn remove(&mut self, key: Key) -> Option<Object> {
        self.targets.remove(&key)
    }

    /// All that the program can reach has been marked.
    pub fn clear_short(&mut self, young_only: bool) {
        self.retain(young_only, |key, target| key.0 == Strength::Long || survives(key, target));
    }

    /// All that finalizers can reach has been marked too. Forgets the links that lie in dead objects.
    pub fn finish(&mut self, young_only: bool) {
        self.retain(young_only, |key, target| {
            survives(key, target) && !old::find(key.1).is_some_and(old::is_white)
        });
        self.recent = Vec::new();
    }

    fn retain(&mut self, young_only: bool, is_kept: impl Fn(Key, Object) -> bool) {
        if !young_only {
            return self.targets.retain(|&key, &mut target| is_kept(key, target));
        }
        for key in &self.recent {
            if self.targets.get(key).is_some_and(|&target| !is_kept(*key, target)) {
                self.targets.remove(key);
            }
        }
    }
}

/// Clears a link if its target is white.
fn survives((_, link): Key, target: Object) -> bool {
    if old::is_white(target) {
        // SAFETY: the program keeps a link's word while it is registered, and dead objects are not yet swept.
        unsafe { Slot::at(link) }.set(0);
    }
    !old::is_white(target)
}
