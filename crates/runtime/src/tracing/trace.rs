//! What minor and full collections share: the order in which strong references, ephemerons and
//! finalizers are settled.
//!
//! An ephemeron whose key has not been reached flags the key, and is looked at again only when the
//! key is, so a chain of any order costs linear time. Weak references are ephemerons with no value.

use rustc_hash::FxHashMap;

use super::finalizers::Finalizers;
use super::object::{Object, Slot, flag};

/// One pass over the condemned objects, which are the young ones or all.
pub trait Trace {
    /// Reaches what a root refers to, updates it, and returns whether it may still be young. A root
    /// may be visited more than once.
    fn visit_root(&mut self, slot: Slot) -> bool;
    /// The same for a word of an object, which is remembered if need be.
    fn visit_field(&mut self, slot: Slot);
    /// Reaches an object, condemned or not, and returns where it now is.
    fn reach(&mut self, object: Object) -> Object;
    /// Scans reached objects until none is left.
    fn drain(&mut self);
    /// Whether the object survives, as far as is known yet.
    fn is_reached(&self, object: Object) -> bool;
    fn referent(&mut self, word: usize) -> Option<Object>;
    fn ephemerons(&mut self) -> &mut Ephemerons;
}

#[derive(Default)]
pub struct Ephemerons {
    /// Reached, and not yet looked at.
    pub found: Vec<Object>,
    by_unreached_key: FxHashMap<Object, Vec<Object>>,
}

impl Ephemerons {
    /// Must be called as an object with [`flag::AWAITED`] is reached, before it moves.
    pub fn key_reached(&mut self, key: Object) {
        key.clear_flag(flag::AWAITED);
        self.found.extend(self.by_unreached_key.remove(&key).into_iter().flatten());
    }
}

/// Finishes a pass whose roots have been visited. Unreached objects with finalizers are revived
/// before weak references are cleared, so that those still resolve inside a finalizer.
pub fn complete(trace: &mut impl Trace, finalizers: &mut Finalizers, young_only: bool) {
    close(trace);
    finalizers.sift(trace, young_only);
    close(trace);
    for ephemeron in std::mem::take(&mut trace.ephemerons().by_unreached_key).into_values().flatten() {
        ephemeron.slot(0).set(0);
        ephemeron.slot(1).set(0);
    }
}

fn close(trace: &mut impl Trace) {
    trace.drain();
    while let Some(ephemeron) = trace.ephemerons().found.pop() {
        match trace.referent(ephemeron.slot(0).get()).filter(|&key| !trace.is_reached(key)) {
            Some(key) => {
                key.set_flag(flag::AWAITED);
                trace.ephemerons().by_unreached_key.entry(key).or_default().push(ephemeron);
            }
            None => {
                trace.visit_field(ephemeron.slot(0));
                trace.visit_field(ephemeron.slot(1));
                trace.drain();
            }
        }
    }
}
