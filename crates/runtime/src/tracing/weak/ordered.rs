//! Boehm's finalizers, which run in topological order: an object waits while another that has a finalizer
//! refers to it. So a cycle of them is never finalized, unless they were registered with no order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::tracing::object::Object;
use crate::tracing::spaces::old;
use crate::tracing::tracer::marker::Marker;

/// Whether the queue has an entry, for threads that do not hold the heap's lock.
pub static IS_DUE: AtomicBool = AtomicBool::new(false);

/// Which of an object's references make their targets wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    All,
    IgnoreSelf,
    None,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub function: unsafe extern "C-unwind" fn(object: usize, data: usize),
    /// It is a root.
    pub data: usize,
    pub order: Order,
}

#[derive(Default)]
pub struct Ordered {
    entries: BTreeMap<Object, Entry>,
    /// The objects that have got an entry since the last collection. No other is young.
    recent: Vec<Object>,
    /// The data of entries that the marking under way, or the next minor collection, has yet to shade.
    unshaded: Vec<usize>,
    due: VecDeque<(Object, Entry)>,
}

impl Ordered {
    /// Returns the entry that it replaces.
    pub fn set(&mut self, object: Object, entry: Option<Entry>) -> Option<Entry> {
        let Some(entry) = entry else { return self.entries.remove(&object) };
        self.recent.push(object);
        self.unshaded.push(entry.data);
        self.entries.insert(object, entry)
    }

    /// How many entries no collection has looked at.
    pub fn recent(&self) -> usize {
        self.recent.len()
    }

    pub fn start_marking(&mut self) {
        self.unshaded = Vec::from_iter(self.entries.values().map(|entry| entry.data));
        self.unshaded.extend(self.due.iter().flat_map(|(object, entry)| [object.payload(), entry.data]));
    }

    pub fn shade(&mut self, marker: &mut Marker) {
        std::mem::take(&mut self.unshaded).into_iter().for_each(|word| marker.visit_root(word));
    }

    /// Returns the white objects that have entries, and shades what must wait for them.
    pub fn shade_dependents(&mut self, marker: &mut Marker, young_only: bool) -> Vec<Object> {
        let mut unreached = std::mem::take(&mut self.recent);
        if !young_only {
            unreached = Vec::from_iter(self.entries.keys().copied());
        }
        unreached.retain(|&object| self.entries.contains_key(&object) && old::is_white(object));
        for &object in &unreached {
            let order = self.entries[&object].order;
            let is_own = |word| order == Order::IgnoreSelf && old::referent(word) == Some(object);
            if order != Order::None {
                object.for_all_slots(&mut |slot| {
                    if !is_own(slot.get()) {
                        marker.visit(slot);
                    }
                });
            }
        }
        unreached
    }

    /// Queues and shades those of them that are still white.
    pub fn queue_white(&mut self, unreached: &[Object], marker: &mut Marker) {
        for &object in unreached.iter().filter(|&&object| old::is_white(object)) {
            self.due.extend(self.entries.remove(&object).map(|entry| (object, entry)));
            marker.reach(object);
        }
        IS_DUE.store(!self.due.is_empty(), Relaxed);
    }

    /// The next finalizer to run.
    pub fn pop(&mut self) -> Option<(Object, Entry)> {
        IS_DUE.store(self.due.len() > 1, Relaxed);
        self.due.pop_front()
    }
}
