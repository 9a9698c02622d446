//! Weak processing: the order in which a minor collection settles ephemerons and finalizers. A marking
//! keeps the same order, spread over several pauses.

mod finalizers;
mod links;
mod ordered;

pub use self::finalizers::Finalizers;
pub use self::links::{Links, Strength};
pub use self::ordered::{Entry, IS_DUE, Order, Ordered};
use super::object::Object;
use super::tracer::minor::Minor;

/// Finishes a collection whose roots have been visited. Unreached objects with finalizers are revived
/// before weak references are cleared, so that those still resolve inside a finalizer. Returns how many
/// bytes had been copied before that, which is what the program itself still uses.
pub fn complete(minor: &mut Minor, finalizers: &mut Finalizers) -> usize {
    transitive_closure(minor);
    let survivors = minor.moved_bytes();
    finalizers.judge_young(minor);
    transitive_closure(minor);
    let ephemerons = &mut minor.shared().ephemerons;
    std::iter::from_fn(|| ephemerons.pop_waiting()).for_each(clear);
    survivors
}

pub fn clear(ephemeron: Object) {
    ephemeron.slot(0).set(0);
    ephemeron.slot(1).set(0);
}

fn transitive_closure(minor: &mut Minor) {
    minor.drain();
    loop {
        let Some(ephemeron) = minor.shared().ephemerons.found.pop() else { return };
        match minor.referent(ephemeron.slot(0).get()).filter(|&key| !minor.is_reached(key)) {
            Some(key) => minor.shared().ephemerons.await_key(ephemeron, key),
            None => {
                minor.visit_field(ephemeron.slot(0));
                minor.visit_field(ephemeron.slot(1));
                minor.drain();
            }
        }
    }
}
